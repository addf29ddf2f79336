"""The folder of compiled kernels. Processes may share it, and one that is damaged or read-only costs only time."""

import contextlib
import ctypes
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from carl_taichi.runtime.backend import impl
from carl_taichi.util.files import cache_home

CACHE_NAME = "kernels-3"  # some compiler flags are missing from Taichi's key: rename it whenever they change
LOCK_TIMEOUT_S = 180  # longer than any compile, so only a process that is suspended is passed over
_BACKUP_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"  # of the Cache Directory Tagging Specification


def cache_folder() -> Path:
    return cache_home() / CACHE_NAME


def is_writable(folder: Path) -> bool:
    """Makes the folder and writes to it, since `os.access` knows nothing of full disks or of Windows' permissions."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "CACHEDIR.TAG").write_text(_BACKUP_TAG)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def locked(file: Path) -> Iterator[None]:
    """Waits for other processes. The system frees the lock of one that is killed."""
    with contextlib.ExitStack() as stack:
        if is_writable(file.parent):
            with contextlib.suppress(OSError, NotImplementedError):  # a timeout, or a file system without locks
                stack.enter_context(filelock.FileLock(file, timeout=LOCK_TIMEOUT_S))
        yield


def taichi_path(path: Path) -> bytes:
    """Taichi opens files by narrow names, which on Windows are in the ANSI code page. A short name fits any page."""
    if sys.platform == "win32":
        short_name = ctypes.create_unicode_buffer(1 << 15)
        ctypes.windll.kernel32.GetShortPathNameW(str(path), short_name, len(short_name))
        return (short_name.value or str(path)).encode("mbcs")
    return os.fsencode(path)


class TaichiCache:
    """Guards Taichi's own cache, which holds the LLVM IR of the kernels that Taichi launches.

    Taichi reads its index once, and writes everything as it shuts down. It never replaces a damaged file, gives up on
    a lock that it finds taken, and crashes on a folder that it cannot write. So both moments are under our lock, a
    checksum seals the files between them, and a folder whose seal is broken is emptied.
    """

    def __init__(self, name: str) -> None:
        self._folder, self._private_copy = cache_folder() / name, None
        self.program, config = impl.get_runtime().prog, impl.current_cfg()
        if not is_writable(self._folder):
            self._private_copy = Path(tempfile.mkdtemp(prefix="carl_taichi-"))
            with contextlib.suppress(OSError):
                for file in self._folder.iterdir():
                    shutil.copyfile(file, self._private_copy / file.name)
            self._folder = self._private_copy
        with locked(self._folder / "guard.lock"):
            self._empty_if_damaged()
            self.is_empty = not any(self._folder.glob("*.tic"))
            try:
                config.offline_cache_file_path = taichi_path(self._folder)
            except UnicodeEncodeError:
                config.offline_cache = False
            self.program.make_aot_module_builder(config.arch, [])  # which makes Taichi read its index now

    def close(self) -> None:
        """Shuts Taichi's program down, unless the application has done so."""
        with locked(self._folder / "guard.lock"), contextlib.suppress(OSError, RuntimeError):  # a full disk
            if impl.get_runtime().prog is self.program:
                self._empty_if_damaged()
                self.program.finalize()
            (self._folder / "seal").write_bytes(self._seal())
        if self._private_copy:
            shutil.rmtree(self._private_copy, ignore_errors=True)

    def _taichis_files(self) -> list[Path]:
        return sorted([*self._folder.glob("*.tic"), *self._folder.glob("ticache.*")])

    def _seal(self) -> bytes:
        return repr([(file.name, zlib.crc32(file.read_bytes())) for file in self._taichis_files()]).encode()

    def _empty_if_damaged(self) -> None:
        with contextlib.suppress(OSError):
            if (self._folder / "seal").read_bytes() == self._seal():
                return
        for file in self._taichis_files():
            with contextlib.suppress(OSError):
                file.unlink()
