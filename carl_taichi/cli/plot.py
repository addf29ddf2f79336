"""`carl-taichi plot`."""

import argparse
from pathlib import Path
from typing import Any

from carl_taichi.cli.common import add_command, report


def add_to(commands: Any) -> None:
    parser = add_command(commands, "plot", "draw the logs of training runs, with a panel for each figure", run)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's folder, or its progress.jsonl")
    parser.add_argument(
        "--out", metavar="FILE", help=".png, .svg or .pdf (default: progress.png, in a lone run's folder)"
    )
    parser.add_argument(
        "--x", choices=("steps", "minutes"), default="steps", help="the horizontal axis (default: steps)"
    )
    parser.add_argument(
        "--only", action="append", metavar="TEXT", help="figures with this in their name; may be repeated"
    )


def run(options: argparse.Namespace) -> None:
    from carl_taichi.bench.plots import plot_path
    from carl_taichi.train.curves import draw, log_of, read_curves

    logs = {name: log_of(name) for name in options.runs}
    folder = logs[options.runs[0]].parent if len(logs) == 1 else Path()
    path = plot_path(folder / "progress.png" if options.out is None else options.out, "--out")
    assert path is not None
    runs = {name: read_curves(log, options.x) for name, log in logs.items()}
    figures = draw(runs, path, options.x, options.only or [])
    report(options, {"file": str(path), "figures": figures}, [f"wrote {path}"])
