"""What the vector environments share: Gymnasium's contract, as a view of a runner's results."""

import secrets
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from carl_taichi.episodes.options import FixedOptions
from carl_taichi.episodes.result import StepResult
from carl_taichi.episodes.runner import EpisodeRunner, Seeds
from carl_taichi.state.tensors import boolean_mask
from carl_taichi.util.checks import one_of, switch
from carl_taichi.viewer.options import CAMERAS, checked_size

if TYPE_CHECKING:
    from carl_taichi.gymnasium.rendering import Renderer

Info = dict[str, Any]


class BatchedVectorEnv(FixedOptions, VectorEnv[Any, Any, Any]):
    metadata = {"render_modes": ["human", "rgb_array"], "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    runner: EpisodeRunner
    _renderer: "Renderer | None" = None

    def __init__(
        self, runner: EpisodeRunner, mode: AutoresetMode, array_backend: str, copy_outputs: bool, **rendering: Any
    ) -> None:
        self.runner, self.device, self.num_envs = runner, runner.device, runner.count * runner.rows_each
        self.autoreset_mode, self.array_backend, self.copy_outputs = mode, array_backend, copy_outputs
        self.metadata = {**self.metadata, "autoreset_mode": mode, "render_fps": runner.steps_per_second}
        self.single_observation_space = spaces.Box(-np.inf, np.inf, runner.observation_shape, np.float32)
        self.single_action_space = runner.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode = rendering["render_mode"]
        one_of("render_camera", rendering["render_camera"], CAMERAS)
        checked_size("render_size", rendering["render_size"])
        if self.render_mode is not None:
            from carl_taichi.gymnasium.rendering import Renderer

            self._renderer = Renderer(runner, **rendering)
        elif rendering["render_matches"] is not None:
            from carl_taichi.replay.capture import chosen_matches

            chosen_matches("render_matches", rendering["render_matches"], runner.count, runner.device)
        self._fix(["num_envs", "autoreset_mode", *rendering])

    @property
    def array_backend(self) -> str:
        return self._array_backend

    @array_backend.setter
    def array_backend(self, name: str) -> None:
        self._array_backend = one_of("array_backend", name, ("torch", "numpy"))

    @property
    def copy_outputs(self) -> bool:
        return self.runner.copies_results

    @copy_outputs.setter
    def copy_outputs(self, value: bool) -> None:
        self.runner.copies_results = switch("copy_outputs", value)

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """`options={"reset_mask": mask}` resets only the episodes of the marked rows. `seed` may have one a row."""
        if not (options is None or isinstance(options, dict)):
            raise TypeError(f"options must be a dict or None, got {type(options).__name__}")
        if unknown := (options or {}).keys() - {"reset_mask"}:
            raise ValueError(f"options may hold only 'reset_mask', got {unknown.pop()!r}")
        rows = (options or {}).get("reset_mask")
        everywhere = torch.ones(self.runner.count, dtype=torch.bool, device=self.device)
        mask = everywhere if rows is None else self._episode_mask("reset_mask", rows)
        result = self.runner.reset(mask, seed)
        super().reset(seed=int(seed) if isinstance(seed, int | np.integer) else None)
        return self._output((self._shown(result.observation), self._reset_info(result, mask)))

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        if self._renderer is not None:
            self._renderer.before_step()
        result = self.runner.step(actions)
        if self._renderer is not None:
            self._renderer.after_step(result.reward)
        info = self._info(result)
        return self._output((self._shown(result.observation), result.reward, result.terminated, result.truncated, info))

    def check(self) -> None:
        """Waits for a GPU, and raises if any step so far had a bad action or reward. On a CPU that step has raised."""
        self.runner.guard.check()

    def render(self) -> Any:
        """With `render_mode="rgb_array"`, a tuple with a picture for each row. docs/viewer.md has the rest."""
        return None if self._renderer is None else self._renderer.render()

    def close_extras(self, **kwargs: Any) -> None:
        if self._renderer is not None:
            self._renderer.close()
        if "runner" in vars(self):  # Gymnasium 1.1 also closes one whose constructor raised
            self.runner.close()

    def _shown(self, observation: torch.Tensor) -> torch.Tensor:
        return observation

    def _reset_info(self, result: StepResult, mask: torch.Tensor) -> Info:
        return {}

    def _info(self, result: StepResult) -> Info:
        """Every key is there in every step, since to find out whether any episode ended would wait for the device."""
        done = result.done
        info: Info = {"episode_return": result.episode_return, "_episode_return": done}
        info |= {"episode_length": result.episode_length, "_episode_length": done}
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            final = self._shown(result.final_observation)
            info = {"final_obs": final, "_final_obs": done, "final_info": info, "_final_info": done}
        for name, counts, raised in result.diagnostics:
            info[name], info[f"_{name}"] = counts, raised
        return info

    def _episode_mask(self, name: str, mask: Any) -> torch.Tensor:
        """From a mask by row or by episode."""
        shapes = dict.fromkeys([(self.num_envs,), (self.runner.count,)])
        return boolean_mask(name, mask, self.device, *shapes).reshape(self.runner.count, -1).any(dim=1)

    def _output(self, value: Any) -> Any:
        if self._array_backend == "torch":
            return value
        if isinstance(value, tuple):
            return tuple(self._output(item) for item in value)
        if isinstance(value, dict):
            return {key: self._output(item) for key, item in value.items()}
        return value.numpy(force=True) if isinstance(value, torch.Tensor) else value


def autoreset_mode_named(mode: AutoresetMode | str, name: str = "autoreset_mode") -> AutoresetMode:
    if isinstance(mode, AutoresetMode):
        return mode
    by_word = {word: each for each in AutoresetMode for word in (each.value, each.name.lower())}
    return by_word[one_of(name, mode, by_word)]


def registered_defaults() -> dict[str, Any]:
    """For `gymnasium.make_vec`: what Gymnasium's wrappers need, and its rule that unseeded copies differ."""
    return {"array_backend": "numpy", "autoreset_mode": AutoresetMode.NEXT_STEP, "seed": secrets.randbits(63)}
