"""`train`: a run, from its settings to its last checkpoint."""

import contextlib
import ctypes
import dataclasses
import math
import platform
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from carl_taichi.runtime.runtime import available_cores, usable_threads
from carl_taichi.state.tensors import choose_device
from carl_taichi.train.algorithm import Algorithm, algorithm_named
from carl_taichi.train.checkpoint import Checkpoint, blamed, checkpoints_in, latest_in, load_policy, parse, read_bytes
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.group import Group, claim_gpu, joined
from carl_taichi.train.policy import Policy
from carl_taichi.train.resolve import fitted, settings_of
from carl_taichi.train.settings import Settings
from carl_taichi.train.tasks import task_named
from carl_taichi.train.writer import RunWriter, claimed
from carl_taichi.util.checks import finite_number, switch
from carl_taichi.util.files import AnyPath, as_path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's names
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@dataclasses.dataclass(frozen=True)
class RunLimits:
    """They count from this start."""

    steps: float
    minutes: float

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit != math.inf and finite_number(name, limit) <= 0:
                raise ValueError(f"{name} must be above 0, got {limit}")

    def seconds_left(self, steps: int, seconds: float) -> float:
        return max(0.0, min(60 * self.minutes - seconds, (self.steps - steps) * seconds / steps))


def train(
    config: TrainConfig, out: AnyPath, *, steps: float | None = None, minutes: float | None = None, resume: bool = False
) -> dict[str, Any]:
    """Trains into the folder `out`, for `steps` more steps or `minutes`, or until Ctrl-C.

    Gives the last entry of the log, with "checkpoint", "recording" and "interrupted". Under torchrun, only the first
    process has more than the last.
    """
    if not isinstance(config, TrainConfig):
        raise TypeError(f"config must be a TrainConfig, got {type(config).__name__}")
    folder, limits = as_path("out", out), RunLimits(*(math.inf if each is None else each for each in (steps, minutes)))
    claim_gpu()
    keep_freed_memory()
    with _memory_errors(), joined(choose_device(config.device)) as group, contextlib.ExitStack() as stack:
        if group.rank == 0:
            stack.enter_context(claimed(folder))
        earlier = _earlier(folder, switch("resume", resume), config, group)
        begun = (earlier.steps, earlier.seconds) if earlier else (0, 0.0)
        source = earlier.policy if earlier else None
        if source is None and config.start_from is not None:
            source = load_policy(config.start_from, config=config)
        settings = settings_of(config, group.device, earlier or source)

        threads = max(1, available_cores() // group.on_this_machine) if config.threads is None else config.threads
        seed = int(np.random.SeedSequence([settings.seed, group.rank, begun[0]]).generate_state(1)[0])
        options = {"device": group.device, "num_threads": threads, **settings.env}
        env = stack.enter_context(
            contextlib.closing(task_named(settings.task).make_env(settings, seed=seed, **options))
        )
        torch.set_num_threads(usable_threads(threads))
        policy = new_policy(fitted(settings, env, source), source).to(env.device)
        algorithm = algorithm_named(settings.algorithm)(env, policy, policy.settings, group, seed)
        if earlier:
            algorithm.optimizer.load_state_dict(algorithm.optimizer.state_dict() | {"state": earlier.adam})
            with blamed("cannot resume the run, since its checkpoint is damaged"):
                algorithm.load_state_dict(earlier.algorithm)

        if group.rank:
            return {"interrupted": _iterate(algorithm, config, limits, begun, None)}
        with contextlib.closing(RunWriter(folder, algorithm, *begun, options)) as writer:
            interrupted = _iterate(algorithm, config, limits, begun, writer)
        return writer.result() | {"interrupted": interrupted}


def new_policy(settings: Settings, source: Policy | None = None) -> Policy:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        policy = Policy(settings)
    if source is not None:
        policy.load_state_dict(source.state_dict())
    return policy


def keep_freed_memory() -> None:
    """glibc would hand each minibatch's tensors back to the system, and then fault their pages in again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)


def _earlier(folder: Path, resume: bool, config: TrainConfig, group: Group) -> Checkpoint | None:
    """`--resume` on an empty folder starts afresh, so that one command serves a job that may be restarted."""
    latest = None
    if group.rank == 0 and resume:
        latest = latest_in(folder)
        print(f"resuming {latest}" if latest else f"{folder} has no checkpoint: starting", file=sys.stderr)
    elif group.rank == 0 and checkpoints_in(folder):
        raise ValueError(f"{folder} already holds a run: add --resume to go on with it, or choose another")
    data = group.from_leader(read_bytes(latest) if latest else b"")
    earlier = parse(data, latest or "the leader's checkpoint", config) if data or latest else None
    if latest:
        paths = checkpoints_in(folder)
        for passed_over in paths[paths.index(latest) + 1 :]:  # they would be taken for the newest
            passed_over.replace(passed_over.with_suffix(".damaged"))
    return earlier


def _iterate(
    algorithm: Algorithm, config: TrainConfig, limits: RunLimits, begun: tuple[int, float], writer: RunWriter | None
) -> bool:
    """Gives whether a signal ended it."""
    group, settings = algorithm.group, algorithm.settings
    steps, began, saved_at = 0, time.monotonic(), 0.0
    with _stop_requests() as requests:
        while True:
            algorithm.schedule(begun[0] + steps)
            statistics = algorithm.iterate(begun[0] + steps)
            if not all(map(math.isfinite, statistics.values())) or not _is_finite(algorithm.policy):
                raise ValueError("training has diverged, and its last checkpoint stands: try a lower --learning-rate")
            steps, seconds = steps + algorithm.steps_per_iteration * group.size, time.monotonic() - began
            now, left = (begun[0] + steps, begun[1] + seconds), limits.seconds_left(steps, seconds)
            stopped = group.any(bool(requests))
            over, failed = stopped or group.any(left == 0), True
            try:
                if writer:
                    writer.note(*now, statistics, left)
                for callback in config.callbacks:
                    callback({"steps": now[0], "seconds": now[1], **statistics})
                failed = False
            finally:  # a callback's mistake must not cost the work since the last checkpoint
                if writer and (over or failed or seconds - saved_at >= settings.save_seconds):
                    writer.save()
                    saved_at = seconds
            if over:
                return stopped


def _is_finite(policy: Policy) -> bool:
    return bool(torch.cat([each.flatten().float() for each in policy.state_dict().values()]).isfinite().all())


@contextlib.contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """The signals are put off until the iteration is over and saved. Under nohup, a hangup stays ignored."""
    requests: list[int] = []
    kinds = [kind for kind in STOP_SIGNALS if kind.name != "SIGHUP" or signal.getsignal(kind) != signal.SIG_IGN]
    before = {
        kind: signal.signal(kind, lambda number, frame: requests.append(number))
        for kind in (kinds if threading.current_thread() is threading.main_thread() else ())
    }
    try:
        yield requests
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)


@contextlib.contextmanager
def _memory_errors() -> Iterator[None]:
    """On a CPU, torch has no class for them."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error)):
            raise
        raise MemoryError("out of memory: try fewer --matches, a shorter --rollout or a smaller --width") from error
