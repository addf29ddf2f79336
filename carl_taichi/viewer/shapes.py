"""Coloured triangles and lines, as arrays of shape (n, 3, 7) and (n, 2, 7): x, y, z, red, green, blue, opacity."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
XYZ, RGB, OPACITY = slice(0, 3), slice(3, 6), 6
UP = np.array([0.0, 0.0, 1.0])
NO_TRIANGLES = np.zeros((0, 3, 7), np.float32)


def painted(points: ArrayLike, colour: ArrayLike, opacity: ArrayLike = 1.0) -> Array:
    """Gives points their colour, which is broadcast over them."""
    shape = np.empty((*np.shape(points)[:-1], 7), np.float32)
    shape[..., XYZ], shape[..., RGB], shape[..., OPACITY] = points, colour, opacity
    return shape


def sheet(grid: Array | Sequence[Array]) -> Array:
    """Two triangles for each cell of a grid of points, row by row."""
    rows = np.asarray(grid)
    a, b, c, d = rows[:-1, :-1], rows[:-1, 1:], rows[1:, 1:], rows[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, rows.shape[-1])


def fan(hub: ArrayLike, rim: Array) -> Array:
    return np.stack([np.broadcast_to(hub, rim[1:].shape), rim[:-1], rim[1:]], axis=1)


def circle(radius: float, sides: int) -> Array:
    """Round the origin in the plane z = 0. The last point repeats the first."""
    angles = np.linspace(0, 2 * np.pi, sides + 1)
    return radius * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)


def segments(path: Array) -> Array:
    return np.stack([path[:-1], path[1:]], axis=1)


def _split(triangles: Array, heights: Array) -> tuple[Array, Array, Array]:
    """Of the triangles that cross height 0: their corners, the one alone on its side first; where its two edges
    cross; and whether it is the one above."""
    above = heights > 0
    count = above.sum(axis=1)
    crossing = np.flatnonzero((count == 1) | (count == 2))
    alone_above = count[crossing] == 1
    order = ((above[crossing] == alone_above[:, None]).argmax(axis=1)[:, None] + np.arange(3)) % 3
    corners, levels = triangles[crossing[:, None], order], heights[crossing[:, None], order][..., None]
    shares = levels[:, :1] / (levels[:, :1] - levels[:, 1:])
    return corners, corners[:, :1] + shares * (corners[:, 1:] - corners[:, :1]), alone_above


def clip(triangles: Array, heights: Array) -> Array:
    """The parts above height 0, given each corner's height. They stay in order, so that later ones still cover."""
    count = (heights > 0).sum(axis=1)
    if ((count == 0) | (count == 3)).all():
        return triangles[count == 3]
    corners, cuts, alone_above = _split(triangles, heights)
    pieces = np.array([0, 1, 2, 1])[count]
    result, first = np.repeat(triangles, pieces, axis=0), (pieces.cumsum() - pieces)[(count == 1) | (count == 2)]
    points = np.concatenate([corners, cuts], axis=1)
    result[first[alone_above]] = points[alone_above][:, [0, 3, 4]]
    result[first[~alone_above]] = points[~alone_above][:, [3, 1, 2]]
    result[first[~alone_above] + 1] = points[~alone_above][:, [3, 2, 4]]
    return result


def clip_lines(lines: Array, heights: Array) -> Array:
    kept = np.maximum(heights[:, 0], heights[:, 1]) > 0
    lines, heights = lines[kept], heights[kept]
    line, end = np.nonzero(heights < 0)
    share = heights[line, end] / (heights[line, end] - heights[line, 1 - end])
    lines[line, end] += (lines[line, 1 - end] - lines[line, end]) * share[:, None]
    return lines


def contour(triangles: Array, heights: Array) -> Array:
    """The line at height 0 across each triangle that has one."""
    return _split(triangles, heights)[1]


def rotation_matrices(rotations: Array) -> Array:
    """From quaternions (x, y, z, w). The rows are forward, right and up, so `local @ matrix` is in the world."""
    x, y, z, w = np.moveaxis(rotations, -1, 0)
    halves = [
        *(0.5 - y * y - z * z, x * y + z * w, x * z - y * w),
        *(x * y - z * w, 0.5 - x * x - z * z, y * z + x * w),
        *(x * z + y * w, y * z - x * w, 0.5 - x * x - y * y),
    ]
    return 2 * np.stack(halves, axis=-1).reshape(*x.shape, 3, 3)


def moved(shape: Array, position: ArrayLike, matrix: Array | None = None) -> Array:
    result = shape.copy()
    if matrix is not None:
        result[..., XYZ] = (shape[..., XYZ].reshape(-1, 3) @ matrix).reshape(*shape.shape[:-1], 3)
    result[..., XYZ] += position
    return result
