"""Adam, and SOAP: Adam on each weight matrix in the eigenbasis of its gradient's covariance (Vyas et al., 2024).

A layer's inputs are strongly correlated, which Adam's scale for each weight cannot undo.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from carl_taichi.policy.policy import Policy

ADAM_OPTIONS = {
    "adam": {"eps": 1e-5, "beta1": 0.9, "beta2": 0.999},
    "soap": {"eps": 1e-6, "beta1": 0.9, "beta2": 0.99},
}
MAX_GRAD_NORM = 1.0
STEPS_A_COVARIANCE = 4
COVARIANCE_DECAY = 0.99**STEPS_A_COVARIANCE
STEPS_A_BASIS = 32
LONGEST_ROTATED_SIDE = 1024  # the work grows with its cube, so a larger matrix is left to Adam
RIDGE = 1e-7  # of a covariance's trace, which keeps the basis as it is where no gradient has been


class Optimizer:
    """The critic's own parameters have a learning rate of their own.

    It calls torch's function and not its class, whose bookkeeping takes longer than a small network's arithmetic.
    """

    def __init__(self, policy: Policy, name: str, **betas: float) -> None:
        self._options: dict[str, Any] = ADAM_OPTIONS[name] | betas
        self._parameters = {key: _parameter(each, name) for key, each in policy.named_parameters()}
        self._of_critic, self._steps = set(policy.critic.parameters()), 0
        self.set_learning_rates(0.0, 0.0)

    def set_learning_rates(self, actor: float, critic: float) -> None:
        self._rates = {each: critic if each.weight in self._of_critic else actor for each in self._parameters.values()}

    def descend(self, loss: Tensor, average: Callable[[Tensor], Tensor]) -> Tensor:
        """One step for the parameters that the loss depends on. Gives the gradient's norm before clipping.

        `average` takes the mean over the processes.
        """
        loss.backward()
        with torch.no_grad():
            moving = [each for each in self._parameters.values() if each.weight.grad is not None]
            gradient = average(torch.cat([each.take_gradient() for each in moving]))
            norm = torch.linalg.vector_norm(gradient)
            gradient.div_((norm / MAX_GRAD_NORM).clamp_(min=1))
            self._step(moving, gradient.split_with_sizes([each.weight.numel() for each in moving]))
        return norm

    def moments(self) -> dict[int, dict[str, Tensor]]:
        """By the place of each parameter in the policy."""
        return {place: each.moments for place, each in enumerate(self._parameters.values())}

    def eigenbases(self) -> dict[str, list[Tensor]]:
        return {key: each.eigenbases for key, each in self._parameters.items() if each.eigenbases}

    def load(self, moments: Mapping[int, dict[str, Tensor]], eigenbases: Mapping[str, list[Tensor]]) -> None:
        """Adam's moments are SOAP's in the bases that it begins with. Those in any other are of no use to Adam."""
        for place, (key, parameter) in enumerate(self._parameters.items()):
            if key in eigenbases and parameter.eigenbases:
                _load_eigenbases(key, parameter.eigenbases, eigenbases[key])
            if place in moments and (parameter.eigenbases or key not in eigenbases):
                for name, own in parameter.moments.items():
                    own.copy_(moments[place][name])

    def _step(self, moving: list["_Parameter"], gradients: Sequence[Tensor]) -> None:
        self._steps += 1
        by_rate: dict[float, list[tuple[Tensor, ...]]] = {}
        for each, gradient in zip(moving, gradients, strict=True):
            seen = each.seen_by_adam(gradient.view_as(each.weight), self._steps)
            by_rate.setdefault(self._rates[each], []).append((*seen, *each.moments.values()))
        for rate, rows in by_rate.items():
            weights, grads, means, squares, steps = map(list, zip(*rows, strict=True))
            options = {"amsgrad": False, "maximize": False, "weight_decay": 0.0, **self._options}
            adam(weights, grads, means, squares, [], steps, fused=True, lr=rate, **options)
        for each in moving:
            each.after_adam(self._steps)


class _Parameter:
    """One that Adam moves as it is."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight
        self.eigenbases: list[Tensor] = []
        self.moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        self.moments["step"] = weight.new_zeros(())

    def take_gradient(self) -> Tensor:
        gradient: Any = self.weight.grad
        self.weight.grad = None
        return gradient.flatten()

    def seen_by_adam(self, gradient: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """What Adam is to move, and its gradient."""
        return self.weight, gradient

    def after_adam(self, steps: int) -> None:
        pass


class _RotatedMatrix(_Parameter):
    """Its bases are those of the covariances of its gradient's rows, and of its columns."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__(weight)
        self._left, self._right = (torch.eye(size).to(weight) for size in weight.shape)
        self._covariances = torch.zeros_like(self._left), torch.zeros_like(self._right)
        self.eigenbases = [self._left, self._right, *self._covariances]
        self._rotated_update = torch.zeros_like(weight)

    def seen_by_adam(self, gradient: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        if steps % STEPS_A_COVARIANCE == 0:
            for covariance, side in zip(self._covariances, (gradient, gradient.T), strict=True):
                covariance.addmm_(side, side.T, beta=COVARIANCE_DECAY, alpha=1 - COVARIANCE_DECAY)
        return self._rotated_update.zero_(), torch.mm(self._left.T @ gradient, self._right, out=gradient)

    def after_adam(self, steps: int) -> None:
        self.weight.addmm_(self._left @ self._rotated_update, self._right.T)
        if steps % STEPS_A_BASIS == 0:
            self._refresh_bases()

    def _refresh_bases(self) -> None:
        """One step of the power method, after which Adam's moments are turned into the new bases."""
        turns = []
        for basis, covariance in zip((self._left, self._right), self._covariances, strict=True):
            scaled = covariance / covariance.trace().clamp(min=torch.finfo(basis.dtype).tiny)
            new = torch.linalg.qr(torch.addmm(basis, scaled, basis, beta=RIDGE)).Q
            turns.append(basis.T @ new)
            basis.copy_(new)
        (left, right), mean, square = turns, self.moments["exp_avg"], self.moments["exp_avg_sq"]
        mean.copy_(left.T @ mean @ right)
        square.copy_(left.square().T @ square @ right.square())


def _parameter(weight: Tensor, optimizer: str) -> _Parameter:
    is_rotated = optimizer == "soap" and weight.ndim == 2 and max(weight.shape) <= LONGEST_ROTATED_SIDE
    return _RotatedMatrix(weight) if is_rotated else _Parameter(weight)


def _load_eigenbases(key: str, own: list[Tensor], stored: list[Tensor]) -> None:
    for target, source in zip(own, stored, strict=True):
        if source.shape != target.shape or not source.isfinite().all():
            raise ValueError(f"the eigenbases of {key} must be finite, and of shape {tuple(target.shape)}")
        target.copy_(source)
