"""The order in which RocketSim meets a mesh's triangles.

A manifold keeps four points by a rule that depends on their order of arrival, so the order changes about a
third of the ball's bounces off the mesh. RocketSim walks a bounding-volume tree; this builds the same tree,
a level at a time, so that a grid can list triangles in the sequence of its leaves.
"""

import numpy as np

from carl_taichi.meshes.mesh import Indices, Points, spans

BLOCK = 64  # the tree is walked in subtrees of at most this many triangles
PADDING = 50.0  # uu round the mesh
THINNEST_BOX = 0.1  # uu
STEPS = 65533  # across the padded mesh

Level = tuple[Indices, Indices]  # the starts and counts of a level's subtrees


def arrival_order(corners: Points) -> tuple[Indices, list[Level]]:
    """A permutation of the triangles `corners`, (n, 3, 3), and the tree's levels as runs of the result."""
    centres, total = _quantised_centres(corners), len(corners)
    order, levels = np.arange(total), []
    # A subtree hands over its small halves only after all that is inside its large ones: by its end, innermost first.
    due, due_size = np.zeros(total, np.int64), np.zeros(total, np.int64)
    starts, counts = np.array([0]), np.array([total])
    while (splits := counts > 1).any():
        starts, counts = starts[splits], counts[splits]
        levels.append((starts, counts))
        places, large = spans(starts, counts), np.repeat(counts > BLOCK, counts)
        due[places[large]] = np.repeat(starts + counts, counts)[large]
        due_size[places[large]] = np.repeat(counts, counts)[large]
        order[places], cuts = _partition(order[places], counts, centres)
        starts, counts = np.stack([starts, starts + cuts], 1).ravel(), np.stack([cuts, counts - cuts], 1).ravel()
    walk = np.lexsort((due_size, due))
    position = np.argsort(walk)
    runs = [
        (np.minimum.reduceat(position[spans(*level)], np.cumsum(level[1]) - level[1]), level[1]) for level in levels
    ]
    return order[walk], runs


def _quantised_centres(corners: Points) -> Points:
    lower, upper = corners.min(axis=1), corners.max(axis=1)
    origin = lower.min(axis=0) - PADDING
    step = (upper.max(axis=0) + PADDING - origin) / STEPS
    widening = (upper - lower < THINNEST_BOX) * THINNEST_BOX / 2
    low_steps = ((lower - widening - origin) / step).astype(np.int64) & ~1
    high_steps = ((upper + widening - origin) / step + 1).astype(np.int64) | 1
    return (low_steps + high_steps) / 2 * step


def _partition(items: Indices, counts: Indices, centres: Points) -> tuple[Indices, Indices]:
    """In each run, swaps the triangles above the mean of its widest axis to the front, and says where to cut."""
    firsts, run = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
    spread = centres[items] - (np.add.reduceat(centres[items], firsts) / counts[:, None])[run]
    above = spread[np.arange(len(items)), np.add.reduceat(spread * spread, firsts).argmax(axis=1)[run]] > 1e-9
    fronts = np.add.reduceat(above.astype(np.int64), firsts)

    # A scan from the left puts the k-th triangle above the mean in place k, and what was there goes where it came
    # from, perhaps to be swapped again later. Following those moves to their end gives the scan's result at once.
    front_places, moves = spans(firsts, fronts), np.arange(len(items))
    moves[front_places] = np.flatnonzero(above)
    while ((further := moves[moves]) != moves).any():
        moves = further
    result = np.empty_like(items)
    result[front_places], result[moves[~above]] = items[above], items[~above]
    balanced = (counts // 3 < fronts) & (fronts < counts - 1 - counts // 3)
    return result, np.where(balanced, fronts, counts // 2)
