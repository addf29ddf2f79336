"""Dropshot's part of the frames of a game's replay, which names each tile but does not say where it is.

It does say where the ball was at each damage. The tiles are those round that place, as many as were damaged.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from carl_taichi.constants.dropshot import DAMAGE_REACH, OPEN, TILE_POSITIONS, WHOLE
from carl_taichi.replay.actors import Actor, Actors, held
from carl_taichi.replay.frames import Frames

DAMAGE = "TAGame.BreakOutActor_Platform_TA:DamageState"
PLACE_UNIT = 100  # uu. Unlike a body's, a damage's place is sent in hundreds in every version of the protocol
_CENTRES = np.array(TILE_POSITIONS)[:, :2]


def fill_tiles(frames: Frames, actors: Actors) -> None:
    changed: dict[tuple[int, bool, float, float], int] = defaultdict(int)  # by frame, whether mended, and place
    for tile in actors.having(DAMAGE):
        state, place = WHOLE, (0.0, 0.0)
        for frame, value in tile.updates(DAMAGE):
            if value["tile_state"] > state:
                place = (value["ball_position"]["x"] * PLACE_UNIT, value["ball_position"]["y"] * PLACE_UNIT)
            if value["tile_state"] != state:
                changed[frame, value["tile_state"] < state, *place] += 1
            state = value["tile_state"]
    for (frame, is_mended, x, y), count in sorted(changed.items()):
        struck = _CENTRES[np.linalg.norm(_CENTRES - (x, y), axis=1).argmin()]
        damage, in_half = frames["tile_damage"][frame].copy(), _CENTRES[:, 1] * struck[1] > 0
        if is_mended:  # after a goal, a whole half is
            damage[in_half] = WHOLE
        else:
            apart = np.linalg.norm(_CENTRES - struck, axis=1)
            rings = [in_half & (damage < OPEN) & (apart <= level * DAMAGE_REACH) for level in range(3)]
            damage += next((ring for ring in rings if ring.sum() >= count), rings[-1])
        frames["tile_damage"][frame:] = damage


def fill_charge(frames: Frames, ball: Actor, life: NDArray[np.intp]) -> None:
    levels = held(ball.updates("TAGame.Ball_Breakout_TA:DamageIndex"), life, 0).clip(0, 2) + 1
    teams = held(ball.updates("TAGame.Ball_Breakout_TA:LastTeamTouch"), life, 0)
    frames["dropshot_charge_level"][life] = levels
    frames["dropshot_target_side"][life] = np.where(teams == 0, 1, -1) * (levels > 1)
