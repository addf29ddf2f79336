"""A run's progress: a line on stderr now and then, `progress.jsonl`, and TensorBoard."""

import contextlib
import importlib.util
import json
import math
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

SECONDS_BETWEEN_LINES = 10.0
SHOWN = {
    "episode/return": "return {:.4g}",
    "episode/success": "{:.0%} succeed",
    "game/touches_per_minute": "a minute {:.1f} touches",
    "game/goals_per_minute": "{:.2f} goals",
    "league/rating": "rating {:.0f}",
}


class Log:
    """Each entry is the mean of the iterations since the one before."""

    def __init__(self, folder: Path, steps: int, seconds: float) -> None:
        self.path = folder / "progress.jsonl"
        self._waiting: dict[str, list[float]] = defaultdict(list)
        self._written = self._now = steps, seconds
        self._seconds_left = math.inf
        self.latest: dict[str, float] = {}
        self._board: Any = None
        self._forget_after(steps)
        if importlib.util.find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(str(folder.absolute()), purge_step=steps + 1)
        else:
            print("carl_taichi: for TensorBoard's charts, pip install tensorboard", file=sys.stderr)

    def _forget_after(self, steps: int) -> None:
        """A killed run has logged past its last checkpoint, and perhaps half a line."""
        if not self.path.exists():
            return
        with self.path.open("r+b") as file:
            kept = 0
            for line in file:
                try:
                    if not line.endswith(b"\n") or json.loads(line)["steps"] > steps:
                        break
                except (ValueError, KeyError, TypeError):
                    pass  # not ours to judge
                kept += len(line)
            file.truncate(kept)

    def add(self, steps: int, seconds: float, statistics: dict[str, float], seconds_left: float) -> None:
        for name, value in statistics.items():
            self._waiting[name].append(value)
        self._now, self._seconds_left = (steps, seconds), seconds_left
        if seconds - self._written[1] >= SECONDS_BETWEEN_LINES or not self.latest:
            self._write()

    def _write(self) -> None:
        (steps, seconds), means = self._now, {name: fmean(values) for name, values in self._waiting.items()}
        means["steps_per_second"] = (steps - self._written[0]) / (seconds - self._written[1])
        self._waiting.clear()
        self._written, self.latest = self._now, {"steps": steps, "seconds": seconds, **means}
        with self.path.open("a") as file:
            print(json.dumps(self.latest), file=file)
        if self._board is not None:
            for name, value in means.items():
                self._board.add_scalar(name, value, steps)
            self._board.flush()
        parts = [f"{_clock(seconds):>6}  {steps:,} steps", f"{means['steps_per_second']:,.0f} a second"]
        parts += [form.format(means[name]) for name, form in SHOWN.items() if name in means]
        parts += [f"{_clock(self._seconds_left)} left"] if self._seconds_left < math.inf else []
        with contextlib.suppress(OSError):  # the terminal may be gone
            print(", ".join(parts), file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._waiting:
            self._write()
        if self._board is not None:
            self._board.close()


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
