"""Learning curves: reads runs' logs, and draws them side by side."""

import json
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from carl_taichi.util.charts import plain_text, save_chart
from carl_taichi.util.files import AnyPath, as_path
from carl_taichi.util.log import log as logger
from carl_taichi.util.text import printable

MAX_LOG_BYTES = 1 << 30  # four months of training
MOST_PANELS, MOST_RUNS = 120, 40
PANEL_INCHES = (3.4, 2.2)
GROUPS = ("benchmark", "league", "game", "episode", "reward_shares", "reward", "physics")  # and then the optimiser's
MOST_MARKED_POINTS = 20
SHARES, SIZES, WEIGHTS = "reward_shares", "reward_size/", "reward_weight/"
RATING, RATING_ERROR = "league/rating", "league/rating_error"
UNCHANGED = "nothing changed"
NOTE_INCHES, LETTERS_AN_INCH = 0.17, 14  # a line about a resume
MOST_NOTE_LINES = 3  # of each
MOST_NOTES = 40


class Curves(dict[str, list[tuple[float, float]]]):
    """Each figure's points. `resumes` has where each resume began, and what it changed."""

    def __init__(self) -> None:
        super().__init__()
        self.resumes: list[tuple[float, str]] = []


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
    curves, unread, place = Curves(), [], 0.0
    with log.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            try:
                whole = json.loads(line)
                entry = {name: float(value) for name, value in whole.items() if type(value) in (int, float)}
                steps, seconds = entry.pop("steps"), entry.pop("seconds")
            except (ValueError, KeyError, AttributeError, OverflowError, RecursionError):
                unread += [number] * bool(line.strip())
                continue
            before, place = place, steps if axis == "steps" else seconds / 60
            if "resumed" in whole or "changed" in whole:
                began = before if curves else place  # a checkpoint may be resumed without its log
                curves.resumes.append((began, _changes_text(whole.get("changed"))))
            for name, value in entry.items():
                curves.setdefault(name, []).append((place, value))
    if not curves:
        raise ValueError(f"cannot open {log}: it holds no entries, which are lines of JSON in UTF-8")
    if unread:
        logger.warning("carl_taichi: %s: passing over %d unreadable lines, from %d", log, len(unread), unread[0])
    return curves


def _changes_text(changed: Any) -> str:
    pairs = (
        [(name, pair) for name, pair in changed.items() if isinstance(pair, list)] if isinstance(changed, dict) else []
    )
    changes = (f"{name} {' -> '.join('none' if each is None else str(each) for each in pair)}" for name, pair in pairs)
    return "; ".join(changes) or UNCHANGED


