"""The packed forms in which CARL takes and gives a state."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from carl_taichi.env.layout import BALL_DIVISORS, CAR_DIVISORS, CAR_FLAGS
from carl_taichi.state.tensors import as_tensor, check_finite
from carl_taichi.state.view import State


@dataclass
class CARLMatchReset:
    blue_score: Any
    orange_score: Any
    episode_ticks: Any


@dataclass
class CARLResetState:
    """`ball` is (k, 9) and `cars` is (k, n_cars, 21), laid out as in the observation, but never mirrored."""

    simulation_indices: Any
    ball: Any
    cars: Any
    car_internal_state: Any = None
    match: CARLMatchReset | None = None
    normalized: bool = False

    def by_name(self) -> dict[str, Any]:
        return {
            "simulation_indices": self.simulation_indices,
            "car_internal_state": self.car_internal_state,
            **_split("ball", self.ball, BALL_BLOCK, 2, BALL_DIVISORS if self.normalized else 1.0),
            **_split("cars", self.cars, CAR_BLOCK, 3, CAR_DIVISORS if self.normalized else 1.0),
            **(vars(self.match) if self.match is not None else {}),
        }


# Blocks of values, as name: width
BALL_BLOCK = {"ball_position": 3, "ball_velocity": 3, "ball_angular_velocity": 3}
CAR_BLOCK = {
    **dict.fromkeys(("car_position", "car_velocity", "car_angular_velocity", "car_forward", "car_up"), 3),
    **dict.fromkeys(("car_boost", *(f"car_{flag}" for flag in CAR_FLAGS)), 1),
}
PACKED_CAR_BLOCK = {**CAR_BLOCK, "car_ball_touches": 1}
INTERNAL_BLOCK = {
    f"car_{name}": 3 if name == "flip_axis" else 1
    for name in """on_ground air_time_since_jump handbrake has_jumped is_jumping is_holding_jump jump_time
    has_double_jumped has_flipped is_flipping flip_time is_auto_flipping auto_flip_timer auto_flip_direction
    flip_axis is_boosting boosting_time""".split()
}


def _split(name: str, value: Any, block: Mapping[str, int], ndim: int, scale: Any = 1.0) -> dict[str, torch.Tensor]:
    tensor, width = as_tensor(name, value), sum(block.values())
    if tensor.ndim != ndim or tensor.shape[-1] != width:
        expected = f"(matches, {'cars, ' * (ndim - 2)}{width})"
        raise ValueError(f"{name} must have shape {expected}, got {tuple(tensor.shape)}")
    check_finite(name, tensor)
    pieces = (tensor * torch.tensor(scale, device=tensor.device)).split(list(block.values()), dim=-1)
    values = {key: piece[..., 0] if block[key] == 1 else piece for key, piece in zip(block, pieces, strict=True)}
    values.pop("car_on_ground", None)  # it follows from the pose
    return values


def internal_state_values(name: str, value: Any) -> dict[str, torch.Tensor]:
    values = _split(name, value, INTERNAL_BLOCK, ndim=3)
    return values | {"car_flip_axis": values["car_flip_axis"][..., :2]}


def packed(state: State) -> torch.Tensor:
    """(n_sim, 9 + 22 n_cars + 34)"""
    cars = [getattr(state, name).reshape(*state.car_boost.shape, -1) for name in PACKED_CAR_BLOCK]
    ball = [getattr(state, name) for name in BALL_BLOCK]
    return torch.cat([*ball, torch.cat(cars, dim=-1).flatten(1), state.boost_pad_active], dim=1).float()


def ball_values(position: Any, velocity: Any, angular_velocity: Any, simulation_indices: Any = None) -> dict[str, Any]:
    """`set_ball`'s arguments as `set_state`'s."""
    values = dict(zip(BALL_BLOCK, (position, velocity, angular_velocity), strict=True))
    return {"simulation_indices": simulation_indices, **values}


def car_values(
    position: Any,
    rotation: Any,
    velocity: Any,
    angular_velocity: Any,
    demoed: Any,
    boost: Any = None,
    internal_state: Any = None,
    simulation_indices: Any = None,
) -> dict[str, Any]:
    """Likewise `set_car`'s."""
    return {
        "simulation_indices": simulation_indices,
        "car_position": position,
        "car_rotation": rotation,
        "car_velocity": velocity,
        "car_angular_velocity": angular_velocity,
        "car_demoed": demoed,
        **({} if boost is None else {"car_boost": boost}),
        **({} if internal_state is None else internal_state_values("internal_state", internal_state)),
    }
