"""One step of the fast kernel, as a function of the flat state that torch can differentiate."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from carl_taichi.autograd.backward import Job, backward_of
from carl_taichi.autograd.buttons import ESTIMATES, Press
from carl_taichi.constants.actions import CONTROL_COUNT, CONTROLS, FIRST_BUTTON
from carl_taichi.fields.bodies import CAR_CONTROLS, Car
from carl_taichi.fields.match import Match
from carl_taichi.game.controls import BUTTON_DOWN_FROM
from carl_taichi.simulation import Simulation
from carl_taichi.state.bridge import Bridge
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import hidden

MAX_TICKS = 100_000  # in a step, and in a rollout


@dataclass(frozen=True)
class GradientOptions:
    """None of them changes a value."""

    time_of_impact: bool = False
    buttons: tuple[str, ...] = ()  # that get a straight-through estimate
    to_mutators: bool = False


def check_differentiable(name: str, sim: Any) -> None:
    if not isinstance(sim, Simulation):
        raise TypeError(f"{name} must be a Simulation, got {type(sim).__name__}")
    if sim.contacts != "rocketsim":
        raise ValueError(f"{name} must have contacts='rocketsim' for gradients, got {sim.contacts!r}")
    if sim.bridge.batch.setup.mode.variant != "soccar":
        raise ValueError(f"{name} must have game_mode='soccar' or 'heatseeker' for gradients, got {sim.game_mode!r}")
    sim.bridge.batch.check()


def step(sim: Simulation, state: FlatState, controls: torch.Tensor, ticks: int, options: GradientOptions) -> FlatState:
    """Where `state` is after `ticks` ticks of `controls`, which are within ±1. The simulation is left there too."""
    recorded = options if torch.is_grad_enabled() and (state.reals.requires_grad or controls.requires_grad) else None
    reals, ints = _Step.apply(state.reals, controls, state.ints, sim.bridge, ticks, recorded)  # type: ignore[no-untyped-call]
    return FlatState(ints, reals, state.n_cars)


class _Step(torch.autograd.Function):
    """It saves a checkpoint for each stretch of ticks that the tape holds."""

    @staticmethod
    def forward(
        ctx: Any,
        reals: torch.Tensor,
        controls: torch.Tensor,
        ints: torch.Tensor,
        bridge: Bridge,
        ticks: int,
        options: GradientOptions | None,
    ) -> Any:
        backward = backward_of(bridge)
        span = ticks if options is None else 1 if options.time_of_impact else backward.max_ticks
        stretches = [min(span, ticks - first) for first in range(0, ticks, span)]
        checkpoints = bridge.empty(len(stretches), bridge.batch.n_sim)
        start = checkpoints[0]
        start.ints.copy_(ints)
        start.reals.copy_(reals)
        start.table(CAR_CONTROLS, real=True).copy_(controls[..., :FIRST_BUTTON])
        start.table(CAR_CONTROLS, real=False).copy_(controls[..., FIRST_BUTTON:] >= BUTTON_DOWN_FROM)
        bridge.write(bridge.all_matches, start)
        for number, stretch in enumerate(stretches):
            if number:
                bridge.read_into(bridge.all_matches, checkpoints[number])
            bridge.keep_going(stretch)
        end = bridge.read(bridge.all_matches)
        if len(stretches) > 1:
            _gather_events(checkpoints[1:], end)
            bridge.write(bridge.all_matches, end)
        ctx.save_for_backward(checkpoints.ints, checkpoints.reals)
        ctx.pass_back, ctx.stretches, ctx.options, ctx.named = backward, stretches, options, bridge.named
        ctx.mark_non_differentiable(end.ints)
        ctx.set_materialize_grads(False)
        return end.reals, end.ints

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, pull: torch.Tensor | None, _ints: None) -> Any:
        if pull is None:
            return (None,) * 6
        ints, reals = ctx.saved_tensors
        checkpoints, options = FlatState(ints, reals, ctx.pass_back.n_cars), ctx.options
        before = pull
        for number, stretch in reversed(list(enumerate(ctx.stretches))):
            job = Job(stretch, options.to_mutators, options.time_of_impact)
            before = ctx.pass_back.pull_back(checkpoints[number], before, job)
        start = checkpoints[0]
        of_start, of_end = (FlatState(start.ints, each, start.n_cars) for each in (before, pull))
        of_axes = of_start.table(CAR_CONTROLS, real=True)
        of_controls = torch.nn.functional.pad(of_axes, (0, CONTROL_COUNT - FIRST_BUTTON))
        press = Press(ctx.named(start), of_start, of_end, sum(ctx.stretches))
        for button in options.buttons:
            of_controls[..., CONTROLS.index(button)] = ESTIMATES[button](press)
        of_axes.zero_()  # the old controls had no effect
        return before, of_controls, None, None, None, None


def _gather_events(earlier: FlatState, end: FlatState) -> None:
    """Each launch clears the last one's events, but a step reports those of all its ticks."""
    events, goal = hidden(Car, "events"), hidden(Match, "goal")
    for number in reversed(range(len(earlier.ints))):
        events.stored(end).bitwise_or_(events.stored(earlier[number]))
        goal.write(end, torch.where(goal.stored(end) != 0, goal.stored(end), goal.stored(earlier[number])))
