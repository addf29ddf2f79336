"""What the learning algorithms share: the optimiser, schedules, and statistics that stay on the device."""

import importlib
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from carl_taichi.train.group import Group
from carl_taichi.train.policy import Policy
from carl_taichi.train.settings import Settings
from carl_taichi.util.checks import one_of

ALGORITHMS = {"ppo": "ppo.PPO", "shac": "shac.SHAC"}
MAX_GRAD_NORM = 1.0
ADAM_EPSILON = 1e-5


class Algorithm:
    """A subclass writes `iterate`. `seed` is this process's own, and the policy starts the same in all."""

    def __init__(self, env: Any, policy: Policy, settings: Settings, group: Group, seed: int) -> None:
        self.env, self.policy, self.settings, self.group = env, policy, settings, group
        policy.mixed_precision = settings.mixed_precision and has_bfloat16(env.device)
        self.optimizer = torch.optim.Adam(policy.parameters(), eps=ADAM_EPSILON, fused=True)
        self.generator = torch.Generator(env.device).manual_seed(seed)
        self.steps_per_iteration: int = settings.rollout * env.num_envs  # in this process
        self.seconds: dict[str, float] = defaultdict(float)  # spent in each `timed` part
        self.exact_timing = False  # at the price of waiting for a GPU after each part

    def iterate(self, steps: int) -> dict[str, float]:
        """One rollout and its update, after `steps` steps of the run. Gives their statistics."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values for the checkpoint, beside the policy and the optimiser."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """`state` is empty if the checkpoint holds none."""

    def rate(self, name: str, steps: int) -> float:
        return self.settings.at(name, steps)

    def schedule(self, steps: int) -> None:
        """The run calls it before each iteration."""
        for parameters in self.optimizer.param_groups:
            parameters["lr"] = self.rate("learning_rate", steps)
        if not all(isinstance(weight, float) for weight in self.settings.rewards.values()):
            self.env.reward_funcs[0].set_weights(self.settings.weights_at(steps))

    def descend(self, loss: Tensor) -> Tensor:
        """One gradient step, the same in all the processes. Gives the gradient's norm before clipping."""
        self.optimizer.zero_grad()
        loss.backward()
        self.group.average_gradients(self.policy)
        norm = torch.nn.utils.clip_grad_norm_(self.policy.parameters(), MAX_GRAD_NORM, foreach=True)
        self.optimizer.step()
        return norm

    def fetch(self, figures: Mapping[str, Tensor]) -> dict[str, float]:
        """Their means over the processes, with one wait for the device."""
        means = self.group.average(torch.stack([figure.float() for figure in figures.values()]))
        return dict(zip(figures, means.tolist(), strict=True))

    @contextmanager
    def timed(self, part: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        if self.exact_timing and self.env.device.type == "cuda":
            torch.cuda.synchronize()
        self.seconds[part] += time.perf_counter() - began


def has_bfloat16(device: torch.device) -> bool:
    """A CPU without the instructions emulates them, which makes an update seven times as slow."""
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # an older torch cannot say
    return device.type != "cpu" or capabilities.get("avx512_bf16", False)


def algorithm_named(name: str) -> type[Algorithm]:
    module, _, kind = ALGORITHMS[one_of("algorithm", name, ALGORITHMS)].partition(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), kind)
