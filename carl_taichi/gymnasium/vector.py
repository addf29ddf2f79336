"""`SoccarVectorEnv`: the Gymnasium environment."""

import functools
import pkgutil
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.env.observation import allowed_actions
from carl_taichi.env.runner import Runner
from carl_taichi.env.specs import AgentSpec, EpisodeSpec, parse_options
from carl_taichi.episodes.result import StepResult
from carl_taichi.gymnasium.base import BatchedVectorEnv, Info, autoreset_mode_named, registered_defaults
from carl_taichi.gymnasium.options import RunnerView, assignable
from carl_taichi.simulation import Simulation
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.util.checks import whole_number
from carl_taichi.viewer.options import DEFAULT_SIZE


class SoccarVectorEnv(RunnerView, BatchedVectorEnv):
    """`n_sim` matches as `n_sim * n_cars` environments: row = match * n_cars + car, blue first.

    Further options are `AgentSpec`'s, `EpisodeSpec`'s and `Simulation`'s. docs/reference.md describes them all.
    """

    runner: Runner
    reward_funcs = assignable("reward_funcs")
    reward_scale = assignable("reward_scale")

    def __init__(
        self,
        n_sim: int,
        n_blue: int = 1,
        n_orange: int = 1,
        *,
        seed: int = 0,
        others: Any = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        array_backend: str = "torch",
        copy_outputs: bool = True,
        render_mode: str | None = None,
        render_matches: Any = None,
        render_camera: str = "broadcast",
        render_size: tuple[int, int] = DEFAULT_SIZE,
        **options: Any,
    ) -> None:
        if others is not None:
            raise TypeError(f"others is an option of SoccarVectorEnv itself, and not of {type(self).__name__}")
        mode = autoreset_mode_named(autoreset_mode)
        agent, episode, rest = parse_options(options | {"autoreset_mode": mode})
        runner = self._make_runner(agent, episode, n_sim=n_sim, n_blue=n_blue, n_orange=n_orange, seed=seed, **rest)
        rendering = {"render_matches": render_matches, "render_camera": render_camera, "render_size": render_size}
        super().__init__(runner, mode, array_backend, copy_outputs, render_mode=render_mode, **rendering)
        self._attach(runner)
        self._fix(["others"])

    @functools.wraps(__init__, assigned=())  # type: ignore[misc]  # so that the class shows that signature
    def __new__(cls, *arguments: Any, others: Any = None, **options: Any) -> "SoccarVectorEnv":
        """Players are built on this package, so the class that has them is found by name, as Gymnasium finds ours."""
        has_others = cls is SoccarVectorEnv and others is not None
        return super().__new__(pkgutil.resolve_name("carl_taichi.play.others:EnvWithOthers") if has_others else cls)

    def _make_runner(self, agent: AgentSpec, episode: EpisodeSpec, **options: Any) -> Runner:
        return Runner(Simulation(**options), agent, episode, options["seed"])

    @property
    def reward_terms(self) -> dict[str, Any]:
        """Each term's value for each row in the last step, before its weight."""
        return self._output(dict(zip(self.runner.latest.term_names, self.runner.latest.terms, strict=True)))

    def truncate(self, mask: Any) -> None:
        """Ends matches early: the next step reports them as truncated. `mask` is by match or by row."""
        self.runner.truncate(self._episode_mask("mask", mask))

    def action_mask(self, observation: Any) -> Any:
        """Which of CARL's discrete choices have an effect: 18 booleans, the seven heads end to end."""
        if self.runner.agent.observation != "carl" or self.runner.agent.actions == "rlgym":
            raise ValueError("action_mask needs observation='carl', and is for CARL's actions, not RLGym's 90")
        return self._output(allowed_actions(observation))

    def rewards_of_all_cars(self, rewards: Any) -> Any:
        """For a recording, from those of this environment's rows."""
        return rewards

    def _shown(self, observation: torch.Tensor) -> torch.Tensor:
        return observation if self.array_backend == "numpy" else observation.as_subclass(self.runner.observation_type)

    def _info(self, result: StepResult) -> Info:
        """Gymnasium wants one entry a row, so values by match, or single ones, are repeated."""
        info = {key: self.by_row(key, value) for key, value in result.reward_info.items()}
        if result.term_names:
            means = _repeated(self._term_means(result), result.done.shape[0])
            info |= {f"reward/{name}": row for name, row in zip(result.term_names, means, strict=True)}
        if info:
            done = result.done
            everywhere = torch.from_numpy(np.ones(done.shape, bool)) if done.is_cpu else torch.ones_like(done)
            info |= dict.fromkeys((f"_{key}" for key in info), everywhere)
        return info | super()._info(result)

    def _term_means(self, result: StepResult) -> torch.Tensor:
        return result.term_means()

    def by_row(self, key: str, value: Any) -> torch.Tensor:
        """Of what a reward function put in its `info`."""
        name = f"reward info {key!r}"
        tensor = as_tensor(name, value).detach().to(self.device)
        if tensor.shape[:2] != (self.n_sim, self.n_cars) and tensor.shape != (self.n_sim * self.n_cars,):
            check_shape(name, tensor, (), (self.n_sim,), (self.n_sim, self.n_cars))
            tensor = tensor.reshape(-1, 1).expand(self.n_sim, self.n_cars)
        return (tensor.flatten(0, 1) if tensor.ndim > 1 else tensor).clone()


def _repeated(values: torch.Tensor, count: int) -> Iterable[torch.Tensor]:
    """Each as a row that takes no memory. As in `Buffer`, NumPy makes such views far more quickly than torch."""
    if not values.is_cpu:
        return values[:, None].expand(-1, count).unbind()
    array = values.numpy()
    return map(torch.from_numpy, np.ndarray((len(array), count), array.dtype, array, strides=(array.itemsize, 0)))


def make_registered(num_envs: int, n_blue: int = 1, n_orange: int = 1, **options: Any) -> SoccarVectorEnv:
    blue = whole_number("n_blue", n_blue, 0, MAX_TEAM_SIZE)
    orange = whole_number("n_orange", n_orange, 0, MAX_TEAM_SIZE)
    rows = blue + orange if options.get("others") is None else blue
    n_sim, left_over = divmod(whole_number("num_envs", num_envs, 1, 2**31), max(1, rows))
    if left_over:
        raise ValueError(f"num_envs counts cars, so it must be a multiple of the {rows} in a match, got {num_envs}")
    return SoccarVectorEnv(n_sim, n_blue, n_orange, **(registered_defaults() | options))
