"""The order in which RocketSim meets a mesh's triangles.

A manifold keeps four points by a rule that depends on their order of arrival, so the order changes about a
third of the ball's bounces off the mesh. RocketSim walks a bounding-volume tree; this builds the same tree's
sequence of leaves, so that a grid can list triangles in it.
"""

import numpy as np
from numpy.typing import NDArray

BLOCK = 64  # the tree is walked in subtrees of at most this many triangles
PADDING = 50.0  # uu round the mesh
THINNEST_BOX = 0.1  # uu
STEPS = 65533  # across the padded mesh


def arrival_order(corners: NDArray[np.float64]) -> NDArray[np.int64]:
    """A permutation of the triangles `corners`, of shape (n, 3, 3)."""
    centres = _quantised_centres(corners)
    order = np.arange(len(corners))
    blocks: list[tuple[int, int]] = []

    def split(start: int, end: int) -> None:
        if end - start < 2:
            return
        cut = start + _partition(order[start:end], centres)
        halves = ((start, cut), (cut, end))
        for half in halves:
            split(*half)
        if end - start > BLOCK:
            blocks.extend(half for half in halves if half[1] - half[0] <= BLOCK)

    split(0, len(order))
    return np.concatenate([order[start:end] for start, end in blocks]) if blocks else order


def _quantised_centres(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    lower, upper = corners.min(axis=1), corners.max(axis=1)
    origin = lower.min(axis=0) - PADDING
    step = (upper.max(axis=0) + PADDING - origin) / STEPS
    widening = (upper - lower < THINNEST_BOX) * THINNEST_BOX / 2
    low_steps = ((lower - widening - origin) / step).astype(np.int64) & ~1
    high_steps = ((upper + widening - origin) / step + 1).astype(np.int64) | 1
    return np.asarray((low_steps + high_steps) / 2 * step)


def _partition(order: NDArray[np.int64], centres: NDArray[np.float64]) -> int:
    """Moves the triangles above the mean of the widest axis to the front, in place, and says where to cut."""
    count = len(order)
    points = centres[order]
    spread = points - points.sum(axis=0) / count
    above = spread[:, (spread * spread).sum(axis=0).argmax()] > 1e-9
    items, front = order.tolist(), 0
    for place in np.flatnonzero(above).tolist():
        items[front], items[place] = items[place], items[front]
        front += 1
    order[:] = items
    return front if count // 3 < front < count - 1 - count // 3 else count // 2
