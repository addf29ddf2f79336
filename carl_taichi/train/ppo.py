"""Proximal policy optimisation: play a rollout, estimate the advantages, update. No tensor leaves the device.

In soccar the one policy plays every car, but for those of its league and its opponents.
A new run may begin by distilling a teacher, or by warming up its critic.
"""

import math
import time
from collections.abc import Mapping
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
from carl_taichi.train.ppo_loss import VALUE_WEIGHT, Coefficients, Samples, cross_entropy, loss_metrics, ppo_loss
from carl_taichi.train.rollout import Rollout
from carl_taichi.train.sampling import by_priority
from carl_taichi.train.tasks.base import TrainEnv
from carl_taichi.train.teacher import Teacher

SUPERVISED_LEARNING_RATE = 3e-3  # of a warm-up, and of a distillation, over which it falls along a cosine


class PPO(Algorithm):
    def __init__(self, env: TrainEnv, policy: Policy, config: TrainConfig, group: ProcessGroup, seed: int) -> None:
        super().__init__(env, policy, config, group, seed)
        self.league = League(policy, env, config) if len(env.opponent_rows) else None
        self._idle_state: Mapping[str, Any] = {}  # of an earlier start's league, if this one has none
        self.rollout = Rollout(env, policy, config, self.league)
        self._loss = torch.compile(ppo_loss) if config.compile else ppo_loss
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
        features = rollout.features.flatten(0, 1)
        metrics = (
            self._supervise(features, targets)
            if self.is_distilling or self.is_warming_up
            else self._improve(features, advantages, targets)
        )
        if self.is_distilling or not self.is_warming_up:  # last, since the rollout was played with the old statistics
            policy.update_feature_stats(features, self.group.average)
            policy.update_batch_norms(features, self.group.average)
        return metrics | {"ppo/explained_variance": explained_variance}

    def _improve(self, features: Tensor, advantages: Tensor, targets: Tensor) -> dict[str, Tensor]:
        config, rollout, normalize = self.config, self.rollout, self.policy.normalizer(features.shape[1])
        coefficients = self._coefficients()
        played = [each.flatten(0, 1) for each in (rollout.actions, rollout.taught, rollout.log_probs)]
        count = max(config.minibatches, round(config.sample_share * self.samples))
        norms, terms, all_weights = [], [], []
        for _ in range(config.epochs):
            chosen, weights = by_priority(advantages, count, self.generator)
            columns = (*played, advantages, targets, weights * (config.minibatches / count))
            samples = Samples(*(each.index_select(0, chosen) for each in columns))
            all_weights.append(samples.weights)
            parts = (each.tensor_split(config.minibatches) for each in (chosen, *samples))
            for rows, *minibatch in zip(*parts, strict=True):
                inputs = normalize(features.index_select(0, rows))
                loss, own_terms = self._loss(self.policy, inputs, Samples(*minibatch), coefficients)
                norms.append(self.descend(loss))
                terms.append(own_terms)
        metrics = loss_metrics(terms, torch.cat(all_weights), coefficients.clip)
        return metrics | {"ppo/gradient_norm": torch.stack(norms).mean()}

    def _coefficients(self) -> Coefficients:
        def on_device(value: float) -> Tensor:
            return torch.full((), value, dtype=torch.float32, device=self.env.device)

        optional = (on_device(each) if each else None for each in (self.rate("log_barrier"), self._teacher_weight()))
        return Coefficients(on_device(self.rate("clip")), on_device(self.rate("entropy")), *optional)

    def _supervise(self, features: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """The critic learns the returns. The actor imitates the teacher, or stays as it is."""
        policy, taught, values = self.policy, self.rollout.taught.flatten(0, 1), []
        done = self.iterations / self.config.distill_iterations if self.is_distilling else 0.0
        self.optimizer.set_learning_rates(*[SUPERVISED_LEARNING_RATE * math.cos(done * math.pi / 2) ** 2] * 2)
        for _ in range(self.config.epochs):
            order = torch.randperm(self.samples, generator=self.generator, device=self.env.device)
            for rows in order.tensor_split(self.config.minibatches):
                inputs = policy.normalized(features.index_select(0, rows))
                with torch.set_grad_enabled(self.is_distilling):
                    hidden = policy.hidden(inputs)
                losses = [torch.nn.functional.mse_loss(policy.normalized_value(inputs, hidden), targets[rows])]
                if self.is_distilling:
                    losses.append(cross_entropy(policy.distribution(inputs, hidden), taught[rows]).mean())
                self.descend(sum(losses[1:], VALUE_WEIGHT * losses[0]))
                values += losses
        return _means(values, ["ppo/value_error", *["teacher/loss"] * self.is_distilling])

    def _teacher_weight(self) -> float:
        return self.rate("teacher_weight") if self._teacher else 0.0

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
