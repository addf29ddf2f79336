"""The Hoops and Dropshot arenas in which snapshots of versions 1 and 2 were taken. Those files hold no triangles."""

import math

import numpy as np

from carl_taichi.constants.hoops import CEILING_Z, END_WALL_Y, RIM_Y, RIM_Z, SIDE_WALL_X
from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.mesh import Points, welded
from carl_taichi.meshes.surfaces import QUARTER_TURN, arc, room, strip


def earlier_arena(game_mode: str) -> Arena:
    if game_mode == "dropshot":
        stretch, planes = 1 / math.cos(math.pi / 6), [((0, 0, 1.5), (0, 0, 1)), ((0, 0, 2024), (0, 0, -1))]
        walls = room(6 * [4555], (4555 * stretch - 5026) / (stretch - 1), 6, _ramps(300, 2024))
        return Arena([welded(walls), Arena("dropshot").parts[1]], planes=planes, game_mode=game_mode)
    corner = 5782 / math.sqrt(2)
    walls = room(2 * [END_WALL_Y, corner, SIDE_WALL_X, corner], 400, 4, _ramps(172, CEILING_Z))
    walls = walls[(np.array([SIDE_WALL_X, END_WALL_Y]) - np.abs(walls[..., :2]).min(axis=1)).min(axis=1) >= 1e-3]
    rim = strip([_ring(655 + 21 * math.cos(a), RIM_Z + 21 * math.sin(a), 27) for a in np.linspace(0, math.tau, 9)])
    net = strip([_ring(radius, z, 101) for radius, z in ((775, 0), (715, 16), (671, 60), (655, 120), (655, RIM_Z))])
    hoops = [welded(part * (end, end, 1)) for part in (rim, net) for end in (-1, 1)]
    return Arena([welded(walls), *hoops], game_mode=game_mode)


def _ramps(radius: float, height: float) -> Points:
    upper = arc((radius, height - radius), radius, QUARTER_TURN + math.pi / 2)
    return np.vstack([arc((radius, radius), radius, QUARTER_TURN), upper])


def _ring(radius: float, z: float, stations: int) -> Points:
    bend = arc((0, RIM_Y), radius, np.linspace(math.pi / 2, -math.pi / 2, stations - 2))
    return np.column_stack([[(-radius, END_WALL_Y), *bend, (radius, END_WALL_Y)], np.full(stations, z)])
