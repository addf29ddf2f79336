"""Whether a picture can be drawn and shown. GGUI ends the process where it cannot, so this is asked first."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator

from carl_taichi.runtime.ggui import has_vulkan


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drops what drivers print, which does not go through `sys.stdout` or `sys.stderr`."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with open(os.devnull, "wb") as nowhere:
            for stream in saved:
                os.dup2(nowhere.fileno(), stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


def vulkan_obstacle() -> str | None:
    with silenced():
        if has_vulkan():
            return None
    return "there is no Vulkan driver. Install your GPU's, or Debian's mesa-vulkan-drivers"


def display_obstacle() -> str | None:
    if sys.platform in ("win32", "darwin"):
        return None
    if not (name := os.environ.get("DISPLAY")):
        return "there is no display (DISPLAY is not set)"
    try:
        x11 = ctypes.CDLL("libX11.so.6")
    except OSError:
        return "there is no display (libX11 is not installed)"
    x11.XOpenDisplay.restype = ctypes.c_void_p
    with silenced():
        connection = x11.XOpenDisplay(None)
    if not connection:
        return f"the display {name!r} does not answer"
    x11.XCloseDisplay(ctypes.c_void_p(connection))
    return None


def require(*, display: bool) -> None:
    if display and (obstacle := display_obstacle()):
        raise OSError(f"{obstacle}. `carl-taichi view FILE --export OUT.mp4` needs none")
    if obstacle := vulkan_obstacle():
        raise OSError(obstacle)
