"""One car in one match, for `gymnasium.make`."""

from typing import Any

import gymnasium
import torch
from numpy.typing import NDArray

from carl_taichi.core.checks import whole_number
from carl_taichi.core.files import AnyPath
from carl_taichi.gymnasium.actions import Actions
from carl_taichi.gymnasium.base import Info
from carl_taichi.gymnasium.vector import SoccarVectorEnv
from carl_taichi.play.agents import Seat
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.train.players import player_named


def row_info(info: Info, row: int) -> Info:
    """One row's part of a vector environment's `info`, by its masks."""
    return {key: value[row] for key, value in info.items() if f"_{key}" in info and info[f"_{key}"][row]}


class SoccarEnv(gymnasium.Env[NDArray[Any], Any]):
    """You drive the first blue car, and `others` the rest: any player that `carl-taichi eval` takes.

    Further options are `SoccarVectorEnv`'s.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, n_blue: int = 1, n_orange: int = 1, *, others: AnyPath = "chase", **options: Any) -> None:
        whole_number("n_blue", n_blue, 1, 4)
        self._actions = Actions(
            options.pop("actions", "carl"),
            options.pop("discrete_actions", False),
            options.pop("single_action_space", None),
        )
        player = player_named(others)
        self._match = match = SoccarVectorEnv(
            1, n_blue, n_orange, actions="controls", autoreset_mode="disabled", array_backend="numpy", **options
        )
        self.simulation, self.render_mode = match.simulation, match.render_mode
        self._generator = torch.Generator(match.device).manual_seed(options.get("seed", 0))
        cars = (torch.arange(match.n_cars, device=match.device) > 0)[None]
        self._others = Seat(player, self.simulation, cars, self._generator)
        self.metadata = {**self.metadata, "render_fps": match.metadata["render_fps"]}
        self.observation_space, self.action_space = match.single_observation_space, self._actions.space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray[Any], Info]:
        observation, _ = self._match.reset(seed=seed, options=options)
        super().reset(seed=seed)
        if seed is not None:
            self._generator.manual_seed(seed)
        self._others.kick_off(torch.ones(1, dtype=torch.bool, device=self._match.device))
        return observation[0], {}

    def step(self, action: Any) -> tuple[NDArray[Any], float, bool, bool, Info]:
        match, tensor = self._match, as_tensor("action", action)
        check_shape("action", tensor, self.action_space.shape or ())
        own = self._actions.by_match(tensor.to(match.device).expand(match.n_cars, *tensor.shape), match._env)
        own = self._actions.as_controls(own, match._env)[0, 0]
        controls = self._others.controls(self.simulation.fields.to_torch()).clone()
        controls[0, 0] = own
        observation, reward, terminated, truncated, info = match.step(controls)
        return observation[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), row_info(info, 0)

    def render(self) -> Any:
        pictures = self._match.render()
        return None if pictures is None else pictures[0]

    def close(self) -> None:
        self._match.close()
