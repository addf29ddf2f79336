"""The broad phase: a uniform grid over the arena's triangles.

A cell lists every triangle, or group of small ones, within a body's reach of any point in it. So a body looks
at the one cell that holds its centre, meets no triangle twice, and meets them in the arena's own order, which
decides the points that a manifold keeps. In open space the list is empty.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from carl_taichi.fields.arena import Face, Header
from carl_taichi.meshes.mesh import Indices, Points, unit
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp, least, squared
from carl_taichi.runtime.tracing import Vec, func, traced

SMALLEST_CELL = 128.0  # uu. Cells grow from there until both limits hold.
MAX_CELLS = 1 << 21
MAX_PAIRS = 1 << 24  # of a face and a cell that its bounding box meets
PAIRS_AT_A_TIME = 1 << 16  # bounds the memory that building takes
MARGIN_CELLS = 2  # so that the outermost cells are clear of everything

Faces = Mapping[str, Points]  # lower, upper, normal, a, b, c, thickness and members, as in `Face`
Numbers = NDArray[np.int32]


@dataclass(frozen=True)
class Cells:
    """z changes fastest in a cell's number."""

    origin: Points
    size: float
    shape: tuple[int, int, int]

    def near(self, faces: Faces, reach: float) -> tuple[Numbers, Numbers]:
        """Pairs of a cell and a face that may come within `reach` of it, in the order of the faces."""
        cells, owners = zip(*self.near_in_pieces(faces, reach), strict=True)
        return np.concatenate(cells), np.concatenate(owners)

    def near_in_pieces(self, faces: Faces, reach: float) -> Iterator[tuple[Numbers, Numbers]]:
        """Of the cells in a face's bounding box, those that neither its plane nor a side separates from it."""
        first, block = self.blocks(faces, reach)
        ends = np.cumsum(block.prod(axis=1))
        for begin in range(0, ends[-1], PAIRS_AT_A_TIME):
            pair = np.arange(begin, min(begin + PAIRS_AT_A_TIME, ends[-1]))
            owner = np.searchsorted(ends, pair, side="right")
            rest, z = np.divmod(ends[owner] - 1 - pair, block[owner, 2])
            place = first[owner] + np.stack([*np.divmod(rest, block[owner, 1]), z], axis=1)
            run = slice(owner[0], owner[-1] + 1)
            for normal, offset in _bounding_planes({name: column[run] for name, column in faces.items()}):
                limit = offset + reach + self.size / 2 * np.abs(normal).sum(axis=1)
                centres, face = self.origin + (place + 0.5) * self.size, owner - run.start
                near = np.einsum("px,px->p", centres, normal[face]) <= limit[face]
                place, owner = place[near], owner[near]
            yield np.ravel_multi_index(tuple(place.T), self.shape).astype(np.int32), owner.astype(np.int32)

    def blocks(self, faces: Faces, reach: float) -> tuple[Indices, Indices]:
        """Each face's first cell, and its count of cells along each axis."""
        first = ((faces["lower"] - reach - self.origin) // self.size).astype(np.int64)
        return first, ((faces["upper"] + reach - self.origin) // self.size).astype(np.int64) - first + 1


def _bounding_planes(faces: Faces) -> Iterator[tuple[Points, Points]]:
    """Outward normals, and how far along each a face reaches. A group has no sides, and so zero normals for them."""
    is_triangle = faces["members"][:, None] == 0
    for start, end in ("ab", "bc", "ca"):
        outward = unit(np.cross(faces[end] - faces[start], faces["normal"])) * is_triangle
        yield outward, (outward * faces[start]).sum(axis=1)
    for normal in (faces["normal"], -faces["normal"]):
        yield normal, (normal * faces["a"]).sum(axis=1) + faces["thickness"]


@dataclass(frozen=True)
class Grid:
    """List i is `faces[starts[i]:starts[i + 1]]`, in ascending order.

    In a list's number x changes fastest, so that the few layers in which most play happens stay in the cache.
    """

    cells: Cells
    starts: Indices
    faces: Numbers | Indices


def build_grid(faces: Faces, reach: float, also_covering: Points) -> Grid:
    lower = np.vstack([faces["lower"], also_covering]).min(axis=0) - reach
    upper = np.vstack([faces["upper"], also_covering]).max(axis=0) + reach
    size = SMALLEST_CELL
    while True:
        nx, ny, nz = (int(count) + 1 + 2 * MARGIN_CELLS for count in (upper - lower) // size)
        cells = Cells(lower - MARGIN_CELLS * size, size, (nx, ny, nz))
        if nx * ny * nz <= MAX_CELLS and cells.blocks(faces, reach)[1].prod(axis=1).sum() <= MAX_PAIRS:
            break
        size *= 1.25
    cell, face = cells.near(faces, reach)
    cell = np.arange(nx * ny * nz, dtype=np.int32).reshape(cells.shape, order="F").ravel()[cell]
    counts = np.bincount(cell, minlength=nx * ny * nz)
    starts = np.concatenate([[0], np.cumsum(counts)])
    return Grid(cells, starts, face[np.argsort(cell, kind="stable")])


@traced
def index_within(place: Vec, counts: Vec) -> Vec:
    """Rounds down to an index that is safe whatever `place` holds, NaN included."""
    return clamp(ti.cast(clamp(place, 0.0, float(MAX_CELLS)), ti.i32), 0, counts - 1)


@func
def cell_at(header: Header, point: Vec) -> int:
    """The number of a point's list. A point outside the grid gets a cell on its rim."""
    counts = ti.Vector([header.cells_x, header.cells_y, header.cells_z])
    place = index_within((point - header.grid_origin) * header.cells_per_uu, counts)
    return (place.z * counts.y + place.y) * counts.x + place.x


@traced
def overlaps(face: Face, centre: Vec, extent: Vec) -> bool:
    """Whether a face's bounding box meets the world-aligned box `centre +- extent`."""
    return least(ti.min(face.upper - centre, centre - face.lower) + extent) >= 0.0


@traced
def bounds_within(face: Face, centre: Vec, reach: float) -> bool:
    return squared(centre - clamp(centre, face.lower, face.upper)) < reach * reach
