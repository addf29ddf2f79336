"""Chooses the samples of a rollout that are worth a gradient: most advantages are near 0, and teach little."""

import torch
from torch import Tensor

LEAST_PRIORITY = 0.1  # standard deviations of advantage. It bounds the weights, and keeps the critic right everywhere


def by_priority(advantages: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """`count` places in random order, and every place's weight.

    This is priority sampling (Duffield, Lund and Thorup, 2007): the weighted mean over those places estimates the mean
    over all without bias. Its shapes are fixed, so it never waits for a GPU.
    """
    total, device = len(advantages), advantages.device
    order = torch.randperm(count, generator=generator, device=device)
    if count == total:
        return order, torch.ones_like(advantages)
    priorities = advantages.abs() + LEAST_PRIORITY
    keys = priorities / (1 - torch.rand(total, generator=generator, device=device))
    largest, places = keys.topk(count + 1, sorted=False)
    threshold, runner_up = largest.min(0, keepdim=True)
    chosen = places.scatter(0, runner_up, places[-1:])[:-1]
    return chosen[order], (threshold / priorities).clamp_(min=1).mul_(count / total)
