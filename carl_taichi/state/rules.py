"""Writes mutators into matches in their flat form. The conversions are torch's, so gradients pass through them."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch

from carl_taichi.config.constants import ARENA_SURFACE, PHYS_DT
from carl_taichi.config.modes import GameMode
from carl_taichi.config.mutators import DEMO_MODES, RANGES, Mutators, checked_number
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.schema import Integer, column_of
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import Name, Rows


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
            value = value.clamp(max=ARENA_SURFACE[0])
        elif name == "ball_world_restitution":
            value = value.clamp(min=ARENA_SURFACE[1])
        column = column_of(Rules, name)
        Name(column, Rows.LAST, in_seconds=isinstance(column, Integer) and name in RANGES).write(flat, value)
