"""A geom's triangles with their normals, in metres and in its own axes."""

import itertools
import math

import numpy as np

from carl_taichi.articulated.model import Geom
from carl_taichi.meshes.mesh import unit
from carl_taichi.viewer.shapes import UP, Array, circle, painted, sheet

SIDES, CAP_RINGS = 16, 5


def solid(geom: Geom) -> Array:
    sheets = _box(geom.half_size) if geom.kind == "box" else [_round(geom.kind, geom.half_size)]
    grids = [np.concatenate([painted(points, geom.colour[:3]), normals], axis=-1) for points, normals in sheets]
    return np.concatenate([sheet(grid) for grid in grids], dtype=np.float32)


def _round(kind: str, half_size: Array) -> tuple[Array, Array]:
    """Points and normals, in rings from the bottom to the top."""
    radius, _, half_length = half_size
    if kind == "cylinder":
        rim, outward = circle(radius, SIDES), circle(1, SIDES)
        ends = np.repeat((-1, 1), 3)[:, None, None]
        points = np.array([0 * rim, rim, rim, rim, rim, 0 * rim]) + ends * half_length * UP
        return points, np.where(np.array([0, 0, 1, 1, 0, 0])[:, None, None], outward, ends * UP)
    quarter = np.linspace(0, math.pi / 2, CAP_RINGS)
    latitudes = np.concatenate([quarter - math.pi / 2, quarter])
    ball = np.array([circle(math.cos(angle), SIDES) + math.sin(angle) * UP for angle in latitudes])
    if kind == "ellipsoid":
        return ball * half_size, unit(ball / half_size)
    return radius * ball + np.repeat((-1, 1), CAP_RINGS)[:, None, None] * half_length * UP, ball


def _box(half_size: Array) -> list[tuple[Array, Array]]:
    faces, square = [], np.array([[(-1, -1, 1), (-1, 1, 1)], [(1, -1, 1), (1, 1, 1)]])
    for turn, side in itertools.product(range(3), (-1, 1)):
        corners = side * np.roll(square, turn, axis=-1)
        faces.append((corners * half_size, np.broadcast_to(side * np.roll(UP, turn), corners.shape)))
    return faces
