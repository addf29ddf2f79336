"""What a torch reward function is given, and how its results are gathered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from carl_taichi.fields.bodies import Car, Event
from carl_taichi.fields.match import Match
from carl_taichi.state.names import hidden
from carl_taichi.state.tensors import as_tensor, check_finite, check_shape
from carl_taichi.state.view import State
from carl_taichi.util.checks import function_name


def _car_event(bit: int) -> Any:
    return property(lambda events: hidden(Car, "events").stored(events.flat) & bit != 0)


def _match_value(column: str) -> Any:
    return property(lambda events: hidden(Match, column).read(events.flat))


class Events:
    """What happened in any tick of a step. The first group is (n_sim,), and the second boolean (n_sim, n_cars)."""

    def __init__(self, current: State) -> None:
        self.flat, self._current = current.flat, current

    score_delta = _match_value("goal")  # 1 if blue scored, -1 if orange did
    terminated = _match_value("terminated")
    truncated = _match_value("truncated")

    @property
    def done(self) -> torch.Tensor:
        return torch.logical_or(self.terminated, self.truncated)

    touch = _car_event(Event.TOUCH)
    bump = _car_event(Event.BUMP)
    bumped = _car_event(Event.BUMPED)
    demolition = _car_event(Event.DEMOLITION)
    demolished = _car_event(Event.DEMOLISHED)
    pickup = _car_event(Event.PICKUP)
    jump = _car_event(Event.JUMP)
    double_jump = _car_event(Event.DOUBLE_JUMP)
    dodge = _car_event(Event.DODGE)
    flip_reset = _car_event(Event.FLIP_RESET)

    @property
    def goal(self) -> torch.Tensor:
        """(n_sim, n_cars): 1 if the car's team scored, -1 if it conceded. This is the default reward."""
        return self.score_delta[:, None] * self._current.team_sign


@dataclass
class TermValues:
    """What the terms of one step leave behind. `memory(term)` is where a kernel term keeps its numbers."""

    memory: Callable[[Any], torch.Tensor | None] = lambda term: None
    values: dict[Any, torch.Tensor] = field(default_factory=dict)  # by kernel term
    logged: dict[tuple[Any, str], torch.Tensor] = field(default_factory=dict)  # by sum and label


@dataclass(frozen=True)
class RewardContext:
    """One step, in copies. `current` is before any reset. Observations and actions are (n_sim, n_cars, ...)."""

    previous: State
    current: State
    previous_observation: torch.Tensor
    current_observation: torch.Tensor
    actions: torch.Tensor
    _check_values: bool = field(default=True, repr=False)  # looking for NaN would wait for a GPU
    terms: TermValues = field(default_factory=TermValues, repr=False)

    @property
    def events(self) -> Events:
        return Events(self.current)

    @property
    def score_difference(self) -> torch.Tensor:
        """Blue's goals minus orange's."""
        return self.current.blue_score - self.current.orange_score

    @property
    def episode_ticks(self) -> torch.Tensor:
        return self.current.episode_ticks

    @property
    def overtime(self) -> torch.Tensor:
        return hidden(Match, "overtime").read(self.current.flat)


@dataclass(frozen=True)
class RewardResult:
    """A reward, with entries to add to the step's `info`."""

    reward: torch.Tensor
    info: Mapping[str, Any] = field(default_factory=dict)


RewardFunction = Callable[[RewardContext], torch.Tensor | RewardResult]


def reward_from(function: RewardFunction, context: RewardContext, label: str) -> tuple[torch.Tensor, Mapping[str, Any]]:
    """A function's checked reward, in float32, and its `info`."""
    result, name = function(context), f"the result of reward function {label!r}"
    if not isinstance(result, RewardResult):
        result = RewardResult(result)
    reward = as_tensor(name, result.reward)
    check_shape(name, reward, context.actions.shape[:2])
    is_number = reward.is_floating_point()
    reward = reward.detach().to(context.actions.device, torch.float32)
    if is_number and context._check_values:
        check_finite(name, reward)
    return reward, result.info


def total_reward(functions: Sequence[RewardFunction], context: RewardContext) -> tuple[torch.Tensor, dict[str, Any]]:
    total = torch.zeros(context.actions.shape[:2], dtype=torch.float32, device=context.actions.device)
    info: dict[str, Any] = {}
    for function in functions:
        reward, extras = reward_from(function, context, function_name(function))
        total += reward
        info.update(extras)
    return total, info
