"""What a user sees of a cold start. A warm one says nothing."""

import contextlib
import sys
import time
from collections.abc import Iterator

_NOTICE = "carl_taichi: compiling kernels (up to a minute the first time, then cached)"


class CompileProgress:
    """One notice in a process. On a terminal, a line under it also names each kernel while it compiles."""

    def __init__(self) -> None:
        self._is_cold = False
        self._count, self._seconds = 0, 0.0

    def announce(self) -> None:
        if not self._is_cold:
            print(_NOTICE, file=sys.stderr, flush=True)
        self._is_cold = True

    @contextlib.contextmanager
    def working_on(self, name: str, *, counts: bool = True) -> Iterator[None]:
        self._count += counts
        shown, began = self._is_cold and sys.stderr is not None and sys.stderr.isatty(), time.perf_counter()
        if shown:
            print(f"  kernel {self._count}: {name}, {self._seconds:.0f} s so far", end="", file=sys.stderr, flush=True)
        try:
            yield
        finally:
            self._seconds += time.perf_counter() - began
            if shown:
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)


progress = CompileProgress()
