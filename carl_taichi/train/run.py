"""A training run: PPO until its time is up, with checkpoints, recordings and a log in one folder."""

import contextlib
import dataclasses
import math
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from carl_taichi.config.training import SHAPING_THE_POLICY, Settings
from carl_taichi.core.files import check_writable
from carl_taichi.core.runtime import available_cores, usable_threads
from carl_taichi.state.tensors import choose_device
from carl_taichi.train.checkpoint import Checkpoint, checkpoint_path, latest_in, parse, read_bytes
from carl_taichi.train.group import Group, claim_gpu, joined
from carl_taichi.train.log import Log
from carl_taichi.train.ppo import PPO
from carl_taichi.train.tasks import task_named

KEPT_APART = 1.25  # an earlier checkpoint stays if it has this many times the steps of the one kept before it


@dataclasses.dataclass(frozen=True)
class Plan:
    """What one start of a run is to do. Its limits count from that start."""

    folder: Path
    resume: bool = False
    minutes: float = math.inf
    steps: float = math.inf
    save_seconds: float = 60.0


def train(plan: Plan, chosen: dict[str, Any], **options: Any) -> dict[str, Any] | None:
    """`chosen` holds the settings that the user gave, and `options` the engine's. Only the leader has a result."""
    claim_gpu()
    with joined(choose_device(options["device"])) as group:
        earlier = _earlier(plan, group)
        settings = _settings(chosen, earlier, group.device)
        steps, seconds = (earlier.steps, earlier.seconds) if earlier else (0, 0.0)
        seed = int(np.random.SeedSequence([settings.seed, group.rank, steps]).generate_state(1)[0])
        options["num_threads"] = options["num_threads"] or max(1, available_cores() // group.on_this_machine)
        torch.set_num_threads(usable_threads(options["num_threads"]))
        with contextlib.closing(task_named(settings.task).make_env(settings, seed=seed, **options)) as env:
            ppo = PPO(env, settings, group, seed)
            if earlier:
                ppo.policy.load_state_dict(earlier.policy.state_dict())
                ppo.optimizer.load_state_dict(ppo.optimizer.state_dict() | {"state": earlier.adam})
            keeper = Keeper(plan.folder, ppo, steps, seconds, options) if group.rank == 0 else None
            stopped = _iterate(plan, ppo, keeper)
            return keeper.result() | {"interrupted": stopped} if keeper else None


def _earlier(plan: Plan, group: Group) -> Checkpoint | None:
    """`--resume` on an empty folder starts afresh, so that one command serves a job that may be restarted."""
    latest = None
    if group.rank == 0:
        check_writable(checkpoint_path(plan.folder, 0))
        if (latest := latest_in(plan.folder)) and not plan.resume:
            raise ValueError(f"{plan.folder} already holds a run: add --resume to go on with it, or choose another")
        if plan.resume:
            print(f"resuming {latest}" if latest else f"{plan.folder} has no checkpoint: starting", file=sys.stderr)
    data = group.from_leader(read_bytes(latest) if latest else b"")
    return parse(data, latest or "the leader's checkpoint") if data or latest else None


def _settings(chosen: dict[str, Any], earlier: Checkpoint | None, device: str) -> Settings:
    if earlier is None:
        return Settings(**task_named(chosen.get("task", Settings.task)).defaults(device) | chosen)
    for name in SHAPING_THE_POLICY:
        if chosen.get(name, saved := getattr(earlier.policy.settings, name)) != saved:
            raise ValueError(f"{name} must stay {saved!r} when this run is resumed, got {chosen[name]!r}")
    return dataclasses.replace(earlier.policy.settings, **chosen)


def _iterate(plan: Plan, ppo: PPO, keeper: "Keeper | None") -> bool:
    """Gives whether a signal ended it."""
    steps_at_a_time = ppo.settings.rollout * ppo.env.num_envs * ppo.group.size
    steps, began = 0, time.monotonic()
    saved_at = began
    with _stop_requests() as requests:
        while True:
            statistics = ppo.iterate()
            if not torch.nn.utils.parameters_to_vector(ppo.policy.parameters()).isfinite().all():
                raise ValueError("training has diverged, and its last checkpoint stands: try a lower --learning-rate")
            steps, now = steps + steps_at_a_time, time.monotonic()
            stopped = ppo.group.any(bool(requests))
            over = stopped or ppo.group.any(steps >= plan.steps or now - began >= 60 * plan.minutes)
            if keeper:
                keeper.note(steps, now - began, statistics)
                if over or now - saved_at >= plan.save_seconds:
                    keeper.save()
                    saved_at = now
            if over:
                return stopped


@contextlib.contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM are put off until the iteration is over and saved."""
    requests: list[int] = []
    before = {
        kind: signal.signal(kind, lambda number, frame: requests.append(number))
        for kind in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield requests
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)


class Keeper:
    """Writes the run's folder."""

    def __init__(self, folder: Path, ppo: PPO, steps: int, seconds: float, options: dict[str, Any]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._ppo, self._options = folder, ppo, options
        self._start = self._now = steps, seconds
        self._log = Log(folder, steps, seconds)
        self._kept_steps = steps
        self._passing: Path | None = None  # the last checkpoint, if the next one is to replace it

    def note(self, steps: int, seconds: float, statistics: dict[str, float]) -> None:
        self._now = self._start[0] + steps, self._start[1] + seconds
        self._log.add(*self._now, statistics)

    def save(self) -> None:
        (steps, seconds), policy = self._now, self._ppo.policy
        path = checkpoint_path(self._folder, steps)
        Checkpoint(policy, steps, seconds, self._ppo.optimizer.state_dict()["state"]).save(path)
        policy.task.record(policy, path.with_suffix(".npz"), seed=steps, **self._options)
        if self._passing is not None:
            self._passing.unlink(missing_ok=True)
            self._passing.with_suffix(".npz").unlink(missing_ok=True)
        self._passing = path
        if steps >= KEPT_APART * self._kept_steps:
            self._kept_steps, self._passing = steps, None

    def result(self) -> dict[str, Any]:
        self._log.close()
        path = checkpoint_path(self._folder, self._now[0])
        return {"checkpoint": str(path), "recording": str(path.with_suffix(".npz")), **self._log.latest}
