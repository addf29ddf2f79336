"""The floor: grass and markings. The physics has only a plane here, so the outline comes from the walls."""

import math

import numpy as np

from carl_taichi.config.constants import END_WALL_Y, SIDE_WALL_X
from carl_taichi.meshes.soccar import GOAL_FLOOR_ENDS_Y, GOAL_HALF_WIDTH, GOAL_HEIGHT
from carl_taichi.viewer.palette import GRASS, NIGHT, WHITE, colour_of_half, mix
from carl_taichi.viewer.shapes import UP, XYZ, Array, circle, clip, fan, painted, segments, sheet, unit

STRIPE_WIDTH = 640.0  # uu
MOST_STRIPES = 64
LINE_WIDTH = 26.0
PAINT = mix(GRASS, WHITE, 0.72)
PENALTY_BOX, GOAL_BOX = (2000.0, 1750.0), (1250.0, 800.0)  # half width, depth
WIDEST_RAMP = 300.0
CENTRE_CIRCLE_RADIUS = 1024.0


def footprint(arena: Array) -> Array:
    """Points round which the floor is drawn: the walls above the goals, or the standard field if there are few."""
    points = arena[..., XYZ].reshape(-1, 3)
    high = points[points[:, 2] > GOAL_HEIGHT + 64, :2]
    if len(high) == 0 or np.ptp(high, axis=0).min() < SIDE_WALL_X / 2:
        high = np.array([(x, y) for x in (-SIDE_WALL_X, SIDE_WALL_X) for y in (-END_WALL_Y, END_WALL_Y)])
    return high.clip((-SIDE_WALL_X, -np.inf), (SIDE_WALL_X, np.inf))


def floor(outline: Array, arena: Array) -> Array:
    """Triangles, of which later ones cover earlier ones. They end where the ramps begin."""
    width = max(STRIPE_WIDTH, 2 * np.abs(outline[:, 1]).max() / MOST_STRIPES)
    first, last = math.floor(outline[:, 1].min() / width), math.ceil(outline[:, 1].max() / width)
    pieces = [
        _rectangle(SIDE_WALL_X, stripe * width, (stripe + 1) * width, np.multiply(GRASS, 1.0 + 0.13 * (stripe % 2)))
        for stripe in range(first, last)
    ]
    for side, half_circle in zip((1, -1), np.split(fan((0, 0, 0), circle(CENTRE_CIRCLE_RADIUS, 48)), 2), strict=True):
        team = mix(mix(GRASS, NIGHT, 0.75), colour_of_half(side), 0.52)
        pieces.append(painted(half_circle, team))
        pieces.append(_rectangle(GOAL_BOX[0], side * (END_WALL_Y - GOAL_BOX[1]), side * END_WALL_Y, team))
    lines = _marking_lines()
    along = unit(lines[:, 1] - lines[:, 0])[:, None] * LINE_WIDTH / 2
    ends, sideways = lines + along * np.array([[-1], [1]]), np.cross(UP, along)
    bands = np.concatenate([ends - sideways, ends + sideways], axis=1)[:, [(0, 1, 3), (0, 3, 2)]].reshape(-1, 3, 3)
    triangles = np.concatenate([*pieces, painted(bands, PAINT), painted(fan((0, 0, 0), circle(60, 12)), PAINT)])

    feet = arena[arena[..., 2] < 0.5][:, :2]
    feet = feet[np.abs(feet[:, 1]) < np.abs(outline[:, 1]).max() + 1]
    for direction in circle(1, 16)[:-1, :2]:
        wall = (outline @ direction).max()
        edge = min(wall, (feet @ direction).max(initial=wall - WIDEST_RAMP) + 12)
        triangles = clip(triangles, edge + 1 - triangles[..., :2] @ direction)
    return triangles


def markings(outline: Array) -> Array:
    """The markings again as lines, which do not break up in the distance as thin triangles do."""
    lines = _marking_lines()
    lines[..., 0] = lines[..., 0].clip(WIDEST_RAMP - SIDE_WALL_X, SIDE_WALL_X - WIDEST_RAMP)
    inside = (outline.min(axis=0) - 1 < lines[..., :2]) & (lines[..., :2] < outline.max(axis=0) + 1)
    return painted(lines[inside.all(axis=(1, 2))], PAINT)


def goal_floors() -> Array:
    pieces = []
    for side in (-1, 1):
        line, back = side * END_WALL_Y, side * GOAL_FLOOR_ENDS_Y
        pieces.append(_rectangle(GOAL_HALF_WIDTH, line, back, mix(NIGHT, colour_of_half(side), 0.36)))
        pieces.append(_rectangle(GOAL_HALF_WIDTH, line - side * LINE_WIDTH, line, np.array(WHITE)))
    return np.concatenate(pieces)


def _marking_lines() -> Array:
    one_end = [
        np.array([(-x, END_WALL_Y, 0), (-x, END_WALL_Y - depth, 0), (x, END_WALL_Y - depth, 0), (x, END_WALL_Y, 0)])
        for x, depth in (PENALTY_BOX, GOAL_BOX)
    ]
    # An arc of 120 degrees, whose ends lie half a radius from its centre, on the box
    one_end.append(circle(1000, 48)[28:45] + np.array([0, END_WALL_Y - PENALTY_BOX[1] + 500, 0]))
    halfway = np.array([(-SIDE_WALL_X, 0, 0), (SIDE_WALL_X, 0, 0)])
    paths = [halfway, circle(CENTRE_CIRCLE_RADIUS, 48), *one_end, *(-path for path in one_end)]
    return np.concatenate([segments(path) for path in paths])


def _rectangle(half_width: float, near: float, far: float, colour: Array) -> Array:
    return painted(sheet(np.array([[(x, y, 0) for x in (-half_width, half_width)] for y in (near, far)])), colour)
