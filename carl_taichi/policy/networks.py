"""The parts of a policy: running statistics and hidden layers."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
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
