"""Work for the kernel cache that a forked copy of this process does, on Linux. Its failure costs time, and no more."""

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable


class Fork:
    """The copy is silent, and ends with the job, after `timeout_s`, or when this process exits."""

    def __init__(self, job: Callable[[], object], timeout_s: int) -> None:
        self._process_id: int | None = None
        with contextlib.suppress(OSError), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of other threads' locks, none of which a job needs
            self._process_id = os.fork()
        if self._process_id == 0:
            try:
                _detach(timeout_s)
                job()
            finally:
                os._exit(0)
        atexit.register(self._stop)

    def wait(self) -> None:
        if self._process_id is not None:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._process_id, 0)
        self._process_id = None
        atexit.unregister(self._stop)

    def _stop(self) -> None:
        with contextlib.suppress(OSError):
            if self._process_id is not None and os.waitpid(self._process_id, os.WNOHANG) == (0, 0):
                os.kill(self._process_id, signal.SIGKILL)
                os.waitpid(self._process_id, 0)


def _detach(timeout_s: int) -> None:
    """From the application's handlers, finalisers, pipes and sockets."""
    gc.disable()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    signal.alarm(timeout_s)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        os.dup2(nowhere, descriptor)
    sys.stdout = sys.stderr = io.StringIO()  # a notebook's have threads behind them
