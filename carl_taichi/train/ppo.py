"""Proximal policy optimisation: play a rollout, estimate the advantages, update. No tensor leaves the device.

In soccar the one policy plays every car, but for those of its league.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from carl_taichi.train.algorithm import Algorithm
from carl_taichi.train.group import Group
from carl_taichi.train.league import League, seats
from carl_taichi.train.policy import Policy
from carl_taichi.train.rollout import Rollout
from carl_taichi.train.settings import Settings
from carl_taichi.train.statistics import readable

VALUE_WEIGHT = 0.5
MINIBATCH_FIGURES = ("entropy", "value_error", "kl", "clip_fraction", "gradient_norm")


class PPO(Algorithm):
    def __init__(self, env: Any, policy: Policy, settings: Settings, group: Group, seed: int) -> None:
        super().__init__(env, policy, settings, group, seed)
        rows, past_rows = seats(env, settings.past_opponents)
        samples = self.steps_per_iteration = settings.rollout * len(rows)
        if settings.minibatches > samples:
            raise ValueError(f"minibatches must be at most a rollout's {samples} samples, got {settings.minibatches}")
        self.league = League(policy, past_rows, env) if len(past_rows) else None
        self.rollout = Rollout(env, policy, rows, self.league, seed)
        self._loss: Callable[..., tuple[Tensor, ...]] = torch.compile(self.loss) if settings.compile else self.loss

    def iterate(self, steps: int) -> dict[str, float]:
        if self.league:
            self.league.prepare(steps)
        self.rollout.collect(self.generator, self.timed)
        figures = {"reward/total": self.rollout.rewards.mean()}
        if self.league:
            figures |= self.league.goals(self.rollout.tally.sums())
        with self.timed("learning"):
            figures |= self.rollout.tally.means() | self.update(steps)
        statistics = readable(self.fetch(figures), self.env.metadata.get("render_fps", 0.0))
        statistics["ppo/learning_rate"] = self.optimizer.param_groups[0]["lr"]
        return self.league.rated(statistics, self.group.size) if self.league else statistics

    def update(self, steps: int) -> dict[str, Tensor]:
        policy, rollout, settings = self.policy.train(), self.rollout, self.settings
        advantages = rollout.advantages(self.rate("gamma", steps), self.rate("gae_lambda", steps)).flatten()
        returns = advantages + rollout.values.flatten()
        variance, mean = torch.var_mean(advantages, correction=0)
        explained_variance = 1 - variance / (returns.var(correction=0) + 1e-12)
        advantages = (advantages - mean) / (variance.sqrt() + 1e-8)
        policy.return_stats.update(returns, self.group.average)
        targets = (returns - policy.return_stats.mean) / policy.return_stats.std
        features, actions = rollout.features.flatten(0, 1), rollout.actions.flatten(0, 1)
        numbers = torch.stack([rollout.log_probs.flatten(), advantages, targets], dim=1)
        # As tensors, so that a schedule does not make torch.compile start again
        clip, entropy_weight = (mean.new_full((), self.rate(name, steps)) for name in ("clip", "entropy"))

        figures = []
        for _ in range(settings.epochs):
            order = torch.randperm(len(returns), generator=self.generator, device=returns.device)
            for rows in order.tensor_split(settings.minibatches):
                minibatch = (each.index_select(0, rows) for each in (features, actions, numbers))
                loss, *parts = self._loss(*minibatch, clip, entropy_weight)
                figures += [*parts, self.descend(loss)]
        policy.update_feature_stats(features, self.group.average)  # last, since the rollout was played with the old
        means = torch.stack(figures).view(-1, len(MINIBATCH_FIGURES)).mean(0)
        named = dict(zip(MINIBATCH_FIGURES, means, strict=True), explained_variance=explained_variance)
        return {f"ppo/{name}": figure for name, figure in named.items()}

    def loss(
        self, features: Tensor, actions: Tensor, numbers: Tensor, clip: Tensor, entropy_weight: Tensor
    ) -> tuple[Tensor, ...]:
        """Of a minibatch, and then the first of `MINIBATCH_FIGURES`."""
        policy, (old_log_probs, advantages, targets) = self.policy, numbers.T.contiguous()
        inputs = policy.normalized(features)
        log_probs, entropy = policy.head.evaluate(policy.hidden(inputs), actions)
        value_error = torch.nn.functional.mse_loss(policy.normalized_value(inputs), targets)
        log_ratio = log_probs - old_log_probs
        ratio = log_ratio.exp()
        with torch.no_grad():
            change = ratio - 1
            paying = change * advantages.sign() <= clip  # elsewhere the clipped objective has no gradient
            kl, clip_fraction = (change - log_ratio).mean(), (change.abs() > clip).float().mean()
        surrogate = (ratio * (advantages * paying)).mean()
        loss = VALUE_WEIGHT * value_error - surrogate - entropy_weight * entropy
        return loss, entropy.detach(), value_error.detach(), kl, clip_fraction

    def state_dict(self) -> dict[str, Any]:
        return {"league": self.league.state_dict()} if self.league else {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self.league and "league" in state:
            self.league.load_state_dict(state["league"])
