"""Machine code in the cache: a file for each kernel, named by all that it is made from, and checked when it is read."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from carl_taichi.runtime.cache import cache_folder, locked
from carl_taichi.runtime.native import machine_code
from carl_taichi.util.files import replacing

LIMIT_BYTES = 1 << 28  # of all stored machine code; a step's is 200 kB
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def stored_or_made(identity: object, make: Callable[[], bytes]) -> bytes:
    """If another process is making the same code, this one waits for it."""
    key = hashlib.sha256(ascii((machine_code.generator(), identity)).encode()).hexdigest()
    path = cache_folder() / f"{key}.code"
    if code := _read(path):
        return code
    with locked(lock := path.with_suffix(".lock")):
        if not (code := _read(path)):
            _write(path, code := make())
    with contextlib.suppress(OSError):
        lock.unlink()
    return code


def _read(path: Path) -> bytes | None:
    """None if it is missing or damaged."""
    data = b""
    with contextlib.suppress(OSError):
        data = path.read_bytes()
        os.utime(path)
    checksum, code = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == checksum else None


def _write(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError, ValueError):  # a full or read-only disk costs the next start some time
        with replacing(path) as file:
            file.write(hashlib.sha256(code).digest() + code)
        total = 0
        for stored in sorted(path.parent.glob("*.code"), key=os.path.getmtime, reverse=True):
            total += stored.stat().st_size
            if total > LIMIT_BYTES:
                stored.unlink()
