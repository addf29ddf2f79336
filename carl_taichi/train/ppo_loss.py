"""PPO's loss on a minibatch, and the log's metrics of it."""

from typing import NamedTuple

import torch
from torch import Tensor

from carl_taichi.policy.heads import Categoricals, Normals
from carl_taichi.policy.policy import Policy

VALUE_WEIGHT = 0.5


class Samples(NamedTuple):
    """Each has a row for every sample."""

    actions: Tensor
    taught: Tensor  # the teacher's actions, if there is one
    log_probs: Tensor  # when they were played
    advantages: Tensor
    targets: Tensor
    weights: Tensor  # in a minibatch's mean


class Coefficients(NamedTuple):
    """As tensors, so that a schedule does not make torch.compile start again. None leaves a term out."""

    clip: Tensor
    entropy: Tensor
    log_barrier: Tensor | None = None
    teacher_weight: Tensor | None = None


def ppo_loss(
    policy: Policy, inputs: Tensor, samples: Samples, coefficients: Coefficients
) -> tuple[Tensor, dict[str, Tensor]]:
    """With each sample's terms, for `loss_metrics`."""
    distribution = policy.distribution(inputs, hidden := policy.hidden(inputs))
    entropy, value_error = distribution.entropy(), (policy.normalized_value(inputs, hidden) - samples.targets).square()
    ratio = (log_ratio := distribution.log_prob(samples.actions) - samples.log_probs).exp()
    with torch.no_grad():  # where it is clipped, the objective has no gradient
        advantages = samples.advantages * ((ratio - 1) * samples.advantages.sign() <= coefficients.clip)
    objective = torch.addcmul(ratio * advantages, coefficients.entropy, entropy).sub(value_error, alpha=VALUE_WEIGHT)
    terms = {"ppo/entropy": entropy, "ppo/value_error": value_error, "log_ratio": log_ratio}
    if coefficients.log_barrier is not None:
        objective = objective.addcmul(coefficients.log_barrier, distribution.log_barrier())
    if coefficients.teacher_weight is not None:
        terms["teacher/loss"] = cross_entropy(distribution, samples.taught)
        objective = objective - coefficients.teacher_weight * terms["teacher/loss"]
    return -(objective @ samples.weights), terms


@torch.no_grad()
def loss_metrics(minibatches: list[dict[str, Tensor]], weights: Tensor, clip: Tensor) -> dict[str, Tensor]:
    """The means over the minibatches, worked out at once. `weights` has those of all their samples."""
    terms = {name: torch.cat([each[name] for each in minibatches]) for name in minibatches[0]}
    change = (log_ratio := terms.pop("log_ratio")).expm1()
    terms |= {"ppo/kl": change - log_ratio, "ppo/clip_fraction": (change.abs() > clip).float()}
    return {name: each @ weights / len(minibatches) for name, each in terms.items()}


def cross_entropy(distribution: Categoricals | Normals, taught: Tensor) -> Tensor:
    """From the teacher's distribution to ours, as estimated from the actions that it drew."""
    return -distribution.without_masked().log_prob(taught)
