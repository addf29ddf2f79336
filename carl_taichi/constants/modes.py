"""The game modes: what each changes of the defaults, and Heatseeker's own numbers."""

import math
from dataclasses import dataclass

from carl_taichi import constants
from carl_taichi.constants import BOOST_AT_SPAWN, BOOST_MAX, dropshot, hoops, snowday
from carl_taichi.constants.handling import BOOST_PER_SECOND


@dataclass(frozen=True)
class GameMode:
    """A field with the name of a mutator is that mutator's default."""

    name: str
    boost_used_per_second: float = BOOST_PER_SECOND
    car_spawn_boost_amount: float = BOOST_AT_SPAWN
    kickoff_spots: tuple[tuple[float, float, float], ...] | None = (
        None  # in place of soccar's, in an arena that has those
    )
    ball_seeks: bool = False
    variant: str = "soccar"  # the mode whose kernels it runs
    court: str = "soccar"  # its built-in arena, which also gives any other its planes, pads and spots
    ball_radius: float = constants.BALL_RADIUS
    ball_mass: float = constants.BALL_MASS
    ball_world_friction: float = constants.BALL_ON_ARENA[0]
    ball_world_restitution: float = constants.BALL_ON_ARENA[1]
    ball_padding: float = 0.0  # how much further than a sphere of its radius the ball reaches


_MODES = (
    GameMode("soccar"),
    GameMode(
        "heatseeker",
        0.0,
        BOOST_MAX,
        tuple((x, -4620.0, math.pi / 2) for x in (-1000.0, 1000.0, -2000.0, 2000.0)),
        ball_seeks=True,
    ),
    GameMode("hoops", variant="hoops", court="hoops", ball_radius=hoops.BALL_RADIUS),
    GameMode(
        "snowday",
        variant="snowday",
        ball_radius=snowday.RADIUS,
        ball_mass=snowday.MASS,
        ball_world_friction=snowday.ON_ARENA[0],
        ball_world_restitution=snowday.ON_ARENA[1],
        ball_padding=snowday.REACH_PADDING,
    ),
    GameMode(
        "dropshot",
        car_spawn_boost_amount=BOOST_MAX,
        variant="dropshot",
        court="dropshot",
        ball_radius=dropshot.BALL_RADIUS,
    ),
)
GAME_MODES = {mode.name: mode for mode in _MODES}

TOSS_DELAY_TICKS = 32  # in Hoops and Dropshot, from when the ball was placed
GAME_TOSS_SPEED = 1000.0  # uu/s, in both

SEEKER_START = (-1000.0, 2220.0, 92.75)  # uu, in an arena of soccar's length; y and its speed take a random sign
SEEKER_START_VELOCITY = (0.0, 65.0, 650.0)
SEEKER_AIM_BELOW_CENTRE = constants.GOAL_CENTRE_Z - 320.0  # of the goal
SEEKER_FIRST_SPEED = 2900.0  # uu/s
SEEKER_SPEED_STEP = 85.0
SEEKER_TOP_SPEED = 4600.0
SEEKER_SPEED_STEP_TICKS = 121  # a return sooner than this does not speed the ball up
SEEKER_SPEED_BLEND = 0.3  # per tick
SEEKER_HEADING_RATE, SEEKER_ELEVATION_RATE = 1.45, 0.78  # per second, at top speed
SEEKER_ANGLE_STEP = math.pi / 32768  # rad
SEEKER_STEEPEST = 6999.5 * SEEKER_ANGLE_STEP  # RocketSim's 7000 steps truncate to 6999; no rounding moves a half
SEEKER_WALL_DEPTH = 300.0  # a surface this far short of the goal is still the end wall
SEEKER_WALL_NORMAL_Y = 0.5
SEEKER_REBOUND_SHARE = 1 / 3  # of the ball's speed
SEEKER_REBOUND_LIFT = 0.3
