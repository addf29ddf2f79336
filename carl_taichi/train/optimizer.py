"""Adam, and SOAP: Adam on each weight matrix in the eigenbasis of its gradient's covariance (Vyas et al., 2024).

A layer's inputs are strongly correlated, which Adam's scale for each weight cannot undo.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from carl_taichi.policy.policy import Policy

ADAM_OPTIONS = {"adam": {"eps": 1e-5, "betas": (0.9, 0.999)}, "soap": {"eps": 1e-6, "betas": (0.9, 0.99)}}
COVARIANCE_DECAY = 0.99  # in a step
STEPS_A_BASIS = 16
LONGEST_ROTATED_SIDE = 1024  # the work grows with its cube, so a larger matrix is left to Adam
RIDGE = 1e-7  # of a covariance's trace, which keeps the basis as it is where no gradient has been


class Optimizer:
    """The critic's own parameters have a learning rate of their own."""

    def __init__(self, policy: Policy, name: str, betas: tuple[float, float] | None = None) -> None:
        self._parameters, of_critic = dict(policy.named_parameters()), set(policy.critic.parameters())
        groups = [{"params": [p for p in policy.parameters() if (p in of_critic) == own]} for own in (False, True)]
        options: dict[str, Any] = ADAM_OPTIONS[name] | ({"betas": betas} if betas else {})
        self._adam, self._steps = torch.optim.Adam(groups, fused=True, **options), 0
        self._bases = {
            key: _Eigenbases(each)
            for key, each in self._parameters.items()
            if name == "soap" and each.ndim == 2 and max(each.shape) <= LONGEST_ROTATED_SIDE
        }

    def set_learning_rates(self, actor: float, critic: float) -> None:
        for group, rate in zip(self._adam.param_groups, (actor, critic), strict=True):
            group["lr"] = rate

    def zero_grad(self) -> None:
        self._adam.zero_grad()

    @torch.no_grad()
    def step(self) -> None:
        """Adam sees each matrix as zero and its gradient as rotated, so it leaves the rotated update in its place."""
        rotated = [(each, each.weight.clone()) for each in self._bases.values() if each.weight.grad is not None]
        for bases, _ in rotated:
            bases.rotate_gradient()
            bases.weight.zero_()
        self._adam.step()
        self._steps += 1
        for bases, weight in rotated:
            torch.addmm(weight, bases.left @ bases.weight, bases.right.T, out=bases.weight)
            if self._steps % STEPS_A_BASIS == 0:
                bases.refresh(self._adam.state[bases.weight])

    def moments(self) -> dict[int, dict[str, Tensor]]:
        """By the place of each parameter in the policy."""
        state = self._adam.state
        return {place: state[each] for place, each in enumerate(self._parameters.values()) if each in state}

    def eigenbases(self) -> dict[str, list[Tensor]]:
        return {key: each.tensors for key, each in self._bases.items()}

    def load(self, moments: Mapping[int, dict[str, Tensor]], eigenbases: Mapping[str, list[Tensor]]) -> None:
        """Adam's moments are SOAP's in the bases that it begins with. Those in any other are of no use to Adam."""
        for place, (key, parameter) in enumerate(self._parameters.items()):
            if key in eigenbases and key in self._bases:
                self._bases[key].load(key, eigenbases[key])
            if place in moments and (key in self._bases or key not in eigenbases):
                self._adam.state[parameter] = {name: each.to(parameter) for name, each in moments[place].items()}


class _Eigenbases:
    """Of the covariances of a gradient's rows, and of its columns."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight
        self.left, self.right = (torch.eye(size).to(weight) for size in weight.shape)
        self._covariances = torch.zeros_like(self.left), torch.zeros_like(self.right)
        self.tensors = [self.left, self.right, *self._covariances]

    def rotate_gradient(self) -> None:
        gradient: Any = self.weight.grad
        for covariance, side in zip(self._covariances, (gradient, gradient.T), strict=True):
            covariance.addmm_(side, side.T, beta=COVARIANCE_DECAY, alpha=1 - COVARIANCE_DECAY)
        torch.mm(self.left.T @ gradient, self.right, out=gradient)

    def refresh(self, moments: dict[str, Tensor]) -> None:
        """One step of the power method, after which Adam's moments are turned into the new bases."""
        turns = []
        for basis, covariance in zip((self.left, self.right), self._covariances, strict=True):
            scaled = covariance / covariance.trace().clamp(min=torch.finfo(basis.dtype).tiny)
            new = torch.linalg.qr(torch.addmm(basis, scaled, basis, beta=RIDGE)).Q
            turns.append(basis.T @ new)
            basis.copy_(new)
        left, right = turns
        moments["exp_avg"].copy_(left.T @ moments["exp_avg"] @ right)
        moments["exp_avg_sq"].copy_(left.square().T @ moments["exp_avg_sq"] @ right.square())

    def load(self, key: str, tensors: list[Tensor]) -> None:
        for own, stored in zip(self.tensors, tensors, strict=True):
            if stored.shape != own.shape or not stored.isfinite().all():
                raise ValueError(f"the eigenbases of {key} must be finite, and of shape {tuple(own.shape)}")
            own.copy_(stored)
