"""`SoccarVectorEnv`: the Gymnasium environment."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from carl_taichi.config.constants import MAX_TEAM_SIZE, PHYS_TICKS_PER_SECOND, REGULATION_TICKS
from carl_taichi.core.checks import finite_number, function_name, list_of_functions, whole_number
from carl_taichi.env.episodes import Moment
from carl_taichi.env.native import Env
from carl_taichi.env.starts import ResetProvider
from carl_taichi.gymnasium.actions import ActionFunction, Actions
from carl_taichi.gymnasium.base import AUTORESET_NAMES, BatchedVectorEnv, Info
from carl_taichi.gymnasium.observation import CARLObservation, allowed_actions
from carl_taichi.gymnasium.rendering import Renderer
from carl_taichi.gymnasium.rewards import (
    RewardContext,
    RewardFunction,
    total_reward,
)
from carl_taichi.gymnasium.stock_starts import Start, StartProvider
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.state.view import State
from carl_taichi.viewer.options import DEFAULT_SIZE

TROUBLES = ("dropped_contacts", "faults")  # counted for each row's match, since the environment was made
Troubles = Iterable[tuple[str, torch.Tensor, torch.Tensor]]  # each one's name, counts and mask


class SoccarVectorEnv(BatchedVectorEnv):
    """`n_sim` matches as `n_sim * n_cars` environments: row = match * n_cars + car, blue first.

    docs/reference.md describes the options. Those not named here go to `Simulation`.
    """

    _native_env = Env

    def __init__(
        self,
        n_sim: int,
        n_blue: int = 1,
        n_orange: int = 1,
        *,
        seed: int = 0,
        frameskip: int = 8,
        action_delay: int = 0,
        actions: str | ActionFunction = "carl",
        discrete_actions: bool = False,
        single_action_space: spaces.Space[Any] | None = None,
        observation: str | Callable[[State], torch.Tensor] = "carl",
        normalize: bool = True,
        invert_orange: bool = True,
        previous_controls: bool = False,
        max_ticks: int | None = REGULATION_TICKS,
        overtime_timeout_ticks: int | None = None,
        overtime_timeout_seconds: float | None = None,
        no_touch_timeout_ticks: int | None = None,
        no_touch_timeout_seconds: float | None = None,
        reward_funcs: Sequence[RewardFunction] | None = None,
        reward_scale: float = 1.0,
        reset_state_provider: ResetProvider | Start | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        array_backend: str = "torch",
        copy_outputs: bool = True,
        render_mode: str | None = None,
        render_matches: Any = None,
        render_camera: str = "broadcast",
        render_size: tuple[int, int] = DEFAULT_SIZE,
        **options: Any,
    ) -> None:
        super().__init__(autoreset_mode, array_backend, copy_outputs)
        self.reward_funcs = list_of_functions("reward_funcs", reward_funcs)
        self.reward_scale = finite_number("reward_scale", reward_scale)
        self._actions = Actions(actions, discrete_actions, single_action_space)
        self._own_observation = observation if callable(observation) else None
        if Start in getattr(reset_state_provider, "__mro__", ()):
            raise TypeError(
                f"reset_state_provider must be an instance, such as {function_name(reset_state_provider)}()"
            )
        self._row_type = CARLObservation if observation == "carl" else torch.Tensor

        self._env = self._native_env(
            *(n_sim, n_blue, n_orange, seed, frameskip, invert_orange, normalize, previous_controls),
            action_delay=action_delay,
            observation="carl" if callable(observation) else observation,
            max_ticks=max_ticks,
            overtime_timeout_ticks=_ticks("overtime_timeout", overtime_timeout_ticks, overtime_timeout_seconds),
            no_touch_timeout_ticks=_ticks("no_touch_timeout", no_touch_timeout_ticks, no_touch_timeout_seconds),
            autoreset=AUTORESET_NAMES[self.autoreset_mode],
            reset_state_provider=None if isinstance(reset_state_provider, Start) else reset_state_provider,
            **options,
        )
        self._env._stop_packing_state()  # a quarter of the packing, which only rewards and recordings need
        self.simulation, self.device = self._env.simulation, self._env.device
        if isinstance(reset_state_provider, Start):
            self._env.reset_state_provider = StartProvider(reset_state_provider, self.simulation, seed)
        self.n_sim, self.n_cars = self._env.n_sim, self._env.n_cars
        self.num_envs = self.n_sim * self.n_cars
        self._renderer = Renderer(self._env, render_mode, render_matches, render_camera, render_size)
        self.render_mode = render_mode
        shape = tuple(self._observation(Moment.LATEST, copy=False).shape[1:])
        self._declare(
            spaces.Box(-np.inf, np.inf, shape, np.float32), self._actions.space, PHYS_TICKS_PER_SECOND / frameskip
        )
        self._returns = torch.zeros(self.num_envs, dtype=torch.float32, device=self.device)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """`options={"reset_mask": mask}` restarts only the matches of the marked rows."""
        seed, rows = self._reset_request(seed, options)
        mask = torch.ones(self.n_sim, dtype=torch.bool, device=self.device)
        if rows is not None:
            mask = self._match_mask("reset_mask", rows)
        if seed is not None and isinstance(provider := self._env.reset_state_provider, StartProvider):
            provider.generator.manual_seed(seed)
        self._env.reset_selected(mask, seed=seed)
        super().reset(seed=seed)
        self._returns.view(self.n_sim, -1).masked_fill_(mask[:, None], 0)
        return self._output(self._observation(Moment.LATEST, self.copy_outputs)), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        env, copy = self._env, self.copy_outputs
        env.bridge.batch.check()
        by_match = self._actions.by_match(actions, env)
        before = self._for_rewards(Moment.LATEST) if self.reward_funcs else None
        self._renderer.before_step()
        self._actions.step(env, by_match)
        reward, marks, (lengths, *troubles) = env._buffers.results(copy=copy)
        terminated, truncated, done, restarted, *troubled = marks

        info: Info = {}
        if before is not None:
            after = self._for_rewards(Moment.TRANSITION)
            check_values = self.device.type == "cpu" or self.simulation.check_inputs
            context = RewardContext(before[0], after[0], before[1], after[1], by_match.clone(), check_values)
            reward, extras = total_reward(self.reward_funcs, context)
            reward = reward.view(-1) * self.reward_scale
            if self.autoreset_mode is AutoresetMode.NEXT_STEP:
                reward.masked_fill_(restarted, 0)
            info = self._reward_info(extras)
        self._renderer.after_step(reward)
        returns = self._returns + reward
        self._returns = returns.masked_fill(restarted, 0)
        info.update(self._episode_info(returns, lengths, done, zip(TROUBLES, troubles, troubled, strict=True)))
        return self._output((self._observation(Moment.LATEST, copy), reward, terminated, truncated, info))

    def truncate(self, mask: Any) -> None:
        """Ends matches early: the next step reports them as truncated. `mask` is by match or by row."""
        self._env.truncate(self._match_mask("mask", mask))

    def register_reward(self, function: RewardFunction) -> RewardFunction:
        """Adds a reward function. The first one replaces the default goal reward."""
        self.reward_funcs += list_of_functions("reward_funcs", [function])
        return function

    def action_mask(self, observation: Any) -> Any:
        """Which of CARL's discrete choices have an effect: 18 booleans, the seven heads end to end."""
        if self._row_type is not CARLObservation:
            raise ValueError("action_mask needs observation='carl'")
        return self._output(allowed_actions(as_tensor("observation", observation).as_subclass(CARLObservation)))

    def render(self) -> Any:
        """With `render_mode="rgb_array"`, a tuple with a picture for each row. docs/viewer.md has the rest."""
        return self._renderer.render()

    def close_extras(self, **kwargs: Any) -> None:
        self._renderer.close()
        self._env.close()

    def _observation(self, moment: int, copy: bool) -> torch.Tensor:
        if self._own_observation is None:
            return self._env._buffers.observations.at(moment, copy=copy).as_subclass(self._row_type)
        name = f"the result of observation function {function_name(self._own_observation)!r}"
        result = as_tensor(name, self._own_observation(self._state(moment)))
        if result.ndim < 3 or result.shape[:2] != (self.n_sim, self.n_cars):
            raise ValueError(f"{name} must have shape ({self.n_sim}, {self.n_cars}, ...), got {tuple(result.shape)}")
        return result.to(self.device, torch.float32, copy=copy).flatten(0, 1)

    def _state(self, moment: int) -> State:
        return self._env._state(moment, copy=True)

    def _for_rewards(self, moment: int) -> tuple[State, torch.Tensor]:
        state = self._state(moment)
        return state, self._observation(moment, copy=True).unflatten(0, (self.n_sim, self.n_cars))

    def _reward_info(self, extras: Info) -> Info:
        """Gymnasium wants one entry a row, so values by match, or single ones, are repeated."""
        info = {}
        for key, value in extras.items():
            name = f"reward info {key!r}"
            tensor = as_tensor(name, value).detach().to(self.device)
            if tensor.shape[:2] != (self.n_sim, self.n_cars) and tensor.shape != (self.num_envs,):
                check_shape(name, tensor, (), (self.n_sim,), (self.n_sim, self.n_cars))
                tensor = tensor.reshape(-1, 1).expand(self.n_sim, self.n_cars)
            info[key] = (tensor.flatten(0, 1) if tensor.ndim > 1 else tensor).clone()
            info[f"_{key}"] = torch.ones(self.num_envs, dtype=torch.bool, device=self.device)
        return info

    def _episode_info(
        self, returns: torch.Tensor, lengths: torch.Tensor, done: torch.Tensor, troubles: Troubles
    ) -> Info:
        info = self._ending_info(
            returns, lengths, done, lambda: self._observation(Moment.TRANSITION, self.copy_outputs)
        )
        for key, counts, mask in troubles:
            info[key], info[f"_{key}"] = counts, mask
        return info

    def _match_mask(self, name: str, mask: Any) -> torch.Tensor:
        tensor = as_tensor(name, mask).to(self.device)
        if tensor.dtype != torch.bool:
            raise TypeError(f"{name} must be boolean, got {tensor.dtype}")
        check_shape(name, tensor, (self.num_envs,), (self.n_sim,))
        return tensor.reshape(self.n_sim, -1).any(dim=1)


