"""The HalfCheetah, Hopper, Walker2d, Ant and Humanoid tasks."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.vector import SyncVectorEnv
from torch import Tensor

from carl_taichi.articulated.tasks import changed, task_named
from carl_taichi.gymnasium.articulated import ArticulatedVectorEnv
from carl_taichi.policy.policy import Policy
from carl_taichi.reference.mujoco import mujoco_env
from carl_taichi.replay.pose_capture import PoseCapture
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.defaults import LOCOMOTION
from carl_taichi.train.metrics import Transition
from carl_taichi.train.tasks.base import TrainEnv, transition_of
from carl_taichi.util.checks import one_of, whole_number

MOST_MUJOCO_EPISODES = 1024


class LocomotionEnv(TrainEnv):
    def __init__(self, config: TrainConfig, *, device: str, num_threads: int | None, seed: int) -> None:
        for name in config.env.keys() & {"arena", "game_mode", "physics"}:
            raise ValueError(f"{name} is for matches, and the task is {config.task}")
        options = {"task": config.task, "device": device, "num_threads": num_threads, "seed": seed}
        env = ArticulatedVectorEnv(config.matches, **options, **config.env)  # type: ignore[arg-type]
        rules = {name: each for name, each in config.env.items() if hasattr(env.runner.task.options, name)}
        if config.env.get("model_path") is not None:
            rules["model_path"] = env.runner.model
        capture = PoseCapture(env.runner, torch.zeros(1, dtype=torch.int64, device=env.device))
        self._adopt(env, config, capture, task_options=rules)
        names = env.runner.latest.term_names
        self.sums.term_keys = [None if name.startswith("info/") else f"reward/{name}" for name in names]

    @staticmethod
    def defaults(config: TrainConfig, algorithm: str, device: str) -> TrainConfig:
        if algorithm != "ppo":
            one_of("algorithm", algorithm, ("ppo", "shac"))
            raise ValueError("shac needs a task with gradients, aerial or dribble")
        return LOCOMOTION

    def _step(self, actions: Tensor) -> Transition:
        self._capture.stepped(self.env.step(actions)[1])
        return transition_of(self.env, {})


@dataclass(frozen=True)
class LocomotionScore:
    mean_return: float
    return_error: float | None  # the standard error
    length: float  # steps
    faults: int


def evaluate(
    policy: Policy, episodes: int, progress: Callable[[float], None], *, engine: str, greedy: bool, **options: Any
) -> LocomotionScore:
    """One whole episode in each of that many environments, with the run's own model and rules."""
    task, rules = policy.spec.task, dict(policy.spec.task_options)
    model = rules.pop("model_path", None)
    env: Any
    if one_of("engine", engine, ("taichi", "mujoco")) == "mujoco":
        whole_number("games", episodes, 1, MOST_MUJOCO_EPISODES)
        env = SyncVectorEnv([lambda: mujoco_env(task, model, **rules)] * episodes)
    else:
        env = ArticulatedVectorEnv(episodes, model, task=task, array_backend="numpy", **rules, **options)
    longest = changed(task_named(task), rules).options.max_episode_steps
    generator = None if greedy else torch.Generator(policy.device).manual_seed(options["seed"])
    returns, lengths, faults = np.zeros((3, episodes))
    running = np.ones(episodes, bool)
    with closing(env):
        observation, _ = env.reset(seed=options["seed"])
        while running.any():
            observation, reward, terminated, truncated, info = env.step(
                policy.act(observation, generator).cpu().numpy()
            )
            returns, lengths = returns + running * reward, lengths + running
            faults = np.where(running, info.get("faults", 0), faults)
            running &= ~(terminated | truncated)
            progress(lengths.max() / longest if running.any() else 1)
    error = float(returns.std(ddof=1) / math.sqrt(episodes)) if episodes > 1 else None
    return LocomotionScore(float(returns.mean()), error, float(lengths.mean()), int(faults.sum()))
