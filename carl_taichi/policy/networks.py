"""The parts of a policy: running statistics, hidden layers, and a distribution for each kind of action."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from gymnasium import spaces
from torch import Tensor, nn

MIN_VARIANCE = 1e-4
IMPOSSIBLE = -1e4  # a logit; finite, so that its share of the entropy is 0 and not NaN


class RunningMeanStd(nn.Module):
    """The mean and variance of all the values seen so far."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))

    def update(self, rows: Tensor, average: Callable[[Tensor], Tensor], weight: float = 1) -> None:
        """`average` takes the mean over the processes, each of which has as many rows. A row counts `weight` times."""
        mean = average(rows.mean(0))
        variance = average((rows - mean).square_().mean(0))
        self.count += weight * len(rows)
        share, shift = weight * len(rows) / self.count, mean - self.mean
        self.variance += share * (variance - self.variance + (1 - share) * shift**2)
        self.mean += share * shift

    @property
    def std(self) -> Tensor:
        return self.variance.clamp(min=MIN_VARIANCE).sqrt()

    @property
    def inverse_std(self) -> Tensor:
        return self.variance.clamp(min=MIN_VARIANCE).rsqrt()


class MultiCategorical(nn.Module):
    """A categorical distribution for each slot of a `MultiDiscrete` action, or for a `Discrete` one."""

    padding: Tensor

    def __init__(self, width: int, space: spaces.MultiDiscrete | spaces.Discrete) -> None:
        super().__init__()
        sizes = space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else [int(space.n)]
        self._shape, self._action_shape = (max(sizes), len(sizes)), space.shape or ()
        self.output = linear(width, math.prod(self._shape), gain=0.01)
        unused = torch.arange(max(sizes))[:, None] >= torch.tensor(sizes)
        self.register_buffer("padding", IMPOSSIBLE * unused.flatten(), persistent=False)

    def log_probs(self, hidden: Tensor) -> Tensor:
        """(choices, slots, rows). With the rows last, a softmax over three choices still fills the CPU's vectors."""
        logits = torch.addmm((self.output.bias + self.padding)[:, None], self.output.weight, hidden.T)
        return logits.unflatten(0, self._shape).log_softmax(0)

    def sample(self, hidden: Tensor, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
        """Actions and their log-probabilities. Without a generator they are the likeliest ones."""
        log_probs = self.log_probs(hidden)
        if generator is None:
            choice = log_probs.argmax(0)
        else:
            bounds = log_probs.exp().cumsum(0)
            uniform = torch.rand(bounds.shape[1:], generator=generator, device=hidden.device)
            choice = (bounds[:-1] < uniform.mul_(bounds[-1])).sum(0)
        return choice.T if self._action_shape else choice[0], log_probs.gather(0, choice[None]).sum((0, 1))

    def evaluate(self, hidden: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The actions' log-probabilities, and the mean entropy."""
        log_probs = self.log_probs(hidden)
        entropy = torch.dot(log_probs.exp().flatten(), log_probs.flatten()) / -len(hidden)
        return log_probs.gather(0, actions.view(len(hidden), -1).T[None]).sum((0, 1)), entropy

    def clip_actions(self, actions: Tensor) -> Tensor:
        return actions


class Gaussian(nn.Module):
    """A normal distribution for each slot of a `Box` action. Its methods are those of `MultiCategorical`."""

    bounds: Tensor

    def __init__(self, width: int, space: spaces.Box) -> None:
        super().__init__()
        self.output = linear(width, len(space.low), gain=0.01)
        self.log_std = nn.Parameter(torch.full((len(space.low),), -0.5))
        self.register_buffer("bounds", torch.tensor([space.low.tolist(), space.high.tolist()]), persistent=False)

    def _log_prob(self, noise: Tensor) -> Tensor:
        return -(0.5 * noise.square() + self.log_std + 0.5 * math.log(math.tau)).sum(-1)

    def sample(self, hidden: Tensor, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
        mean = self.output(hidden)
        noise = torch.zeros_like(mean) if generator is None else torch.empty_like(mean).normal_(generator=generator)
        return mean + self.log_std.exp() * noise, self._log_prob(noise)

    def evaluate(self, hidden: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        noise = (actions - self.output(hidden)) / self.log_std.exp()
        return self._log_prob(noise), (self.log_std + 0.5 * math.log(math.tau * math.e)).sum()

    def clip_actions(self, actions: Tensor) -> Tensor:
        return actions.clamp(self.bounds[0], self.bounds[1])


class CarPool(nn.Module):
    """Deep Sets over the other cars, so that neither their number nor their order matters.

    A row is `own` numbers, then `each` for every other car, of which the last two mark a mate and an opponent.
    One small network encodes each car, and its greatest outputs over the mates and over the opponents are kept.
    """

    ENCODING = 32

    def __init__(self, own: int, each: int) -> None:
        super().__init__()
        self._own, self._each, self.outputs = own, each, own + 2 * self.ENCODING
        self.encoder = mlp([each, self.ENCODING, self.ENCODING])

    def forward(self, inputs: Tensor) -> Tensor:
        cars = inputs[:, self._own :].unflatten(1, (-1, self._each))
        pooled = (self.encoder(cars)[:, :, None] * cars[:, :, -2:, None]).amax(1)
        return torch.cat([inputs[:, : self._own], pooled.flatten(1)], dim=1)


def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(inputs))
    nn.init.zeros_(layer.bias)
    return layer


def mlp(sizes: Sequence[int]) -> nn.Sequential:
    pairs = [(linear(*pair, gain=math.sqrt(2)), nn.ReLU(inplace=True)) for pair in pairwise(sizes)]
    return nn.Sequential(*(layer for pair in pairs for layer in pair))
