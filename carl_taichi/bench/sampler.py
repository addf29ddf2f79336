"""Watches a number that a running kernel writes. It takes a process, since a kernel holds Python's lock."""

import contextlib
import multiprocessing
import time
from collections.abc import Iterator
from typing import Any

PERIOD_SECONDS = 1e-4
_SPAWN = multiprocessing.get_context("spawn")


def shared_integers(count: int) -> Any:
    return _SPAWN.RawArray("i", count)


@contextlib.contextmanager
def sampling(watched: Any, values: int) -> Iterator[Any]:
    """How often `watched[0]` was seen to hold each value below `values`."""
    counts, started, finished = shared_integers(values), _SPAWN.Event(), _SPAWN.Event()
    process = _SPAWN.Process(target=_sample, args=(watched, counts, started, finished), daemon=True)
    process.start()
    try:
        while not started.wait(1):
            if not process.is_alive():
                raise RuntimeError("the profiler's process could not start")
        yield counts
    finally:
        finished.set()
        process.join()


def _sample(watched: Any, counts: Any, started: Any, finished: Any) -> None:
    started.set()
    while not finished.is_set():
        counts[watched[0]] += 1
        time.sleep(PERIOD_SECONDS)
