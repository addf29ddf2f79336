"""Start states in CARL's forms, turned into the names that `Simulation.set_state` takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from carl_taichi.env.layout import BALL_DIVISORS, CAR_DIVISORS, CAR_FLAGS
from carl_taichi.state.tensors import as_tensor, check_finite, match_indices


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


ResetProvider = Callable[[torch.Tensor], CARLResetState | Mapping[str, Any] | None]

# Blocks of values, as name: width
BALL_BLOCK = {"ball_position": 3, "ball_velocity": 3, "ball_angular_velocity": 3}
CAR_BLOCK = {
    **dict.fromkeys(("car_position", "car_velocity", "car_angular_velocity", "car_forward", "car_up"), 3),
    **dict.fromkeys(("car_boost", *(f"car_{flag}" for flag in CAR_FLAGS)), 1),
}
START_NAMES = (*BALL_BLOCK, *list(CAR_BLOCK)[: -len(CAR_FLAGS)])  # all that differs between two fresh starts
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


def start_values(start: Any, restarted: torch.Tensor) -> tuple[torch.Tensor, dict[str, Any]]:
    """The matches to set and their values, from a provider's answer for the matches in the mask `restarted`."""
    if isinstance(start, CARLResetState):
        values: dict[str, Any] = {
            "simulation_indices": start.simulation_indices,
            "car_internal_state": start.car_internal_state,
            **_split("ball", start.ball, BALL_BLOCK, 2, BALL_DIVISORS if start.normalized else 1.0),
            **_split("cars", start.cars, CAR_BLOCK, 3, CAR_DIVISORS if start.normalized else 1.0),
            **(vars(start.match) if start.match is not None else {}),
        }
    elif isinstance(start, Mapping):
        values = dict(start)
    else:
        raise TypeError(f"it must return None, a mapping or a CARLResetState, got {type(start).__name__}")
    values = {name: value for name, value in values.items() if value is not None}
    if "car_internal_state" in values:
        values |= internal_state_values("car_internal_state", values.pop("car_internal_state"))

    if "simulation_indices" in values:
        indices = match_indices(values.pop("simulation_indices"), len(restarted), restarted.device)
        if not (allowed := restarted[indices]).all():
            raise ValueError(f"simulation_indices must be among the restarted matches, got {indices[~allowed][0]}")
        return indices, values
    indices = restarted.nonzero().flatten()
    for name, value in values.items():
        tensor = as_tensor(name, value).to(restarted.device)
        values[name] = tensor[indices] if tensor.shape[:1] == restarted.shape else tensor
    return indices, values
