"""A run's folder: its lock, and the checkpoints, recordings and log that go into it."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from carl_taichi.train.algorithm import Algorithm
from carl_taichi.train.checkpoint import Checkpoint, checkpoint_path, checkpoints_in
from carl_taichi.train.log import Log
from carl_taichi.train.tasks import task_named
from carl_taichi.util.files import check_writable, replacing

KEPT_APART = 1.25  # an earlier checkpoint stays if it has this many times the steps of the one kept before it


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """The system frees the lock when the process ends, however it ends."""
    check_writable(checkpoint_path(folder, 0))
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise ValueError(f"another run is training in {folder}: stop it, or choose another folder") from None
        for half_written in folder.glob(f".{'[0-9a-f]' * 12}.partial"):
            half_written.unlink()
        try:
            yield
        finally:
            if is_new and [each.name for each in folder.glob("*")] == [".lock"]:  # its settings were refused
                shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    """A full disk's error names no file."""
    try:
        yield
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}. Earlier checkpoints stand") from error


class RunWriter:
    """`options` are those of the task's environment."""

    def __init__(self, folder: Path, algorithm: Algorithm, steps: int, seconds: float, options: dict[str, Any]) -> None:
        self._folder, self._algorithm, self._options = folder, algorithm, options
        self._now, self._kept_steps = (steps, seconds), steps
        self._passing: list[Path] = []  # the last checkpoints, which are not to stay
        self._log = Log(folder, steps, seconds)

    def note(self, steps: int, seconds: float, statistics: dict[str, float], seconds_left: float) -> None:
        self._now = steps, seconds
        with _writing(self._log.path):
            self._log.add(steps, seconds, statistics, seconds_left)

    def save(self) -> None:
        (steps, seconds), algorithm = self._now, self._algorithm
        path, adam = checkpoint_path(self._folder, steps), algorithm.optimizer.state_dict()["state"]
        with _writing(path):
            Checkpoint(algorithm.policy, steps, seconds, adam, algorithm.state_dict()).save(path)
        for old in self._outdated_by(path, steps):
            old.unlink(missing_ok=True)
            old.with_suffix(".npz").unlink(missing_ok=True)
        self._record(path.with_suffix(".npz"), steps)

    def result(self) -> dict[str, Any]:
        path = checkpoint_path(self._folder, self._now[0])
        recording = str(path.with_suffix(".npz")) if path.with_suffix(".npz").exists() else None
        return {"checkpoint": str(path), "recording": recording, **self._log.latest}

    def close(self) -> None:
        with _writing(self._log.path):
            self._log.close()

    def _outdated_by(self, newest: Path, steps: int) -> list[Path]:
        if count := self._algorithm.settings.keep_checkpoints:
            return checkpoints_in(self._folder)[:-count]
        outdated, self._passing = self._passing, [newest]
        if steps >= KEPT_APART * self._kept_steps:
            self._kept_steps, self._passing = steps, []
        return outdated

    def _record(self, path: Path, seed: int) -> None:
        """By way of another folder, since a recorder would read `{step}` in this one's name."""
        policy = self._algorithm.policy.eval()
        task = task_named(policy.settings.task)
        with _writing(path), tempfile.TemporaryDirectory() as scratch:
            try:
                task.record(policy, made := Path(scratch, path.name), seed=seed, **self._options)
            except (ValueError, TypeError, IndexError, RuntimeError) as error:  # the user's code may fit one batch only
                print(f"carl_taichi: no recording was made, of a batch of one: {error}", file=sys.stderr)
                return
            with replacing(path) as file:
                file.write(made.read_bytes())
