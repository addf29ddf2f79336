"""The built-in Hoops arena, constructed from measurements of the game's. Its flat sides are planes."""

import math

import numpy as np

from carl_taichi.constants.hoops import CEILING_Z, CORNER_WALL, END_WALL_Y, NET_VERTICES, RIM_Y, SIDE_WALL_X
from carl_taichi.meshes.mesh import Mesh, Points, welded
from carl_taichi.meshes.surfaces import arc, room, strip

CORNER_RADIUS, CORNER_FACETS = 617.0, 8
RAMP_RADIUS, RAMP_FACETS = 192.0, 6
END_RAMP_Y = 3584.0  # the ramps at the ends run on a little behind the wall

RIM_RADIUS, PIPE_Z, PIPE_RADIUS, PIPE_SIDES, RIM_STATIONS = 704.8, 353.5, 43.2, 20, 61
NET_PROFILE = ((970, 0), (934, 5), (830.6, 85), (800, 172.6), (747.5, PIPE_Z))  # radius and height
FLARE_CENTRE, FLARE_STATIONS = (975.0, 3428.0), 6  # near the wall, the rim and the net bend outward about this


def hoops_parts() -> list[Mesh]:
    """The walls, the two rims and the two nets."""
    corner, turn = CORNER_WALL / math.sqrt(2), np.linspace(0, math.pi / 2, RAMP_FACETS + 1)
    ramps = [arc((RAMP_RADIUS, RAMP_RADIUS), RAMP_RADIUS, turn)]
    ramps.append(arc((RAMP_RADIUS, CEILING_Z - RAMP_RADIUS), RAMP_RADIUS, turn + math.pi / 2))
    walls = room(2 * [END_RAMP_Y, corner, SIDE_WALL_X, corner], CORNER_RADIUS, CORNER_FACETS, np.vstack(ramps))
    on_plane = (np.array([SIDE_WALL_X, END_WALL_Y]) - np.abs(walls[..., :2]).min(axis=1)).min(axis=1) < 1e-3
    pipe = arc((RIM_RADIUS, PIPE_Z), PIPE_RADIUS, np.linspace(math.tau, 0, PIPE_SIDES + 1))
    rim = strip([_ring(radius, z, RIM_STATIONS) for radius, z in pipe])
    net = strip([_ring(radius, z, NET_VERTICES // len(NET_PROFILE)) for radius, z in NET_PROFILE])
    return [welded(walls[~on_plane]), *(welded(part * (end, end, 1)) for part in (rim, net) for end in (-1, 1))]


def _ring(radius: float, z: float, stations: int) -> Points:
    """From the end wall, round the front of orange's hoop, and back."""
    flare_radius = FLARE_CENTRE[0] - radius
    at_wall = math.asin(min(1, (END_WALL_Y - FLARE_CENTRE[1]) / flare_radius))
    flare = arc(FLARE_CENTRE, flare_radius, math.pi / 2 + np.linspace(0, at_wall, FLARE_STATIONS))
    bend = arc((0, RIM_Y), radius, np.linspace(math.pi / 2, -math.pi / 2, stations - 2 * FLARE_STATIONS))
    return np.column_stack([np.vstack([flare[::-1] * (-1, 1), bend, flare]), np.full(stations, z)])
