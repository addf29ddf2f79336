"""Proximal policy optimisation: play a rollout, estimate the advantages, update. No tensor leaves the device.

In soccar the one policy plays every car, but for those of its league.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from carl_taichi.policy.policy import Policy
from carl_taichi.train.algorithm import Algorithm
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.group import ProcessGroup
from carl_taichi.train.league import League
from carl_taichi.train.metrics import Metrics
from carl_taichi.train.rollout import Rollout
from carl_taichi.train.tasks.base import TrainEnv

VALUE_WEIGHT = 0.5
MINIBATCH_METRICS = ("entropy", "value_error", "kl", "clip_fraction", "gradient_norm")  # by their names in the log


class PPO(Algorithm):
    def __init__(self, env: TrainEnv, policy: Policy, config: TrainConfig, group: ProcessGroup, seed: int) -> None:
        super().__init__(env, policy, config, group, seed)
        self.league = League(policy, env, config) if len(env.opponent_rows) else None
        self._idle_state: Mapping[str, Any] = {}  # of an earlier start's league, if this one has none
        self.rollout = Rollout(env, policy, config, self.league)
        self._loss: Callable[..., tuple[Tensor, ...]] = torch.compile(self.loss) if config.compile else self.loss

    def learn(self) -> Metrics:
        if self.league:
            self.league.prepare(self.steps)
        self.observation = self.rollout.collect(self.observation, self.generator, self.timed)
        means = {"reward/total": self.rollout.rewards.mean()}
        if self.league:
            means |= self.league.goals(self.env.sums.by_row())
        with self.timed("learning"):
            means |= self.update()
        metrics = self.env.sums.take(means, self.group)
        if self.league:
            goals = (self.group.size * metrics.totals.pop(f"league/{name}") for name in ("scored", "conceded"))
            metrics.add("league/rating", self.league.rating_after(*goals))
        return metrics

    def update(self) -> dict[str, Tensor]:
        """The actor stays in evaluation mode, as it played: dropout or batch statistics would move the ratio."""
        policy, rollout, config = self.policy.eval(), self.rollout, self.config
        policy.train_dropout_of_critic()
        advantages = rollout.advantages(self.rate("gamma"), self.rate("gae_lambda")).flatten()
        returns = advantages + rollout.values.flatten()
        variance, mean = torch.var_mean(advantages, correction=0)
        explained_variance = 1 - variance / (returns.var(correction=0) + 1e-12)
        advantages = (advantages - mean) / (variance.sqrt() + 1e-8)
        policy.return_stats.update(returns, self.group.average)
        targets = (returns - policy.return_stats.mean) / policy.return_stats.std
        features, actions = rollout.features.flatten(0, 1), rollout.actions.flatten(0, 1)
        numbers = torch.stack([rollout.log_probs.flatten(), advantages, targets], dim=1)
        # As tensors, so that a schedule does not make torch.compile start again
        clip, entropy_weight = (mean.new_full((), self.rate(name)) for name in ("clip", "entropy"))

        values = []
        for _ in range(config.epochs):
            order = torch.randperm(len(returns), generator=self.generator, device=returns.device)
            for rows in order.tensor_split(config.minibatches):
                minibatch = (each.index_select(0, rows) for each in (features, actions, numbers))
                loss, *parts = self._loss(*minibatch, clip, entropy_weight)
                values += [*parts, self.descend(loss)]
        policy.update_feature_stats(features, self.group.average)  # last, since the rollout was played with the old
        policy.update_batch_norms(features, self.group.average)
        means = torch.stack(values).view(-1, len(MINIBATCH_METRICS)).mean(0)
        named = dict(zip(MINIBATCH_METRICS, means, strict=True), explained_variance=explained_variance)
        return {f"ppo/{name}": value for name, value in named.items()}

    def loss(
        self, features: Tensor, actions: Tensor, numbers: Tensor, clip: Tensor, entropy_weight: Tensor
    ) -> tuple[Tensor, ...]:
        """Of a minibatch, and then the first of `MINIBATCH_METRICS`."""
        policy, (old_log_probs, advantages, targets) = self.policy, numbers.T.contiguous()
        inputs = policy.normalized(features)
        log_probs, entropy = policy.head.evaluate(policy.hidden(inputs), actions)
        value_loss = torch.nn.functional.mse_loss(policy.normalized_value(inputs), targets)
        log_ratio = log_probs - old_log_probs
        ratio = log_ratio.exp()
        with torch.no_grad():
            change = ratio - 1
            paying = change * advantages.sign() <= clip  # elsewhere the clipped objective has no gradient
            approx_kl, clip_fraction = (change - log_ratio).mean(), (change.abs() > clip).float().mean()
        surrogate = (ratio * (advantages * paying)).mean()
        loss = VALUE_WEIGHT * value_loss - surrogate - entropy_weight * entropy
        return loss, entropy.detach(), value_loss.detach(), approx_kl, clip_fraction

    def state_dict(self) -> dict[str, Any]:
        return {"league": self.league.state_dict()} if self.league else dict(self._idle_state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._idle_state = state
        if self.league and "league" in state:
            self.league.load_state_dict(state["league"])
