"""A run's progress: a line on stderr now and then, `progress.jsonl`, and TensorBoard."""

import importlib.util
import json
import math
from pathlib import Path
from typing import Any

from carl_taichi.train.metrics import Metrics
from carl_taichi.util.log import log

LOG_FILE = "progress.jsonl"
SECONDS_BETWEEN_LINES = 10.0
LONGEST_SETTLING_SECONDS = 60.0
SHOWN = {
    "episode/return": "return {:.4g}",
    "episode/success": "{:.0%} succeed",
    "game/touches_per_minute": "a minute {:.1f} touches",
    "game/goals_per_minute": "{:.2f} goals",
    "league/rating": "rating {:.0f}",
}


class Log:
    """Each entry covers the iterations since the one before.

    A resumed run has new matches, whose first seconds and first episodes are not typical. So its first entry waits
    until they have settled, and it has the settings that `changed`.
    """

    def __init__(self, folder: Path, steps: int, seconds: float, changed: dict[str, Any]) -> None:
        self.path, self._waiting = folder / LOG_FILE, Metrics()
        self._is_resumed, self._changed = steps > 0, changed
        self._written = self._now = steps, seconds
        self._seconds_left = math.inf
        self.latest: dict[str, Any] = {}
        self._board: Any = None
        self._forget_after(steps)
        if importlib.util.find_spec("tensorboard"):
            from carl_taichi.train.board import Board

            self._board = Board(folder, steps + 1)
        else:
            log.info("carl_taichi: for TensorBoard's charts, pip install tensorboard")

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

    def add(self, steps: int, seconds: float, metrics: Metrics, seconds_left: float) -> None:
        self._waiting.merge(metrics)
        self._now, self._seconds_left, waited = (steps, seconds), seconds_left, seconds - self._written[1]
        if self.latest:
            is_due = waited >= SECONDS_BETWEEN_LINES
        else:
            is_due = not self._is_resumed or metrics.is_settled or waited >= LONGEST_SETTLING_SECONDS
        if is_due:
            self._write()

    def _write(self) -> None:
        (steps, seconds), means = self._now, self._waiting.values()
        if self._is_resumed and not self._waiting.is_settled:
            means = {name: each for name, each in means.items() if not name.startswith("episode/")}
        means["steps_per_second"] = (steps - self._written[0]) / (seconds - self._written[1])
        changed: dict[str, Any] = {"changed": self._changed} if self._changed else {}
        changed |= {"resumed": True} if self._is_resumed and not self.latest else {}
        self._written, self.latest = self._now, {"steps": steps, "seconds": seconds, **means, **changed}
        self._waiting, self._changed = Metrics(), {}
        with self.path.open("a") as file:
            print(json.dumps(self.latest), file=file)
        if self._board is not None:
            self._board.add(steps, means)
        parts = [f"{_clock(seconds):>6}  {steps:,} steps", f"{means['steps_per_second']:,.0f} a second"]
        parts += [form.format(means[name]) for name, form in SHOWN.items() if name in means]
        parts += [f"{faults:,.0f} faults"] if (faults := means.get("physics/faults")) else []
        parts += [f"{_clock(self._seconds_left)} left"] if self._seconds_left < math.inf else []
        log.info("%s", ", ".join(parts))

    def close(self) -> None:
        if self._waiting.totals:
            self._write()


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
