"""`train`: a run, from its config to its last checkpoint."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from carl_taichi.policy.checkpoint import load_policy
from carl_taichi.policy.policy import Policy
from carl_taichi.policy.wrapped import wrap_policy
from carl_taichi.state.tensors import choose_device
from carl_taichi.train.algorithm import Algorithm
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.folder import RunFolder, RunWriter
from carl_taichi.train.group import claim_gpu, joined
from carl_taichi.train.health import FaultWatch, check_finite
from carl_taichi.train.start import prepared
from carl_taichi.util.checks import finite_number, switch
from carl_taichi.util.files import AnyPath, as_path

__all__ = ["Policy", "load_policy", "train", "wrap_policy"]

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
FEWEST_RECORDED_STEPS = 16


@dataclass(frozen=True)
class RunLimits:
    """They count from this start."""

    steps: float | None
    minutes: float | None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit not in (None, math.inf) and finite_number(name, limit) <= 0:
                raise ValueError(f"{name} must be above 0, got {limit}")

    def seconds_left(self, steps: int, seconds: float) -> float:
        by_steps = ((self.steps or math.inf) - steps) * seconds / steps
        return max(0.0, min(60 * (self.minutes or math.inf) - seconds, by_steps))


def train(
    config: TrainConfig, out: AnyPath, *, steps: float | None = None, minutes: float | None = None, resume: bool = False
) -> dict[str, Any]:
    """Trains into the folder `out`, for `steps` more steps or `minutes`, or until Ctrl-C.

    Gives the last entry of the log, with "checkpoint", "recording" and "interrupted". Under torchrun, only the first
    process has more than the last.
    """
    if not isinstance(config, TrainConfig):
        raise TypeError(f"config must be a TrainConfig, got {type(config).__name__}")
    limits, out = RunLimits(steps, minutes), as_path("out", out)
    claim_gpu()
    with joined(choose_device(config.device or "auto")) as group, RunFolder(out, group) as folder:
        earlier = folder.earlier_run(config, resume=switch("resume", resume))
        with prepared(config, out, group, earlier) as algorithm, folder.writer(algorithm, earlier) as writer:
            interrupted = _iterate(algorithm, limits, writer)
        return (writer.result() if writer else {}) | {"interrupted": interrupted}


def _iterate(algorithm: Algorithm, limits: RunLimits, writer: RunWriter | None) -> bool:
    """Gives whether a signal ended it."""
    group, config = algorithm.group, algorithm.config
    faults = FaultWatch(config.matches * group.size)
    first_steps, first_seconds = algorithm.steps, algorithm.seconds
    began, saved_at = time.monotonic(), 0.0
    with _stop_requests() as requests:
        while True:
            metrics = algorithm.iterate()
            check_finite(values := metrics.values(), algorithm.policy)
            algorithm.seconds = first_seconds + (seconds := time.monotonic() - began)
            seconds_left = limits.seconds_left(algorithm.steps - first_steps, seconds)
            is_stopped = group.any(bool(requests))
            is_over, has_failed = is_stopped or group.any(seconds_left == 0), True
            try:
                if writer:
                    writer.note(metrics, seconds_left)
                faults.check(values)
                for callback in config.callbacks or ():
                    callback({"steps": algorithm.steps, "seconds": algorithm.seconds, **values})
                if is_over:
                    algorithm.play(FEWEST_RECORDED_STEPS - algorithm.env.steps_taken)
                has_failed = False
            finally:  # a callback's mistake must not cost the work since the last checkpoint
                if writer and (is_over or has_failed or seconds - saved_at >= config.save_seconds):
                    writer.save()
                    saved_at = seconds
            if is_over:
                return is_stopped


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
