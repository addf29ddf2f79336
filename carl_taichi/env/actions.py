"""The action formats: each one's space, and the way from what a user passes to what a kernel reads."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from carl_taichi.constants import ACTION_NVECS
from carl_taichi.constants.actions import CARL_SLOTS, CONTROL_COUNT, FIRST_BUTTON, RLGYM_ACTIONS
from carl_taichi.game.controls import ActionFormat
from carl_taichi.simulation import Simulation
from carl_taichi.state.tensors import as_tensor, check_finite, check_shape
from carl_taichi.util.checks import function_name, one_of, switch

ActionFunction = Callable[[torch.Tensor], torch.Tensor]
DISCRETE_SPACE = spaces.MultiDiscrete(list(ACTION_NVECS))


def _box(is_button: list[bool]) -> spaces.Box:
    return spaces.Box(np.where(is_button, 0, -1).astype(np.float32), np.ones(len(is_button), np.float32))


@functools.cache
def _rlgym_table(device: torch.device) -> torch.Tensor:
    """With a last row of zeros."""
    return torch.tensor([*RLGYM_ACTIONS, [0] * CONTROL_COUNT], dtype=torch.float32, device=device)


def _look_up(actions: torch.Tensor, check_inputs: bool) -> torch.Tensor:
    """On a GPU, where checking would wait, an action outside the table is idle."""
    safe = actions.clamp(-1, len(RLGYM_ACTIONS))
    if (check_inputs or actions.is_cpu) and (outside := (safe < 0) | (safe == len(RLGYM_ACTIONS))).any():
        raise ValueError(f"actions must be between 0 and {len(RLGYM_ACTIONS) - 1}, got {actions[outside][0].item()}")
    return _rlgym_table(actions.device)[safe]


def controls_from_discrete(actions: torch.Tensor) -> torch.Tensor:
    """The eight controls that CARL's seven discrete actions stand for."""
    choices = actions[..., CARL_SLOTS]
    axes = (choices[..., :FIRST_BUTTON] == 2).float() - (choices[..., :FIRST_BUTTON] == 1).float()
    return torch.cat([axes, (choices[..., FIRST_BUTTON:] == 1).float()], dim=-1)


class Actions:
    def __init__(self, actions: str | ActionFunction, discrete: bool, own_space: spaces.Space[Any] | None) -> None:
        self._function = actions if callable(actions) else None
        self.kind = "own" if callable(actions) else one_of("actions", actions, ("carl", "rlgym", "controls"))
        if switch("discrete_actions", discrete) and self.kind not in ("carl", "rlgym"):
            raise ValueError(f"discrete_actions=True needs actions='carl' or 'rlgym', got {actions!r}")
        self.space: spaces.Space[Any]
        if self.kind == "own":
            if not isinstance(own_space, spaces.Space) or own_space.shape is None:
                raise TypeError(
                    f"with a function for actions, single_action_space must be its space, got {own_space!r}"
                )
            self.space = own_space
        elif own_space is not None:
            raise ValueError(f"single_action_space goes with a function for actions, got actions={actions!r}")
        elif self.kind == "rlgym":
            self.space = spaces.Discrete(len(RLGYM_ACTIONS))
        elif self.kind == "controls":
            self.space = _box([control >= FIRST_BUTTON for control in range(CONTROL_COUNT)])
        else:
            self.space = copy.deepcopy(DISCRETE_SPACE) if discrete else _box([n == 2 for n in ACTION_NVECS])
        self._discrete = np.issubdtype(self.space.dtype, np.integer)

    def by_match(self, actions: Any, simulation: Simulation) -> torch.Tensor:
        """The checked actions, as (n_sim, n_cars, ...) on the device."""
        tensor, shape = as_tensor("actions", actions), self.space.shape or ()
        by_row, by_match = (simulation.n_sim * simulation.n_cars, *shape), (simulation.n_sim, simulation.n_cars, *shape)
        if self.kind == "rlgym" and tensor.shape in ((*by_row, 1), (*by_match, 1)):
            tensor = tensor[..., 0]  # as RLGym's own parser takes them
        check_shape("actions", tensor, by_row, by_match)
        if tensor.is_floating_point() == self._discrete and self.kind != "own":
            expected = "integers" if self._discrete else "floats"
            raise TypeError(f"actions must be {expected} (discrete_actions={self._discrete}), got {tensor.dtype}")
        if tensor.device != simulation.device:
            if isinstance(actions, torch.Tensor):
                raise ValueError(f"actions must be on {simulation.device}, got {tensor.device}")
            tensor = tensor.to(simulation.device)
        tensor = tensor.detach() if tensor.requires_grad else tensor
        return tensor if tensor.shape == by_match else tensor.reshape(by_match)

    def as_controls(self, actions: torch.Tensor, simulation: Simulation) -> torch.Tensor:
        if self._function is not None:
            name = f"the result of action function {function_name(self._function)!r}"
            controls = as_tensor(name, self._function(actions))
            check_shape(name, controls, (simulation.n_sim, simulation.n_cars, CONTROL_COUNT))
            return controls.detach().to(simulation.device, torch.float32)
        if self.kind == "rlgym":
            return _look_up(actions.long(), simulation.check_inputs)
        if self.kind == "controls":
            return actions.float()
        return controls_from_discrete(actions) if self._discrete else actions.float()[..., CARL_SLOTS]

    def for_kernel(self, actions: torch.Tensor, simulation: Simulation) -> tuple[torch.Tensor, ActionFormat]:
        """Takes what `by_match` gave. The kernel reads CARL's actions as they are."""
        if simulation.check_inputs:
            check_actions("actions", actions, self.space)
        if self.kind != "carl":
            controls = self.as_controls(actions, simulation)
            if simulation.check_inputs:
                check_finite("controls", controls)
            return controls, ActionFormat.CONTROLS
        return (actions.int(), ActionFormat.DISCRETE) if self._discrete else (actions.float(), ActionFormat.CONTINUOUS)


def check_actions(name: str, actions: torch.Tensor, space: spaces.Space[Any] | None) -> None:
    """What `check_inputs` asks for. A continuous action outside its range is no error: it is clamped."""
    check_finite(name, actions)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        low, high = (torch.tensor(each, device=actions.device) for each in (space.start, space.start + count - 1))
        if (outside := (actions < low) | (actions > high)).any():
            raise ValueError(
                f"{name} must be between {low.tolist()} and {high.tolist()}, "
                f"got {actions[outside][0].item()} at {outside.nonzero()[0].tolist()}"
            )
