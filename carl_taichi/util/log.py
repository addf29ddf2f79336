"""The package's logger, `carl_taichi`. It writes to stderr until an application gives it other handlers."""

import logging
import sys

from carl_taichi.util.text import printable


class _Stderr(logging.Handler):
    """Looks `sys.stderr` up for each message, since notebooks and tests replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(printable(self.format(record)), file=sys.stderr, flush=True)
        except OSError:  # the terminal is gone, and the work goes on
            self.handleError(record)


log = logging.getLogger("carl_taichi")
log.addHandler(_Stderr())
log.setLevel(logging.INFO)
log.propagate = False
