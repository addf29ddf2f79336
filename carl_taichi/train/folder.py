"""A run's folder: its lock, and the checkpoints, recordings, settings and log that go into it."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from carl_taichi.policy.checkpoint import Checkpoint, checkpoint_path, checkpoints_in, latest_in, parse, read_bytes
from carl_taichi.train.algorithm import Algorithm
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.group import ProcessGroup
from carl_taichi.train.log import LOG_FILE, Log
from carl_taichi.train.metrics import Metrics
from carl_taichi.train.players import players_of
from carl_taichi.train.resolve import resolved_earlier
from carl_taichi.train.stored import StoredConfig
from carl_taichi.util.files import check_writable, replacing
from carl_taichi.util.log import log

SETTINGS_FILE, CONFIG_COPY = "run-settings.toml", "run-config.py"
UNSAVED = ".unsaved"  # marks a log whose run has yet to write its first checkpoint
KEPT_APART = 1.25  # an earlier checkpoint stays if it has this many times the steps of the one before it


class RunFolder:
    """Only the first process touches it. The system frees its lock when that ends, however it ends."""

    def __init__(self, path: Path, group: ProcessGroup) -> None:
        self._path, self._group, self._lock = path, group, FileLock(path / ".lock", timeout=0)

    def __enter__(self) -> Self:
        if self._group.rank == 0:
            check_writable(checkpoint_path(self._path, 0))
            self._is_new = not self._path.exists()
            self._path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise ValueError(f"another run is training in {self._path}: stop it, or choose another") from None
            for half_written in self._path.glob(f".{'[0-9a-f]' * 12}.partial"):
                half_written.unlink()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._group.rank == 0:
            self._lock.release()
            if self._is_new and {each.name for each in self._path.glob("*")} <= {".lock"}:  # its config was refused
                shutil.rmtree(self._path, ignore_errors=True)

    def earlier_run(self, config: TrainConfig, *, resume: bool) -> Checkpoint | None:
        """`resume` on an empty folder starts afresh, so that one command serves a job that may be restarted."""
        latest = self._latest(resume) if self._group.rank == 0 else None
        data = self._group.from_leader(read_bytes(latest) if latest else None)
        earlier = None if data is None else parse(data, latest or "the leader's checkpoint", config)
        if latest:
            paths = checkpoints_in(self._path)
            for passed_over in paths[paths.index(latest) + 1 :]:  # they would be taken for the newest
                passed_over.replace(passed_over.with_suffix(".damaged"))
        return earlier

    @contextlib.contextmanager
    def writer(self, algorithm: Algorithm, earlier: Checkpoint | None) -> Iterator["RunWriter | None"]:
        if self._group.rank:
            yield None
        else:
            with contextlib.closing(RunWriter(self._path, algorithm, earlier)) as writer:
                yield writer

    def _latest(self, resume: bool) -> Path | None:
        folder = self._path
        if checkpoints_in(folder):
            if not resume:
                raise ValueError(f"{folder} already holds a run: add --resume to go on with it, or choose another")
            log.info("resuming %s", latest := latest_in(folder))
            return latest
        if (folder / LOG_FILE).exists() and not (folder / UNSAVED).exists():
            raise ValueError(f"{folder} holds a run's {LOG_FILE}, but no checkpoint: move it, or choose another folder")
        if resume:
            log.info("%s has no checkpoint: starting", folder)
        return None


class RunWriter:
    def __init__(self, folder: Path, algorithm: Algorithm, earlier: Checkpoint | None) -> None:
        self._folder, self._algorithm, config = folder, algorithm, algorithm.config
        self._stored, changes = StoredConfig.of(config, algorithm.policy.spec), {}
        self._undeleted: list[Path] = []
        if earlier is None:
            (folder / UNSAVED).touch()
            if (unsaved := folder / LOG_FILE).exists():
                unsaved.replace(folder / f"progress-unsaved-{time.time_ns()}.jsonl")
        else:
            changes = self._stored.changes_from(resolved_earlier(earlier, algorithm.group.device))
            for name, (old, new) in changes.items():
                log.info("changed %s: %s -> %s", name, *("none" if each is None else each for each in (old, new)))
        files = {SETTINGS_FILE: self._stored.as_toml()} | (
            {CONFIG_COPY: config.source.read_bytes()} if config.source else {}
        )
        files |= {each.stored_name: each.copy for each in players_of(config) if each.stored_name and each.copy}
        for name, content in files.items():
            with _writing(folder / name), replacing(folder / name) as file:
                file.write(content)
        self._log = Log(folder, algorithm.steps, algorithm.seconds, changes)

    def note(self, metrics: Metrics, seconds_left: float) -> None:
        with _writing(self._log.path):
            self._log.add(self._algorithm.steps, self._algorithm.seconds, metrics, seconds_left)

    def save(self) -> None:
        path = checkpoint_path(self._folder, self._algorithm.steps)
        with _writing(path):
            self._algorithm.checkpoint(self._stored).save(path)
        (self._folder / UNSAVED).unlink(missing_ok=True)
        outdated, self._undeleted = {*self._outdated(), *self._undeleted}, []
        for old in outdated:
            try:
                old.unlink(missing_ok=True)
                old.with_suffix(".npz").unlink(missing_ok=True)
            except PermissionError:  # Windows refuses while another program reads it, so the next save tries again
                self._undeleted.append(old)
        with _writing(path.with_suffix(".npz")):
            self._algorithm.env.recording(self._algorithm.policy).save(path.with_suffix(".npz"))

    def result(self) -> dict[str, Any]:
        path = checkpoint_path(self._folder, self._algorithm.steps)
        return {"checkpoint": str(path), "recording": str(path.with_suffix(".npz")), **self._log.latest}

    def close(self) -> None:
        with _writing(self._log.path):
            self._log.close()

    def _outdated(self) -> list[Path]:
        paths = checkpoints_in(self._folder)
        if count := self._algorithm.config.keep_checkpoints:
            return paths[:-count]
        if len(paths) < 3:
            return []
        kept, previous = (int(path.stem.removeprefix("step-")) for path in paths[-3:-1])
        return [paths[-2]] if previous < KEPT_APART * kept else []


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    """A full disk's error names no file."""
    try:
        yield
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}. Earlier checkpoints stand") from error
