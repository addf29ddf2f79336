"""The usual rewards, and `WeightedReward`, which mixes them with the user's own."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.nn.functional import normalize

from carl_taichi.config.constants import BALL_MAX_SPEED, BOOST_MAX, CAR_MAX_SPEED, GOAL_LINE_Y
from carl_taichi.core.checks import finite_number, function_name, one_of, switch
from carl_taichi.gymnasium.rewards import RewardContext, RewardFunction, RewardResult, reward_from
from carl_taichi.state.view import State

GOAL_TARGET_Y = GOAL_LINE_Y + 400.0  # uu; inside the net, so that the direction to it is steady at the line


def _toward_ball(state: State) -> torch.Tensor:
    return normalize(state.ball_position[:, None] - state.car_position, dim=-1)


def _touch_strength(context: RewardContext) -> torch.Tensor:
    change = (context.current.ball_velocity - context.previous.ball_velocity).norm(dim=-1, keepdim=True)
    return context.events.touch * (change / CAR_MAX_SPEED).clamp(max=1)


def _speed_toward_ball(context: RewardContext) -> torch.Tensor:
    state = context.current
    return (state.car_velocity * _toward_ball(state)).sum(-1) * ~state.car_demoed / CAR_MAX_SPEED


def _ball_toward_goal(context: RewardContext) -> torch.Tensor:
    state = context.current
    way = -state.ball_position[:, None].repeat(1, len(state.team_sign), 1)
    way[..., 1] += state.team_sign * GOAL_TARGET_Y
    return (state.ball_velocity[:, None] * normalize(way, dim=-1)).sum(-1) / BALL_MAX_SPEED


def _facing_ball(context: RewardContext) -> torch.Tensor:
    state = context.current
    return (state.car_forward * _toward_ball(state)).sum(-1) * ~state.car_demoed


STOCK_REWARDS: dict[str, Callable[[RewardContext], torch.Tensor]] = {
    "goal": lambda context: context.events.goal,
    "touch": lambda context: context.events.touch,
    "touch_strength": _touch_strength,
    "speed_toward_ball": _speed_toward_ball,
    "ball_toward_goal": _ball_toward_goal,
    "facing_ball": _facing_ball,
    "boost": lambda context: (context.current.car_boost / BOOST_MAX).sqrt(),
    "air": lambda context: ~(context.current.car_on_ground | context.current.car_demoed),
    "demolition": lambda context: context.events.demolition.float() - context.events.demolished.float(),
}


class WeightedReward:
    """A reward function: the sum of `weights`' terms, each a stock reward's name or a reward function.

    `team_spirit` moves each car's reward toward its team's mean, and `zero_sum` then takes away the other team's.
    Each term's mean over the batch, before weighting, goes to `info["reward/<name>"]`.
    """

    def __init__(
        self, weights: Mapping[str | RewardFunction, float], *, team_spirit: float = 0.0, zero_sum: bool = False
    ) -> None:
        if not isinstance(weights, Mapping):
            raise TypeError(f"weights must map names or reward functions to numbers, got {type(weights).__name__}")
        self._terms: dict[str, tuple[RewardFunction, float]] = {}
        for term, weight in weights.items():
            name = function_name(term) if callable(term) else one_of("a term of weights", term, STOCK_REWARDS)
            label = f"{name}_{len(self._terms)}" if name in self._terms else name
            function = term if callable(term) else STOCK_REWARDS[term]
            self._terms[label] = function, finite_number(f"the weight of {name!r}", weight)
        self._team_spirit, self._zero_sum = finite_number("team_spirit", team_spirit), switch("zero_sum", zero_sum)
        if not 0 <= team_spirit <= 1:
            raise ValueError(f"team_spirit must be between 0 and 1, got {team_spirit}")

    def __call__(self, context: RewardContext) -> RewardResult:
        total = torch.zeros(context.actions.shape[:2], device=context.actions.device)
        info: dict[str, Any] = {}
        for label, (function, weight) in self._terms.items():
            term, extras = reward_from(function, context, label)
            total.add_(term, alpha=weight)
            info |= {**extras, f"reward/{label}": term.mean()}
        return RewardResult(self._shared(total, context.current.n_blue), info)

    def _shared(self, reward: torch.Tensor, n_blue: int) -> torch.Tensor:
        if not (self._team_spirit or self._zero_sum):
            return reward
        teams = reward[:, :n_blue], reward[:, n_blue:]
        means = [team.sum(1, keepdim=True) / max(1, team.shape[1]) for team in teams]
        return torch.cat(
            [
                team.lerp(own, self._team_spirit) - self._zero_sum * other
                for team, own, other in zip(teams, means, reversed(means), strict=True)
            ],
            dim=1,
        )
