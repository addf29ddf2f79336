"""The built-in Hoops court. The floor, the ceiling and the flats of the four walls are planes.

The net's shape, the ramp to the ceiling and the rounding of the corners have no published sizes, and are our own.
"""

import math

import numpy as np

from carl_taichi.constants.hoops import (
    CEILING_Z,
    CORNER_WALL,
    END_WALL_Y,
    NET_VERTICES,
    PIPE_RADIUS,
    RAMP_RADIUS,
    RIM_RADIUS,
    RIM_Y,
    RIM_Z,
    SIDE_WALL_X,
)
from carl_taichi.meshes.mesh import Mesh, Points, welded
from carl_taichi.meshes.surfaces import room, strip

CORNER_RADIUS = 400.0
PIPE_SIDES, RIM_STATIONS = 8, 27
NET_PROFILE = ((120, 0), (60, 16), (16, 60), (0, 120), (0, RIM_Z))  # how far outside the rim, and how high


def hoops_parts() -> list[Mesh]:
    """The walls, the two rims and the two nets."""
    corner = CORNER_WALL / math.sqrt(2)
    walls = room(2 * [END_WALL_Y, corner, SIDE_WALL_X, corner], CORNER_RADIUS, RAMP_RADIUS, CEILING_Z)
    on_plane = (np.array([SIDE_WALL_X, END_WALL_Y]) - np.abs(walls[..., :2]).min(axis=1)).min(axis=1) < 1e-3
    round_pipe = np.linspace(0, 2 * math.pi, PIPE_SIDES + 1)
    rim = strip([_ring(PIPE_RADIUS * math.cos(a), RIM_Z + PIPE_RADIUS * math.sin(a), RIM_STATIONS) for a in round_pipe])
    net = strip([_ring(outset, z, NET_VERTICES // len(NET_PROFILE)) for outset, z in NET_PROFILE])
    return [welded(walls[~on_plane]), *(welded(part * (end, end, 1)) for part in (rim, net) for end in (-1, 1))]


def _ring(outset: float, z: float, stations: int) -> Points:
    """From the end wall, round the front of orange's hoop, and back."""
    radius, angles = RIM_RADIUS + outset, np.linspace(math.pi, 0, stations - 2)
    bend = np.stack([radius * np.cos(angles), RIM_Y - radius * np.sin(angles), np.full_like(angles, z)], axis=1)
    return np.vstack([(-radius, END_WALL_Y, z), bend, (radius, END_WALL_Y, z)])
