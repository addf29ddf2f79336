"""Output files that appear whole or not at all."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import platformdirs

AnyPath = str | os.PathLike[str]
REPLACE_PAUSES_S = (0.02, 0.1, 0.4, 1.5)


def cache_home() -> Path:
    """The folder of all that is kept between runs."""
    chosen = os.environ.get("CARL_TAICHI_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("carl_taichi", False)


def as_path(name: str, path: AnyPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{name} must be a file's path, got {type(path).__name__}")
    return Path(os.path.expanduser(path))


def check_writable(path: Path) -> None:
    """Raises now, and not after the work is done, if `replacing(path)` could not succeed."""
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is not a plain file")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise ValueError(f"cannot write {path}: {folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise ValueError(f"cannot write {path}: {folder} is read-only")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete. Missing folders are made."""
    check_writable(path)
    path = path.resolve()  # so that a link is written through
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    """Windows refuses while another program, such as a virus scanner, has either file open."""
    for pause_s in REPLACE_PAUSES_S:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause_s)
    return os.replace(source, target)
