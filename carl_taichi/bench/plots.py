"""The benchmarks' charts."""

import contextlib
import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from carl_taichi.util.charts import save_chart
from carl_taichi.util.files import AnyPath, as_path, check_writable

FORMATS = (".png", ".svg", ".pdf")


def plot_path(path: AnyPath | None, flag: str = "--plot") -> Path | None:
    """Checks, before the measuring, that the chart can be made."""
    if path is None:
        return None
    if (checked := as_path(flag, path)).suffix.lower() not in FORMATS:
        raise ValueError(f"{flag} must end in {', '.join(FORMATS)}, got {checked.name!r}")
    if not importlib.util.find_spec("matplotlib"):
        raise ValueError("a chart needs matplotlib: pip install matplotlib")
    check_writable(checked)
    return checked


@contextlib.contextmanager
def figure(path: Path) -> Iterator[Any]:
    """Axes to draw on, which then get a legend and are saved."""
    from matplotlib.figure import Figure

    chart = Figure(figsize=(7, 3.6), dpi=100, layout="constrained")
    axes = chart.subplots()
    yield axes
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    save_chart(chart, path)
