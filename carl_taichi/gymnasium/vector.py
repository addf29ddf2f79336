"""`SoccarVectorEnv`: the Gymnasium environment."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from carl_taichi.config.constants import MAX_TEAM_SIZE, PHYS_TICKS_PER_SECOND, REGULATION_TICKS
from carl_taichi.core.checks import finite_number, one_of, switch, whole_number
from carl_taichi.core.rng import MAX_SEED
from carl_taichi.env.episodes import Mark, Moment
from carl_taichi.env.native import Env
from carl_taichi.env.starts import ResetProvider
from carl_taichi.fields.match import Match
from carl_taichi.gymnasium.actions import ActionFunction, Actions
from carl_taichi.gymnasium.observation import CARLObservation
from carl_taichi.gymnasium.rendering import RENDER_MODES, Renderer
from carl_taichi.gymnasium.rewards import (
    RewardContext,
    RewardFunction,
    checked_reward_functions,
    function_name,
    total_reward,
)
from carl_taichi.state.names import hidden
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.state.view import State
from carl_taichi.viewer.options import DEFAULT_SIZE

Info = dict[str, Any]
_AUTORESET_NAMES = {
    AutoresetMode.SAME_STEP: "same_step",
    AutoresetMode.NEXT_STEP: "next_step",
    AutoresetMode.DISABLED: "disabled",
}


class SoccarVectorEnv(VectorEnv[Any, Any, Any]):
    """`n_sim` matches as `n_sim * n_cars` environments: row = match * n_cars + car, blue first.

    docs/reference.md describes the options. Those not named here go to `Simulation`.
    """

    metadata = {"render_modes": list(RENDER_MODES), "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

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
        reset_state_provider: ResetProvider | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        array_backend: str = "torch",
        copy_outputs: bool = True,
        render_mode: str | None = None,
        render_matches: Any = None,
        render_camera: str = "broadcast",
        render_size: tuple[int, int] = DEFAULT_SIZE,
        **options: Any,
    ) -> None:
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.array_backend = one_of("array_backend", array_backend, ("torch", "numpy"))
        self.copy_outputs = switch("copy_outputs", copy_outputs)
        self.reward_funcs = checked_reward_functions(reward_funcs)
        self.reward_scale = finite_number("reward_scale", reward_scale)
        self._actions = Actions(actions, discrete_actions, single_action_space)
        self._own_observation = observation if callable(observation) else None
        if self._own_observation is None:
            one_of("observation", observation, ("carl",))

        self._env = Env(
            *(n_sim, n_blue, n_orange, seed, frameskip, invert_orange, normalize, previous_controls),
            action_delay=action_delay,
            max_ticks=max_ticks,
            overtime_timeout_ticks=_ticks("overtime_timeout", overtime_timeout_ticks, overtime_timeout_seconds),
            no_touch_timeout_ticks=_ticks("no_touch_timeout", no_touch_timeout_ticks, no_touch_timeout_seconds),
            autoreset=_AUTORESET_NAMES[self.autoreset_mode],
            reset_state_provider=reset_state_provider,
            **options,
        )
        self.simulation, self.device = self._env.simulation, self._env.device
        self.n_sim, self.n_cars = self._env.n_sim, self._env.n_cars
        self.num_envs = self.n_sim * self.n_cars
        self._renderer = Renderer(self._env, render_mode, render_matches, render_camera, render_size)
        self.render_mode, steps_a_second = render_mode, PHYS_TICKS_PER_SECOND / frameskip
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode, "render_fps": steps_a_second}
        shape = tuple(self._observation(Moment.LATEST, copy=False).shape[1:])
        self.single_observation_space = spaces.Box(-np.inf, np.inf, shape, np.float32)
        self.single_action_space = self._actions.space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._returns = torch.zeros(self.num_envs, dtype=torch.float32, device=self.device)
        transition = self._env._flat[Moment.TRANSITION]
        self._steps, self._dropped, self._faults = (
            hidden(Match, column).stored(transition)[:, None].expand(-1, self.n_cars)
            for column in ("episode_steps", "dropped_contacts", "faults")
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """`options={"reset_mask": mask}` restarts only the matches of the marked rows."""
        if not (options is None or isinstance(options, dict)):
            raise TypeError(f"options must be a dict or None, got {type(options).__name__}")
        if unknown := (options or {}).keys() - {"reset_mask"}:
            raise ValueError(f"options may hold only 'reset_mask', got {unknown.pop()!r}")
        mask = torch.ones(self.n_sim, dtype=torch.bool, device=self.device)
        if options:
            mask = self._match_mask("reset_mask", options["reset_mask"])
        if seed is not None:
            seed = whole_number("seed", seed, 0, MAX_SEED)
        self._env.reset_selected(mask, seed=seed)
        super().reset(seed=seed)
        self._returns.view(self.n_sim, -1).masked_fill_(mask[:, None], 0)
        return self._output(self._observation(Moment.LATEST, self.copy_outputs)), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        env, copy = self._env, self.copy_outputs
        env._bridge.batch.check()
        by_match = self._actions.by_match(actions, env)
        before = self._for_rewards(Moment.LATEST) if self.reward_funcs else None
        self._renderer.before_step()
        self._actions.step(env, by_match)
        terminated, truncated, done, restarted = (
            mark.clone() if copy else mark for mark in env._car_marks[: Mark.RESTARTED + 1]
        )

        info: Info = {}
        if before is None:
            reward = env._car_rewards.clone() if copy else env._car_rewards
        else:
            after = self._for_rewards(Moment.TRANSITION)
            context = RewardContext(before[0], after[0], before[1], after[1], by_match.clone())
            check_values = self.device.type == "cpu" or self.simulation.check_inputs
            reward, extras = total_reward(self.reward_funcs, context, check_values=check_values)
            reward = reward.view(-1) * self.reward_scale
            if self.autoreset_mode is AutoresetMode.NEXT_STEP:
                reward.masked_fill_(restarted, 0)
            info = self._reward_info(extras)
        self._renderer.after_step(reward)
        returns = self._returns + reward
        self._returns = returns.masked_fill(restarted, 0)
        info.update(self._episode_info(returns, done))
        return self._output((self._observation(Moment.LATEST, copy), reward, terminated, truncated, info))

    def truncate(self, mask: Any) -> None:
        """Ends matches early: the next step reports them as truncated. `mask` is by match or by row."""
        self._env.truncate(self._match_mask("mask", mask))

    def register_reward(self, function: RewardFunction) -> RewardFunction:
        """Adds a reward function. The first one replaces the default goal reward."""
        self.reward_funcs += checked_reward_functions([function])
        return function

    def render(self) -> Any:
        """With `render_mode="rgb_array"`, a tuple with a picture for each row. docs/viewer.md has the rest."""
        return self._renderer.render()

    def close_extras(self, **kwargs: Any) -> None:
        self._renderer.close()
        self._env.close()

    def _observation(self, moment: int, copy: bool) -> torch.Tensor:
        if self._own_observation is None:
            rows = self._env._observations[moment].flatten(0, 1)
            return (rows.clone() if copy else rows).as_subclass(CARLObservation)
        name = f"the result of observation function {function_name(self._own_observation)!r}"
        result = as_tensor(name, self._own_observation(self._state(moment)))
        if result.ndim < 3 or result.shape[:2] != (self.n_sim, self.n_cars):
            raise ValueError(f"{name} must have shape ({self.n_sim}, {self.n_cars}, ...), got {tuple(result.shape)}")
        return result.to(self.device, torch.float32, copy=copy).flatten(0, 1)

    def _state(self, moment: int) -> State:
        return self._env._bridge.named(self._env._state(moment)._flat.clone())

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

    def _episode_info(self, returns: torch.Tensor, done: torch.Tensor) -> Info:
        """Every key is there in every step, since to find out whether any match ended would wait for the device."""
        ending: Info = {
            "episode_return": returns,
            "_episode_return": done,
            "episode_length": self._steps.clone().flatten(),
            "_episode_length": done,
        }
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            final = self._observation(Moment.TRANSITION, self.copy_outputs)
            ending = {"final_obs": final, "_final_obs": done, "final_info": ending, "_final_info": done}
        for key, counts in self._trouble().items():
            ending |= {key: counts, f"_{key}": counts > 0}
        return ending

    def _trouble(self) -> dict[str, torch.Tensor]:
        """Counts for each row's match, since the environment was made."""
        return {"dropped_contacts": self._dropped.clone().flatten(), "faults": self._faults.clone().flatten()}

    def _match_mask(self, name: str, mask: Any) -> torch.Tensor:
        tensor = as_tensor(name, mask).to(self.device)
        if tensor.dtype != torch.bool:
            raise TypeError(f"{name} must be boolean, got {tensor.dtype}")
        check_shape(name, tensor, (self.num_envs,), (self.n_sim,))
        return tensor.reshape(self.n_sim, -1).any(dim=1)

    def _output(self, value: Any) -> Any:
        if self.array_backend == "torch":
            return value
        if isinstance(value, tuple):
            return tuple(self._output(item) for item in value)
        if isinstance(value, dict):
            return {key: self._output(item) for key, item in value.items()}
        return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value


