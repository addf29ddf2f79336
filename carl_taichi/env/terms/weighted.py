"""`WeightedReward`: a sum of terms. It runs in the step's kernel if all of them can, and in torch if not."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

import torch

from carl_taichi.env.terms.context import RewardContext, RewardFunction, RewardResult, reward_from
from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.env.terms.term import KernelReward, Term
from carl_taichi.state.view import State
from carl_taichi.util.checks import finite_number, function_name, one_of, share, switch, unused_name

# The shape of a sum of kernel terms: all that a compile depends on
Sum = tuple["KernelReward | Sum", ...]


class WeightedReward:
    """A reward function: the sum of `weights`' terms, each a built-in reward's name or a reward function.

    `team_spirit` moves each car's reward toward its team's mean, and `zero_sum` then takes away the other team's.
    Each term's mean over the batch, before weighting, goes to `info["reward/<name>"]`.
    """

    def __init__(
        self, weights: Mapping[str | RewardFunction, float], *, team_spirit: float = 0.0, zero_sum: bool = False
    ) -> None:
        self.terms: dict[str, RewardFunction] = {}  # by label
        self._weights: dict[str, float] = {}
        for term, weight in _items(weights):
            function = term if callable(term) else STOCK_REWARDS[one_of("a term of weights", term, STOCK_REWARDS)]
            if isinstance(function, Term) and not isinstance(function, KernelReward):
                raise TypeError(f"a term of weights must be a reward, got {function!r}")
            name = function_name(function)
            label = unused_name(name, self.terms)
            self.terms[label], self._weights[label] = function, finite_number(f"the weight of {name!r}", weight)
        self.team_spirit, self.zero_sum = team_spirit, zero_sum

    @property
    def weights(self) -> Mapping[str, float]:
        """By label. `set_weights` changes them."""
        return MappingProxyType(self._weights)

    @property
    def team_spirit(self) -> float:
        return self._team_spirit

    @team_spirit.setter
    def team_spirit(self, value: float) -> None:
        self._team_spirit = share("team_spirit", value)

    @property
    def zero_sum(self) -> bool:
        return self._opponent_scale != 0

    @zero_sum.setter
    def zero_sum(self, value: bool) -> None:
        self._opponent_scale = float(switch("zero_sum", value))

    def set_weights(self, weights: Mapping[str | RewardFunction, float]) -> None:
        """Changes the weights of some terms, named or given themselves, from the next step on. Nothing is compiled."""
        changes = {}
        for term, weight in _items(weights):
            labels = [label for label, function in self.terms.items() if function == term]
            label = (
                labels[0]
                if labels
                else one_of("a term of weights", term if isinstance(term, str) else repr(term), self.terms)
            )
            changes[label] = finite_number(f"the weight of {label!r}", weight)
        self._weights |= changes

    def __call__(self, context: RewardContext) -> RewardResult:
        total = torch.zeros(context.actions.shape[:2], dtype=torch.float32, device=context.actions.device)
        present = context.current.car_present
        info: dict[str, Any] = {}
        for label, function in self.terms.items():
            term, extras = reward_from(function, context, label)
            term = context.terms.logged[self, label] = term * present
            total.add_(term, alpha=self._weights[label])
            info |= {**extras, f"reward/{label}": term.sum() / present.sum()}
        return RewardResult(self._shared(total, context.current), info)

    def _shared(self, reward: torch.Tensor, state: State) -> torch.Tensor:
        if not (self._team_spirit or self._opponent_scale):
            return reward
        is_blue, present = state.team_sign > 0, state.car_present
        blue, orange = (
            (reward * team).sum(1, keepdim=True) / (present & team).sum(1, keepdim=True).clamp(min=1)
            for team in (is_blue, ~is_blue)
        )
        own, other = blue.where(is_blue, orange), orange.where(is_blue, blue)
        return (reward.lerp(own, self._team_spirit) - self._opponent_scale * other) * present

    # The three below go through the terms in the order in which `summing.weighted_sum` does.

    def as_sum(self) -> Sum | None:
        """None if any part needs torch, a subclass's own `__call__` included."""
        parts = [each.as_sum() if isinstance(each, WeightedReward) else each for each in self.terms.values()]
        is_compiled = all(isinstance(part, KernelReward | tuple) for part in parts)
        return tuple(parts) if is_compiled and type(self).__call__ is WeightedReward.__call__ else None  # type: ignore[arg-type]

    def labels(self) -> Iterator[tuple["WeightedReward", str]]:
        """Each with the sum that it belongs to."""
        for label, function in self.terms.items():
            yield from function.labels() if isinstance(function, WeightedReward) else ()
            yield self, label

    def numbers(self) -> Iterator[float]:
        for label, function in self.terms.items():
            yield from function.numbers() if isinstance(function, WeightedReward) else ()
            yield self._weights[label]
        yield from (self._team_spirit, self._opponent_scale)


class ZeroSum(WeightedReward):
    """One term, less `opponent_scale` times the other team's mean of it. Its label is `zero_sum_<name>`."""

    def __init__(self, term: str | RewardFunction, *, team_spirit: float = 0.0, opponent_scale: float = 1.0) -> None:
        super().__init__({term: 1.0}, team_spirit=team_spirit)
        self._opponent_scale = finite_number("opponent_scale", opponent_scale)
        self.__name__ = f"zero_sum_{next(iter(self.terms))}"


def _items(weights: Any) -> Any:
    if not isinstance(weights, Mapping):
        raise TypeError(f"weights must map names or reward functions to numbers, got {type(weights).__name__}")
    return weights.items()
