"""`Mutators`: the game's adjustable rules and physical parameters, under RocketSim's names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from carl_taichi import constants
from carl_taichi.constants import handling
from carl_taichi.util.checks import one_of, switch

Number = float | Sequence[float]  # one for all matches, or one for each
DEMO_MODES = ("normal", "on_contact", "disabled")


def _number(default: float | None, low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def _seconds(default: float) -> Any:
    return _number(default, 0, 3600)


@dataclass(frozen=True, kw_only=True)
class Mutators:
    """Each number may also be a list, array or tensor with one value for each match.

    None stands for the game mode's own value, or the arena's.
    """

    gravity_x: Number = _number(0.0, -1e5, 1e5)
    gravity_y: Number = _number(0.0, -1e5, 1e5)
    gravity_z: Number = _number(constants.GRAVITY_Z, -1e5, 1e5)
    ball_mass: Number | None = _number(None, 0.1, 1e5)
    ball_radius: Number | None = _number(None, 10, 500)
    ball_drag: Number = _number(constants.BALL_DRAG, 0, 0.999)
    ball_max_speed: Number = _number(constants.BALL_MAX_SPEED, 1, 1e5)
    ball_world_friction: Number | None = _number(None, 0, 100)
    ball_world_restitution: Number | None = _number(None, 0, 10)
    ball_hit_extra_force_scale: Number = _number(1.0, 0, 100)
    car_mass: Number = _number(constants.CAR_MASS, 0.1, 1e5)
    car_world_friction: Number = _number(constants.CAR_ON_ARENA[0], 0, 100)
    car_world_restitution: Number = _number(constants.CAR_ON_ARENA[1], 0, 10)
    jump_immediate_force: Number = _number(handling.JUMP_SPEED, 0, 1e5)
    jump_accel: Number = _number(handling.JUMP_ACCELERATION, 0, 1e5)
    boost_accel_ground: Number = _number(handling.BOOST_ACCELERATION_GROUND, 0, 1e5)
    boost_accel_air: Number = _number(handling.BOOST_ACCELERATION_AIR, 0, 1e5)
    boost_used_per_second: Number | None = _number(None, 0, 1e5)
    car_spawn_boost_amount: Number | None = _number(None, 0, constants.BOOST_MAX)
    boost_pad_cooldown_big: Number = _seconds(constants.PAD_COOLDOWN_SECONDS[0])
    boost_pad_cooldown_small: Number = _seconds(constants.PAD_COOLDOWN_SECONDS[1])
    respawn_delay: Number = _seconds(constants.RESPAWN_SECONDS)
    bump_cooldown_time: Number = _seconds(constants.BUMP_COOLDOWN_SECONDS)
    bump_force_scale: Number = _number(1.0, 0, 100)
    goal_base_threshold_y: Number | None = _number(None, 0, 1e6)
    demo_mode: str = "normal"
    enable_team_demos: bool = False
    enable_car_car_collision: bool = True
    enable_car_ball_collision: bool = True
    unlimited_flips: bool = False
    unlimited_double_jumps: bool = False

    def __post_init__(self) -> None:
        for declared in fields(self):
            name, value = declared.name, getattr(self, declared.name)
            if name == "demo_mode":
                one_of(name, value, DEMO_MODES)
            elif name not in RANGES:
                object.__setattr__(self, name, switch(name, value))
            elif value is not declared.default:
                object.__setattr__(self, name, checked_number(name, value))

    def changes(self) -> dict[str, Any]:
        """The values that differ from the defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(Mutators, name)}


RANGES: dict[str, tuple[float, float]] = {
    declared.name: declared.metadata["range"] for declared in fields(Mutators) if declared.metadata
}


def checked_number(name: str, value: Any) -> float | tuple[float, ...]:
    expected = f"{name} must be a number, or one number for each match"
    try:
        array = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{expected}, got {type(value).__name__}")
    if array.ndim > 1 or array.size == 0:
        raise ValueError(f"{expected}, got shape {array.shape}")
    low, high = RANGES[name]
    for extreme in (float(array.min()), float(array.max())):
        if math.isnan(extreme) or not low <= extreme <= high:
            raise ValueError(f"{name} must be between {low:g} and {high:g}, got {extreme:g}")
    return float(array) if array.ndim == 0 else tuple(array.astype(float).tolist())
