"""The folder of compiled kernels, and the care that Taichi does not take of its own files there.

Taichi keeps each kernel's LLVM IR in a `.tic` file, and lists them in an index. It writes both only at a clean exit,
never replaces a damaged file, and gives up for good on a lock that a killed process left behind.
"""

import contextlib
import hashlib
import os
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from carl_taichi.runtime.backend import impl, ti
from carl_taichi.runtime.forks import Fork
from carl_taichi.util.files import replacing

# Some compiler flags are missing from Taichi's cache key: rename the folder whenever they change.
CACHE_NAME = "kernels-1"
CACHE_LIMIT_BYTES = 1 << 30
STALE_LOCK_S = 10.0  # Taichi holds its lock for as long as it takes to write a few megabytes
SAVE_TIMEOUT_S = 60

_INDEX, _LOCK = "ticache.tcb", "ticache.lock"
_INDEX_HEADER = struct.Struct("<Q3HQQ")  # its own length, Taichi's version, the kernels' bytes, their count
_INDEX_ENTRY = struct.Struct("<Q65sQ65sQqq")  # the key twice, each after its length; bytes; made at; last used at
_KERNEL_HEADER = struct.Struct("<4sIQQ")  # magic, back end, and the lengths of the two parts that follow
_KEY_LENGTH, _CHECKSUM_LENGTH = 65, 64


def cache_folder() -> Path:
    if chosen := os.environ.get("CARL_TAICHI_CACHE"):
        return Path(os.path.expanduser(chosen)).absolute() / CACHE_NAME
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache"
    return Path(os.path.expanduser(home)).absolute() / "carl_taichi" / CACHE_NAME


def open_cache() -> Path | None:
    """The folder, fit for Taichi to read, or None if it cannot be written to."""
    folder = cache_folder()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        print(
            f"carl_taichi: cannot write to {folder}, so every run compiles afresh. "
            "Set CARL_TAICHI_CACHE to another folder",
            file=sys.stderr,
        )
        return None
    mend(folder, checksums=False)
    return folder


def mend(folder: Path, *, checksums: bool) -> None:
    """Deletes damaged kernels, and makes the index list the rest. Without `checksums` it reads only headers."""
    with contextlib.suppress(OSError):
        if not checksums and not (folder / _LOCK).exists() and _is_in_order(folder):
            return  # the usual start takes no lock, since Taichi waits only a moment for one
    with contextlib.suppress(OSError), _locked(folder):
        for path in folder.glob("*.tic"):
            if not _is_whole(path, checksums):
                path.unlink()
        if not _is_in_order(folder):
            _write_index(folder)


def save(folder: Path) -> None:
    """Stores the kernels compiled so far. Taichi does so only as it shuts down, so a forked copy shuts down."""
    if sys.platform != "linux":
        return
    mend(folder, checksums=True)  # the compile may have been for a file that Taichi found damaged
    Fork(_shut_down_copy, SAVE_TIMEOUT_S).wait()


def _shut_down_copy() -> None:
    impl.current_cfg().arch = ti._lib.core.host_arch()  # or it would call a GPU's driver, which is the parent's
    impl.get_runtime().prog.finalize()


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock, deadline = folder / _LOCK, time.monotonic() + STALE_LOCK_S
    while True:
        with contextlib.suppress(FileExistsError):
            lock.touch(exist_ok=False)
            break
        with contextlib.suppress(FileNotFoundError):
            if time.time() - lock.stat().st_mtime > STALE_LOCK_S or time.monotonic() > deadline:
                lock.unlink()
        time.sleep(0.02)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _is_whole(path: Path, checksum: bool) -> bool:
    size = path.stat().st_size
    if len(os.fsencode(path.stem)) != _KEY_LENGTH or size < _KERNEL_HEADER.size:
        return False
    with path.open("rb") as file:
        magic, _, *lengths = _KERNEL_HEADER.unpack(file.read(_KERNEL_HEADER.size))
        if magic != b"TIC\0" or size != _KERNEL_HEADER.size + sum(lengths) + _CHECKSUM_LENGTH:
            return False
        return not checksum or hashlib.sha256(file.read(sum(lengths))).hexdigest().encode() == file.read()


def _is_in_order(folder: Path) -> bool:
    kernels = list(folder.glob("*.tic"))
    listed = _listed_keys(folder / _INDEX)
    return listed == {os.fsencode(path.stem) for path in kernels} and all(_is_whole(path, False) for path in kernels)


def _listed_keys(index: Path) -> set[bytes] | None:
    """None if the index is damaged."""
    if not index.exists():
        return set()
    data = index.read_bytes()
    with contextlib.suppress(struct.error):
        length, *version, _, count = _INDEX_HEADER.unpack_from(data)
        entries = list(_INDEX_ENTRY.iter_unpack(data[_INDEX_HEADER.size :]))
        regular = all(entry[0] == _KEY_LENGTH and entry[:2] == entry[2:4] for entry in entries)
        if regular and (length, tuple(version), count) == (len(data), ti.__version__, len(entries)):
            return {entry[1] for entry in entries}
    return None


def _write_index(folder: Path) -> None:
    files = {os.fsencode(path.stem): path.stat() for path in folder.glob("*.tic")}
    entries = b"".join(
        _INDEX_ENTRY.pack(len(key), key, len(key), key, file.st_size, int(file.st_mtime), int(file.st_mtime))
        for key, file in files.items()
    )
    total = sum(file.st_size for file in files.values())
    with replacing(folder / _INDEX) as index:
        index.write(_INDEX_HEADER.pack(_INDEX_HEADER.size + len(entries), *ti.__version__, total, len(files)) + entries)