def draw(runs: Mapping[str, Curves], path: Path, axis: str, wanted: Sequence[str]) -> list[str]:
    """Gives the figures that it drew: those whose names hold any of `wanted`, or with none the usual ones."""
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import EngFormatter

    names = _chosen({name for curves in runs.values() for name in curves}, wanted)
    if len(names) > MOST_PANELS or len(runs) > MOST_RUNS:
        raise ValueError(f"a chart has room for {MOST_RUNS} runs and {MOST_PANELS} figures: choose some with --only")
    sized = [run for run, curves in runs.items() if SHARES in names and any(name.startswith(SIZES) for name in curves)]
    lines = [name for name in names if name != SHARES]
    columns, (width, height) = max(2, math.ceil(math.sqrt(len(lines)))), PANEL_INCHES
    rows, share_rows = math.ceil(len(lines) / columns), len(sized)
    as_text = EngFormatter(sep="") if axis == "steps" else lambda minutes: f"{minutes:g}"
    notes = _resume_notes(runs, lambda place: f"{as_text(float(f'{place:.3g}'))} {axis}", width * columns)
    inches = height * (rows + share_rows) + 0.6 + 0.1 * len(runs) + NOTE_INCHES * len(notes)
    chart, plain = Figure(figsize=(width * columns, inches), layout="constrained"), plain_text()
    heights = [each for each in (share_rows, rows) if each]  # apart, so that the shares' legends move no other panel
    parts = chart.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    styles: dict[str, dict[str, Any]] = {
        run: {"color": f"C{nth % 10}", "linestyle": ("-", "--", ":", "-.")[nth // 10]} for nth, run in enumerate(runs)
    }

    def panel(axes: Any, title: str, shown: Sequence[str]) -> Any:
        axes.set_title(printable(title), fontsize="medium", **plain)
        axes.spines[["top", "right"]].set_visible(False)
        if axis == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for run in shown:
            _mark_resumes(axes, runs[run], styles[run]["color"] if len(shown) > 1 else "0.2")
        return axes

    for nth, run in enumerate(sized, 1):
        title = "each term's share of the reward" + f": {run}" * (len(runs) > 1)
        _draw_shares(panel(parts[0].add_subplot(share_rows, 1, nth), title, [run]), runs[run], plain)
    for nth, name in enumerate(lines, 1):
        axes = panel(parts[-1].add_subplot(rows, min(columns, len(lines)), nth), name, [*runs])
        for run, curves in runs.items():
            _draw_curve(axes, curves, name, styles[run])
    chart.supxlabel("\n".join([axis, *notes]), fontsize="small" if notes else "medium", **plain)
    handles = [Line2D([], [], **style) for style in styles.values()]
    legend = chart.legend(handles, [*map(printable, runs)], loc="outside upper center", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set(**plain)
    save_chart(chart, path)
    return names


def _chosen(logged: set[str], wanted: Sequence[str]) -> list[str]:
    """An error is a band round its figure. Unless they are wanted, the shares stand for the sizes and weights."""
    shares = {SHARES for name in logged if name.startswith(SIZES)}
    offered = sorted(logged - {RATING_ERROR} | shares, key=_place)
    if not wanted:
        return [name for name in offered if not name.startswith((SIZES, WEIGHTS))]
    if not (names := [name for name in offered if any(text in name for text in wanted)]):
        raise ValueError(f"no figure's name holds {' or '.join(map(repr, wanted))}: they are {', '.join(offered)}")
    return names


def _draw_curve(axes: Any, curves: Curves, name: str, style: Mapping[str, Any]) -> None:
    if points := curves.get(name):
        places, values = np.array(points).T
        axes.plot(places, values, marker="." * (len(points) <= MOST_MARKED_POINTS), **style)
        if name == RATING:
            errors = _at(places, curves.get(RATING_ERROR, []))
            limits = axes.dataLim.frozen()  # before the first goals the error is vast, and must not set the scale
            axes.fill_between(places, values - errors, values + errors, color=style["color"], alpha=0.2, linewidth=0)
            axes.dataLim.set(limits)


def _draw_shares(axes: Any, curves: Curves, plain: Mapping[str, Any]) -> None:
    from matplotlib import colormaps
    from matplotlib.ticker import PercentFormatter

    terms = {name.removeprefix(SIZES): points for name, points in curves.items() if name.startswith(SIZES)}
    places = np.unique([place for points in terms.values() for place, _ in points])
    sizes = np.nan_to_num([_at(places, points) for points in terms.values()])
    shares, paired = sizes / sizes.sum(axis=0).clip(min=1e-30), colormaps["tab20"](range(20))
    labels = [f"{printable(term)[:32]}: {share:.0%}" for term, share in zip(terms, shares[:, -1], strict=True)]
    if len(places) == 1:  # it would have no width
        places, shares = np.array([0, places[0]]), shares.repeat(2, axis=1)
    areas = axes.stackplot(places, shares, step="pre", colors=[*paired[::2], *paired[1::2]])
    axes.set(ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": math.ceil(len(terms) / 10)}
    for text in axes.legend(areas[::-1], labels[::-1], fontsize="small", frameon=False, **place).get_texts():
        text.set(**plain)


def _at(places: Any, points: Sequence[tuple[float, float]]) -> Any:
    """0 where it was not logged."""
    logged = dict(points)
    return np.array([logged.get(place, 0.0) for place in places])


def _mark_resumes(axes: Any, curves: Curves, colour: str) -> None:
    """A long run is resumed many times, so one that changed nothing gets only a faint line."""
    on_top = {"size": "small", "va": "top", "transform": axes.get_xaxis_transform()}
    for number, (place, changes) in enumerate(curves.resumes, 1):
        axes.axvline(place, color=colour, linestyle=":", linewidth=1, alpha=0.2 if changes == UNCHANGED else 1)
        if changes != UNCHANGED:
            axes.text(place, 0.98, f" {number}", color=colour, **on_top)


def _resume_notes(runs: Mapping[str, Curves], as_text: Callable[[float], str], inches: float) -> list[str]:
    """The lines that say what each number stands for. Of very many, the latest are kept."""
    notes = [
        f"{run}, " * (len(runs) > 1) + f"resume {number} at {as_text(place)}: {changes}"
        for run, curves in runs.items()
        for number, (place, changes) in enumerate(curves.resumes, 1)
        if changes != UNCHANGED
    ]
    letters = int(inches * LETTERS_AN_INCH)
    return [
        line
        for note in notes[-MOST_NOTES:]
        for line in textwrap.wrap(printable(note), letters, max_lines=MOST_NOTE_LINES)
    ]


def _place(name: str) -> tuple[int, str]:
    group = name.partition("/")[0]
    return GROUPS.index(group) if group in GROUPS else len(GROUPS), name
