"""The networks: an actor and a critic over the same scaled features."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from gymnasium import spaces
from torch import nn

from carl_taichi.config.training import Settings
from carl_taichi.state.tensors import as_tensor
from carl_taichi.train.tasks import task_named

MOST_DEVIATIONS = 8.0  # a scaled feature is clamped here
SMALLEST_VARIANCE = 1e-4
IMPOSSIBLE = -1e4  # a logit; finite, so that its share of the entropy is 0 and not NaN


class Moments(nn.Module):
    """The mean and variance of all the values seen so far."""

    count: torch.Tensor
    mean: torch.Tensor
    variance: torch.Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))

    def observe(self, rows: torch.Tensor, average: Callable[[torch.Tensor], torch.Tensor]) -> None:
        """`average` takes the mean over the processes, each of which has as many rows."""
        mean = average(rows.mean(0))
        variance = average((rows - mean).square_().mean(0))
        self.count += len(rows)
        share, shift = len(rows) / self.count, mean - self.mean
        self.variance += share * (variance - self.variance + (1 - share) * shift**2)
        self.mean += share * shift

    @property
    def deviation(self) -> torch.Tensor:
        return self.variance.clamp(min=SMALLEST_VARIANCE).sqrt()


class Choices(nn.Module):
    """One categorical choice for each slot of a `MultiDiscrete` action."""

    padding: torch.Tensor

    def __init__(self, width: int, sizes: list[int]) -> None:
        super().__init__()
        self.output = _linear(width, max(sizes) * len(sizes), gain=0.01)
        unused = torch.arange(max(sizes))[:, None] >= torch.tensor(sizes)
        self.register_buffer("padding", IMPOSSIBLE * unused[..., None], persistent=False)

    def _log_chances(self, hidden: torch.Tensor) -> torch.Tensor:
        """(choices, slots, rows). With the rows last, a softmax over three choices still fills the CPU's vectors."""
        logits = torch.addmm(self.output.bias[:, None], self.output.weight, hidden.T)
        return (logits.view(*self.padding.shape[:2], -1) + self.padding).log_softmax(0)

    def draw(self, hidden: torch.Tensor, generator: torch.Generator | None) -> tuple[torch.Tensor, torch.Tensor]:
        """Actions and their log-probabilities. Without a generator they are the likeliest ones."""
        log_chances = self._log_chances(hidden)
        if generator is None:
            choice = log_chances.argmax(0)
        else:
            bounds = log_chances.exp().cumsum(0)
            luck = torch.rand(bounds.shape[1:], generator=generator, device=hidden.device)
            choice = (bounds < luck * bounds[-1]).sum(0)
        return choice.T, log_chances.gather(0, choice[None]).sum((0, 1))

    def judge(self, hidden: torch.Tensor, actions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The actions' log-probabilities, and the mean entropy."""
        log_chances = self._log_chances(hidden)
        entropy = -(log_chances.exp() * log_chances).sum() / len(hidden)
        return log_chances.gather(0, actions.T[None]).sum((0, 1)), entropy

    def playable(self, actions: torch.Tensor) -> torch.Tensor:
        return actions


class Gaussian(nn.Module):
    """A normal distribution for each slot of a `Box` action. Its methods are those of `Choices`."""

    bounds: torch.Tensor

    def __init__(self, width: int, space: spaces.Box) -> None:
        super().__init__()
        self.output = _linear(width, len(space.low), gain=0.01)
        self.log_deviation = nn.Parameter(torch.full((len(space.low),), -0.5))
        self.register_buffer("bounds", torch.tensor([space.low.tolist(), space.high.tolist()]), persistent=False)

    def _log_density(self, noise: torch.Tensor) -> torch.Tensor:
        return -(0.5 * noise.square() + self.log_deviation + 0.5 * math.log(math.tau)).sum(-1)

    def draw(self, hidden: torch.Tensor, generator: torch.Generator | None) -> tuple[torch.Tensor, torch.Tensor]:
        mean = self.output(hidden)
        noise = torch.zeros_like(mean) if generator is None else torch.empty_like(mean).normal_(generator=generator)
        return mean + self.log_deviation.exp() * noise, self._log_density(noise)

    def judge(self, hidden: torch.Tensor, actions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        noise = (actions - self.output(hidden)) / self.log_deviation.exp()
        return self._log_density(noise), (self.log_deviation + 0.5 * math.log(math.tau * math.e)).sum()

    def playable(self, actions: torch.Tensor) -> torch.Tensor:
        return actions.clamp(*self.bounds)


class Policy(nn.Module):
    """What a checkpoint holds. `act` is the way to play it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings, self.task = settings, task_named(settings.task)
        self.observation_size, space = self.task.shape(settings)
        sizes = [self.task.features(torch.zeros(1, self.observation_size)).shape[1], *[settings.width] * settings.depth]
        self.feature_moments, self.return_moments = Moments(sizes[0]), Moments()
        self.actor = _hidden_layers(sizes)
        self.critic = _hidden_layers(sizes).append(_linear(settings.width, 1, gain=1.0))
        self.head: Choices | Gaussian
        if isinstance(space, spaces.MultiDiscrete):
            self.head = Choices(settings.width, space.nvec.tolist())
        else:
            assert isinstance(space, spaces.Box)
            self.head = Gaussian(settings.width, space)

    @torch.no_grad()
    def act(self, observation: Any, generator: torch.Generator | None = None) -> torch.Tensor:
        """Actions for observations of any leading shape: drawn from `generator`, or the likeliest without one."""
        rows = as_tensor("observation", observation).to(self.feature_moments.mean)
        if rows.shape[-1:] != (self.observation_size,):
            raise ValueError(f"observation must have shape (..., {self.observation_size}), got {tuple(rows.shape)}")
        features = self.task.features(rows.reshape(-1, self.observation_size))
        actions = self.head.playable(self.head.draw(self.actor(self.scaled(features)), generator)[0])
        return actions.reshape(*rows.shape[:-1], actions.shape[-1])

    def scaled(self, features: torch.Tensor) -> torch.Tensor:
        moments = self.feature_moments
        return (features - moments.mean).div_(moments.deviation).clamp_(-MOST_DEVIATIONS, MOST_DEVIATIONS)

    def value(self, inputs: torch.Tensor) -> torch.Tensor:
        """The critic works in deviations from the mean return, so that no reward needs scaling."""
        return self.return_moments.mean + self.return_moments.deviation * self.critic(inputs).squeeze(-1)


def _linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(inputs))
    nn.init.zeros_(layer.bias)
    return layer


def _hidden_layers(sizes: list[int]) -> nn.Sequential:
    pairs = [(_linear(*pair, gain=math.sqrt(2)), nn.ReLU(inplace=True)) for pair in pairwise(sizes)]
    return nn.Sequential(*(layer for pair in pairs for layer in pair))
