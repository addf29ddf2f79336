"""An environment's rewards and ends, sorted into those that its kernel runs and those that torch does."""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from carl_taichi.env.kernels import Request
from carl_taichi.env.specs import AgentSpec, EpisodeSpec
from carl_taichi.env.terms.context import RewardContext, total_reward
from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.env.terms.summing import CompiledTerms, terms_in
from carl_taichi.env.terms.term import KernelEnd, KernelReward
from carl_taichi.env.terms.weighted import WeightedReward
from carl_taichi.episodes.result import StepResult
from carl_taichi.simulation import Simulation
from carl_taichi.state.tensors import boolean_mask, check_finite
from carl_taichi.state.view import State
from carl_taichi.util.checks import function_name, unused_name


class EpisodeTerms:
    """One torch reward takes the whole sum into torch, where each kernel term is a launch of its own."""

    @torch.inference_mode(False)
    def __init__(self, episode: EpisodeSpec, agent: AgentSpec, simulation: Simulation) -> None:
        self._lists, self._simulation = [list(each) for each in _lists(episode)], simulation
        rewards = _rewards(episode)
        self._weighted = [each for each in rewards if isinstance(each, WeightedReward)]
        self._by_label: dict[str, tuple[WeightedReward, str]] = {}  # two sums may each have a term of one name
        for weighted, label in (pair for each in self._weighted for pair in each.labels()):
            self._by_label[unused_name(label, self._by_label)] = weighted, label
        self.labels = list(self._by_label)
        sums = [parts for each in self._weighted if (parts := each.as_sum()) is not None]
        is_compiled = len(sums) == len(rewards)
        self.torch_rewards = [] if is_compiled else rewards
        self._may_be_undefined = not is_compiled or any(term not in STOCK_REWARDS.values() for term in terms_in(sums))

        ends = {Request.TERMINATE: episode.termination_funcs, Request.TRUNCATE: episode.truncation_funcs}
        kernel_ends = (tuple(each for each in functions if isinstance(each, KernelEnd)) for functions in ends.values())
        self.compiled = CompiledTerms(tuple(sums) if is_compiled else (), *kernel_ends)
        self.torch_ends = [(each, bit) for bit in ends for each in ends[bit] if not isinstance(each, KernelEnd)]
        self._functions = list(
            _within([*rewards, *episode.termination_funcs, *episode.truncation_funcs, agent.observation])
        )
        self.reset_hooks = hooks(self._functions, "reset", arguments=1)
        self.memories: dict[KernelReward, torch.Tensor] = {}  # of the kernel rewards that torch calls
        for term in _within(self.torch_rewards):
            if isinstance(term, KernelReward) and term.memory:
                self.memory_of(term)

    def start_hooks(self, provider: Any) -> list[Callable[..., Any]]:
        """Each `on_start(simulation, mask)` is called once new episodes' starts are in place, and may change them."""
        return hooks([provider, *self._functions], "on_start", arguments=2)

    def are_those_of(self, episode: EpisodeSpec) -> bool:
        return self._lists == _lists(episode)

    def weights(self, reward_scale: float) -> list[float]:
        """As the kernel reads them."""
        return [reward_scale, *(number for each in self._weighted for number in each.numbers())]

    def reward_in_torch(self, context: RewardContext, result: StepResult) -> None:
        total, result.reward_info = total_reward(self.torch_rewards, context)
        result.reward.copy_(total.flatten())
        for term, row in zip(self._by_label.values(), result.terms, strict=True):
            row[:] = context.terms.logged[term].flatten() * result.played if term in context.terms.logged else 0

    def check_finite(self, result: StepResult) -> None:
        """Names the term, if it can."""
        if not self._may_be_undefined:
            return
        try:
            self._simulation.guard.finite("the reward", result.reward)
        except ValueError:
            for label, row in zip(self.labels, result.terms, strict=True):
                check_finite(f"the result of reward function {label!r}", row)
            raise

    def memory_of(self, term: KernelReward) -> torch.Tensor:
        if term not in self.memories:
            shape, device = (self._simulation.n_cars * term.memory, self._simulation.n_sim), self._simulation.device
            self.memories[term] = torch.zeros(shape, dtype=torch.float32, device=device).T  # as kernels lay it out
        return self.memories[term]


def ended_by(function: Callable[[State], torch.Tensor], state: State) -> torch.Tensor:
    """By match. Any car that the condition marks ends its match."""
    name, present = f"the result of end condition {function_name(function)!r}", state.car_present
    ended = boolean_mask(name, function(state), present.device, present.shape[:1], present.shape)
    return ended if ended.ndim == 1 else (ended & present).any(dim=1)


def term_weights(episode: EpisodeSpec) -> list[float | None]:
    """The weight in force for each of the `labels`. A term within another has None, since that one pays for it."""
    return [
        episode.reward_scale * each.weights[label] if owner is each else None
        for each in _rewards(episode)
        if isinstance(each, WeightedReward)
        for owner, label in each.labels()
    ]


def _rewards(episode: EpisodeSpec) -> list[Any]:
    return [WeightedReward({each: 1}) if isinstance(each, KernelReward) else each for each in episode.reward_funcs]


def _lists(episode: EpisodeSpec) -> list[list[Any]]:
    return [episode.reward_funcs, episode.termination_funcs, episode.truncation_funcs]


def _within(functions: Iterable[Any]) -> Iterator[Any]:
    """The functions, and the terms of each weighted sum among them."""
    for function in functions:
        yield function
        yield from _within(function.terms.values()) if isinstance(function, WeightedReward) else ()


def hooks(owners: Iterable[Any], name: str, arguments: int) -> list[Callable[..., Any]]:
    """The owners' methods of that name. One that cannot take as many arguments is the user's own affair."""
    found: list[Callable[..., Any]] = []
    for method in dict.fromkeys(method for each in owners if inspect.isroutine(method := getattr(each, name, None))):
        with contextlib.suppress(TypeError):
            inspect.signature(method).bind(*[None] * arguments)
            found.append(method)
    return found
