"""The built-in Dropshot arena: a rounded hexagon, and the strip between the two halves' tiles.

The ramps have no published size. Theirs here is enough to cover the notches between the outermost tiles.
"""

import math

import numpy as np

from carl_taichi.constants.dropshot import CEILING_Z, CORNER_DISTANCE, FIRST_ROW_Y, WALL_DISTANCE
from carl_taichi.meshes.mesh import Mesh, welded
from carl_taichi.meshes.surfaces import room, strip

RAMP_RADIUS = 300.0
_CORNER_STRETCH = 1 / math.cos(math.pi / 6)
CORNER_RADIUS = (WALL_DISTANCE * _CORNER_STRETCH - CORNER_DISTANCE) / (_CORNER_STRETCH - 1)


def dropshot_parts() -> list[Mesh]:
    middle = np.array([[(x, y, 0.0) for x in (-CORNER_DISTANCE, CORNER_DISTANCE)] for y in (-FIRST_ROW_Y, FIRST_ROW_Y)])
    return [welded(room(6 * [WALL_DISTANCE], CORNER_RADIUS, RAMP_RADIUS, CEILING_Z)), welded(strip(middle))]
