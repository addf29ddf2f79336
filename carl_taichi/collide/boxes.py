"""Faces' bounding boxes in 14-bit fixed point, so that a walk rejects most faces without loading them.

A face has four words. One for each axis holds its upper bound and, counted from the far end, its lower bound.
Each has a guard bit above it, which survives the subtraction of another box's word only if the two overlap.
The fourth is the face's last member.
"""

from collections.abc import Sequence

import numpy as np

from carl_taichi.collide.grid import Cells, Faces
from carl_taichi.fields.arena import Header
from carl_taichi.meshes.mesh import Indices
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp
from carl_taichi.runtime.tracing import Static, Vec, bind, components, traced

WORDS = 4
LAST_STEP = (1 << 14) - 1
GUARDS, LOW_HALF = 1 << 30 | 1 << 14, (1 << 16) - 1


def steps_per_uu(cells: Cells) -> float:
    return LAST_STEP / (cells.size * max(cells.shape))


def packed_boxes(faces: Faces, cells: Cells) -> Indices:
    """A row for each face. They are rounded outward by a whole step, so that no overlap is lost."""
    lower, upper = (
        np.floor((faces[name] - cells.origin) * steps_per_uu(cells) + margin).clip(0, LAST_STEP).astype(np.int64)
        for name, margin in (("lower", -1), ("upper", 1))
    )
    last_members = np.arange(len(lower)) + faces["members"].astype(np.int64)
    return np.column_stack([GUARDS | upper << 16 | LAST_STEP - lower, last_members])


def united(words: Indices, firsts: Indices) -> Indices:
    """One axis's word for the box round each run of boxes, given where the runs start."""
    return np.maximum.reduceat([words & ~LOW_HALF, words & LOW_HALF], firsts, axis=1).sum(axis=0)


@traced
def box_words(header: Header, centre: Vec, extent: Vec) -> Vec:
    """Of the world-aligned box `centre +- extent`."""
    centre, extent = bind(centre), bind(extent)
    lower, upper = (
        ti.cast(clamp((corner - header.grid_origin) * header.box_steps_per_uu, 0.0, float(LAST_STEP)), ti.i32)
        for corner in (centre - extent, centre + extent)
    )
    return lower << 16 | LAST_STEP - upper


class PackedBox(Static):
    """A box to hold against the faces', from its `box_words`."""

    def __init__(self, header: Header, words: Vec) -> None:
        self.header, self._first, self._words = header, bind(header.packed_boxes), components(words)

    @traced
    def _word(self, face: int, number: int) -> int:
        return self.header.grid(self._first + WORDS * face, number)

    @traced
    def meets(self, words: Sequence[int]) -> bool:
        x, y, z = (theirs - mine for theirs, mine in zip(words, self._words, strict=True))
        return x & y & z & GUARDS == GUARDS

    @traced
    def may_meet(self, face: int) -> bool:
        return self.meets([self._word(face, axis) for axis in range(3)])

    @traced
    def last_member(self, face: int) -> int:
        return self._word(face, WORDS - 1)
