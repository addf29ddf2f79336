"""The game modes: what each changes of the defaults, and Heatseeker's own numbers."""

import math
from dataclasses import dataclass

from carl_taichi.config.constants import BOOST_AT_SPAWN, BOOST_MAX
from carl_taichi.config.handling import BOOST_PER_SECOND


@dataclass(frozen=True)
class GameMode:
    boost_used_per_second: float
    car_spawn_boost_amount: float
    kickoff_spots: tuple[tuple[float, float, float], ...] | None = None  # in place of the arena's
    ball_seeks: bool = False


GAME_MODES = {
    "soccar": GameMode(BOOST_PER_SECOND, BOOST_AT_SPAWN),
    "heatseeker": GameMode(
        0.0, BOOST_MAX, tuple((x, -4620.0, math.pi / 2) for x in (-1000.0, 1000.0, -2000.0, 2000.0)), ball_seeks=True
    ),
}

SEEKER_START = (-1000.0, 2220.0, 92.75)  # uu; y and its speed take a random sign
SEEKER_START_VELOCITY = (0.0, 65.0, 650.0)
SEEKER_AIM_Y, SEEKER_AIM_Z = 5120.0, 320.0
SEEKER_FIRST_SPEED = 2900.0  # uu/s
SEEKER_SPEED_STEP = 85.0
SEEKER_TOP_SPEED = 4600.0
SEEKER_SPEED_STEP_TICKS = 121  # a return sooner than this does not speed the ball up
SEEKER_SPEED_BLEND = 0.3  # per tick
SEEKER_HEADING_RATE, SEEKER_ELEVATION_RATE = 1.45, 0.78  # per second, at top speed
SEEKER_STEEPEST = 0.6711166  # rad
SEEKER_ANGLE_STEP = math.pi / 32768
SEEKER_WALL_FROM_Y = 4820.0
SEEKER_WALL_NORMAL_Y = 0.5
SEEKER_REBOUND_SHARE = 1 / 3  # of the ball's speed
SEEKER_REBOUND_LIFT = 0.3
