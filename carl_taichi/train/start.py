"""Sets a run up: its whole config, its environment, its first policy and its algorithm."""

import contextlib
import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from carl_taichi.play.agents import Player
from carl_taichi.play.players import player_or_policy
from carl_taichi.policy.as_carl import can_pass_for_carl
from carl_taichi.policy.checkpoint import Checkpoint
from carl_taichi.policy.policy import Actor, Policy
from carl_taichi.policy.spec import PolicySpec
from carl_taichi.runtime import runtime
from carl_taichi.train.algorithm import Algorithm
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.group import ProcessGroup
from carl_taichi.train.players import RunPlayer, with_players
from carl_taichi.train.ppo import PPO
from carl_taichi.train.resolve import for_a_new_run, for_a_resume
from carl_taichi.train.shac import SHAC
from carl_taichi.train.tasks import TASKS
from carl_taichi.train.transfer import new_policy, obstacle
from carl_taichi.util.log import log

ALGORITHMS: dict[str, type[Algorithm]] = {"ppo": PPO, "shac": SHAC}
WARMUP_ITERATIONS, DISTILL_ITERATIONS = 20, 150
TEACHING_STEPS = 20e6


@contextlib.contextmanager
def prepared(given: TrainConfig, folder: Path, group: ProcessGroup, earlier: Checkpoint | None) -> Iterator[Algorithm]:
    runtime.start(group.device)  # first, since a player's own code may run a kernel
    if earlier:
        if "teacher" in earlier.from_code and not given.teacher:  # the same command serves to resume
            given = replace(given, teacher=given.start_from)
        source, config = None, for_a_resume(given, group.device, earlier)
    else:
        source = player_or_policy(given.start_from, given) if given.start_from else None
        if isinstance(source, Actor) and given.over(TrainConfig()).env.get("n_blue", 1) > 1:
            source = source.for_teams()
        config = for_a_new_run(given, group.device, source)
    config, steps = with_players(config, folder), earlier.steps if earlier else _steps_elsewhere(source)
    threads = max(1, runtime.available_cores() // group.on_this_machine) if config.threads is None else config.threads
    seed = int(np.random.SeedSequence([config.seed, group.rank, steps]).generate_state(1)[0])
    with _seeded(seed):
        with contextlib.closing(TASKS[config.task](config, device=group.device, num_threads=threads, seed=seed)) as env:
            torch.set_num_threads(runtime.usable_threads(threads))
            if earlier and (reason := obstacle(env.spec, earlier.policy.spec, may_grow=False)):
                raise ValueError(f"{reason}. To change it, begin a new run with --start-from")
            weights, config = (earlier.policy, config) if earlier else _plan_transfer(config, env.spec, source)
            spec = _for_distilling(env.spec) if source and not (weights or given.features) else env.spec
            config = _with_teacher_weight(config, given, earlier, steps)
            policy = new_policy(spec, config.seed, weights).to(env.device)
            with contextlib.closing(ALGORITHMS[config.algorithm](env, policy, config, group, seed)) as algorithm:
                algorithm.steps = steps
                if earlier:
                    algorithm.resume(earlier)
                yield algorithm


def _steps_elsewhere(source: Player | Actor | None) -> int:
    """A policy from another trainer comes with its own count."""
    return source.history.steps if isinstance(source, Policy) and not source.history.settings else 0


def _with_teacher_weight(
    config: TrainConfig, given: TrainConfig, earlier: Checkpoint | None, steps: int
) -> TrainConfig:
    """By default a new teacher's weight fades from the step at which it joins."""
    if not config.teacher:
        for name in ("teacher_weight", "distill_iterations"):
            if getattr(given, name):
                raise ValueError(f"{name} has no effect without a teacher: leave it out")
        return config
    known = earlier.settings.get("teacher") if earlier else None
    is_new = config.teacher_weight is None or config.teacher.stored_name != known
    if given.teacher_weight is None and is_new:
        return replace(config, teacher_weight={steps: 1.0, steps + TEACHING_STEPS: 0.0})
    return config


def _plan_transfer(
    config: TrainConfig, spec: PolicySpec, source: Player | Actor | None
) -> tuple[Policy | None, TrainConfig]:
    """Gives the policy whose weights to take, if any can be, and the config that makes up for the rest."""
    reason = obstacle(spec, source.spec, may_grow=True) if isinstance(source, Policy) else "it has no such weights"
    if source is None or (isinstance(source, Policy) and reason is None):
        if source is not None and not source.history.settings and config.warmup_iterations is None:
            config = replace(config, warmup_iterations=WARMUP_ITERATIONS)
        return source, config
    if spec.agent is None or config.teacher:
        advice = "only soccar's policies can be distilled" if spec.agent is None else "it would be a second teacher"
        raise ValueError(f"cannot start from {config.start_from}: {reason}, and {advice}")
    log.info("the weights of %s do not fit this policy, so it is distilled", config.start_from)
    iterations = DISTILL_ITERATIONS if config.distill_iterations is None else config.distill_iterations
    teacher = RunPlayer.of(config.start_from, source, "teacher")
    return None, replace(config, teacher=teacher, distill_iterations=iterations)


def _for_distilling(spec: PolicySpec) -> PolicySpec:
    """From RLGym's observation as it is, a network takes many times as long to learn the car's own axes."""
    assert spec.agent is not None
    assert spec.match is not None
    return replace(spec, features="ego") if can_pass_for_carl(spec.agent, spec.match) else spec


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Dropout and the user's code draw from the global generators. They are as they were afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[0] if torch.cuda.is_initialized() else []):
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
