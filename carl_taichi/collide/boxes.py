"""Faces' bounding boxes in 14-bit fixed point, so that a walk rejects most faces without loading them.

A face has four words. One for each axis holds its upper bound and, counted from the far end, its lower bound.
Each has a guard bit above it, which survives the subtraction of another box's word only if the two overlap.
The fourth is the face's last member.
"""

import numpy as np

from carl_taichi.collide.grid import Cells, Faces
from carl_taichi.collide.ranks import lowest_bit
from carl_taichi.fields.arena import Header
from carl_taichi.meshes.mesh import Indices
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp
from carl_taichi.runtime.tracing import Static, Vec, bind, components, func, traced

WORDS = 4
BATCH_ENTRIES = 31  # a bit for each, in an int32
LAST_STEP = (1 << 14) - 1
GUARDS = 1 << 30 | 1 << 14


def steps_per_uu(cells: Cells) -> float:
    return LAST_STEP / (cells.size * max(cells.shape))


def packed_boxes(faces: Faces, cells: Cells) -> Indices:
    """Rounded outward by a whole step, so that no overlap is lost."""
    lower, upper = (
        np.floor((faces[name] - cells.origin) * steps_per_uu(cells) + margin).clip(0, LAST_STEP).astype(np.int64)
        for name, margin in (("lower", -1), ("upper", 1))
    )
    last_members = np.arange(len(lower)) + faces["members"].astype(np.int64)
    return np.column_stack([GUARDS | upper << 16 | LAST_STEP - lower, last_members]).ravel()


class PackedBox(Static):
    """The world-aligned box `centre +- extent`, to hold against the faces'."""

    def __init__(self, header: Header, centre: Vec, extent: Vec) -> None:
        self.header, self._first = header, bind(header.packed_boxes)
        lower, upper = (
            ti.cast(clamp((corner - header.grid_origin) * header.box_steps_per_uu, 0.0, float(LAST_STEP)), ti.i32)
            for corner in (centre - extent, centre + extent)
        )
        self._words = components(lower << 16 | LAST_STEP - upper)

    @traced
    def _word(self, face: int, number: int) -> int:
        return self.header.grid(self._first + WORDS * face, number)

    @traced
    def may_meet(self, face: int) -> bool:
        x, y, z = (self._word(face, axis) - word for axis, word in enumerate(self._words))
        return x & y & z & GUARDS == GUARDS

    @traced
    def last_member(self, face: int) -> int:
        return self._word(face, WORDS - 1)


class Shortlist(Static):
    """The faces in a cell's list that a box may meet, in order.

    They are picked out a batch at a time and with no branch, since a CPU would guess wrong at many of the faces.
    """

    def __init__(self, box: PackedBox, first_entry: int, end_entry: int) -> None:
        self.box, self.batch, self.end = box, bind(first_entry - BATCH_ENTRIES), bind(end_entry)
        self.picked = bind(0)  # a bit for each entry from `batch` on


@func
def has_more(shortlist: Shortlist) -> bool:
    box = shortlist.box
    while (shortlist.picked == 0) & (shortlist.batch + BATCH_ENTRIES < shortlist.end):
        shortlist.batch += BATCH_ENTRIES
        entry = ti.min(shortlist.batch + BATCH_ENTRIES, shortlist.end)
        while entry > shortlist.batch:
            entry -= 1
            shortlist.picked = 2 * shortlist.picked + int(box.may_meet(box.header.grid(entry)))
    return shortlist.picked != 0


@func
def take_next(shortlist: Shortlist) -> int:
    entry = shortlist.batch + lowest_bit(shortlist.picked)
    shortlist.picked &= shortlist.picked - 1
    return shortlist.box.header.grid(entry)
