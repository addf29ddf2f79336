"""`RecordMatches`: a wrapper that writes recordings for `carl-taichi view`."""

import atexit
import os
import threading
import warnings
from pathlib import Path
from typing import Any

from gymnasium.vector import VectorEnv, VectorWrapper

from carl_taichi.gymnasium.base import BatchedVectorEnv
from carl_taichi.replay.capture import AnyCapture, Capture, capture_of
from carl_taichi.replay.frames import frame_bytes
from carl_taichi.replay.poses import PoseRecording
from carl_taichi.replay.recording import MAX_UNPACKED_BYTES, Recording
from carl_taichi.util.checks import whole_number
from carl_taichi.util.files import AnyPath, as_path, check_writable

ARENA_ALLOWANCE_BYTES = 128 << 20


class RecordMatches(VectorWrapper):
    """Records `steps` steps of the chosen `matches` (the first four by default) into the file `path`.

    With `every`, a new recording begins every that many steps. `{step}` in the path becomes the step at which
    one began, and `every` needs it. `close` writes a recording that is still unfinished.
    """

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        path: AnyPath,
        matches: Any = None,
        *,
        steps: int = 4500,
        every: int | None = None,
    ) -> None:
        if not isinstance(inner := getattr(env, "unwrapped", env), BatchedVectorEnv):
            raise TypeError(
                f"env must be a SoccarVectorEnv or an ArticulatedVectorEnv, or wrap one, got {type(inner).__name__}"
            )
        super().__init__(env)
        self._source = inner.runner
        self._path, self._folder = as_path("path", path), Path.cwd()  # the program may leave that folder
        first = capture_of(self._source, "matches", matches)
        self._matches = first.matches
        term_bytes = first.rows_per_match * len(self._source.latest.term_names) * self._source.latest.terms.itemsize
        step_bytes = 2 * len(first.matches) * (frame_bytes(first.layout) + term_bytes)  # a reset adds a frame
        self._steps = whole_number("steps", steps, 1, (MAX_UNPACKED_BYTES - ARENA_ALLOWANCE_BYTES) // step_bytes)
        self._every = None if every is None else whole_number("every", every, steps, 2**62)
        if every is not None and "{step}" not in str(path):
            raise ValueError(
                f"with every, path must hold {{step}}, or each recording would replace the last; got {path}"
            )
        self._step = self._began = 0
        check_writable(self._destination())
        self._capture: AnyCapture | None = None
        self._writer: threading.Thread | None = None
        self._failure: Exception | None = None
        self._process_id = os.getpid()

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._capture is None and (self._step == 0 or (self._every and self._step % self._every == 0)):
            self._capture, self._began = capture_of(self._source, "matches", self._matches), self._step
            atexit.register(self._finish)  # for a program that never closes its environment
        if (capture := self._capture) is not None:
            capture.before_step()
        result = self.env.step(actions)
        self._step += 1
        if capture is not None:
            if isinstance(capture, Capture):
                latest = self._source.latest
                rewards = self.unwrapped.rewards_of_all_cars(result[1])  # type: ignore[attr-defined]
                capture.stepped(rewards, dict(zip(latest.term_names, latest.terms, strict=True)))
            else:
                capture.stepped(result[1])
            if self._step - self._began == self._steps:
                self._writer = threading.Thread(target=self._write, args=self._end_recording())
                self._writer.start()
        return result

    def close(self, **kwargs: Any) -> None:
        """Raises if the last recording could not be written. An earlier failure only warns, and training goes on."""
        try:
            self._finish()
        finally:
            super().close(**kwargs)

    def _destination(self) -> Path:
        return self._folder / str(self._path).replace("{step}", str(self._began))

    def _end_recording(self) -> tuple[Recording | PoseRecording, Path]:
        capture = self._capture
        assert capture is not None
        if failure := self._wait_for_writer():
            warnings.warn(f"a recording could not be written: {failure}", RuntimeWarning, stacklevel=3)
        self._capture = None
        atexit.unregister(self._finish)
        return capture.recording(capture.take()), self._destination()

    def _write(self, recording: Recording | PoseRecording, path: Path) -> None:
        try:
            recording.save(path)
        except (OSError, ValueError) as error:
            self._failure = error

    def _wait_for_writer(self) -> Exception | None:
        if self._writer is not None:
            self._writer.join()
        failure, self._writer, self._failure = self._failure, None, None
        return failure

    def _finish(self) -> None:
        if os.getpid() != self._process_id:
            return
        if self._capture is not None and self._step > self._began:
            self._write(*self._end_recording())
        if failure := self._wait_for_writer():
            raise failure
