"""The action formats: each one's space, and the way from what a user passes to what a kernel reads."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from carl_taichi.config.constants import ACTION_NVECS
from carl_taichi.core.checks import one_of, switch
from carl_taichi.env.native import Env
from carl_taichi.game.controls import CONTROL_COUNT, FIRST_BUTTON
from carl_taichi.gymnasium.rewards import function_name
from carl_taichi.state.tensors import as_tensor, check_shape

ActionFunction = Callable[[torch.Tensor], torch.Tensor]


def _box(is_button: list[bool]) -> spaces.Box:
    return spaces.Box(np.where(is_button, 0, -1).astype(np.float32), np.ones(len(is_button), np.float32))


class Actions:
    def __init__(self, actions: str | ActionFunction, discrete: bool, own_space: spaces.Space[Any] | None) -> None:
        self._function = actions if callable(actions) else None
        self._kind = "own" if callable(actions) else one_of("actions", actions, ("carl", "controls"))
        if switch("discrete_actions", discrete) and self._kind != "carl":
            raise ValueError(f"discrete_actions=True needs actions='carl', got {actions!r}")
        self.space: spaces.Space[Any]
        if self._kind == "own":
            if not isinstance(own_space, spaces.Space) or own_space.shape is None:
                raise TypeError(
                    f"with a function for actions, single_action_space must be its space, got {own_space!r}"
                )
            self.space = own_space
        elif own_space is not None:
            raise ValueError(f"single_action_space goes with a function for actions, got actions={actions!r}")
        elif self._kind == "controls":
            self.space = _box([control >= FIRST_BUTTON for control in range(CONTROL_COUNT)])
        else:
            self.space = spaces.MultiDiscrete(list(ACTION_NVECS)) if discrete else _box([n == 2 for n in ACTION_NVECS])
        self._discrete = np.issubdtype(self.space.dtype, np.integer)

    def by_match(self, actions: Any, env: Env) -> torch.Tensor:
        """The checked actions, as (n_sim, n_cars, ...) on the device."""
        tensor, shape = as_tensor("actions", actions), self.space.shape or ()
        check_shape("actions", tensor, (env.n_sim * env.n_cars, *shape), (env.n_sim, env.n_cars, *shape))
        if tensor.is_floating_point() == self._discrete and self._kind != "own":
            expected = "integers" if self._discrete else "floats"
            raise TypeError(f"actions must be {expected} (discrete_actions={self._discrete}), got {tensor.dtype}")
        if isinstance(actions, torch.Tensor) and tensor.device != env.device:
            raise ValueError(f"actions must be on {env.device}, got {tensor.device}")
        return tensor.detach().to(env.device).reshape(env.n_sim, env.n_cars, *shape)

    def step(self, env: Env, actions: torch.Tensor) -> None:
        if self._function is not None:
            name = f"the result of action function {function_name(self._function)!r}"
            controls = as_tensor(name, self._function(actions))
            check_shape(name, controls, (env.n_sim, env.n_cars, CONTROL_COUNT))
            env.step_controls(controls.to(env.device, torch.float32))
        elif self._kind == "controls":
            env.step_controls(actions.float())
        elif self._discrete:
            env.step(actions.int())
        else:
            env.step_continuous(actions.float())
