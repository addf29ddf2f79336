"""An arena's open space: a box on the floor round the centre spot, in which a body may be put anywhere."""

from collections.abc import Sequence

import numpy as np

from carl_taichi.meshes.courts import COURTS, court_of
from carl_taichi.meshes.layout import Layout, Triple
from carl_taichi.meshes.mesh import Mesh, surface_points

MARGIN = 100.0  # uu between the box and any surface: about a body's radius
FLOOR_BELOW_Z = 10.0  # a surface this low is floor, and no obstacle
FINEST_CELL, MOST_CELLS = 50.0, 200  # uu; along an axis
SMALLEST = 300.0  # uu, each way
MUCH_ROOMIER = 1.5  # times the floor area of the built-in arena's box


def find_open_space(parts: Sequence[Mesh], layout: Layout) -> Triple:
    """Half width, half length and height: the built-in arena's if they suit, and else those of the largest box."""
    usual, corners = np.array(COURTS[court_of(layout)].open_space), np.concatenate([part.corners for part in parts])
    reach = np.maximum(np.abs(corners).max(axis=(0, 1)), usual + MARGIN)
    reach[1:] = min(reach[1], layout.goal_line), usual[2] + MARGIN
    size = max(FINEST_CELL, reach.max() / MOST_CELLS)
    # Cell (i, j, k) stands for the box that reaches to its far corner, in all four quarters of the arena.
    blocked = np.zeros(np.maximum(reach // size, 1).astype(int), bool)
    for points in surface_points(corners, 2 * size):
        cells = (np.abs(points[points[:, 2] > FLOOR_BELOW_Z]) // size).astype(int)
        blocked[tuple(cells[(cells < blocked.shape).all(axis=1)].T)] = True
    for axis in range(3):
        blocked = np.logical_or.accumulate(blocked, axis)
    x, y, z = ((steps + 1) * size for steps in np.ogrid[tuple(map(slice, blocked.shape))])
    for point, (nx, ny, nz) in layout.planes:
        blocked |= np.minimum(nz * FLOOR_BELOW_Z, nz * z) - abs(nx) * x - abs(ny) * y < np.dot(point, (nx, ny, nz))
    boxes = (np.argwhere(~blocked) + 1) * size - MARGIN
    boxes = boxes[(boxes >= SMALLEST).all(axis=1)]
    if not len(boxes):
        raise ValueError("the arena has no open space round its centre spot: give it one with the option open_space")
    largest = boxes[boxes.prod(axis=1).argmax()]
    suits = (boxes >= usual).all(axis=1).any() and largest[:2].prod() < MUCH_ROOMIER * usual[:2].prod()
    width, length, height = (usual if suits else largest).tolist()
    return width, length, height
