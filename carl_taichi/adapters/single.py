"""One row of a vector environment, for `gymnasium.make`."""

import secrets
from typing import Any

import gymnasium
import torch
from numpy.typing import NDArray

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.env.actions import Actions, check_actions
from carl_taichi.gymnasium.articulated import ArticulatedVectorEnv
from carl_taichi.gymnasium.base import BatchedVectorEnv, Info
from carl_taichi.gymnasium.vector import SoccarVectorEnv
from carl_taichi.play.agents import Seat
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.train.players import player_named
from carl_taichi.util.checks import whole_number
from carl_taichi.util.files import AnyPath


def row_info(info: Info, row: int) -> Info:
    """One row's part of a vector environment's `info`, by its masks."""
    return {key: value[row] for key, value in info.items() if f"_{key}" in info and info[f"_{key}"][row]}


def lone_options(options: dict[str, Any]) -> dict[str, Any]:
    """For a batch of one. Copies that nobody seeded must differ."""
    return dict(autoreset_mode="disabled", array_backend="numpy", **({"seed": secrets.randbits(63)} | options))


class ForwardsOptions:
    """An option that is assigned goes on to the batch, where it takes effect or raises."""

    batch: BatchedVectorEnv

    def __setattr__(self, name: str, value: Any) -> None:
        if "batch" in vars(self) and self.batch.has_option(name):
            setattr(self.batch, name, value)
        super().__setattr__(name, value)


class _FirstRow(ForwardsOptions, gymnasium.Env[NDArray[Any], Any]):
    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, batch: BatchedVectorEnv, action_space: gymnasium.Space[Any]) -> None:
        self.render_mode = batch.render_mode
        self.metadata = {**self.metadata, "render_fps": batch.metadata["render_fps"]}
        self.observation_space, self.action_space = batch.single_observation_space, action_space
        self.batch = batch

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray[Any], Info]:
        observation, info = self.batch.reset(seed=seed, options=options)
        super().reset(seed=None if seed is None else int(seed))
        return observation[0], row_info(info, 0)

    def step(self, action: Any) -> tuple[NDArray[Any], float, bool, bool, Info]:
        tensor = as_tensor("action", action)
        check_shape("action", tensor, self.action_space.shape or ())
        observation, reward, terminated, truncated, info = self.batch.step(self._all_rows(tensor.to(self.batch.device)))
        return observation[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), row_info(info, 0)

    def _all_rows(self, action: torch.Tensor) -> torch.Tensor:
        return action[None]

    def render(self) -> Any:
        pictures = self.batch.render()
        return None if pictures is None else pictures[0]

    def close(self) -> None:
        self.batch.close()


class ArticulatedEnv(_FirstRow):
    """One world. Options are `ArticulatedVectorEnv`'s. `gymnasium.make` adds the time limit, as a wrapper."""

    def __init__(self, **options: Any) -> None:
        batch = ArticulatedVectorEnv(1, **lone_options({"max_episode_steps": 2**30} | options))
        super().__init__(batch, batch.single_action_space)


class SoccarEnv(_FirstRow):
    """You drive the first blue car, and `others` the rest: any player that `carl-taichi eval` takes.

    Further options are `SoccarVectorEnv`'s.
    """

    def __init__(self, n_blue: int = 1, n_orange: int = 1, *, others: AnyPath = "chase", **options: Any) -> None:
        whole_number("n_blue", n_blue, 1, MAX_TEAM_SIZE)
        self._actions = Actions(
            options.pop("actions", "carl"),
            options.pop("discrete_actions", False),
            options.pop("single_action_space", None),
        )
        player, options = player_named(others), lone_options(options)
        batch = SoccarVectorEnv(1, n_blue, n_orange, actions="controls", **options)
        self.simulation, self._runner = batch.simulation, batch.runner
        self._generator = torch.Generator(batch.device).manual_seed(int(options["seed"]))
        cars = (torch.arange(batch.n_cars, device=batch.device) > 0)[None]
        self._others = Seat(player, self.simulation, cars, self._generator)
        self._held, self._ticks_to_hold = torch.zeros(()), 0
        super().__init__(batch, self._actions.space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray[Any], Info]:
        result = super().reset(seed=seed, options=options)
        if seed is not None:
            self._generator.manual_seed(int(seed))
        self._others.kick_off(torch.ones(1, dtype=torch.bool, device=self.batch.device))
        self._ticks_to_hold = 0
        return result

    def _all_rows(self, action: torch.Tensor) -> torch.Tensor:
        simulation = self.simulation
        own = self._actions.by_match(action.expand(simulation.n_cars, *action.shape), simulation)
        if simulation.check_inputs:
            check_actions("action", action, self.action_space)
        if self._ticks_to_hold <= 0:  # the others keep their own frameskip, as near as ours allows
            self._held = self._others.controls(simulation.fields.to_torch())
            self._ticks_to_hold = self._others.player.frameskip
        self._ticks_to_hold -= self._runner.config.frameskip
        controls = self._held.clone()
        controls[0, 0] = self._actions.as_controls(own, simulation)[0, 0]
        return controls
