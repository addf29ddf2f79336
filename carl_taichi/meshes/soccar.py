"""The built-in soccar arena, constructed from measurements of the standard one, in uu.

One quarter (x, y >= 0) is built and mirrored. The floor, the ceiling and the flat of the side walls are
planes, and get no triangles.
"""

import math

import numpy as np

from carl_taichi.constants import CEILING_Z, END_WALL_Y, SIDE_WALL_X
from carl_taichi.meshes.mesh import Mesh, Points, welded
from carl_taichi.meshes.surfaces import FACETS, QUARTER_TURN, UP, facing, fan, fillet, strip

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


def soccar_parts() -> list[Mesh]:
    """The four quarters, which meet where the game's own meshes do."""
    quarter = np.concatenate([_walls(), _goal()])
    # A reflection reverses the winding.
    return [welded((quarter * (x, y, 1))[:, :: x * y]) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))]


def _outline() -> list[tuple[Points, Points, float]]:
    """Stations on the floor's rim, from the halfway line to the post: (point, inward normal, ramp's radius)."""
    tangent = CORNER_BLEND_RADIUS * math.tan(math.pi / 8)
    side_ends = np.array([SIDE_WALL_X, CORNER_WALL - SIDE_WALL_X - tangent, 0])
    end_starts = np.array([CORNER_WALL - END_WALL_Y - tangent, END_WALL_Y, 0])
    blend = QUARTER_TURN[: FACETS // 2 + 1]
    stations = [
        (side_ends * (1, n / SIDE_WALL_SEGMENTS, 1), facing(0), FLOOR_RADIUS) for n in range(SIDE_WALL_SEGMENTS)
    ]
    for angle in blend:
        stations.append((side_ends + CORNER_BLEND_RADIUS * (facing(0) - facing(angle)), facing(angle), FLOOR_RADIUS))
    shrinking = np.linspace(FLOOR_RADIUS, END_FLOOR_RADIUS_BY_X[0][1], len(blend))
    for angle, radius in zip(blend + math.pi / 4, shrinking, strict=True):
        point = end_starts + CORNER_BLEND_RADIUS * (facing(math.pi / 2) - facing(angle))
        stations.append((point, facing(angle), radius))
    for x, radius in (*END_FLOOR_RADIUS_BY_X, (GOAL_HALF_WIDTH + GOAL_FRAME_CHAMFER, GOAL_FILLET_RADIUS)):
        stations.append((np.array([x, END_WALL_Y, 0]), facing(math.pi / 2), radius))
    return stations


def _frame(y: float, outset: float) -> Points:
    """The goal's mouth at a depth: up the post from its ramp, round the corner, to the crossbar's middle."""
    corner = np.array([GOAL_HALF_WIDTH + outset, y, GOAL_HEIGHT + outset])
    bend = fillet(corner, -UP, facing(0), GOAL_FILLET_RADIUS + outset)
    return np.vstack([(corner[0], y, GOAL_FILLET_RADIUS), bend, corner * (0, 1, 1)])


def _walls() -> Points:
    outline = _outline()
    floor = [fillet(point, inward, UP, radius) for point, inward, radius in outline]
    over_goal = (np.array([0, END_WALL_Y, 0]), facing(math.pi / 2), 0.0)
    ceiling = [
        fillet(point + CEILING_Z * UP, -UP, inward, CEILING_RADIUS) for point, inward, _ in (*outline, over_goal)
    ]
    flat = [np.array([low[-1], high[0]]) for low, high in zip(floor, ceiling, strict=False)][SIDE_WALL_SEGMENTS:-1]

    outer, inner = _frame(END_WALL_Y, GOAL_FRAME_CHAMFER), _frame(END_WALL_Y + GOAL_FRAME_CHAMFER, 0)
    above_post = ceiling[-2][0]
    # The floor's ramp swings round the foot of the post, and runs on as the goal's bottom fillet.
    post_foot = [
        fillet(post[0] * (1, 1, 0), facing(eighths * math.pi / 8), UP, GOAL_FILLET_RADIUS)
        for post, eighths in ((outer, 3), (outer, 2), (inner, 2), (inner, 1), (inner, 0))
    ]
    return np.concatenate(
        [
            strip([*floor, *post_foot]),
            strip(ceiling),
            strip(flat),
            fan(flat[-1][1], [flat[-1][0], outer[0], outer[1], above_post])[:, ::-1],
            fan(above_post, [*outer[1:], ceiling[-1][0]])[:, ::-1],
            strip([outer, inner]),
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
    normals = np.stack([-along[:, 1], along[:, 0]], axis=1) / np.linalg.norm(along, axis=1, keepdims=True)
    before, after = np.vstack([normals[:1], normals]), np.vstack([normals, normals[-1:]])
    mitres = (before + after) / (1 + (before * after).sum(axis=1, keepdims=True))
    ribs = np.array(
        [
            np.vstack(
                [
                    (0, *point),
                    fillet(np.array([GOAL_HALF_WIDTH, *point]), facing(0), np.array([0, *mitre]), GOAL_FILLET_RADIUS),
                ]
            )
            for point, mitre in zip(side_view, mitres, strict=True)
        ]
    )
    level_part = strip(ribs[:2, 1:])  # where the floor is the plane, only the fillet
    return np.concatenate([level_part, strip(ribs[1:]), fan(ribs[0, -1], ribs[1:, -1])[:, ::-1]])
