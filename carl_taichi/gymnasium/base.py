"""What the vector environments share: Gymnasium's contract, over a batch that lives on one device."""

from collections.abc import Callable
from typing import Any

import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from carl_taichi.core.checks import one_of, switch, whole_number
from carl_taichi.core.rng import MAX_SEED

Info = dict[str, Any]
AUTORESET_NAMES = {
    AutoresetMode.SAME_STEP: "same_step",
    AutoresetMode.NEXT_STEP: "next_step",
    AutoresetMode.DISABLED: "disabled",
}


class BatchedVectorEnv(VectorEnv[Any, Any, Any]):
    metadata = {"render_modes": ["human", "rgb_array"], "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    device: torch.device

    def __init__(self, autoreset_mode: AutoresetMode | str, array_backend: str, copy_outputs: bool) -> None:
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.array_backend = one_of("array_backend", array_backend, ("torch", "numpy"))
        self.copy_outputs = switch("copy_outputs", copy_outputs)

    def _declare(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any], steps_a_second: float
    ) -> None:
        """Takes one row's spaces, once `num_envs` is set."""
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode, "render_fps": steps_a_second}
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, self.num_envs)
        self.action_space = batch_space(action_space, self.num_envs)

    def _reset_request(self, seed: int | None, options: dict[str, Any] | None) -> tuple[int | None, Any]:
        """The checked seed, and the user's `reset_mask` or None."""
        if not (options is None or isinstance(options, dict)):
            raise TypeError(f"options must be a dict or None, got {type(options).__name__}")
        if unknown := (options or {}).keys() - {"reset_mask"}:
            raise ValueError(f"options may hold only 'reset_mask', got {unknown.pop()!r}")
        return None if seed is None else whole_number("seed", seed, 0, MAX_SEED), (options or {}).get("reset_mask")

    def _ending_info(self, returns: Any, lengths: Any, done: Any, final_observation: Callable[[], Any]) -> Info:
        """Every key is there in every step, since to find out whether any episode ended would wait for the device."""
        ending = {
            "episode_return": returns,
            "_episode_return": done,
            "episode_length": lengths,
            "_episode_length": done,
        }
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            return ending
        return {"final_obs": final_observation(), "_final_obs": done, "final_info": ending, "_final_info": done}

    def _output(self, value: Any) -> Any:
        if self.array_backend == "torch":
            return value
        if isinstance(value, tuple):
            return tuple(self._output(item) for item in value)
        if isinstance(value, dict):
            return {key: self._output(item) for key, item in value.items()}
        return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    if isinstance(mode, AutoresetMode):
        return mode
    by_name = {name: each for each, ours in AUTORESET_NAMES.items() for name in (each.value, ours)}
    return by_name[one_of("autoreset_mode", mode, by_name)]
