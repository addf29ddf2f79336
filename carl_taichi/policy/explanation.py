"""What a policy makes of its observations, as a recording holds it: its critic's value, and its controls' chances."""

import torch
from torch import Tensor

from carl_taichi.constants.actions import CARL_SLOTS, CONTROL_COUNT, FIRST_BUTTON, RLGYM_ACTIONS
from carl_taichi.game.controls import BUTTON_DOWN_FROM
from carl_taichi.policy.heads import Categoricals, Normals
from carl_taichi.policy.policy import Policy


@torch.no_grad()
def explanation(policy: Policy, observations: Tensor, cars: Tensor) -> dict[str, Tensor]:
    """`observations` is (rows, n_cars, ...). All is 0 for a car that the mask `cars` leaves out."""
    inputs, shape = policy.inputs(observations.flatten(0, 1).float()), observations.shape[:2]
    hidden = policy.hidden(inputs)
    probabilities = _by_control(policy, policy.distribution(inputs, hidden), len(inputs)).unflatten(0, shape)
    return {
        "value": policy.value(inputs, hidden).view(shape).where(cars & policy.has_trained_critic, 0),
        "control_probabilities": probabilities.where(cars[..., None, None], 0),
    }


def _by_control(policy: Policy, distribution: Categoricals | Normals, rows: int) -> Tensor:
    """(rows, controls, 3): of -1, 0 and 1. What a user's own actions stand for is not known."""
    assert policy.spec.agent is not None
    if callable(kind := policy.spec.agent.actions):
        return torch.zeros(rows, CONTROL_COUNT, 3, device=policy.device)
    if isinstance(distribution, Normals):
        normal = torch.distributions.Normal(distribution.mean, distribution.log_std.exp(), validate_args=False)
        slots = list(CARL_SLOTS if kind == "carl" else range(CONTROL_COUNT))
        low, high = (normal.cdf(normal.loc.new_full((), way * BUTTON_DOWN_FROM))[:, slots] for way in (-1, 1))
        low[:, FIRST_BUTTON:] = 0
        return torch.stack([low, high - low, 1 - high], dim=-1)
    by_choice = distribution.log_probs.exp().permute(2, 1, 0)
    if kind == "rlgym":
        table = by_choice.new_tensor(RLGYM_ACTIONS)[..., None] == by_choice.new_tensor([-1, 0, 1])
        return torch.tensordot(by_choice[:, 0], table.float(), dims=1)
    axes, buttons = by_choice[:, list(CARL_SLOTS)].tensor_split([FIRST_BUTTON], dim=1)
    return torch.cat([axes[..., [1, 0, 2]], buttons[..., [2, 0, 1]]], dim=1)  # a button's third choice never comes
