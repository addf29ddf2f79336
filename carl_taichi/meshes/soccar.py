"""The built-in soccar arena, constructed from measurements of the standard one, in uu.

One quarter (x, y >= 0) is built and mirrored. The floor, the ceiling and the flat of the side walls are
planes, and get no triangles.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from carl_taichi.config.constants import CEILING_Z, END_WALL_Y, SIDE_WALL_X
from carl_taichi.meshes.mesh import Mesh, Points, has_area, welded

FACETS = 8  # in a quarter circle
CORNER_WALL = 8064.0  # x + y
CORNER_BLEND_RADIUS = 872.0
CEILING_RADIUS = 512.0
FLOOR_RADIUS = 256.0
END_FLOOR_RADIUS_BY_X = ((2000.0, 160.0), (1350.0, 160.0), (1200.0, 140.0), (1050.0, 108.0), (960.0, 96.0))
SIDE_WALL_SEGMENTS = 7

GOAL_HALF_WIDTH = 896.0
GOAL_HEIGHT = 640.0
GOAL_FILLET_RADIUS = 96.0
GOAL_FRAME_CHAMFER = 8.0
GOAL_FLOOR_ENDS_Y = 5354.7
GOAL_ROOF_ENDS_Y = 5344.0
GOAL_BACK_CENTRE = (5760.0, 256.0)  # y, z
GOAL_BACK_RADIUS = 240.0
GOAL_BACK_TOP_ANGLE = math.radians(67.1)
GOAL_BACK_FACETS = 14

_QUARTER_TURN = np.linspace(0, math.pi / 2, FACETS + 1)
_UP = np.array([0.0, 0.0, 1.0])


def soccar_parts() -> list[Mesh]:
    """The four quarters, which meet where the game's own meshes do."""
    quarter = np.concatenate([_walls(), _goal()])
    # A reflection reverses the winding.
    return [welded((quarter * (x, y, 1))[:, :: x * y]) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))]


def _strip(rows: Sequence[Points] | Points) -> Points:
    """Triangles between each line of points and the next. Those with no area are left out."""
    grid = np.asarray(rows)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    corners = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)
    return corners[has_area(corners)]


def _fan(hub: Points, rim: Sequence[Points] | Points) -> Points:
    return np.array([(hub, here, there) for here, there in pairwise(rim)])


def _fillet(corner: Points, start: Points, end: Points, radius: float) -> Points:
    """A quarter circle that rounds a corner: from `radius` along `start` to `radius` along `end`."""
    return np.asarray(
        corner + radius * (np.outer(1 - np.sin(_QUARTER_TURN), start) + np.outer(1 - np.cos(_QUARTER_TURN), end))
    )


def _inward(angle: float) -> Points:
    """The normal of a wall that faces -x at angle 0, and -y at a quarter turn."""
    return -np.array([math.cos(angle), math.sin(angle), 0.0])


