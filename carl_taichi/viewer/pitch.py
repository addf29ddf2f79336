"""The floor: grass and markings. The physics has only a plane here, so the outline comes from the walls."""

import math

import numpy as np

from carl_taichi.config.constants import END_WALL_Y, SIDE_WALL_X
from carl_taichi.meshes.soccar import GOAL_FLOOR_ENDS_Y, GOAL_HALF_WIDTH, GOAL_HEIGHT
from carl_taichi.viewer.palette import GRASS, NIGHT, WHITE, colour_of_half, mix
from carl_taichi.viewer.shapes import XYZ, Array, circle, clip, fan, painted, sheet

STRIPE_WIDTH = 640.0  # uu
MOST_STRIPES = 64
LINE_WIDTH = 26.0
PAINT = mix(GRASS, WHITE, 0.72)
BOXES = ((2000.0, 1750.0, 0.13), (1250.0, 800.0, 0.30))  # half width, depth, share of the team's colour
CENTRE_CIRCLE_RADIUS = 1024.0


def footprint(arena: Array) -> Array:
    """Points round which the floor is drawn: the walls above the goals, or the standard field if there are few."""
    points = arena[..., XYZ].reshape(-1, 3)
    high = points[points[:, 2] > GOAL_HEIGHT + 64, :2]
    if len(high) == 0 or np.ptp(high, axis=0).min() < SIDE_WALL_X / 2:
        high = np.array([(x, y) for x in (-SIDE_WALL_X, SIDE_WALL_X) for y in (-END_WALL_Y, END_WALL_Y)])
    return high.clip((-SIDE_WALL_X, -np.inf), (SIDE_WALL_X, np.inf))


def floor(outline: Array) -> Array:
    """Triangles, of which later ones cover earlier ones."""
    width = max(STRIPE_WIDTH, 2 * np.abs(outline[:, 1]).max() / MOST_STRIPES)
    first, last = math.floor(outline[:, 1].min() / width), math.ceil(outline[:, 1].max() / width)
    pieces = [
        _rectangle(SIDE_WALL_X, stripe * width, (stripe + 1) * width, np.multiply(GRASS, 1.0 + 0.13 * (stripe % 2)))
        for stripe in range(first, last)
    ]
    for side in (-1, 1):
        pieces += _half(side)
    pieces += [
        _rectangle(SIDE_WALL_X, -LINE_WIDTH / 2, LINE_WIDTH / 2, PAINT),
        _arc(CENTRE_CIRCLE_RADIUS, 0.0, slice(None)),
        painted(fan((0, 0, 0), circle(60, 12)), PAINT),
    ]
    triangles = np.concatenate(pieces)
    for direction in circle(1, 16)[:-1, :2]:
        triangles = clip(triangles, (outline @ direction).max() + 1 - triangles[..., :2] @ direction)
    return triangles


def goal_floors() -> Array:
    pieces = []
    for side in (-1, 1):
        line, back = side * END_WALL_Y, side * GOAL_FLOOR_ENDS_Y
        pieces.append(_rectangle(GOAL_HALF_WIDTH, line, back, mix(NIGHT, colour_of_half(side), 0.36)))
        pieces.append(_rectangle(GOAL_HALF_WIDTH, line - side * LINE_WIDTH, line, np.array(WHITE)))
    return np.concatenate(pieces)


def _half(side: int) -> list[Array]:
    team, end = colour_of_half(side), side * END_WALL_Y
    centre = circle(CENTRE_CIRCLE_RADIUS, 48)
    pieces = [painted(fan((0, 0, 0), centre[:25] if side > 0 else centre[24:]), mix(GRASS, team, 0.22))]
    for half_width, depth, share in BOXES:
        front = end - side * depth
        pieces.append(_rectangle(half_width, front, end, PAINT))
        pieces.append(_rectangle(half_width - LINE_WIDTH, front + side * LINE_WIDTH, end, mix(GRASS, team, share)))
    spot = end - side * (BOXES[0][1] - 500)  # so that the arc's 120 degrees end on the box
    pieces.append(_arc(1000.0, spot, slice(28, 45) if side > 0 else slice(4, 21)))
    return pieces


def _rectangle(half_width: float, near: float, far: float, colour: Array) -> Array:
    return painted(sheet(np.array([[(x, y, 0) for x in (-half_width, half_width)] for y in (near, far)])), colour)


def _arc(radius: float, y: float, part: slice) -> Array:
    """Part of a circle of 48 sides."""
    rims = [circle(radius + side * LINE_WIDTH / 2, 48)[part] + np.array([0, y, 0]) for side in (-1, 1)]
    return painted(sheet(rims), PAINT)
