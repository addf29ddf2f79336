"""A policy's last layer, and the distribution that it gives, for each kind of action."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from gymnasium import spaces
from torch import Tensor, nn

from carl_taichi.constants.actions import CARL_SLOTS, CONTROLS
from carl_taichi.policy.networks import IMPOSSIBLE, linear
from carl_taichi.policy.predictive import Situation

SLOT = dict(zip(CONTROLS, CARL_SLOTS, strict=True))
NEUTRAL, NEGATIVE, POSITIVE, PRESSED = 0, 1, 2, 1  # the choices of one of CARL's axes, and of a button
# The choices that have next to no effect in each situation. In the air, throttle is held for the landing.
MASKED = Situation(
    on_ground=[(NEGATIVE, SLOT["roll"]), (POSITIVE, SLOT["roll"])],
    in_air=[(NEUTRAL, SLOT["throttle"]), (NEGATIVE, SLOT["throttle"])],
    has_no_boost=[(PRESSED, SLOT["boost"])],
    has_no_jump=[(PRESSED, SLOT["jump"])],
    is_mirrored=[],
)
FIRST_JUMP_LOGIT = -2.0  # a car that jumps in every other step is never on the ground to learn to drive


@dataclass(frozen=True)
class Categoricals:
    """One for each slot of an action. Each method gives a value for each row."""

    log_probs: Tensor  # (choices, slots, rows). With the rows last, a softmax over three still fills the CPU's vectors
    has_slots: bool  # a `Discrete` action is a bare number

    def sample(self, generator: torch.Generator | None) -> Tensor:
        """Without a generator, the likeliest actions."""
        if generator is None:
            choice = self.log_probs.argmax(0)
        else:
            bounds = self._probs().cumsum(0)
            uniform = torch.rand(bounds.shape[1:], generator=generator, device=bounds.device)
            choice = (bounds[:-1] <= uniform.mul_(bounds[-1])).sum(0)
        return choice.T if self.has_slots else choice[0]

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.log_probs.gather(0, actions.view(len(actions), -1).T[None].long()).sum((0, 1))

    def entropy(self) -> Tensor:
        return -(self._probs() * self.log_probs).sum((0, 1))

    def log_barrier(self) -> Tensor:
        """Unlike the entropy's, its pull on a choice does not fade with the choice's probability."""
        return self.without_masked().log_probs.sum((0, 1))

    def without_masked(self) -> Self:
        """A choice that cannot be made adds nothing to a `log_prob` of this one."""
        return type(self)(nn.functional.threshold(self.log_probs, IMPOSSIBLE / 2, 0.0), self.has_slots)

    def _probs(self) -> Tensor:
        return self.log_probs.softmax(0)  # on a CPU, exp takes a slow path where it underflows


@dataclass(frozen=True)
class Normals:
    """Its methods are those of `Categoricals`."""

    mean: Tensor
    log_std: Tensor

    def sample(self, generator: torch.Generator | None) -> Tensor:
        mean = self.mean
        noise = torch.zeros_like(mean) if generator is None else torch.empty_like(mean).normal_(generator=generator)
        return mean + self.log_std.exp() * noise

    def log_prob(self, actions: Tensor) -> Tensor:
        noise = (actions - self.mean) / self.log_std.exp()
        return -(0.5 * noise.square() + self.log_std + 0.5 * math.log(math.tau)).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(math.tau * math.e)).sum().expand(len(self.mean))

    def log_barrier(self) -> Tensor:
        """Its pull on each standard deviation is the same, however small that is."""
        return self.entropy()

    def without_masked(self) -> Self:
        return self


class MultiCategorical(nn.Module):
    """For a `MultiDiscrete` or a `Discrete` action. Only CARL's can be masked or mirrored."""

    padding: Tensor
    masks: Tensor | None
    mirrored_order: Tensor | None

    def __init__(
        self, width: int, space: spaces.MultiDiscrete | spaces.Discrete, *, masks: bool = False, mirror: bool = False
    ) -> None:
        super().__init__()
        sizes = space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else [int(space.n)]
        self._shape, self._has_slots = (max(sizes), len(sizes)), bool(space.shape)
        self.output = linear(width, math.prod(self._shape), gain=0.01)
        unused = torch.arange(max(sizes))[:, None] >= torch.tensor(sizes)
        self.register_buffer("padding", IMPOSSIBLE * unused.flatten(), persistent=False)
        self.register_buffer("masks", self._masks() if masks else None, persistent=False)
        self.register_buffer("mirrored_order", self._mirrored_order() if mirror else None, persistent=False)
        if masks:
            self.output.bias.data.view(self._shape)[PRESSED, SLOT["jump"]] = FIRST_JUMP_LOGIT

    def forward(self, hidden: Tensor, situation: Any) -> Categoricals:
        return Categoricals(self.logits(hidden, situation).log_softmax(0), self._has_slots)

    def logits(self, hidden: Tensor, situation: Any) -> Tensor:
        """(choices, slots, rows). `situation` has a `Situation` in each row, if it is needed."""
        bias = self.output.bias + self.padding if self.masks is None else self.output.bias
        logits = torch.addmm(bias[:, None], self.output.weight, hidden.T)
        if self.masks is not None:
            logits = torch.addmm(logits, self.masks, situation.T)
        if self.mirrored_order is not None:
            logits = logits.lerp(logits.index_select(0, self.mirrored_order), situation[:, -1].contiguous())
        return logits.unflatten(0, self._shape)

    def clip_actions(self, actions: Tensor) -> Tensor:
        return actions

    def _masks(self) -> Tensor:
        masks = torch.zeros(*self._shape, len(MASKED))
        for column, choices in enumerate(MASKED):
            for choice, slot in choices:
                masks[choice, slot, column] = IMPOSSIBLE
        masks[..., :2] += self.padding.view(*self._shape, 1)  # a car is always on the ground or in the air
        return masks.flatten(0, 1)

    def _mirrored_order(self) -> Tensor:
        order = torch.arange(math.prod(self._shape)).view(self._shape)
        for slot in (SLOT["steer"], SLOT["roll"]):
            order[[NEGATIVE, POSITIVE], slot] = order[[POSITIVE, NEGATIVE], slot]
        return order.flatten()


class Gaussian(nn.Module):
    """For a `Box` action."""

    bounds: Tensor

    def __init__(self, width: int, space: spaces.Box) -> None:
        super().__init__()
        self.output = linear(width, len(space.low), gain=0.01)
        self.log_std = nn.Parameter(torch.full((len(space.low),), -0.5))
        self.register_buffer("bounds", torch.tensor([space.low.tolist(), space.high.tolist()]), persistent=False)

    def forward(self, hidden: Tensor, situation: Tensor | None) -> Normals:
        return Normals(self.output(hidden), self.log_std)

    def clip_actions(self, actions: Tensor) -> Tensor:
        return actions.clamp(self.bounds[0], self.bounds[1])
