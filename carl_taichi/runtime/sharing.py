"""Keeps torch's idle threads from spinning while other work needs the cores.

After each operation, OpenMP's threads spin for milliseconds in wait for the next. On an idle machine that is the
fastest way. On a busy one they use up their turns on a core so, and each operation then waits for a thread that has
none. Only the waiting is changed here, never the number of threads, so results stay the same.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

INTERVAL_S = 0.2
BUSY_CORES = 0.25  # the load of other programs above which the machine counts as shared
QUIET_INTERVALS = 3  # in a row, before threads spin again
_USERS_SETTINGS = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")

pool_in_use = threading.Event()  # kernels run on Taichi's threads, which need the cores after every torch operation
_WATCHER_NAME = "carl_taichi load watcher"


def openmp() -> Any:
    """A library in which the functions of torch's OpenMP are found. None until torch has been imported."""
    if (torch := sys.modules.get("torch._C")) is None:
        return None
    return ctypes.CDLL("libiomp5md" if sys.platform == "win32" else torch.__file__)


def share_cores() -> None:
    """From now on, unless the user has chosen how OpenMP waits."""
    library = openmp()
    if any(name in os.environ for name in _USERS_SETTINGS):
        return
    if hasattr(library, "kmp_set_blocktime"):  # Intel's and LLVM's OpenMP, on Windows and macOS
        library.kmp_set_blocktime(0)
    elif hasattr(library, "GOMP_parallel") and all(thread.name != _WATCHER_NAME for thread in threading.enumerate()):
        threading.Thread(target=_watch, args=(library,), name=_WATCHER_NAME, daemon=True).start()


def others_load() -> Iterator[float]:
    """For each interval, how many of this process's cores other programs kept busy. For Linux."""

    def seconds_left_to_us() -> float:
        rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
        idle_ticks = sum(int(row[4]) + int(row[5]) for row in rows if row[0] in cores)
        return idle_ticks / os.sysconf("SC_CLK_TCK") + time.process_time()

    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    while True:
        began, before = time.monotonic(), seconds_left_to_us()
        time.sleep(INTERVAL_S)
        yield len(cores) - (seconds_left_to_us() - before) / (time.monotonic() - began)


def _watch(library: Any) -> None:
    """GNU's OpenMP reads its settings only as torch is imported. But it stops spinning while it has more threads than
    the machine has cores, so a team that sleeps is kept for as long as the machine is busy.
    """

    def keep_a_team(until: threading.Event) -> None:
        library.GOMP_parallel(ctypes.CDLL(None).getpid, None, (os.cpu_count() or 1) + 1, 0)  # any cheap function
        until.wait()  # the team ends with this thread

    may_spin, quiet_intervals = threading.Event(), QUIET_INTERVALS
    may_spin.set()
    for load in others_load():
        quiet_intervals = 0 if load > BUSY_CORES or pool_in_use.is_set() else quiet_intervals + 1
        if quiet_intervals >= QUIET_INTERVALS:
            may_spin.set()
        elif may_spin.is_set():
            may_spin = threading.Event()
            threading.Thread(target=keep_a_team, args=(may_spin,), daemon=True).start()
