"""How far a replay's bodies are from the flat sides of the game's own arenas."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi import constants
from carl_taichi.constants import dropshot, hoops
from carl_taichi.meshes.soccar import CORNER_WALL, GOAL_HALF_WIDTH, GOAL_HEIGHT


def clearance(positions: NDArray[Any], game_mode: str) -> NDArray[Any]:
    """The distance to the nearest; negative outside. A mode that is not ours is taken to have soccar's arena."""
    x, y, z = np.abs(positions[..., 0]), np.abs(positions[..., 1]), positions[..., 2]
    if game_mode == "hoops":
        corner = (hoops.CORNER_WALL - x - y) / math.sqrt(2)
        sides = [hoops.CEILING_Z - z, hoops.SIDE_WALL_X - x, hoops.END_WALL_Y - y, corner]
    elif game_mode == "dropshot":
        sides = [dropshot.CEILING_Z - z, dropshot.WALL_DISTANCE - np.maximum(y, (math.sqrt(3) * x + y) / 2)]
    else:
        end_wall = np.where((x < GOAL_HALF_WIDTH) & (z < GOAL_HEIGHT), np.inf, constants.END_WALL_Y - y)
        sides = [constants.CEILING_Z - z, constants.SIDE_WALL_X - x, end_wall, (CORNER_WALL - x - y) / math.sqrt(2)]
    return np.min([z, *sides], axis=0)
