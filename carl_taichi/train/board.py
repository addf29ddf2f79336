"""TensorBoard's file of a run. torch's writer refuses a folder whose name is not UTF-8, and fails in another thread."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from carl_taichi.util.log import log
from carl_taichi.util.text import printable


class Board:
    """TensorBoard forgets what earlier starts logged from `first_step` on."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self._path, self._has_failed = folder / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}", False
        self._write(Event(file_version="brain.Event:2"))
        self._write(Event(step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=printable(name), simple_value=value) for name, value in scalars.items()]
        self._write(Event(step=step, summary=Summary(value=values)))

    def _write(self, event: Event) -> None:
        if self._has_failed:  # nothing after half a record could be read
            return
        event.wall_time = time.time()
        try:
            with self._path.open("ab") as file:
                RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            self._has_failed = True
            log.warning("carl_taichi: cannot write %s: %s. Its charts end here", self._path, error.strerror)
