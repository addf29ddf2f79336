"""The broad phase: a uniform grid over the arena's triangles.

A cell lists every triangle within a body's reach of any point in it. So a body looks at the one cell that
holds its centre, meets no triangle twice, and meets them in the arena's own order, which decides the points
that a manifold keeps. In open space the list is empty.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from carl_taichi.core.backend import ti
from carl_taichi.core.linalg import clamp, least
from carl_taichi.core.tracing import Vec, func, traced
from carl_taichi.fields.arena import Face, Header

CELL_SIZE = 128.0  # uu
MAX_CELLS = 1 << 22  # a larger arena gets larger cells
PAIRS_AT_A_TIME = 1 << 18  # bounds the memory that building takes


@dataclass(frozen=True)
class Grid:
    """Cell i lists `triangles[starts[i]:starts[i + 1]]`, in ascending order. z changes fastest in i."""

    origin: NDArray[np.float64]
    cell_size: float
    shape: tuple[int, int, int]
    starts: NDArray[np.int64]
    triangles: NDArray[np.int64]


def build_grid(corners: NDArray[np.float64], reach: float) -> Grid:
    """`corners` is (triangles, 3, 3)."""
    lower, upper = corners.min(axis=1) - reach, corners.max(axis=1) + reach
    origin, span = lower.min(axis=0), upper.max(axis=0) - lower.min(axis=0)
    cell_size = CELL_SIZE
    while np.prod(span // cell_size + 1) > MAX_CELLS:
        cell_size *= 2
    nx, ny, nz = (int(cells) for cells in span // cell_size + 1)

    first = ((lower - origin) // cell_size).astype(np.int64)
    block = ((upper - origin) // cell_size).astype(np.int64) - first + 1
    ends = np.cumsum(block.prod(axis=1))
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    plane_reach = reach + cell_size / 2 * np.abs(normals).sum(axis=1)
    cells, owners = [], []
    for begin in range(0, ends[-1], PAIRS_AT_A_TIME):  # each triangle with each cell of its bounding block
        pair = np.arange(begin, min(begin + PAIRS_AT_A_TIME, ends[-1]))
        owner = np.searchsorted(ends, pair, side="right")
        rest, z = np.divmod(ends[owner] - 1 - pair, block[owner, 2])
        place = first[owner] + np.stack([*np.divmod(rest, block[owner, 1]), z], axis=1)
        offset = origin + (place + 0.5) * cell_size - corners[owner, 0]
        near = np.abs((offset * normals[owner]).sum(axis=1)) <= plane_reach[owner]
        cells.append(place[near] @ (ny * nz, nz, 1))
        owners.append(owner[near])

    cell = np.concatenate(cells)
    counts = np.bincount(cell, minlength=nx * ny * nz)
    starts = np.concatenate([[0], np.cumsum(counts)])
    filled = np.concatenate(owners)[np.argsort(cell, kind="stable")]
    return Grid(origin, cell_size, (nx, ny, nz), starts, filled)


@traced
def index_within(place: Vec, counts: Vec) -> Vec:
    """Rounds down to an index that is safe whatever `place` holds, NaN included."""
    return clamp(ti.cast(clamp(place, 0.0, float(MAX_CELLS)), ti.i32), 0, counts - 1)


@func
def cell_at(header: Header, point: Vec) -> int:
    """A point outside the grid gets a cell on its rim."""
    counts = ti.Vector([header.cells_x, header.cells_y, header.cells_z])
    place = index_within((point - header.grid_origin) * header.cells_per_uu, counts)
    return (place.x * counts.y + place.y) * counts.z + place.z


@traced
def overlaps(face: Face, centre: Vec, extent: Vec) -> bool:
    """Whether a triangle's bounding box meets the world-aligned box `centre +- extent`."""
    return least(ti.min(face.upper - centre, centre - face.lower) + extent) >= 0.0
