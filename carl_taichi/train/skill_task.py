"""The `aerial` and `dribble` tasks: their environment, defaults, recordings and evaluation."""

import math
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from carl_taichi.autograd import DifferentiableEnv
from carl_taichi.constants import PHYS_DT
from carl_taichi.reference.simulation import ENGINES
from carl_taichi.replay.capture import Capture
from carl_taichi.state.flat import FlatState
from carl_taichi.train.policy import Policy
from carl_taichi.train.settings import Settings
from carl_taichi.train.skills import SKILLS
from carl_taichi.train.tasks import EvalOptions, Task
from carl_taichi.util.checks import one_of

COMMON = {"width": 64, "rollout": 32, "entropy": 0.0}
# Each learning rate falls to a tenth over the steps that its algorithm usually gets.
DEFAULTS: dict[str, dict[str, Any]] = {
    "shac": {"matches": 32, "epochs": 2, "minibatches": 4, "learning_rate": {0: 4e-3, 1e6: 4e-4}},
    "ppo": {"matches": 256, "epochs": 4, "minibatches": 8, "learning_rate": {0: 2e-3, 5e6: 2e-4}},
}
ENV_OPTIONS = ("frameskip", "time_of_impact", "straight_through")
SIMULATION_OPTIONS = ("device", "num_threads", "seed", "arena", "car_body", "mutators")
EPISODES, RECORDED_SECONDS = 1024, 20

Actor = Callable[[Tensor], Tensor]


class _Capture(Capture):
    def __init__(self, env: DifferentiableEnv) -> None:
        super().__init__(env.simulation, torch.arange(env.num_envs, device=env.device), env.frameskip, None)
        self._env = env

    def _final_state(self) -> FlatState:
        return self._env.final_state.flat


class SkillTask:
    def __init__(self, name: str) -> None:
        self._name = name

    def defaults(self, device: str, algorithm: str) -> dict[str, Any]:
        return COMMON | DEFAULTS[one_of("algorithm", algorithm, DEFAULTS)]

    def make_env(self, settings: Settings, **options: Any) -> DifferentiableEnv:
        for name in ("team_size", "team_sizes", "rewards", "past_opponents", "team_spirit", "zero_sum"):
            if getattr(settings, name) != getattr(Settings(), name):
                raise ValueError(f"--{name.replace('_', '-')} is for soccar, and the task is {self._name}")
        return self._env(settings.matches, **options)

    def record(
        self, policy: Policy, path: Path, matches: int = 1, seconds: float = RECORDED_SECONDS, **options: Any
    ) -> None:
        with closing(self._env(matches, **options)) as env:
            capture, generator, observation = _Capture(env), torch.Generator(env.device), env.detach()
            for _ in range(round(seconds / (env.frameskip * PHYS_DT))):
                capture.look()
                observation, reward, *_ = env.step(policy.act(observation, generator))
                capture.stepped(reward)
            capture.recording(capture.take()).save(path)

    def evaluate(
        self, policy: Policy, trial: EvalOptions, progress: Callable[[float], None], **options: Any
    ) -> tuple[dict[str, Any], list[str]]:
        """One episode in each of `--games` matches, and the same ones for an idle car and a random one."""
        if trial.against is not None or trial.seconds is not None:
            raise ValueError(f"--against and --seconds are for soccar, and this policy is for {self._name}")
        engine, count = one_of("engine", trial.engine or "taichi", ENGINES), trial.games or EPISODES
        with closing(self._env(count, engine, autoreset=False, **policy.env_options | options)) as env:
            generator = torch.Generator(env.device).manual_seed(options["seed"])
            idle = torch.tensor([-1.0 if name == "boost" else 0.0 for name in env.skill.controls], device=env.device)
            idle = idle.expand(count, -1)
            actors: list[Actor] = [
                lambda observation: policy.act(observation, None if trial.greedy else generator),
                lambda _: idle,
                lambda _: torch.empty_like(idle).uniform_(-1, 1, generator=generator),
            ]
            scores = []
            for actor in actors:
                scores.append(_first_episodes(env, actor, options["seed"]))
                progress(len(scores) / len(actors))
        (rate, mean_return, steps), (idle_rate, *_), (random_rate, *_) = scores
        error, seconds = math.sqrt(rate * (1 - rate) / count), steps * env.frameskip * PHYS_DT
        result = {"engine": engine, "task": self._name, "episodes": count, "success_rate": rate}
        result |= {"success_rate_error": error, "return": mean_return, "length": steps}
        return result | {"idle_success_rate": idle_rate, "random_success_rate": random_rate}, [
            f"{count:,} episodes of {self._name}, in {engine}",
            f"success rate {rate:.1%}, with a standard error of {error:.1%}",
            f"an idle car's is {idle_rate:.1%}, and a random one's {random_rate:.1%}",
            f"mean return {mean_return:.2f}, mean length {seconds:.1f} s",
        ]

    def _env(self, count: int, engine: str = "taichi", autoreset: bool = True, **options: Any) -> DifferentiableEnv:
        for name in options.keys() - {*ENV_OPTIONS, *SIMULATION_OPTIONS}:
            raise ValueError(f"{name} is not an option of the task {self._name}")
        own = {name: options.pop(name) for name in ENV_OPTIONS if name in options}
        simulation = ENGINES[engine](count, 1, 0, **options)
        return DifferentiableEnv(simulation, SKILLS[self._name], autoreset=autoreset, seed=options["seed"], **own)


def _first_episodes(env: DifferentiableEnv, actor: Actor, seed: int) -> list[float]:
    """The means of success, return and length."""
    observation, totals = env.reset(seed=seed)[0], torch.zeros(3, device=env.device)
    running = torch.ones(env.num_envs, dtype=torch.bool, device=env.device)
    while running.any():
        observation, *_, info = env.step(actor(observation))
        figures = [info["final_info"][f"episode_{name}"].float() for name in ("success", "return", "length")]
        totals += torch.stack(figures)[:, running & info["_final_info"]].sum(1)
        running &= ~info["_final_info"]
    return (totals / env.num_envs).tolist()


def make_task(name: str) -> Task:
    return SkillTask(name)
