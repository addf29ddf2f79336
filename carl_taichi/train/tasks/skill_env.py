"""The `aerial` and `dribble` tasks: their environment, their evaluation, and recordings of them."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from carl_taichi.autograd import DifferentiableEnv
from carl_taichi.constants import PHYS_DT
from carl_taichi.policy.policy import Policy
from carl_taichi.reference.simulation import ENGINES
from carl_taichi.replay.capture import Capture
from carl_taichi.replay.recording import Recording
from carl_taichi.state.flat import FlatState
from carl_taichi.state.match_spec import MATCH_OPTIONS, TEAM_OPTIONS, MatchSpec
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.defaults import SKILL_BY_PPO, SKILL_BY_SHAC
from carl_taichi.train.metrics import Transition
from carl_taichi.train.tasks.base import TrainEnv
from carl_taichi.train.tasks.skills import SKILLS
from carl_taichi.util.checks import one_of

Actor = Callable[[Tensor], Tensor]


class _Capture(Capture):
    def __init__(self, env: DifferentiableEnv, matches: int) -> None:
        super().__init__(env.simulation, torch.arange(matches, device=env.device), env.frameskip, None)
        self._env = env

    def _final_state(self) -> FlatState:
        flat = self._env.final_state.flat[self._indices]
        return FlatState(flat.ints, flat.reals.detach(), flat.n_cars)


class SkillEnv(TrainEnv):
    def __init__(self, config: TrainConfig, *, device: str, num_threads: int | None, seed: int) -> None:
        options = dict(config.env)
        own: dict[str, Any] = {
            name: options.pop(name) for name in ("frameskip", "time_of_impact", "straight_through") if name in options
        }
        for name in options:
            if name not in MATCH_OPTIONS or name in (*TEAM_OPTIONS, "game_mode"):
                raise ValueError(f"{name} is not an option of the task {config.task}")
        match = MatchSpec(n_blue=1, n_orange=0, **options)
        env = _env(config.task, match, config.matches, own, device=device, num_threads=num_threads, seed=seed)
        self._adopt(env, config, _Capture(env, 1), match=match, task_options=own)

    @staticmethod
    def defaults(config: TrainConfig, algorithm: str, device: str) -> TrainConfig:
        return SKILL_BY_PPO if one_of("algorithm", algorithm, ("ppo", "shac")) == "ppo" else SKILL_BY_SHAC

    def _step(self, actions: Tensor) -> Transition:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        self._capture.stepped(reward)
        episode = {name.removeprefix("episode_"): each for name, each in info["final_info"].items()}
        ends = terminated, truncated, info["_final_info"]
        return Transition(observation, info["final_obs"], reward, *ends, episode, {"faults": info["faults"]})


@dataclass(frozen=True)
class SkillScore:
    success_rate: float
    success_rate_error: float
    mean_return: float
    length: float  # steps
    seconds: float  # the same
    faults: int
    idle_success_rate: float
    random_success_rate: float


def evaluate(
    policy: Policy, match: MatchSpec, episodes: int, progress: Callable[[float], None], *, greedy: bool, **options: Any
) -> SkillScore:
    """One episode in each of that many matches, and the same ones for an idle car and a random one."""
    own, seed = {**policy.spec.task_options, "autoreset": False}, options["seed"]
    with closing(_env(policy.spec.task, match, episodes, own, **options)) as env:
        generator = torch.Generator(env.device).manual_seed(seed)
        idle = torch.tensor([-1.0 if name == "boost" else 0.0 for name in env.skill.controls], device=env.device)
        idle = idle.expand(episodes, -1)
        actors: list[Actor] = [
            lambda observation: policy.act(observation, None if greedy else generator),
            lambda _: idle,
            lambda _: torch.empty_like(idle).uniform_(-1, 1, generator=generator),
        ]
        scores = []
        for actor in actors:
            scores.append(_first_episodes(env, actor, seed))
            progress(len(scores) / len(actors))
    (rate, mean_return, steps, faults), (idle_rate, *_), (random_rate, *_) = scores
    error, seconds = math.sqrt(rate * (1 - rate) / episodes), steps * env.frameskip * PHYS_DT
    return SkillScore(rate, error, mean_return, steps, seconds, round(faults * episodes), idle_rate, random_rate)


def record(policy: Policy, match: MatchSpec, matches: int, seconds: float, **options: Any) -> Recording:
    with closing(_env(policy.spec.task, match, matches, policy.spec.task_options, **options)) as env:
        capture, generator, observation = _Capture(env, matches), torch.Generator(env.device), env.detach()
        for _ in range(round(seconds / (env.frameskip * PHYS_DT))):
            capture.before_step()
            observation, reward, *_ = env.step(policy.act(observation, generator))
            capture.stepped(reward)
        return capture.recording(capture.take())


def _env(
    task: str, match: MatchSpec, count: int, own: Mapping[str, Any], engine: str = "taichi", **options: Any
) -> DifferentiableEnv:
    simulation = ENGINES[one_of("engine", engine, ENGINES)](count, **match.options(count), **options)
    return DifferentiableEnv(simulation, SKILLS[task], seed=options["seed"], **own)


def _first_episodes(env: DifferentiableEnv, actor: Actor, seed: int) -> list[float]:
    """The means of success, return, length and faults."""
    observation, totals = env.reset(seed=seed)[0], torch.zeros(4, device=env.device)
    running = torch.ones(env.num_envs, dtype=torch.bool, device=env.device)
    while running.any():
        observation, *_, info = env.step(actor(observation))
        values = [info["final_info"][f"episode_{name}"].float() for name in ("success", "return", "length")]
        totals += torch.stack([*values, info["faults"]])[:, running & info["_final_info"]].sum(1)
        running &= ~info["_final_info"]
    return (totals / env.num_envs).tolist()
