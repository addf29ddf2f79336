"""`carl-taichi bench ppo`."""

import argparse
from typing import Any

from carl_taichi.cli.common import (
    add_command,
    add_engine_options,
    count,
    engine_options,
    hardware,
    keep_freed_memory,
    progress,
    report,
    table,
)


def add_to(benchmarks: Any) -> None:
    parser = add_command(benchmarks, "ppo", "training, beside the same PPO on RocketSim", run)
    parser.add_argument("-n", "--matches", type=count(1, 1 << 18), nargs="+", default=[256, 1024, 4096, 16384])
    parser.add_argument("--transitions", type=count(512, 1 << 30), default=1 << 20, help="default: %(default)s")
    parser.add_argument("--plot", metavar="FILE", help="draw the result, as .png, .svg or .pdf")
    add_engine_options(parser)


def run(options: argparse.Namespace) -> None:
    import torch

    from carl_taichi.bench.plots import plot_path
    from carl_taichi.bench.ppo import PARTS, measure_ppo, plot_ppo
    from carl_taichi.runtime.runtime import usable_threads
    from carl_taichi.state.tensors import choose_device

    path = plot_path(options.plot)
    torch.set_num_threads(usable_threads(options.threads))
    keep_freed_memory()  # as `train` does
    rows = measure_ppo(options.matches, options.transitions, progress("measuring"), **engine_options(options))
    if path:
        plot_ppo(rows, path)
    cells = [
        (row["engine"], f"{row['matches']:,}", str(row["rollout"]), *(f"{row[part]:.2f}" for part in (*PARTS, "total")))
        for row in rows
    ]
    machine = hardware(choose_device(options.device))
    lines = [
        f"microseconds a transition, on {machine}",
        *table(("engine", "matches", "rollout", *PARTS, "total"), cells),
    ]
    if physics := rows[-1].get("rocketsim_physics"):
        lines.append(f"RocketSim's own stepping is {physics:.2f} of its environment's time, on one core")
    report(options, {"hardware": machine, "rows": rows}, lines)
