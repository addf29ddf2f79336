"""A straight-through estimator for jump and boost.

A button is down or up, so its exact gradient is zero. The estimate is what holding it for the step would add to the
loss, to first order: the velocity that it gives, times the gradient with respect to the car's velocity.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from carl_taichi.constants import PHYS_DT, handling
from carl_taichi.fields.rules import Rules
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import NAMES, hidden
from carl_taichi.state.view import State


@dataclass(frozen=True)
class Press:
    """A step's first state, and the gradients with respect to the states at its two ends."""

    state: State
    of_start: FlatState
    of_end: FlatState
    ticks: int

    def rule(self, name: str) -> torch.Tensor:
        return hidden(Rules, name).stored(self.state.flat)

    def gain_from_impulse(self, direction: torch.Tensor) -> torch.Tensor:
        """From 1 uu/s at the start of the step."""
        return (NAMES["car_velocity"].stored(self.of_start) * direction).sum(-1)

    def gain_from_thrust(self, direction: torch.Tensor) -> torch.Tensor:
        """From 1 uu/s spread over the step."""
        at_end = (NAMES["car_velocity"].stored(self.of_end) * direction).sum(-1)
        return (self.gain_from_impulse(direction) + at_end) / 2


def _boost(press: Press) -> torch.Tensor:
    state = press.state
    thrust = torch.where(state.car_on_ground, press.rule("boost_accel_ground"), press.rule("boost_accel_air"))
    fuel = press.rule("boost_used_per_tick") * NAMES["car_boost"].stored(press.of_end)
    gain = press.ticks * (thrust * PHYS_DT * press.gain_from_thrust(state.car_forward) - fuel)
    return gain * ((state.car_boost > 0) & ~state.car_demoed)


def _jump(press: Press) -> torch.Tensor:
    """A first jump, its hold, or a double jump. A dodge is too far from linear to count."""
    state = press.state
    takes_off = state.car_on_ground & ~state.car_is_jumping & ~state.car_is_holding_jump
    centred = state.car_controls[..., 2:5].abs().sum(-1) < handling.DODGE_DEAD_ZONE  # pitch, yaw and roll
    doubles = ~state.car_on_ground & ~state.car_is_holding_jump & state.car_has_flip_or_jump & centred
    impulse = takes_off * press.rule("jump_immediate_force") + doubles * handling.JUMP_SPEED
    ticks_left = handling.JUMP_MAX_TICKS - state.car_is_jumping * NAMES["car_jump_time"].stored(state.flat)
    lift = (takes_off | state.car_is_jumping) * ticks_left.clamp(0, press.ticks) * PHYS_DT * press.rule("jump_accel")
    gain = impulse * press.gain_from_impulse(state.car_up) + lift * press.gain_from_thrust(state.car_up)
    return gain * ~state.car_demoed


ESTIMATES: dict[str, Callable[[Press], torch.Tensor]] = {"jump": _jump, "boost": _boost}  # each is by car
