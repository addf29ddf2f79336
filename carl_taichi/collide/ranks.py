"""Finds the least of up to eight distances with `min` alone, which SIMD does well.

A rank is an integer that sorts as its distance does, with the candidate's index in place of the last three bits.
"""

from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import traced

INDEX_BITS = 7
NO_RANK = 0x7F000000  # further than any distance


@traced
def ranked(distance: float, index: int) -> int:
    """For a distance that is not negative."""
    return ti.bit_cast(ti.cast(distance, ti.f32), ti.i32) & ~INDEX_BITS | index


@traced
def ranked_index(rank: int) -> int:
    return rank & INDEX_BITS


@traced
def ranked_distance(rank: int) -> float:
    return ti.bit_cast(rank & ~INDEX_BITS, ti.f32)
