"""`rollout`: a stretch of play that torch can differentiate."""

from collections.abc import Mapping
from typing import Any

import torch

from carl_taichi.autograd.buttons import ESTIMATES
from carl_taichi.autograd.step import MAX_TICKS, GradientOptions, check_differentiable, step
from carl_taichi.constants.actions import CONTROL_COUNT
from carl_taichi.fields.rules import RULES, Rules
from carl_taichi.simulation import Simulation
from carl_taichi.state.edit import edit_state
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import hidden
from carl_taichi.state.rules import check_overrides, write_rules
from carl_taichi.state.tensors import as_tensor, clamp_inclusive
from carl_taichi.state.view import State
from carl_taichi.util.checks import switch, whole_number


def rollout(
    sim: Simulation,
    controls: Any,
    ticks: int = 8,
    *,
    state: Mapping[str, Any] | None = None,
    mutators: Mapping[str, Any] | None = None,
    time_of_impact: bool = False,
    straight_through: bool = False,
) -> State:
    """Plays `controls`, of shape (steps, n_sim, n_cars, 8), each for `ticks` ticks.

    It starts from the simulation's state, overridden by `state`, and leaves the simulation where it ends.
    `mutators` overrides numeric mutators for this rollout only. The result is the state after each step, and
    gradients reach `controls` and the values of `state` and `mutators`. `time_of_impact` makes gradients
    across a bounce follow the trend, and `straight_through` gives jump and boost one. Neither changes a value: see
    docs/gradients.md.
    """
    check_differentiable("sim", sim)
    bridge = sim.bridge
    controls = _checked_controls(sim, controls)
    ticks = whole_number("ticks", ticks, 1, MAX_TICKS // len(controls))
    state, mutators = _mapping("state", state), _mapping("mutators", mutators)
    check_overrides(mutators, sim.n_sim)
    before = bridge.read(bridge.all_matches)
    flat = before.clone()
    write_rules(flat, mutators)
    edit_state(flat, state, sim.arena.layout)
    switch("time_of_impact", time_of_impact)
    switch("straight_through", straight_through)
    if "ball_radius" in mutators:
        bridge.batch.make_room_for_ball(float(hidden(Rules, "ball_radius").stored(flat).detach().max()))

    to_mutators = any(isinstance(value, torch.Tensor) and value.requires_grad for value in mutators.values())
    options, states = GradientOptions(time_of_impact, tuple(ESTIMATES) if straight_through else (), to_mutators), []
    for step_controls in controls:
        flat = step(sim, flat, step_controls, ticks, options)
        states.append(flat)
    if mutators:
        end = bridge.read(bridge.all_matches)
        for real in (False, True):
            end.table(RULES, real=real).copy_(before.table(RULES, real=real))
        bridge.write(bridge.all_matches, end)
    ints, reals = torch.stack([each.ints for each in states]), torch.stack([each.reals for each in states])
    return bridge.named(FlatState(ints, reals, sim.n_cars))


def _mapping(name: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping | None):
        raise TypeError(f"{name} must be a dict from names to values, got {type(value).__name__}")
    return value or {}


def _checked_controls(sim: Simulation, controls: Any) -> torch.Tensor:
    tensor = as_tensor("controls", controls)
    if not tensor.is_floating_point():
        raise TypeError(f"controls must be floating-point, got {tensor.dtype}")
    if tensor.device != sim.device:
        raise ValueError(f"controls must be on {sim.device}, got {tensor.device}")
    if tensor.shape[1:] != (sim.n_sim, sim.n_cars, CONTROL_COUNT) or not 1 <= len(tensor) <= MAX_TICKS:
        raise ValueError(
            f"controls must have shape (1 to {MAX_TICKS:,} steps, {sim.n_sim}, {sim.n_cars}, {CONTROL_COUNT}), "
            f"got {tuple(tensor.shape)}"
        )
    sim.guard.finite("controls", tensor.detach())
    return clamp_inclusive(tensor.to(sim.bridge.dtype).nan_to_num(0.0, 0.0, 0.0), -1, 1)
