"""`rollout`: a stretch of play that torch can differentiate."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from carl_taichi.autograd.backward import Tape
from carl_taichi.config.actions import CONTROL_COUNT, FIRST_BUTTON
from carl_taichi.core.checks import switch, whole_number
from carl_taichi.fields.bodies import CAR_CONTROLS, Car
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import RULES, Rules
from carl_taichi.game.controls import BUTTON_DOWN_FROM
from carl_taichi.simulation import Simulation
from carl_taichi.state.bridge import Bridge
from carl_taichi.state.edit import edit_state
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import hidden
from carl_taichi.state.rules import check_overrides, write_rules
from carl_taichi.state.tensors import as_tensor, check_finite
from carl_taichi.state.view import State

MAX_TICKS = 100_000  # in a rollout


class _Step(torch.autograd.Function):
    """Some ticks of the fast kernel, from a state that already holds the controls. It saves the state before each."""

    @staticmethod
    def forward(ctx: Any, reals: torch.Tensor, ints: torch.Tensor, bridge: Bridge, tape: Tape, ticks: int) -> Any:
        bridge.write(bridge.all_matches, FlatState(ints, reals, bridge.batch.n_cars))
        if not ctx.needs_input_grad[0]:
            bridge.keep_going(ticks)
            end = bridge.read(bridge.all_matches)
        else:
            states = bridge.empty(ticks, bridge.batch.n_sim)
            for tick in range(ticks):
                bridge.read_into(bridge.all_matches, states[tick])
                bridge.keep_going(1)
            end = bridge.read(bridge.all_matches)
            _gather_events(states[1:], end)
            bridge.write(bridge.all_matches, end)
            ctx.save_for_backward(states.ints, states.reals)
            ctx.tape, ctx.n_cars = tape, states.n_cars
        ctx.mark_non_differentiable(end.ints)
        return end.reals, end.ints

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, pull: torch.Tensor, _ints: None) -> Any:
        ints, reals = ctx.saved_tensors
        return ctx.tape.pull_back(FlatState(ints, reals, ctx.n_cars), pull), None, None, None, None


def _gather_events(earlier: FlatState, end: FlatState) -> None:
    """Each launch clears the last one's events, but a step reports those of all its ticks."""
    events, goal = hidden(Car, "events"), hidden(Match, "goal")
    for tick in reversed(range(len(earlier.ints))):
        events.stored(end).bitwise_or_(events.stored(earlier[tick]))
        goal.write(end, torch.where(goal.stored(end) != 0, goal.stored(end), goal.stored(earlier[tick])))


def rollout(
    sim: Simulation,
    controls: Any,
    ticks: int = 8,
    *,
    state: Mapping[str, Any] | None = None,
    mutators: Mapping[str, Any] | None = None,
    time_of_impact: bool = False,
) -> State:
    """Plays `controls`, of shape (steps, n_sim, n_cars, 8), each for `ticks` ticks.

    It starts from the simulation's state, overridden by `state`, and leaves the simulation where it ends.
    `mutators` overrides numeric mutators for this rollout only. The result is the state after each step, and
    gradients reach `controls` and the values of `state` and `mutators`. `time_of_impact` changes no value,
    but makes gradients across a bounce follow the trend: see docs/gradients.md.
    """
    if not isinstance(sim, Simulation):
        raise TypeError(f"sim must be a Simulation, got {type(sim).__name__}")
    if sim.contacts != "rocketsim":
        raise ValueError(f"sim must have contacts='rocketsim' for gradients, got {sim.contacts!r}")
    if sim.bridge.batch.setup.mode.variant != "soccar":
        raise ValueError(f"sim must have game_mode='soccar' or 'heatseeker' for gradients, got {sim.game_mode!r}")
    bridge = sim.bridge
    bridge.batch.check()
    controls = _checked_controls(sim, controls)
    ticks = whole_number("ticks", ticks, 1, MAX_TICKS // len(controls))
    state, mutators = _mapping("state", state), _mapping("mutators", mutators)
    check_overrides(mutators, sim.n_sim)
    before = bridge.read(bridge.all_matches)
    flat = before.clone()
    write_rules(flat, mutators)
    edit_state(flat, state, sim.arena.layout)
    switch("time_of_impact", time_of_impact)
    if "ball_radius" in mutators:
        bridge.batch.make_room_for_ball(float(hidden(Rules, "ball_radius").stored(flat).detach().max()))

    tape, states = Tape(bridge, time_of_impact), []
    for step_controls in controls:
        flat = flat.clone()
        flat.table(CAR_CONTROLS, real=True).copy_(step_controls[..., :FIRST_BUTTON])
        flat.table(CAR_CONTROLS, real=False).copy_(step_controls[..., FIRST_BUTTON:] >= BUTTON_DOWN_FROM)
        reals, ints = _Step.apply(flat.reals, flat.ints, bridge, tape, ticks)  # type: ignore[no-untyped-call]
        flat = FlatState(ints, reals, sim.n_cars)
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
    if sim.check_inputs:
        check_finite("controls", tensor)
    return tensor.to(sim.bridge.dtype).nan_to_num(0.0, 0.0, 0.0).clamp(-1, 1)