def make_registered(num_envs: int, n_blue: int = 1, n_orange: int = 1, **options: Any) -> SoccarVectorEnv:
    """For `gymnasium.make_vec`, with the defaults that Gymnasium's wrappers need."""
    n_cars = whole_number("n_blue", n_blue, 0, MAX_TEAM_SIZE) + whole_number("n_orange", n_orange, 0, MAX_TEAM_SIZE)
    n_sim, left_over = divmod(whole_number("num_envs", num_envs, 1, 2**31), max(1, n_cars))
    if left_over:
        raise ValueError(f"num_envs counts cars, so it must be a multiple of the {n_cars} in a match, got {num_envs}")
    options = {"array_backend": "numpy", "autoreset_mode": AutoresetMode.NEXT_STEP, **options}
    return SoccarVectorEnv(n_sim, n_blue, n_orange, **options)


def _ticks(name: str, ticks: int | None, seconds: float | None) -> int | None:
    if seconds is None:
        return ticks
    if ticks is not None:
        raise ValueError(f"give {name}_ticks or {name}_seconds, but not both")
    if not 0 <= finite_number(f"{name}_seconds", seconds) <= 1e6:
        raise ValueError(f"{name}_seconds must be between 0 and 1,000,000, got {seconds}")
    return math.ceil(round(seconds * PHYS_TICKS_PER_SECOND, 9))
