"""Whether a point is inside the arena, whichever way its triangles are wound.

Each cell's centre is marked once, by whether it connects to the rim of the grid without crossing a triangle.
A point is then inside if it has a clear line to one of the eight centres around it that is.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from carl_taichi.collide.boxes import PackedBox, box_words
from carl_taichi.collide.grid import Cells, Faces, Grid, cell_at, index_within
from carl_taichi.collide.sphere import is_over_triangle
from carl_taichi.collide.walk import Walk, enter_group, goes_on, list_of
from carl_taichi.fields.arena import Face, Header
from carl_taichi.meshes.clean import IN_PLAY
from carl_taichi.meshes.flood import rim
from carl_taichi.meshes.layout import Triple
from carl_taichi.meshes.mesh import connected_labels
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import dot
from carl_taichi.runtime.tracing import Vec, bind, func, traced

CENTRE_INSIDE, WHOLLY_INSIDE = 1, 2  # a cell's bits


def inside_centres(cells: Cells, triangles: Faces, planes: Sequence[tuple[Triple, Triple]]) -> NDArray[np.bool_]:
    """In an arena that is not sealed, that is every centre in front of the planes."""
    centres = cells.origin + (np.moveaxis(np.indices(cells.shape), 0, -1) + 0.5) * cells.size
    in_front = np.ones(cells.shape, bool)
    for point, normal in planes:
        in_front &= centres @ normal > np.dot(point, normal)
    numbers = np.arange(in_front.size).reshape(cells.shape)
    strides = np.array(numbers.strides) // numbers.itemsize
    links = [
        in_front & np.roll(in_front, -1, axis) & (np.indices(cells.shape)[axis] < cells.shape[axis] - 1)
        for axis in range(3)
    ]
    for cell, triangle in cells.near_in_pieces(triangles, reach=1.0):
        corners = np.stack([triangles[name][triangle] for name in "abc"], axis=1) - centres.reshape(-1, 1, 3)[cell]
        weights = np.cross(np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1))  # barycentric, along each axis
        for axis, is_link in enumerate(links):
            total = weights[..., axis].sum(axis=1)
            is_over = (weights[..., axis] * total[:, None] >= -1e-6 * total[:, None] ** 2).all(axis=1)
            pierced = (np.abs(total) > 1e-9) & is_over
            offset = (weights[pierced, :, axis] * corners[pierced, :, axis]).sum(axis=1) / total[pierced]
            is_link.flat[cell[pierced] + strides[axis] * (offset // cells.size).astype(int)] = False
    joined = [(numbers[is_link], numbers[is_link] + stride) for is_link, stride in zip(links, strides, strict=True)]
    labels = connected_labels(in_front.size, *np.concatenate(joined, axis=1)).reshape(cells.shape)
    inside = in_front & ~np.isin(labels, labels[rim(cells.shape)])
    x, y, _ = ((IN_PLAY - cells.origin) // cells.size).astype(int)
    return inside if inside[x, y].any() else in_front


def inside_map(inside: NDArray[np.bool_], grid: Grid) -> NDArray[np.int32]:
    """Two bits for each cell, so that the map stays in the cache."""
    centres = inside.ravel("F")
    bits = np.column_stack([centres, centres & (np.diff(grid.starts) == 0)]).ravel()
    return np.packbits(np.pad(bits, (0, -len(bits) % 32)), bitorder="little").view("<i4")


@func
def _is_blocked(header: Header, start: Vec, end: Vec) -> bool:
    cell, blocked = cell_at(header, start), False
    box = PackedBox(header, box_words(header, 0.5 * (start + end), 0.5 * abs(end - start)))
    walk = Walk(box, *list_of(header, cell))
    while goes_on(walk):
        enter_group(walk)
        face = Face(header, walk.face)
        before, after = dot(face.normal, start - face.a), dot(face.normal, end - face.a)
        if before * after < 0.0 and face.members == 0.0 and face.ball_only == 0.0:
            crossing = start + (end - start) * (before / (before - after))
            blocked |= is_over_triangle(face.a - crossing, face.b - crossing, face.c - crossing, face.normal)
    return blocked


@traced
def _has_bit(header: Header, cell: int, bit: int) -> bool:
    return header.grid(header.inside_map + (cell >> 4)) >> 2 * (cell & 15) & bit != 0


@func
def is_inside(header: Header, point: Vec) -> bool:
    own = cell_at(header, point)
    inside = _has_bit(header, own, WHOLLY_INSIDE)
    if not inside:
        counts = ti.Vector([header.cells_x, header.cells_y, header.cells_z])
        lowest = index_within((point - header.grid_origin) * header.cells_per_uu - 0.5, counts - 1)
        for corner in range(8):
            place = lowest + ti.Vector([corner & 1, corner >> 1 & 1, 1 - (corner >> 2)])  # the upper four are likelier
            if _has_bit(header, bind((place.z * counts.y + place.y) * counts.x + place.x), CENTRE_INSIDE):
                inside = not _is_blocked(header, point, header.grid_origin + (place + 0.5) / header.cells_per_uu)
            if inside:
                break
    return inside
