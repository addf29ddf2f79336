"""The simulator's end of a viewer that runs in another process. `process.py` is the other end.

Only these two exchange pickles, over their own pipes. `multiprocessing` is not used, because it would run the
user's main module again.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import weakref
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.articulated.model import Model
from carl_taichi.meshes.arena import Arena
from carl_taichi.replay.frames import Frames

MOST_WAITING_MESSAGES = 200  # ten seconds' worth, which covers the viewer's start
_OWN_PROCESS_GROUP = 0
if sys.platform == "win32":
    _OWN_PROCESS_GROUP = subprocess.CREATE_NEW_PROCESS_GROUP
Pictures = dict[int, list[NDArray[np.uint8]]]  # by match, then by car


@dataclass(frozen=True)
class Setup:
    """The first message."""

    settings: dict[str, Any]
    stage: Arena | Model
    camera: str
    size: tuple[int, int]
    visible: bool


@dataclass(frozen=True)
class Update:
    matches: dict[int, Frames]
    follows_gap: bool
    wants_pictures: bool


def python_command(module: str) -> dict[str, Any]:
    """Arguments for `subprocess` that run a module of this same installation."""
    search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    return {"args": [sys.executable, "-P", "-m", module], "env": {**os.environ, "PYTHONPATH": search_path}}


class RemoteViewer:
    def __init__(self, setup: Setup) -> None:
        # In a session of its own, or on Windows a process group, Ctrl-C reaches only the program that the user started.
        self._process = subprocess.Popen(
            **python_command("carl_taichi.viewer.process"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=_OWN_PROCESS_GROUP,
        )
        self._outbox: queue.SimpleQueue[Setup | Update | None] = queue.SimpleQueue()
        self._outbox.put(setup)
        self._dropped, self._awaited, self._failure = False, 0, ""
        threading.Thread(target=_send_all, args=(self._outbox, self._process.stdin), daemon=True).start()
        self.close = weakref.finalize(self, _stop, self._process, self._outbox, os.getpid())

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def post(self, matches: dict[int, Frames]) -> None:
        """Never waits: if the viewer does not keep up, the frames are dropped."""
        if self._outbox.qsize() >= MOST_WAITING_MESSAGES:
            self._dropped = True
        else:
            self._put(matches, wants_pictures=False)

    def draw(self, matches: dict[int, Frames]) -> Pictures:
        """Each match at its latest frame."""
        answer: Pictures | str = self._failure
        if not self._failure:
            self._put(matches, wants_pictures=True)
            self._awaited += 1
        while self._awaited and not self._failure:  # more than one, if the last wait was interrupted
            answer = self._receive()
            self._awaited -= 1
            self._failure = answer if isinstance(answer, str) else ""
        if isinstance(answer, str):
            raise RuntimeError(f"cannot render: {answer}")
        return answer

    def _put(self, matches: dict[int, Frames], wants_pictures: bool) -> None:
        self._outbox.put(Update(matches, self._dropped, wants_pictures))
        self._dropped = False

    def _receive(self) -> Pictures | str:
        assert self._process.stdout is not None
        try:
            return pickle.load(self._process.stdout)
        except (EOFError, ValueError, pickle.UnpicklingError):
            return "the viewer's process has ended"


def _send_all(outbox: "queue.SimpleQueue[Any]", pipe: IO[bytes]) -> None:
    with contextlib.suppress(OSError), pipe:
        while (message := outbox.get()) is not None:
            pipe.write(pickle.dumps(message))
            pipe.flush()


def _stop(process: "subprocess.Popen[bytes]", outbox: "queue.SimpleQueue[Any]", owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child, on its way out
        outbox.put(None)
        process.kill()  # it holds nothing that could be lost, and may be hung
        process.wait()
        assert process.stdout is not None
        process.stdout.close()
