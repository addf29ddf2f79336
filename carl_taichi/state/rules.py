"""Writes mutators into matches in their flat form. The conversions are torch's, so gradients pass through them."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from carl_taichi.constants import ARENA_SURFACE, PHYS_DT
from carl_taichi.constants.modes import GameMode
from carl_taichi.constants.mutators import DEMO_MODES, RANGES, Mutators, checked_number
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.schema import column_of
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import Name, Rows
from carl_taichi.state.tensors import clamp_inclusive


def mutator_values(mutators: Mutators | None, mode: GameMode, goal_line: float, n_matches: int) -> dict[str, Any]:
    """Every mutator's value, with the defaults of the mode and the arena filled in."""
    if not isinstance(mutators, Mutators | None):
        raise TypeError(f"mutators must be a Mutators or None, got {type(mutators).__name__}")
    defaults = {**asdict(mode), "goal_base_threshold_y": goal_line}
    values = {name: defaults[name] if value is None else value for name, value in vars(mutators or Mutators()).items()}
    for name, value in values.items():
        _check_length(name, value, n_matches)
    return values | {"demo_mode": DEMO_MODES.index(values["demo_mode"])}


def check_overrides(values: Mapping[str, Any], n_matches: int) -> None:
    for name, value in values.items():
        if name not in RANGES:
            raise TypeError(f"mutators may hold {', '.join(RANGES)}; got {name!r}")
        _check_length(name, checked_number(name, value), n_matches)


def _check_length(name: str, value: Any, n_matches: int) -> None:
    if isinstance(value, tuple) and len(value) != n_matches:
        raise ValueError(f"{name} must be a number, or one for each of the {n_matches} matches, got {len(value)}")


def write_rules(flat: FlatState, values: Mapping[str, Any]) -> None:
    for name, given in values.items():
        value = torch.as_tensor(given, dtype=torch.float64, device=flat.reals.device)
        if name == "ball_drag":
            name, value = "ball_speed_retention", (1 - value) ** PHYS_DT
        elif name == "boost_used_per_second":  # rounded as in RocketSim, which decides the tick when a tank runs dry
            name, value = "boost_used_per_tick", value.to(flat.reals.dtype) * PHYS_DT
        elif name == "ball_world_friction":
            value = clamp_inclusive(value, high=ARENA_SURFACE[0])
        elif name == "ball_world_restitution":
            value = clamp_inclusive(value, low=ARENA_SURFACE[1])
        elif name in RANGES and not column_of(Rules, name).real:
            value = torch.from_numpy(countdown_ticks(value.detach().cpu().numpy()))
        Name(column_of(Rules, name), Rows.LAST).write(flat, value)


def countdown_ticks(seconds: NDArray[np.float64]) -> NDArray[np.int64]:
    """How long RocketSim takes to count down in float32: 10 s lasts 1,201 ticks.

    Between two powers of two every subtraction rounds alike, so most of them can be taken at once.
    """
    left, tick = seconds.astype(np.float32), np.float32(PHYS_DT)
    ticks = np.zeros(left.shape, np.int64)
    while (left > 0).any():
        step = left.astype(np.float64) - (left - tick)
        many = np.maximum(0, (left - np.ldexp(0.5, np.frexp(left)[1])) // step - 1)
        ticks += (many.astype(np.int64) + 1) * (left > 0)
        left = (left - many * step).astype(np.float32) - tick
    return ticks
