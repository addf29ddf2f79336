"""A vector environment as a Stable-Baselines3 `VecEnv`."""

import time
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from carl_taichi.gymnasium.base import Info
from carl_taichi.gymnasium.carl.vector import CARLTorchVectorEnv
from carl_taichi.state.tensors import as_tensor


def _array(value: Any) -> NDArray[Any]:
    """A copy, since SB3 keeps observations and adds to rewards in place."""
    return np.array(as_tensor("a step's result", value).cpu().numpy())


class SB3VecEnv(VecEnv):  # type: ignore[misc]
    """Takes one of our vector environments, with same-step autoreset. Attributes and methods are the whole batch's."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(env, VectorEnv) or isinstance(env.unwrapped, CARLTorchVectorEnv):
            raise TypeError(f"env must keep Gymnasium's contract, as SoccarVectorEnv does, got {type(env).__name__}")
        if (mode := env.metadata.get("autoreset_mode")) is not AutoresetMode.SAME_STEP:
            raise ValueError(f"env must have autoreset_mode='same_step', got {mode}")
        self.env, self._began = env, time.monotonic()
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> NDArray[Any]:
        observations, _ = self.env.reset(seed=self._seeds[0])
        self._reset_seeds()
        return _array(observations)

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], list[Info]]:
        *results, info = self.env.step(self._actions)
        observations, rewards, terminated, truncated = map(_array, results)
        done = terminated | truncated
        infos: list[Info] = [{} for _ in range(self.num_envs)]
        for key in info.keys() - {"final_obs", "final_info"}:
            if f"_{key}" in info:
                values = _array(info[key])
                for row in _array(info[f"_{key}"]).nonzero()[0].tolist():
                    infos[row][key] = values[row]
        if done.any():
            final, ending = _array(info["final_obs"]), info["final_info"]
            returns, lengths = _array(ending["episode_return"]), _array(ending["episode_length"])
            seconds = round(time.monotonic() - self._began, 6)
            for row in done.nonzero()[0]:
                infos[row] |= {
                    "terminal_observation": final[row],
                    "TimeLimit.truncated": bool(truncated[row] and not terminated[row]),
                    "episode": {"r": float(returns[row]), "l": int(lengths[row]), "t": seconds},
                }
        return observations, rewards, done, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        is_mask = attr_name == "action_masks" and hasattr(self.env.unwrapped, "action_mask")
        value = self._action_masks if is_mask else getattr(self.env.unwrapped, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self.env.unwrapped, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, indices: Any = None, **options: Any) -> list[Any]:
        if method_name == "action_masks":  # sb3-contrib's name, with a result for each row
            return list(self._action_masks()[list(self._get_indices(indices))])
        result = getattr(self.env.unwrapped, method_name)(*arguments, **options)
        return [result for _ in self._get_indices(indices)]

    def _action_masks(self) -> NDArray[np.bool_]:
        """From the environment's own observations, which no wrapper has scaled."""
        env: Any = self.env.unwrapped
        return _array(env.action_mask(env.runner.observe()))

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """`info["episode"]` is as `Monitor`'s, and SB3 trusts it only if it finds that wrapper."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def get_images(self) -> list[Any]:
        """The first row's picture: SB3 would tile thousands."""
        return list((self.env.render() or ())[:1])

    def close(self) -> None:
        self.env.close()
