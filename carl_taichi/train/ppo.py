"""Proximal policy optimisation: play a rollout, estimate the advantages, update. No tensor leaves the device.

In soccar the one policy plays every car, but for those of its league and its opponents.
A new run may begin by distilling a teacher, or by warming up its critic.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from carl_taichi.policy.policy import Policy
from carl_taichi.train.algorithm import Algorithm
from carl_taichi.train.benchmarks import Benchmark, measure
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.group import ProcessGroup
from carl_taichi.train.league import League
from carl_taichi.train.metrics import Metrics
from carl_taichi.train.rollout import Rollout
from carl_taichi.train.tasks.base import TrainEnv
from carl_taichi.train.teacher import Teacher

VALUE_WEIGHT = 0.5
SUPERVISED_LEARNING_RATE = 3e-3  # of a warm-up, and of a distillation, over which it falls along a cosine
MINIBATCH_METRICS = ("entropy", "value_error", "kl", "clip_fraction", "gradient_norm")  # by their names in the log


class PPO(Algorithm):
    def __init__(self, env: TrainEnv, policy: Policy, config: TrainConfig, group: ProcessGroup, seed: int) -> None:
        super().__init__(env, policy, config, group, seed)
        self.league = League(policy, env, config) if len(env.opponent_rows) else None
        self._idle_state: Mapping[str, Any] = {}  # of an earlier start's league, if this one has none
        self.rollout = Rollout(env, policy, config, self.league)
        self._loss: Callable[..., tuple[Tensor, ...]] = torch.compile(self.loss) if config.compile else self.loss
        self.iterations = 0  # of the whole run
        self._teacher = Teacher(config.teacher.player, env.env, seed) if config.teacher else None
        others = config.benchmarks if config.benchmarks and group.rank == 0 else ()
        self._benchmarks, self._began = (
            [Benchmark(each, policy, seed, config.threads) for each in others],
            time.monotonic(),
        )

    @property
    def is_distilling(self) -> bool:
        return self._teacher is not None and self.iterations < (self.config.distill_iterations or 0)

    @property
    def is_warming_up(self) -> bool:
        return self.iterations < (self.config.warmup_iterations or 0)

    def learn(self) -> Metrics:
        if self.rollout.rows is not self.env.rows:  # the opponents' shares have moved
            self.rollout = Rollout(self.env, self.policy, self.config, self.league)
        if self.league:
            self.league.prepare(self.steps)
        teacher = self._teacher if self.is_distilling or self._teacher_weight() else None
        self.observation = self.rollout.collect(self.observation, self.generator, self.timed, teacher)
        means = {"reward/total": self.rollout.rewards.mean()}
        if self.league:
            means |= self.league.goals(self.env.sums.by_row())
        with self.timed("learning"):
            means |= self.update()
        metrics = self.env.take_metrics(means, self.group)
        if self.league:
            goals = (self.group.size * metrics.totals.pop(f"league/{name}") for name in ("scored", "conceded"))
            metrics.add("league/rating", self.league.rating_after(*goals))
            metrics.add("league/rating_error", self.league.rating_error)
        self.iterations += 1
        measure(self._benchmarks, time.monotonic() - self._began, metrics)
        return metrics

    def close(self) -> None:
        for each in self._benchmarks:
            each.matches.simulation.close()

    def update(self) -> dict[str, Tensor]:
        """The actor stays in evaluation mode, as it played: dropout or batch statistics would move the ratio."""
        policy, rollout = self.policy.eval(), self.rollout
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
        metrics = (
            self._supervise(features, targets)
            if self.is_distilling or self.is_warming_up
            else self._improve(features, actions, numbers)
        )
        if self.is_distilling or not self.is_warming_up:  # last, since the rollout was played with the old statistics
            policy.update_feature_stats(features, self.group.average)
            policy.update_batch_norms(features, self.group.average)
        return metrics | {"ppo/explained_variance": explained_variance}

    def _improve(self, features: Tensor, actions: Tensor, numbers: Tensor) -> dict[str, Tensor]:
        # As tensors, so that a schedule does not make torch.compile start again
        clip, entropy_weight = (numbers.new_full((), self.rate(name)) for name in ("clip", "entropy"))
        teacher_weight, taught, values = self._teacher_weight(), self.rollout.taught.flatten(0, 1), []
        for rows in self._minibatches():
            minibatch = [each.index_select(0, rows) for each in (features, actions, numbers)]
            loss, *parts = self._loss(*minibatch, clip, entropy_weight)
            imitation = [self._imitation_loss(minibatch[0], taught[rows])] if teacher_weight else []
            norm = self.descend(loss + teacher_weight * imitation[0] if imitation else loss)
            values += [*parts, norm, *imitation]
        return _means(
            values, [*(f"ppo/{name}" for name in MINIBATCH_METRICS), *["teacher/loss"] * bool(teacher_weight)]
        )

    def _supervise(self, features: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """The critic learns the returns. The actor imitates the teacher, or stays as it is."""
        policy, taught, values = self.policy, self.rollout.taught.flatten(0, 1), []
        done = self.iterations / self.config.distill_iterations if self.is_distilling else 0.0
        self.optimizer.param_groups[0]["lr"] = SUPERVISED_LEARNING_RATE * math.cos(done * math.pi / 2) ** 2
        for rows in self._minibatches():
            minibatch = features.index_select(0, rows)
            losses = [
                torch.nn.functional.mse_loss(policy.normalized_value(policy.normalized(minibatch)), targets[rows])
            ]
            losses += [self._imitation_loss(minibatch, taught[rows])] if self.is_distilling else []
            self.descend(sum(losses[1:], VALUE_WEIGHT * losses[0]))
            values += losses
        return _means(values, ["ppo/value_error", *["teacher/loss"] * self.is_distilling])

    def _minibatches(self) -> Iterator[Tensor]:
        for _ in range(self.config.epochs):
            order = torch.randperm(self.samples, generator=self.generator, device=self.env.device)
            yield from order.tensor_split(self.config.minibatches)

    def _teacher_weight(self) -> float:
        return self.rate("teacher_weight") if self._teacher else 0.0

    def _imitation_loss(self, features: Tensor, taught: Tensor) -> Tensor:
        """The teacher's actions are samples, so this estimates the cross-entropy from its distribution to ours."""
        policy = self.policy
        return -policy.head.evaluate(policy.hidden(policy.normalized(features)), taught)[0].mean()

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
        league = {"league": self.league.state_dict()} if self.league else self._idle_state
        return {**league, "iterations": self.iterations}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._idle_state, self.iterations = state, int(state.get("iterations", 0))
        if self.league and "league" in state:
            self.league.load_state_dict(state["league"])


def _means(values: list[Tensor], names: list[str]) -> dict[str, Tensor]:
    """`values` has each minibatch's in turn."""
    return dict(zip(names, torch.stack(values).detach().view(-1, len(names)).mean(0), strict=True))
