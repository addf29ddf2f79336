"""The observations: where each of CARL's blocks sits and what divides it, and the size of RLGym's."""

from dataclasses import dataclass
from functools import cache
from itertools import product, starmap

from carl_taichi.constants import (
    BALL_MAX_ANG_SPEED,
    BALL_MAX_SPEED,
    BOOST_MAX,
    CAR_MAX_ANG_SPEED,
    CAR_MAX_SPEED,
    MAX_CARS,
    NUM_BOOST_PADS,
)
from carl_taichi.constants.dropshot import TILES

ARENA_EXTENT = (4108.0, 6000.0, 2076.0)  # uu
ARENA_DIAGONAL = 14692.54
CAR_FLAGS = ("on_ground", "demoed", "has_flipped", "has_double_jumped", "is_boosting")
BALL_DIVISORS = (*ARENA_EXTENT, *[BALL_MAX_SPEED] * 3, *[BALL_MAX_ANG_SPEED] * 3)
CAR_DIVISORS = (*ARENA_EXTENT, *[CAR_MAX_SPEED] * 3, *[CAR_MAX_ANG_SPEED] * 3, *[1.0] * 6, BOOST_MAX, *[1.0] * 5)
CAR_SIZE, RELATIVE_SIZE = len(CAR_DIVISORS), 6
# What a game mode adds at the end of CARL's observation
MODE_BLOCKS = {
    "snowday": {"puck_up": 3},
    "dropshot": {"ball_charge": 1, "ball_target_side": 1, "tile_damage": len(TILES)},
}
RLGYM_SHARED_SIZE, RLGYM_CAR_SIZE = 52, 20


@dataclass(frozen=True)
class Layout:
    n_cars: int
    blocks: dict[str, slice]
    size: int


@cache
def observation_layout(n_cars: int, previous_controls: bool, game_mode: str = "soccar") -> Layout:
    """In the order in which `observe` writes."""
    sizes = {
        "ball": len(BALL_DIVISORS),
        "cars": CAR_SIZE * n_cars,
        "boost_pad_active": NUM_BOOST_PADS,
        "boost_pad_distance": NUM_BOOST_PADS,
        "ego_ball_relative": RELATIVE_SIZE,
        "ego_other_relative": RELATIVE_SIZE * (n_cars - 1),
        "own_goal_relative": 3,
        "opponent_goal_relative": 3,
        "ego_has_flip_or_jump": 1,
        "ego_flip_window_remaining": 1,
        "ego_has_jumped": 1,
        "ego_is_jumping": 1,
        "ego_is_flipping": 1,
        "ego_flip_time": 1,
        "ego_respawn_timer": 1,
        **({"previous_controls": 8} if previous_controls else {}),
        **MODE_BLOCKS.get(game_mode, {}),
    }
    blocks, end = {}, 0
    for name, size in sizes.items():
        blocks[name], end = slice(end, end + size), end + size
    return Layout(n_cars, blocks, end)


# No two layouts have the same size, so an observation's width says which it is.
LAYOUT_BY_SIZE = {
    layout.size: layout
    for layout in starmap(observation_layout, product(range(1, MAX_CARS + 1), (False, True), ("soccar", *MODE_BLOCKS)))
}