def make_registered(num_envs: int, n_blue: int = 1, n_orange: int = 1, **options: Any) -> SoccarVectorEnv:
    """For `gymnasium.make_vec`, with the defaults that Gymnasium's wrappers need."""
    n_cars = whole_number("n_blue", n_blue, 0, MAX_TEAM_SIZE) + whole_number("n_orange", n_orange, 0, MAX_TEAM_SIZE)
    n_sim, left_over = divmod(whole_number("num_envs", num_envs, 1, 2**31), max(1, n_cars))
    if left_over:
        raise ValueError(f"num_envs counts cars, so it must be a multiple of the {n_cars} in a match, got {num_envs}")
    options = {"array_backend": "numpy", "autoreset_mode": AutoresetMode.NEXT_STEP, **options}
    return SoccarVectorEnv(n_sim, n_blue, n_orange, **options)


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    if isinstance(mode, AutoresetMode):
        return mode
    by_name = {name: each for each, ours in _AUTORESET_NAMES.items() for name in (each.value, ours)}
    return by_name[one_of("autoreset_mode", mode, by_name)]


def _ticks(name: str, ticks: int | None, seconds: float | None) -> int | None:
    if seconds is None:
        return ticks
    if ticks is not None:
        raise ValueError(f"give {name}_ticks or {name}_seconds, but not both")
    if not 0 <= finite_number(f"{name}_seconds", seconds) <= 1e6:
        raise ValueError(f"{name}_seconds must be between 0 and 1,000,000, got {seconds}")
    return math.ceil(round(seconds * PHYS_TICKS_PER_SECOND, 9))
