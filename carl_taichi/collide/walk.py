"""The grid's lists as the kernels read them, and the walk through one.

An entry stands for a run of listed faces that start in one packet, or for one large group, and has the box round them.
A list is its length n, then n words for each axis of those boxes, and n that name the faces. So a CPU tests eight
entries at once.
"""

import numpy as np

from carl_taichi.collide.boxes import WORDS, PackedBox, united
from carl_taichi.collide.grid import Grid
from carl_taichi.collide.packets import PACKET_SIZE
from carl_taichi.fields.arena import Header
from carl_taichi.fields.group import lowest_bit
from carl_taichi.meshes.mesh import Indices
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Static, bind, func, traced

BATCH_ENTRIES = 8
SPAN_BITS = 4  # an entry's last word has its first face, and in these bits how many rows follow that
LARGE_GROUP = (1 << SPAN_BITS) - 1  # in place of a span


def packed_lists(grid: Grid, boxes: Indices) -> Indices:
    """Where each cell's list is, the one empty list, the others, and room for a batch that reads past the last."""
    faces, last_rows = grid.faces, boxes[grid.faces, WORDS - 1]
    is_large = last_rows - faces >= PACKET_SIZE
    is_first = (np.diff(faces // PACKET_SIZE, prepend=-1) != 0) | is_large
    is_first[grid.starts[grid.starts < len(faces)]] = True
    firsts = np.flatnonzero(is_first)
    spans = np.where(is_large[firsts], LARGE_GROUP, last_rows[np.roll(is_first, -1)] - faces[firsts])
    words = [*(united(boxes[faces, axis], firsts) for axis in range(3)), faces[firsts] << SPAN_BITS | spans]

    starts = np.searchsorted(firsts, grid.starts)
    counts = np.diff(starts)
    ends = len(counts) + 1 + np.cumsum(WORDS * counts + (counts > 0))
    heads = np.where(counts > 0, ends - WORDS * counts - 1, len(counts))
    table = np.zeros(ends[-1] + BATCH_ENTRIES, int)
    table[: len(counts)], table[heads] = heads, counts
    places, lengths = np.arange(len(firsts)) + np.repeat(heads + 1 - starts[:-1], counts), np.repeat(counts, counts)
    for number, word in enumerate(words):
        table[places + number * lengths] = word
    return table


@traced
def list_of(header: Header, cell: int) -> tuple[int, int]:
    """Where a cell's list is, and its length."""
    head = bind(header.grid(cell))
    return head, bind(header.grid(head))


class Walk(Static):
    """Through the faces of a cell's list that a box may meet, in order. A group is passed over unless it is entered."""

    def __init__(self, box: PackedBox, head: int, count: int) -> None:
        self.box, self._start, self.count = box, bind(head + 1), bind(count)
        self.batch, self.picked = bind(-BATCH_ENTRIES), bind(0)  # a bit for each entry from `batch` on
        self.face, self.next, self.last = bind(0), bind(0), bind(-1)  # `last` is the present entry's last row

    @traced
    def word(self, number: int, lane: int) -> int:
        return self.box.header.grid(self._start + number * self.count + self.batch, lane)

    @traced
    def meets_entry(self, lane: int) -> bool:
        return self.box.meets([self.word(axis, lane) for axis in range(3)])


@func
def has_entries(walk: Walk) -> bool:
    """They are picked out with no branch, since a CPU would guess wrong at many of them."""
    while (walk.picked == 0) & (walk.batch + BATCH_ENTRIES < walk.count):
        walk.batch += BATCH_ENTRIES
        left = ti.min(walk.count - walk.batch, BATCH_ENTRIES)
        for lane in range(BATCH_ENTRIES if ti.static(walk.box.header.storage.in_simd) else left):
            walk.picked |= int(walk.meets_entry(lane)) << lane
        walk.picked &= (1 << left) - 1
    return walk.picked != 0


@func
def _take_entry(walk: Walk) -> None:
    word = walk.word(WORDS - 1, lowest_bit(walk.picked))
    first, span = word >> SPAN_BITS, word & LARGE_GROUP
    walk.picked &= walk.picked - 1
    walk.next, walk.last = ti.max(walk.next, first), first + span
    if span == LARGE_GROUP:
        walk.last = walk.box.last_member(first)


@func
def goes_on(walk: Walk) -> bool:
    """Moves `walk.face` to the next face, if there is one."""
    found = False
    while not found:
        if walk.next > walk.last:
            if not has_entries(walk):
                break
            _take_entry(walk)
        if walk.next <= walk.last:
            walk.face = walk.next
            walk.next, found = walk.box.last_member(walk.face) + 1, walk.box.may_meet(walk.face)
    return found


@func
def enter_group(walk: Walk) -> None:
    walk.next = walk.face + 1
