"""The HalfCheetah, Hopper, Walker2d, Ant and Humanoid tasks."""

import math
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.vector import SyncVectorEnv

from carl_taichi.articulated.tasks import TASKS
from carl_taichi.gymnasium.articulated import ArticulatedVectorEnv
from carl_taichi.gymnasium.recording import RecordMatches
from carl_taichi.reference.mujoco import mujoco_env
from carl_taichi.train.policy import Policy
from carl_taichi.train.settings import Settings
from carl_taichi.train.tasks import EvalOptions, Task
from carl_taichi.util.checks import one_of, whole_number

DEFAULTS = {"matches": 256, "rollout": 32, "epochs": 4, "minibatches": 8, "learning_rate": 5e-4, "entropy": 0.0}
EPISODES, MOST_MUJOCO_EPISODES = 32, 1024
RECORDED_SECONDS = 10


class Runner:
    def __init__(self, name: str) -> None:
        self._name, self._task = name, TASKS[name]

    def defaults(self, device: str, algorithm: str) -> dict[str, Any]:
        return DEFAULTS

    def make_env(self, settings: Settings, **options: Any) -> ArticulatedVectorEnv:
        if settings.team_size != 1:
            raise ValueError(f"--team-size is for soccar, and the task is {self._name}")
        return self._env(settings.matches, **options)

    def record(self, policy: Policy, path: Path, **options: Any) -> None:
        env = self._env(1, **options)
        steps, generator = round(RECORDED_SECONDS / env.dt), torch.Generator(env.device)
        with closing(RecordMatches(env, path, steps=steps)) as recorder:
            observation, _ = recorder.reset()
            for _ in range(steps):
                observation = recorder.step(policy.act(observation, generator))[0]

    def evaluate(
        self, policy: Policy, trial: EvalOptions, progress: Callable[[float], None], **options: Any
    ) -> tuple[dict[str, Any], list[str]]:
        """One whole episode in each of `--games` environments."""
        engine, count = one_of("engine", trial.engine or "taichi", ("taichi", "mujoco")), trial.games or EPISODES
        if trial.against is not None or trial.seconds is not None or "arena" in options:
            raise ValueError(f"--against, --seconds and --arena are for soccar, and this policy is for {self._name}")
        env: Any
        if engine == "mujoco":
            whole_number("--games", count, 1, MOST_MUJOCO_EPISODES)
            env = SyncVectorEnv([lambda: mujoco_env(self._name)] * count)
        else:
            env = self._env(count, array_backend="numpy", **options)
        generator = torch.Generator(policy.device).manual_seed(options["seed"])
        returns, lengths, running = np.zeros(count), np.zeros(count), np.ones(count, bool)
        with closing(env):
            observation, _ = env.reset(seed=options["seed"])
            while running.any():
                actions = policy.act(observation, None if trial.greedy else generator).cpu().numpy()
                observation, reward, terminated, truncated, _ = env.step(actions)
                returns, lengths = returns + running * reward, lengths + running
                running &= ~(terminated | truncated)
                progress(lengths.max() / self._task.options.max_episode_steps if running.any() else 1)
        error = float(returns.std(ddof=1) / math.sqrt(count)) if count > 1 else None
        result = {"engine": engine, "task": self._name, "episodes": count, "return": float(returns.mean())}
        return result | {"return_error": error, "length": float(lengths.mean())}, [
            f"{count:,} episodes of {self._task.name}, in {engine}",
            f"mean return {returns.mean():,.0f}"
            + ("" if error is None else f", with a standard error of {error:,.0f}"),
            f"mean length {lengths.mean():,.0f} steps",
        ]

    def _env(self, count: int, **options: Any) -> ArticulatedVectorEnv:
        if "arena" in options:
            raise ValueError(f"--arena is for soccar, and the task is {self._name}")
        return ArticulatedVectorEnv(count, task=self._name, **options)


def make_task(name: str) -> Task:
    return Runner(name)
