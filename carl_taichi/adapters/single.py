"""One row of a vector environment, for `gymnasium.make`."""

import secrets
from typing import Any

import gymnasium
from numpy.typing import NDArray

from carl_taichi.gymnasium.articulated import ArticulatedVectorEnv
from carl_taichi.gymnasium.base import BatchedVectorEnv, Info
from carl_taichi.play.others import EnvWithOthers
from carl_taichi.state.tensors import as_tensor, check_shape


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
        rows = tensor.to(self.batch.device).expand(self.batch.num_envs, *tensor.shape)
        observation, reward, terminated, truncated, info = self.batch.step(rows)
        return observation[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), row_info(info, 0)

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

    Further options are `SoccarVectorEnv`'s. Those of the match that are left out follow a policy's training.
    """

    def __init__(
        self, n_blue: int | None = None, n_orange: int | None = None, *, others: Any = "chase", **options: Any
    ) -> None:
        batch = EnvWithOthers(1, n_blue, n_orange, others=others, own_cars=1, **lone_options(options))
        self.simulation = batch.simulation
        super().__init__(batch, batch.single_action_space)
