"""The simulator's numbers that a bot needs."""

from carl_taichi.constants import (
    BOOST_MAX,
    BOOST_PAD_POSITIONS,
    END_WALL_Y,
    GOAL_CENTRE_Z,
    NUM_BIG_PADS,
    PAD_BOOST,
    PAD_COOLDOWN_SECONDS,
    PADS_BY_Y,
    PHYS_DT,
    RESPAWN_SECONDS,
)
from carl_taichi.constants.actions import CONTROLS, FIRST_BUTTON
from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.constants.handling import (
    BOOST_MIN_TICKS,
    BOOST_PER_SECOND,
    FLIP_TICKS,
    POWERSLIDE_FALL,
    POWERSLIDE_RISE,
    SECOND_JUMP_SECONDS,
    SECOND_JUMP_TICKS,
    WHEELS_FOR_GROUND,
)
from carl_taichi.env.layout import ARENA_DIAGONAL, BALL_DIVISORS, CAR_DIVISORS, RLGYM_CAR_SIZE

# The part of the state that the runner rebuilds from packets
KNOWN_IN_THE_GAME = (
    *(f"ball_{name}" for name in ("position", "velocity", "angular_velocity")),
    *(
        f"car_{name}"
        for name in """position velocity angular_velocity forward right up present boost controls handbrake on_ground
        demoed respawn_timer is_boosting boosting_time is_supersonic is_holding_jump is_jumping has_jumped
        has_double_jumped has_flipped is_flipping flip_time has_flip_or_jump air_time_since_jump""".split()
    ),
    *("boost_pad_active", "boost_pad_timer", "boost_pad_positions", "team_sign"),
)
STANDARD_MODES = ("soccar", "heatseeker")  # whose pads and observations the runner knows
JUMP_LIFT_OFF_TICKS = 7  # of the game's jump: the first in which no wheel touches
_OCTANE = CAR_BODIES["octane"]
# How far each wheel reaches, in the car's axes. The other bodies' reach is within 3 uu of it.
WHEEL_REACH = [
    (
        axle.x,
        side * axle.half_track,
        _OCTANE.box_centre[2] - axle.suspension_length - axle.wheel_radius,
    )
    for axle in (_OCTANE.front, _OCTANE.rear)
    for side in (-1, 1)
]

__all__ = [
    "ARENA_DIAGONAL",
    "BALL_DIVISORS",
    "BOOST_MAX",
    "BOOST_MIN_TICKS",
    "BOOST_PAD_POSITIONS",
    "BOOST_PER_SECOND",
    "CAR_DIVISORS",
    "CONTROLS",
    "END_WALL_Y",
    "FIRST_BUTTON",
    "FLIP_TICKS",
    "GOAL_CENTRE_Z",
    "JUMP_LIFT_OFF_TICKS",
    "NUM_BIG_PADS",
    "PADS_BY_Y",
    "PAD_BOOST",
    "PAD_COOLDOWN_SECONDS",
    "PHYS_DT",
    "POWERSLIDE_FALL",
    "POWERSLIDE_RISE",
    "RESPAWN_SECONDS",
    "RLGYM_CAR_SIZE",
    "SECOND_JUMP_SECONDS",
    "SECOND_JUMP_TICKS",
    "WHEELS_FOR_GROUND",
    "WHEEL_REACH",
]
