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
    kickoff_spots: tuple[tuple[float, float, float], ...] | None = None  # in place of the arena's
    ball_seeks: bool = False
    variant: str = "soccar"  # the mode whose kernels it runs
    court: str = "soccar"  # its built-in arena, which also gives any other its planes, pads and spots
    ball_radius: float = constants.BALL_RADIUS
    ball_mass: float = constants.BALL_MASS
    ball_world_friction: float = constants.BALL_ON_ARENA[0]
    ball_world_restitution: float = constants.BALL_ON_ARENA[1]
    ball_padding: float = 0.0  # how much further than a sphere of its radius the ball reaches
    # Of the built-in arena, for observations, rewards and starts: where blue shoots, and the half width, half length
    # and height of a box that is clear of the ramps, the corners and the hoops
    goal: tuple[float, float, float] = (0.0, constants.END_WALL_Y, 321.3875)
    open_space: tuple[float, float, float] = (3300.0, 4200.0, 1600.0)


_MODES = (
    GameMode("soccar"),
    GameMode(
        "heatseeker",
        0.0,
        BOOST_MAX,
        tuple((x, -4620.0, math.pi / 2) for x in (-1000.0, 1000.0, -2000.0, 2000.0)),
        ball_seeks=True,
    ),
    GameMode(
        "hoops",
        variant="hoops",
        court="hoops",
        ball_radius=hoops.BALL_RADIUS,
        goal=(0.0, hoops.RIM_Y, hoops.RIM_Z),
        open_space=(2600.0, 2000.0, 1500.0),
    ),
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
        goal=(0.0, dropshot.FIRST_ROW_Y + 3 * dropshot.ROW_SPACING, 0.0),
        open_space=(2850.0, 3250.0, 1600.0),
    ),
)
GAME_MODES = {mode.name: mode for mode in _MODES}

TOSS_DELAY_TICKS = 32  # in Hoops and Dropshot, from when the ball was placed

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
