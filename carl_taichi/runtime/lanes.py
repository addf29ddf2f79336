"""How a batch is laid out in shared fields, and split into lanes: one thread's worth of work each."""

import os
from typing import Any

from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import traced
from carl_taichi.util.checks import one_of, whole_number

LINE = 16  # 32-bit values in a cache line
CPU_LANES_PER_THREAD = 4  # more lanes than threads, so that a fast core can take over from a slow one
GPU_BLOCK_SIZE = 64  # small blocks spread a few thousand lanes over all of a GPU's processors
GPU_BLOCK_SIZES = (32, 64, 128, 256)
MAX_THREADS = 4096


def padded(rows: int, line: int = LINE) -> int:
    """The next odd multiple of a cache line. At a power of two, a match's values would all evict each other."""
    return line * (-(-rows // line) | 1)


def thread_count(num_threads: Any) -> int:
    return MAX_THREADS if num_threads is None else whole_number("num_threads", num_threads, 1, MAX_THREADS)


def gpu_block_size() -> int:
    chosen = os.environ.get("CARL_TAICHI_BLOCK_SIZE", str(GPU_BLOCK_SIZE))
    return int(one_of("CARL_TAICHI_BLOCK_SIZE", chosen, tuple(map(str, GPU_BLOCK_SIZES))))


def gpu_holds_locals() -> bool:
    """Whether a GPU keeps a match in local variables, as the CPU does: fewer loads, but registers spill."""
    return one_of("CARL_TAICHI_GPU_LOCALS", os.environ.get("CARL_TAICHI_GPU_LOCALS", "0"), ("0", "1")) == "1"


def cpu_lane_span(n_sim: int, threads: int, pool_size: int) -> int:
    """Matches a lane. The pool's size is fixed, so fewer threads means fewer lanes."""
    lanes = min(threads, pool_size)
    if 1 < pool_size <= threads:
        lanes = pool_size * min(CPU_LANES_PER_THREAD, max(1, n_sim // (pool_size * 4 * LINE)))
    # Whole cache lines, so that two threads share none. Fewer matches would not pay for waking a thread, either.
    span = -(-n_sim // lanes)
    return -(-span // LINE) * LINE


@traced
def spread_lanes(one_each: bool) -> None:
    """Shapes the parallel loop that follows. `one_each` is for a GPU, where each match has a lane to itself."""
    ti.loop_config(block_dim=gpu_block_size() if one_each else 1)


class Ranges:
    """Lends out ranges of `size` places."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._taken: dict[int, int] = {}  # first place: length

    def take(self, length: int) -> int | None:
        """The first place of a free range, if there is one. No batch takes over half, so a second one fits."""
        first = 0
        for start, taken in sorted(self._taken.items()):
            if start - first >= length:
                break
            first = start + taken
        if length > self._size // 2 or first + length > self._size:
            return None
        self._taken[first] = length
        return first

    def give_back(self, first: int) -> None:
        self._taken.pop(first)
