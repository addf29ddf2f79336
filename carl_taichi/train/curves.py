"""Learning curves: reads runs' logs, and draws them side by side."""

import json
import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from carl_taichi.util.files import AnyPath, as_path, replacing
from carl_taichi.util.log import log as logger
from carl_taichi.util.text import printable

MAX_LOG_BYTES = 1 << 30  # four months of training
MOST_PANELS, MOST_RUNS = 120, 40
PANEL_INCHES = (3.4, 2.2)
GROUPS = (
    "benchmark",
    "league",
    "game",
    "episode",
    "reward",
    "physics",
)  # these come first, and the optimiser's figures after them
MOST_MARKED_POINTS = 20
# For the Chinese, Japanese and Korean that matplotlib's own font lacks: Windows', macOS's and Linux's.
CJK_FONTS = ("Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS", "Noto Sans CJK JP", "WenQuanYi Zen Hei")

Curves = dict[str, list[tuple[float, float]]]


def log_of(run: AnyPath) -> Path:
    path = as_path("run", run)
    if not (log := path / "progress.jsonl" if path.is_dir() else path).is_file():
        raise ValueError(
            f"cannot open {run}: {'it holds no progress.jsonl' if path.is_dir() else 'there is no such run'}"
        )
    return log


def read_curves(log: Path, axis: str) -> Curves:
    """Each figure's points, against "steps" or "minutes". A line that is no entry is passed over, and counted."""
    if log.stat().st_size > MAX_LOG_BYTES:
        raise ValueError(f"cannot open {log}: a log takes at most {MAX_LOG_BYTES >> 30} GiB")
    curves: Curves = defaultdict(list)
    unread = []
    with log.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            try:
                entry = {name: float(value) for name, value in json.loads(line).items() if type(value) in (int, float)}
                steps, seconds = entry.pop("steps"), entry.pop("seconds")
            except (ValueError, KeyError, AttributeError, OverflowError, RecursionError):
                unread += [number] * bool(line.strip())
                continue
            for name, value in entry.items():
                curves[name].append((steps if axis == "steps" else seconds / 60, value))
    if not curves:
        raise ValueError(f"cannot open {log}: it holds no entries, which are lines of JSON in UTF-8")
    if unread:
        logger.warning("carl_taichi: %s: passing over %d unreadable lines, from %d", log, len(unread), unread[0])
    return curves


def draw(runs: Mapping[str, Curves], path: Path, axis: str, wanted: Sequence[str]) -> list[str]:
    """Gives the figures that it drew: those whose names hold any of `wanted`."""
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names
    from matplotlib.lines import Line2D
    from matplotlib.ticker import EngFormatter

    logged = sorted({name for curves in runs.values() for name in curves}, key=_place)
    if not (names := [name for name in logged if any(text in name for text in wanted)]):
        raise ValueError(f"no figure's name holds {' or '.join(map(repr, wanted))}: they are {', '.join(logged)}")
    if len(names) > MOST_PANELS or len(runs) > MOST_RUNS:
        raise ValueError(f"a chart has room for {MOST_RUNS} runs and {MOST_PANELS} figures: choose some with --only")
    columns = math.ceil(math.sqrt(len(names)))
    rows, (width, height) = math.ceil(len(names) / columns), PANEL_INCHES
    chart = Figure(figsize=(width * max(2, columns), height * rows + 0.6 + 0.1 * len(runs)), layout="constrained")
    fonts = ["sans-serif", *sorted({*CJK_FONTS} & {*get_font_names()})]
    styles: list[dict[str, Any]] = [
        {"color": f"C{run % 10}", "linestyle": ("-", "--", ":", "-.")[run // 10]} for run in range(len(runs))
    ]
    for place, name in enumerate(names, 1):
        axes = chart.add_subplot(rows, columns, place)
        for curves, style in zip(runs.values(), styles, strict=True):
            if points := curves.get(name):
                axes.plot(*zip(*points, strict=True), marker="." * (len(points) <= MOST_MARKED_POINTS), **style)
        axes.set_title(printable(name), fontsize="medium", fontfamily=fonts, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        if axis == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    chart.supxlabel(axis, fontsize="medium")
    handles = [Line2D([], [], **style) for style in styles]
    legend = chart.legend(
        handles, [*map(printable, runs)], loc="outside upper center", ncols=max(2, columns), frameon=False
    )
    for text in legend.get_texts():
        text.set(parse_math=False, fontfamily=fonts)
    with replacing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one for each letter, which the chart shows as a box
        chart.savefig(file, format=path.suffix.lower()[1:], dpi=100)
    return names


def _place(name: str) -> tuple[int, str]:
    group = name.partition("/")[0]
    return GROUPS.index(group) if group in GROUPS else len(GROUPS), name
