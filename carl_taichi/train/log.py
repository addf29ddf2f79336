"""A run's progress: a line on stderr now and then, `progress.jsonl`, and TensorBoard."""

import importlib.util
import json
import math
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

SECONDS_BETWEEN_LINES = 10.0
SHOWN = {"reward/total": "reward a step", "reward/touch": "touches a step", "episode/return": "return"}


class Log:
    """Each entry is the mean of the iterations since the one before."""

    def __init__(self, folder: Path, steps: int, seconds: float) -> None:
        self._path = folder / "progress.jsonl"
        self._waiting: dict[str, list[float]] = defaultdict(list)
        self._written = self._now = steps, seconds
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
        if not self._path.exists():
            return
        with self._path.open("r+b") as file:
            kept = 0
            for line in file:
                try:
                    if not line.endswith(b"\n") or json.loads(line)["steps"] > steps:
                        break
                except (ValueError, KeyError, TypeError):
                    pass  # not ours to judge
                kept += len(line)
            file.truncate(kept)

    def add(self, steps: int, seconds: float, statistics: dict[str, float]) -> None:
        for name, value in statistics.items():
            self._waiting[name].append(value)
        self._now = steps, seconds
        if seconds - self._written[1] >= SECONDS_BETWEEN_LINES or not self.latest:
            self._write()

    def _write(self) -> None:
        (steps, seconds), means = self._now, {name: fmean(values) for name, values in self._waiting.items()}
        means["steps_per_second"] = (steps - self._written[0]) / (seconds - self._written[1])
        self._waiting.clear()
        self._written, self.latest = self._now, {"steps": steps, "seconds": seconds, **means}
        with self._path.open("a") as file:
            print(json.dumps(self.latest), file=file)
        if self._board is not None:
            for name, value in means.items():
                self._board.add_scalar(name, value, steps)
            self._board.flush()
        minutes, rest = divmod(math.floor(seconds), 60)
        shown = "".join(f", {label} {means[name]:.4g}" for name, label in SHOWN.items() if name in means)
        line = f"{minutes:3}:{rest:02}  {steps:,} steps, {means['steps_per_second']:,.0f} a second{shown}"
        print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._waiting:
            self._write()
        if self._board is not None:
            self._board.close()
