"""What a user sees of a cold start. A warm one says nothing."""

import contextlib
import functools
from collections.abc import Iterator

from carl_taichi.runtime.cache import cache_folder, is_writable
from carl_taichi.util.log import log


@contextlib.contextmanager
def compiling(name: str) -> Iterator[None]:
    """One notice in a process. On a terminal, a line under it also names each kernel while it compiles."""
    from tqdm import tqdm

    _announce()
    with tqdm(desc=f"  compiling {name}", bar_format="{desc}", leave=False, disable=None):
        yield


@functools.cache
def _announce() -> None:
    if is_writable(folder := cache_folder()):
        log.info("carl_taichi: compiling kernels, which takes a while the first time. They are then cached")
    else:
        log.warning("carl_taichi: compiling kernels, since %s cannot be written. Set CARL_TAICHI_CACHE", folder)
