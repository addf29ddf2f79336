"""Random numbers as a hash of a key and a counter. `ti.random` would depend on the thread that asks."""

import math

import numpy as np
from numpy.typing import NDArray

from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import func, traced
from carl_taichi.util.checks import whole_number

MAX_SEED = 2**64 - 1


def match_keys(seed: int, n_sim: int) -> NDArray[np.int32]:
    """One key a match. A match's key depends on its index, but not on the size of the batch."""
    sequence = np.random.SeedSequence(whole_number("seed", seed, 0, MAX_SEED))
    return np.random.PCG64(sequence).random_raw(n_sim).astype(np.uint32).view(np.int32)


@func
def scramble(bits: int) -> int:
    """MurmurHash3's finaliser: each input bit flips about half of the output's."""
    bits = (bits ^ (bits >> 16)) * ti.u32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * ti.u32(0xC2B2AE35)
    return bits ^ (bits >> 16)


@func
def random_below(key: int, counter: int, limit: int) -> int:
    bits = scramble(ti.cast(key, ti.u32) ^ scramble(ti.cast(counter, ti.u32)))
    return int(bits % ti.cast(limit, ti.u32))


@traced
def standard_normal(first: float, second: float) -> float:
    """Of two uniform draws, by Box and Muller's transform. A GPU's logarithm of a draw near 1 may come out positive."""
    return ti.sqrt(ti.max(0.0, -2 * ti.log(first))) * ti.cos(math.tau * second)
