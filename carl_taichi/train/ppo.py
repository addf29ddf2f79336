"""Proximal policy optimisation: play a rollout, estimate the advantages, update. No tensor leaves the device.

Every row of the environment is played by the one policy, so in soccar this is self-play.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from carl_taichi.config.training import Settings
from carl_taichi.gymnasium.base import BatchedVectorEnv, Info
from carl_taichi.train.group import Group
from carl_taichi.train.policy import Policy

VALUE_WEIGHT = 0.5
LONGEST_GRADIENT = 1.0
ADAM_EPSILON = 1e-5


@dataclass
class Rollout:
    """Each is (steps, rows, ...)."""

    features: Tensor
    actions: Tensor
    log_chances: Tensor
    rewards: Tensor
    done: Tensor
    values: Tensor
    next_values: Tensor  # of where the step led, before any restart; 0 if it terminated


def advantages_of(rollout: Rollout, gamma: float, gae_lambda: float) -> Tensor:
    """Generalised advantage estimation. Nothing flows back across the end of an episode."""
    advantages = rollout.rewards + gamma * rollout.next_values - rollout.values
    carried = gamma * gae_lambda * ~rollout.done
    for step in reversed(range(len(advantages) - 1)):
        advantages[step] += carried[step] * advantages[step + 1]
    return advantages


class PPO:
    def __init__(self, env: BatchedVectorEnv, settings: Settings, group: Group, seed: int) -> None:
        """`seed` is this process's own. The networks start the same in all."""
        if settings.minibatches > settings.rollout * env.num_envs:
            samples = settings.rollout * env.num_envs
            raise ValueError(f"minibatches must be at most a rollout's {samples} samples, got {settings.minibatches}")
        self.env, self.settings, self.group = env, settings, group
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            self.policy = Policy(settings).to(env.device)
        self.optimizer = torch.optim.Adam(
            self.policy.parameters(), settings.learning_rate, eps=ADAM_EPSILON, fused=True
        )
        self.generator = torch.Generator(env.device).manual_seed(seed)
        self.seconds: dict[str, float] = defaultdict(float)  # spent in the environment, the policy and learning
        self.exact_timing = False  # at the price of waiting for a GPU after each part
        self._features = self.policy.task.features(env.reset(seed=seed)[0])
        self._totals: dict[str, Tensor | float] = defaultdict(float)

    def iterate(self) -> dict[str, float]:
        """One rollout and its update. Gives their statistics, over all the processes."""
        self._totals.clear()
        rollout = self.collect()
        with self._timed("learning"):
            self.update(rollout)
        return self._statistics()

    @torch.no_grad()
    def collect(self) -> Rollout:
        policy, steps = self.policy, []
        for _ in range(self.settings.rollout):
            with self._timed("policy"):
                features = self._features
                inputs = policy.scaled(features)
                actions, log_chances = policy.head.draw(policy.actor(inputs), self.generator)
                values = policy.value(inputs)
            with self._timed("environment"):
                observation, rewards, terminated, truncated, info = self.env.step(policy.head.playable(actions))
            with self._timed("policy"):
                self._features = policy.task.features(observation)
                final_values = self._final_values(info["final_obs"], truncated)
                steps.append((features, actions, log_chances, rewards, terminated | truncated, values, final_values))
                self._count(rewards, info)
        rollout = Rollout(*map(torch.stack, zip(*steps, strict=True)))
        following = torch.cat([rollout.values[1:], policy.value(policy.scaled(self._features))[None]])
        rollout.next_values = torch.where(rollout.done, rollout.next_values, following)
        return rollout

    def _final_values(self, final_observation: Tensor, truncated: Tensor) -> Tensor:
        """A truncated episode would have gone on, so it is worth what its final observation is."""
        values, policy = torch.zeros(len(truncated), device=truncated.device), self.policy
        if truncated.is_cpu and not truncated.any():
            return values
        rows = truncated if truncated.is_cpu else slice(None)  # on a GPU, picking rows out would wait for it
        values[rows] = policy.value(policy.scaled(policy.task.features(final_observation[rows])))
        return values * truncated

    def update(self, rollout: Rollout) -> None:
        policy, settings, average = self.policy, self.settings, self.group.average
        advantages = advantages_of(rollout, settings.gamma, settings.gae_lambda).flatten()
        returns = advantages + rollout.values.flatten()
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        policy.return_moments.observe(returns, average)
        targets = (returns - policy.return_moments.mean) / policy.return_moments.deviation
        features = rollout.features.flatten(0, 1)
        samples = policy.scaled(features), rollout.actions.flatten(0, 1), rollout.log_chances.flatten()

        for _ in range(settings.epochs):
            order = torch.randperm(len(returns), generator=self.generator, device=returns.device)
            for rows in order.tensor_split(settings.minibatches):
                self._descend(*(each.index_select(0, rows) for each in (*samples, advantages, targets)))
        policy.feature_moments.observe(features, average)  # last, since the rollout was played with the old ones

    def _descend(self, inputs: Tensor, actions: Tensor, old: Tensor, advantages: Tensor, targets: Tensor) -> None:
        policy, settings = self.policy, self.settings
        log_chances, entropy = policy.head.judge(policy.actor(inputs), actions)
        ratio = (log_chances - old).exp()
        gain = torch.min(ratio * advantages, ratio.clamp(1 - settings.clip, 1 + settings.clip) * advantages).mean()
        value_error = (policy.critic(inputs).squeeze(-1) - targets).square().mean()
        loss = VALUE_WEIGHT * value_error - gain - settings.entropy * entropy

        self.optimizer.zero_grad()
        loss.backward()
        self.group.average_gradients(policy)
        torch.nn.utils.clip_grad_norm_(policy.parameters(), LONGEST_GRADIENT, foreach=True)
        self.optimizer.step()

        divergence = (ratio - 1 - log_chances + old).mean()
        for name, value in (("entropy", entropy), ("value_error", value_error), ("kl", divergence)):
            self._totals[f"ppo/{name}"] += value.detach() / (settings.epochs * settings.minibatches)

    def _count(self, rewards: Tensor, info: Info) -> None:
        totals, ended = self._totals, info["_final_info"]
        totals["reward/total"] += rewards.mean() / self.settings.rollout
        for key in info:
            if key.startswith("reward/"):
                totals[key] += info[key][0] / self.settings.rollout
        totals["episode/count"] += ended.sum()
        for name in ("return", "length"):
            totals[f"episode/{name}"] += (info["final_info"][f"episode_{name}"] * ended).sum()

    def _statistics(self) -> dict[str, float]:
        means = self.group.average(torch.stack([torch.as_tensor(total).float() for total in self._totals.values()]))
        statistics = dict(zip(self._totals, means.tolist(), strict=True))
        episodes = statistics.pop("episode/count")
        for name in ("episode/return", "episode/length"):
            total = statistics.pop(name)
            if episodes:
                statistics[name] = total / episodes
        return statistics

    @contextmanager
    def _timed(self, part: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        if self.exact_timing and self.env.device.type == "cuda":
            torch.cuda.synchronize()
        self.seconds[part] += time.perf_counter() - began
