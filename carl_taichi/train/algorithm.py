"""What the learning algorithms share: the optimiser, schedules, and the run's count of steps."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from carl_taichi.policy.checkpoint import Checkpoint, blamed
from carl_taichi.policy.policy import Policy
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.group import ProcessGroup
from carl_taichi.train.metrics import Metrics
from carl_taichi.train.optimizer import Optimizer
from carl_taichi.train.stored import StoredConfig
from carl_taichi.train.tasks.base import TrainEnv


class Algorithm:
    """A subclass writes `learn`. `seed` is this process's own, and the policy starts the same in all."""

    def __init__(self, env: TrainEnv, policy: Policy, config: TrainConfig, group: ProcessGroup, seed: int) -> None:
        self.env, self.policy, self.config, self.group = env, policy, config, group
        if config.minibatches > self.samples:
            raise ValueError(
                f"minibatches must be at most a rollout's {self.samples} samples, got {config.minibatches}"
            )
        policy.mixed_precision = config.mixed_precision and has_bfloat16(env.device)
        self.optimizer = Optimizer(policy, config.optimizer or "adam")
        self.generator = torch.Generator(env.device).manual_seed(seed)
        self.observation = env.reset(seed)
        self.steps, self.seconds = 0, 0.0  # of the whole run
        self.seconds_in: dict[str, float] = defaultdict(float)  # each `timed` part
        self.exact_timing = False  # at the price of waiting for a GPU after each part

    @property
    def samples(self) -> int:
        """Of an iteration, in this process."""
        return self.config.rollout * len(self.env.rows)

    def iterate(self) -> Metrics:
        """One rollout and its update."""
        learning_rate = self.rate("learning_rate")
        of_critic = learning_rate if self.config.critic_learning_rate is None else self.rate("critic_learning_rate")
        self.optimizer.set_learning_rates(learning_rate, of_critic)
        self.env.schedule(self.steps)
        metrics = self.learn()
        self.env.end_rollout()
        metrics.add(f"{self.config.algorithm}/learning_rate", learning_rate)
        self.steps += self.samples * self.group.size
        return metrics

    def learn(self) -> Metrics:
        raise NotImplementedError

    def play(self, steps: int) -> None:
        """Without learning, so that even the shortest run has something in its recording."""
        for _ in range(steps):
            self.observation = self.env.step(self.policy.eval().act(self.observation, self.generator)).observation
        self.env.end_rollout()

    def checkpoint(self, stored: StoredConfig) -> Checkpoint:
        state = self.optimizer.moments(), self.state_dict() | {"eigenbases": self.optimizer.eigenbases()}
        return Checkpoint(self.policy, self.steps, self.seconds, *state, stored.settings, stored.from_code)

    def resume(self, earlier: Checkpoint) -> None:
        self.steps, self.seconds = earlier.steps, earlier.seconds
        with blamed("cannot resume the run, since its checkpoint is damaged"):
            self.optimizer.load(earlier.adam, earlier.algorithm.get("eigenbases", {}))
            self.load_state_dict(earlier.algorithm)

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values for the checkpoint, beside the policy and the optimiser."""
        raise NotImplementedError

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """`state` is empty if the checkpoint holds none."""
        raise NotImplementedError

    def close(self) -> None:
        """Frees any simulations of its own."""

    def rate(self, name: str) -> float:
        return self.config.at(name, self.steps)

    def descend(self, loss: Tensor) -> Tensor:
        """One gradient step, the same in all the processes. Gives the gradient's norm before clipping."""
        return self.optimizer.descend(loss, self.group.average)

    @contextmanager
    def timed(self, part: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        if self.exact_timing and self.env.device.type == "cuda":
            torch.cuda.synchronize()
        self.seconds_in[part] += time.perf_counter() - began


def has_bfloat16(device: torch.device) -> bool:
    """A CPU without the instructions emulates them, which makes an update seven times as slow."""
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # an older torch cannot say
    return device.type != "cpu" or capabilities.get("avx512_bf16", False)
