"""Short-horizon actor-critic (Xu et al., ICLR 2022).

The actor climbs the gradient of a short rollout's return, taken through the physics and through the critic's value
of where it ends. The critic then fits TD(lambda) targets on the same rollout.
"""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from carl_taichi.policy.heads import Gaussian
from carl_taichi.policy.policy import Policy
from carl_taichi.train.algorithm import Algorithm
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.group import ProcessGroup
from carl_taichi.train.metrics import Metrics
from carl_taichi.train.optimizer import Optimizer
from carl_taichi.train.tasks.base import TrainEnv

ADAM_BETAS = {"beta1": 0.7, "beta2": 0.95}
TARGET_UPDATE = 0.8  # how far the target critic moves to the critic after each rollout
OUTLIER_FROM = 5.0  # medians of the length of an action's gradient


@dataclasses.dataclass
class Window:
    """Each is (steps, rows, ...)."""

    features: Tensor
    rewards: Tensor
    final_observations: Tensor  # where each step led, before any reset
    terminated: Tensor
    done: Tensor


class SHAC(Algorithm):
    """Its task's environment is a `DifferentiableEnv`."""

    def __init__(self, env: TrainEnv, policy: Policy, config: TrainConfig, group: ProcessGroup, seed: int) -> None:
        super().__init__(env, policy, config, group, seed)
        assert isinstance(policy.head, Gaussian)
        self.log_std = policy.head.log_std
        self.optimizer = Optimizer(policy, "adam", **ADAM_BETAS)
        self.target_critic = copy.deepcopy(policy.critic).requires_grad_(False).eval()
        if not policy.feature_stats.count:  # or the first gradients would pass through unscaled inputs
            policy.update_feature_stats(policy.features(self.observation), group.average)

    def learn(self) -> Metrics:
        gamma = self.rate("gamma")
        self.policy.train()
        with self.timed("environment"):
            window = self.collect()
        with self.timed("learning"):
            next_values = self.target_values(window.final_observations) * ~window.terminated
            # With lambda at 1, an episode's first step has the return of all that the window holds of it.
            firsts = torch.cat([torch.ones_like(window.done[:1]), window.done[:-1]])
            objective = (lambda_returns(window.rewards, next_values, window.done, gamma, 1.0) * firsts).mean()
            entropy = self.log_std.sum()  # but for a constant
            means = {"shac/gradient_norm": self.descend(-objective - self.rate("entropy") * entropy)}
            with torch.no_grad():
                targets = lambda_returns(window.rewards, next_values, window.done, gamma, self.rate("gae_lambda"))
            means["shac/value_error"] = self.fit_critic(window.features.flatten(0, 1), targets.flatten())
        means |= {"shac/std": self.log_std.exp().mean(), "reward/total": window.rewards.mean()}
        return self.env.take_metrics(means, self.group)

    def collect(self) -> Window:
        policy, observation, steps = self.policy, self.env.env.detach(), []
        for _ in range(self.config.rollout):
            features = policy.features(observation)
            actions = policy.distribution(policy.normalized(features)).sample(self.generator)
            step = self.env.step(ClipActions.apply(actions))  # type: ignore[no-untyped-call]
            steps.append((features.detach(), step.reward, step.final_observation, step.terminated, step.done))
            observation = step.observation
        self.observation = observation.detach()
        return Window(*map(torch.stack, zip(*steps, strict=True)))

    def target_values(self, observations: Tensor) -> Tensor:
        stats, inputs = self.policy.return_stats, self.policy.inputs(observations.flatten(0, 1))
        return (stats.mean + stats.std * self.target_critic(inputs)).view(observations.shape[:2])

    def fit_critic(self, features: Tensor, targets: Tensor) -> Tensor:
        """Gives the last minibatch's error."""
        policy, average = self.policy, self.group.average
        policy.return_stats.update(targets, average)
        policy.update_feature_stats(features, average)
        inputs, targets = policy.normalized(features), (targets - policy.return_stats.mean) / policy.return_stats.std
        for _ in range(self.config.epochs):
            order = torch.randperm(len(targets), generator=self.generator, device=targets.device)
            for rows in order.tensor_split(self.config.minibatches):
                error = torch.nn.functional.mse_loss(policy.normalized_value(inputs[rows]), targets[rows])
                self.descend(error)
        for target, learned in zip(self.target_critic.parameters(), policy.critic.parameters(), strict=True):
            target.lerp_(learned.detach(), TARGET_UPDATE)
        return error.detach()

    def state_dict(self) -> dict[str, Any]:
        return {"target_critic": dict(self.target_critic.state_dict())}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if "target_critic" in state:
            self.target_critic.load_state_dict(state["target_critic"])


def lambda_returns(rewards: Tensor, next_values: Tensor, done: Tensor, gamma: float, td_lambda: float) -> Tensor:
    """TD(lambda) returns of each step. Nothing flows back across the end of an episode."""
    carried = gamma * td_lambda * ~done
    carried[-1] = 0
    own = rewards + (gamma - carried) * next_values
    returns = [torch.zeros_like(own[0])]
    for own_part, share in zip(own.unbind()[::-1], carried.unbind()[::-1], strict=True):
        returns.append(own_part + share * returns[-1])
    return torch.stack(returns[:0:-1])


class ClipActions(torch.autograd.Function):
    """Holds actions within ±1. Beyond a bound, a gradient passes if it leads back, so that no action is stuck there.

    A hard contact can give one match a gradient that would drown the batch's, so each row's length is capped too.
    """

    @staticmethod
    def forward(ctx: Any, actions: Tensor) -> Tensor:
        clipped = actions.clamp(-1, 1)
        ctx.save_for_backward(actions - clipped)
        return clipped

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        gradient = gradient.nan_to_num(0.0, 0.0, 0.0)
        lengths = gradient.norm(dim=1, keepdim=True)
        limit = OUTLIER_FROM * lengths.masked_fill(lengths == 0, torch.nan).nanmedian()
        scale = torch.where(lengths > limit, limit / lengths, 1.0)
        return gradient * scale * (gradient * ctx.saved_tensors[0] >= 0)