def _outline() -> list[tuple[Points, Points, float]]:
    """Stations on the floor's rim, from the halfway line to the post: (point, inward normal, ramp's radius)."""
    tangent = CORNER_BLEND_RADIUS * math.tan(math.pi / 8)
    side_ends = np.array([SIDE_WALL_X, CORNER_WALL - SIDE_WALL_X - tangent, 0])
    end_starts = np.array([CORNER_WALL - END_WALL_Y - tangent, END_WALL_Y, 0])
    blend = _QUARTER_TURN[: FACETS // 2 + 1]
    stations = [
        (side_ends * (1, n / SIDE_WALL_SEGMENTS, 1), _inward(0), FLOOR_RADIUS) for n in range(SIDE_WALL_SEGMENTS)
    ]
    for angle in blend:
        stations.append((side_ends + CORNER_BLEND_RADIUS * (_inward(0) - _inward(angle)), _inward(angle), FLOOR_RADIUS))
    shrinking = np.linspace(FLOOR_RADIUS, END_FLOOR_RADIUS_BY_X[0][1], len(blend))
    for angle, radius in zip(blend + math.pi / 4, shrinking, strict=True):
        point = end_starts + CORNER_BLEND_RADIUS * (_inward(math.pi / 2) - _inward(angle))
        stations.append((point, _inward(angle), radius))
    for x, radius in (*END_FLOOR_RADIUS_BY_X, (GOAL_HALF_WIDTH + GOAL_FRAME_CHAMFER, GOAL_FILLET_RADIUS)):
        stations.append((np.array([x, END_WALL_Y, 0]), _inward(math.pi / 2), radius))
    return stations


def _frame(y: float, outset: float) -> Points:
    """The goal's mouth at a depth: up the post from its ramp, round the corner, to the crossbar's middle."""
    corner = np.array([GOAL_HALF_WIDTH + outset, y, GOAL_HEIGHT + outset])
    bend = _fillet(corner, -_UP, _inward(0), GOAL_FILLET_RADIUS + outset)
    return np.vstack([(corner[0], y, GOAL_FILLET_RADIUS), bend, corner * (0, 1, 1)])


def _walls() -> Points:
    outline = _outline()
    floor = [_fillet(point, inward, _UP, radius) for point, inward, radius in outline]
    over_goal = (np.array([0, END_WALL_Y, 0]), _inward(math.pi / 2), 0.0)
    ceiling = [
        _fillet(point + CEILING_Z * _UP, -_UP, inward, CEILING_RADIUS) for point, inward, _ in (*outline, over_goal)
    ]
    flat = [np.array([low[-1], high[0]]) for low, high in zip(floor, ceiling, strict=False)][SIDE_WALL_SEGMENTS:-1]

    outer, inner = _frame(END_WALL_Y, GOAL_FRAME_CHAMFER), _frame(END_WALL_Y + GOAL_FRAME_CHAMFER, 0)
    above_post = ceiling[-2][0]
    # The floor's ramp swings round the foot of the post, and runs on as the goal's bottom fillet.
    post_foot = [
        _fillet(post[0] * (1, 1, 0), _inward(eighths * math.pi / 8), _UP, GOAL_FILLET_RADIUS)
        for post, eighths in ((outer, 3), (outer, 2), (inner, 2), (inner, 1), (inner, 0))
    ]
    return np.concatenate(
        [
            _strip([*floor, *post_foot]),
            _strip(ceiling),
            _strip(flat),
            _fan(flat[-1][1], [flat[-1][0], outer[0], outer[1], above_post])[:, ::-1],
            _fan(above_post, [*outer[1:], ceiling[-1][0]])[:, ::-1],
            _strip([outer, inner]),
        ]
    )


def _goal() -> Points:
    """The side view, from the mouth along the floor, up the back and along the roof, swept across the goal."""
    angles = np.linspace(-math.pi / 2, GOAL_BACK_TOP_ANGLE, GOAL_BACK_FACETS + 1)
    back = GOAL_BACK_CENTRE + GOAL_BACK_RADIUS * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    mouth = END_WALL_Y + GOAL_FRAME_CHAMFER
    side_view = np.vstack(
        [(mouth, 0), (GOAL_FLOOR_ENDS_Y, 0), back, (GOAL_ROOF_ENDS_Y, GOAL_HEIGHT), (mouth, GOAL_HEIGHT)]
    )

    along = np.diff(side_view, axis=0)
    facing = np.stack([-along[:, 1], along[:, 0]], axis=1) / np.linalg.norm(along, axis=1, keepdims=True)
    before, after = np.vstack([facing[:1], facing]), np.vstack([facing, facing[-1:]])
    mitres = (before + after) / (1 + (before * after).sum(axis=1, keepdims=True))
    ribs = np.array(
        [
            np.vstack(
                [
                    (0, *point),
                    _fillet(np.array([GOAL_HALF_WIDTH, *point]), _inward(0), np.array([0, *mitre]), GOAL_FILLET_RADIUS),
                ]
            )
            for point, mitre in zip(side_view, mitres, strict=True)
        ]
    )
    level_part = _strip(ribs[:2, 1:])  # where the floor is the plane, only the fillet
    return np.concatenate([level_part, _strip(ribs[1:]), _fan(ribs[0, -1], ribs[1:, -1])[:, ::-1]])
