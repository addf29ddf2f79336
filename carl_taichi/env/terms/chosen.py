"""An environment's rewards and ends, sorted into those that its kernel runs and those that torch does."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from carl_taichi.core.checks import function_name
from carl_taichi.env.config import EnvConfig
from carl_taichi.env.finish import Request
from carl_taichi.env.terms.context import RewardContext, total_reward
from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.env.terms.summing import CompiledTerms, terms_in
from carl_taichi.env.terms.term import KernelEnd, KernelReward
from carl_taichi.env.terms.weighted import WeightedReward
from carl_taichi.episodes.result import StepResult
from carl_taichi.state.bridge import Bridge
from carl_taichi.state.tensors import boolean_mask, check_finite
from carl_taichi.state.view import State


class ChosenTerms:
    """One torch reward takes the whole sum into torch, where each kernel term is a launch of its own."""

    def __init__(self, config: EnvConfig, bridge: Bridge) -> None:
        self._lists, self._bridge = [list(each) for each in _lists(config)], bridge
        rewards = [
            WeightedReward({each: 1}) if isinstance(each, KernelReward) else each for each in config.reward_funcs
        ]
        self._weighted = [each for each in rewards if isinstance(each, WeightedReward)]
        self.labels = [label for each in self._weighted for label in each.labels()]
        sums = [parts for each in self._weighted if (parts := each.as_sum()) is not None]
        is_compiled = len(sums) == len(rewards)
        self.torch_rewards = [] if is_compiled else rewards
        self._may_be_undefined = any(term not in STOCK_REWARDS.values() for term in terms_in(sums))
        self._memories: dict[KernelReward, torch.Tensor] = {}

        ends = {Request.TERMINATE: config.termination_funcs, Request.TRUNCATE: config.truncation_funcs}
        kernel_ends = (tuple(each for each in functions if isinstance(each, KernelEnd)) for functions in ends.values())
        self.compiled = CompiledTerms(tuple(sums) if is_compiled else (), *kernel_ends)
        self.torch_ends = [(each, bit) for bit in ends for each in ends[bit] if not isinstance(each, KernelEnd)]
        functions = [*rewards, *config.termination_funcs, *config.truncation_funcs, config.observation]
        self.reset_hooks = list(dict.fromkeys(_reset_hooks(functions)))

    def are_those_of(self, config: EnvConfig) -> bool:
        return self._lists == _lists(config)

    def weights(self, reward_scale: float) -> list[float]:
        """As the kernel reads them. The first scales its reward: the default is not scaled, and torch's is not its."""
        if not self.compiled.rewards:
            return [0.0 if self.torch_rewards else 1.0]
        return [reward_scale, *(number for each in self._weighted for number in each.numbers())]

    def end_requests(self, state: State) -> torch.Tensor:
        """`Request` bits for each match. Any car that a condition marks ends its match."""
        present = state.car_present
        requests = torch.zeros(len(present), dtype=torch.int32, device=present.device)
        for function, bit in self.torch_ends:
            name = f"the result of end condition {function_name(function)!r}"
            ended = boolean_mask(name, function(state), present.device, present.shape[:1], present.shape)
            requests |= (ended if ended.ndim == 1 else (ended & present).any(dim=1)).int() * bit
        return requests

    def reward(self, context: RewardContext, result: StepResult) -> None:
        total, result.reward_info = total_reward(self.torch_rewards, context)
        result.reward.copy_(total.flatten())
        for label, row in zip(self.labels, result.terms, strict=True):
            row[:] = context.terms.logged[label].flatten() * result.played if label in context.terms.logged else 0

    def check_finite(self, result: StepResult) -> None:
        if self._may_be_undefined and not result.reward.sum().isfinite():
            for label, row in zip(self.labels, result.terms, strict=True):
                check_finite(f"the result of reward function {label!r}", row)

    def memory_of(self, term: KernelReward, size: int) -> torch.Tensor:
        if term not in self._memories:
            with torch.inference_mode(False):
                memory = torch.zeros(self._bridge.batch.n_sim, size, dtype=torch.float32, device=self._bridge.device)
            self._memories[term] = self._bridge.episode[f"memory_{len(self._memories)}"] = memory
        return self._memories[term]

    def tell_of_restart(self, restarted: torch.Tensor) -> None:
        for hook in self.reset_hooks:
            hook(restarted.clone())


def _lists(config: EnvConfig) -> list[list[Any]]:
    return [config.reward_funcs, config.termination_funcs, config.truncation_funcs]


def _reset_hooks(functions: Iterable[Any]) -> Iterator[Callable[[torch.Tensor], Any]]:
    """A `reset` that takes anything but one argument is the user's own affair."""
    for function in functions:
        if isinstance(function, WeightedReward):
            yield from _reset_hooks(function.terms.values())
        if inspect.isroutine(hook := getattr(function, "reset", None)):
            if [each.default for each in inspect.signature(hook).parameters.values()] == [inspect.Parameter.empty]:
                yield hook
