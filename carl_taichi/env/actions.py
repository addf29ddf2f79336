"""The action formats: each one's space, and the way from what a user passes to what a kernel reads."""

import copy
import functools
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from carl_taichi.constants import ACTION_NVECS
from carl_taichi.constants.actions import CARL_SLOTS, CONTROL_COUNT, FIRST_BUTTON, RLGYM_ACTIONS
from carl_taichi.env.specs import AgentSpec
from carl_taichi.game.controls import ActionFormat
from carl_taichi.simulation import Simulation
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.util.checks import function_name

DISCRETE_SPACE = spaces.MultiDiscrete(list(ACTION_NVECS))


def _box(is_button: list[bool]) -> spaces.Box:
    return spaces.Box(np.where(is_button, 0, -1).astype(np.float32), np.ones(len(is_button), np.float32))


@functools.cache
def _rlgym_table(device: torch.device) -> torch.Tensor:
    return torch.tensor(RLGYM_ACTIONS, dtype=torch.float32, device=device)


def controls_from_discrete(actions: torch.Tensor) -> torch.Tensor:
    """The eight controls that CARL's seven discrete actions stand for."""
    choices = actions[..., CARL_SLOTS]
    axes = (choices[..., :FIRST_BUTTON] == 2).float() - (choices[..., :FIRST_BUTTON] == 1).float()
    return torch.cat([axes, (choices[..., FIRST_BUTTON:] == 1).float()], dim=-1)


def as_the_physics_takes(controls: torch.Tensor) -> torch.Tensor:
    """Each axis is clamped, and each button is down from a half."""
    axes, buttons = controls.float().tensor_split([FIRST_BUTTON], dim=-1)
    return torch.cat([axes.clamp(-1, 1), (buttons >= 0.5).float()], dim=-1)


def action_space(agent: AgentSpec) -> spaces.Space[Any]:
    """Of one car."""
    if agent.single_action_space is not None:
        return agent.single_action_space
    if agent.actions == "rlgym":
        return spaces.Discrete(len(RLGYM_ACTIONS))
    if agent.actions == "controls":
        return _box([control >= FIRST_BUTTON for control in range(CONTROL_COUNT)])
    return copy.deepcopy(DISCRETE_SPACE) if agent.discrete_actions else _box([n == 2 for n in ACTION_NVECS])


class Actions:
    """An agent's actions, for one simulation."""

    def __init__(self, agent: AgentSpec, simulation: Simulation) -> None:
        self._kind, self.space, self._simulation = agent.actions, action_space(agent), simulation
        self._discrete = np.issubdtype(self.space.dtype, np.integer)

    def checked(self, actions: Any) -> torch.Tensor:
        """As (n_sim, n_cars, ...), on the device."""
        tensor, shape, simulation = as_tensor("actions", actions), self.space.shape or (), self._simulation
        by_row, by_match = (simulation.n_sim * simulation.n_cars, *shape), (simulation.n_sim, simulation.n_cars, *shape)
        if self._kind == "rlgym" and tensor.shape in ((*by_row, 1), (*by_match, 1)):
            tensor = tensor[..., 0]  # as RLGym's own parser takes them
        check_shape("actions", tensor, by_row, by_match)
        if tensor.is_floating_point() == self._discrete and not callable(self._kind):
            expected = "integers" if self._discrete else "floats"
            raise TypeError(f"actions must be {expected} (discrete_actions={self._discrete}), got {tensor.dtype}")
        if tensor.device != simulation.device:
            if isinstance(actions, torch.Tensor):
                raise ValueError(f"actions must be on {simulation.device}, got {tensor.device}")
            tensor = tensor.to(simulation.device)
        tensor = tensor.detach() if tensor.requires_grad else tensor
        tensor = tensor if tensor.shape == by_match else tensor.reshape(by_match)
        simulation.guard.actions("actions", tensor, self.space)
        return tensor

    def as_controls(self, actions: torch.Tensor) -> torch.Tensor:
        simulation = self._simulation
        if callable(self._kind):
            name = f"the result of action function {function_name(self._kind)!r}"
            controls = as_tensor(name, self._kind(actions)).detach().to(simulation.device, torch.float32)
            check_shape(name, controls, (simulation.n_sim, simulation.n_cars, CONTROL_COUNT))
            simulation.guard.finite(name, controls)
            return controls
        if self._kind == "rlgym":  # clamped, since on a GPU the guard raises only later
            return _rlgym_table(actions.device)[actions.long().clamp(0, len(RLGYM_ACTIONS) - 1)]
        if self._kind == "controls":
            return actions.float()
        return controls_from_discrete(actions) if self._discrete else actions.float()[..., CARL_SLOTS]

    def for_kernel(self, actions: torch.Tensor) -> tuple[torch.Tensor, ActionFormat]:
        """The kernel reads CARL's actions as they are."""
        if self._kind != "carl":
            return self.as_controls(actions), ActionFormat.CONTROLS
        return (actions.int(), ActionFormat.DISCRETE) if self._discrete else (actions.float(), ActionFormat.CONTINUOUS)
