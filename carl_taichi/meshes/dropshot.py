"""The built-in Dropshot arena, constructed from measurements of the game's: a rounded hexagon, and the strip between
the two halves' tiles."""

import math

import numpy as np

from carl_taichi.constants.dropshot import CAR_FLOOR_Z, CEILING_Z, CORNER_DISTANCE, FIRST_ROW_Y, WALL_DISTANCE
from carl_taichi.meshes.mesh import Mesh, welded
from carl_taichi.meshes.surfaces import QUARTER_TURN, arc, room, strip

_CORNER_STRETCH = 1 / math.cos(math.pi / 6)
CORNER_RADIUS, CORNER_FACETS = (WALL_DISTANCE * _CORNER_STRETCH - CORNER_DISTANCE) / (_CORNER_STRETCH - 1), 14
# Each ramp is an arc, as ((distance of its centre from the wall, height), radius), with a gentle slope at either end.
FLOOR_RAMP, CEILING_RAMP = ((264.0, 268.7), 253.6), ((520.0, 1507.5), 507.0)
RUN_PER_RISE = 1 / math.tan(QUARTER_TURN[1] / 2)


def dropshot_parts() -> list[Mesh]:
    low, high = arc(*FLOOR_RAMP, QUARTER_TURN[1:-1]), arc(*CEILING_RAMP, QUARTER_TURN[1:-1] + math.pi / 2)
    profile = [
        (low[0, 0] + RUN_PER_RISE * (low[0, 1] - CAR_FLOOR_Z), CAR_FLOOR_Z),
        *low,
        (0, low[-1, 1] + RUN_PER_RISE * low[-1, 0]),
        (0, high[0, 1] - RUN_PER_RISE * high[0, 0]),
        *high,
        (high[-1, 0] + RUN_PER_RISE * (CEILING_Z - high[-1, 1]), CEILING_Z),
    ]
    middle = np.array([[(x, y, 0.0) for x in (-CORNER_DISTANCE, CORNER_DISTANCE)] for y in (-FIRST_ROW_Y, FIRST_ROW_Y)])
    return [welded(room(6 * [WALL_DISTANCE], CORNER_RADIUS, CORNER_FACETS, np.array(profile))), welded(strip(middle))]
