"""`carl-taichi bench env` and `bench scaling`, and `bench` alone, which runs all the main tables."""

import argparse
import json
import time
from typing import Any

from carl_taichi.cli.common import (
    add_command,
    add_engine_options,
    count,
    engine_options,
    hardware,
    progress,
    report,
    table,
)

WHOLE_TABLE = {
    "cpu": {
        "physics": "physics -n 2048 --threads 1",
        "physics_3v3": "physics -n 2048 --threads 1 --team-size 3",
        "stages": "stages",
        "scaling": "scaling -n 256 4000 4096 32768",
        "env": "env -n 1 8 256 4096",
        "mesh": "mesh --triangles 50000 200000",
        "gradients": "gradients",
        "ppo": "ppo -n 256 4096",
    },
    "cuda": {
        "physics": "physics -n 65536",
        "physics_3v3": "physics -n 16384 --team-size 3",
        "env": "env -n 1 256 4096 16384 65536 262144",
        "scaling": "scaling -n 4096 16000 16384 65536 262144",
        "ppo": "ppo -n 256 4096 16384",
    },
}
ENV_COLUMNS = {
    "matches": ("matches", "{:,}"),
    "ours": ("carl_taichi", "{:,.0f}"),
    "cost_over_physics": ("cost / physics", "{:.2f}"),
    "ours_one_thread": ("one thread", "{:,.0f}"),
    "rlgym": ("RLGym, one core", "{:,.0f}"),
    "over_rlgym_core": ("ratio", "{:.1f}x"),
    "rlgym_async": ("RLGym, AsyncVectorEnv", "{:,.0f}"),
}


def add_to(benchmarks: Any) -> None:
    env = add_command(benchmarks, "env", "the whole environment step, beside RLGym's", run_env)
    env.add_argument("--plot", metavar="FILE", help="draw the result, as .png, .svg or .pdf")
    scaling = add_command(benchmarks, "scaling", "the physics by matches, team size and threads", run_scaling)
    for parser, sizes in ((env, [1, 8, 64, 256, 4096, 32768]), (scaling, [2048, 256, 4000, 4096, 4200, 32768])):
        parser.add_argument(
            "-n", "--matches", type=count(1, 1 << 18), nargs="+", default=sizes, help="default: %(default)s"
        )
        parser.add_argument("--rounds", type=count(1, 1000), default=9)
        add_engine_options(parser)


def _machine(options: argparse.Namespace) -> dict[str, Any]:
    import torch

    from carl_taichi.runtime.runtime import usable_threads
    from carl_taichi.state.tensors import choose_device

    device, threads = choose_device(options.device), usable_threads(options.threads)
    torch.set_num_threads(threads)
    return {"hardware": hardware(device), "device": device, "threads": threads}


def run_env(options: argparse.Namespace) -> None:
    from carl_taichi.bench.env import MOST_PROCESSES, measure_env, plot_env
    from carl_taichi.bench.plots import plot_path
    from carl_taichi.bench.rlgym_loop import INSTALL_RLGYM

    path, machine = plot_path(options.plot), _machine(options)
    rows = measure_env(options.matches, options.rounds, progress("measuring"), **engine_options(options))
    if path:
        plot_env(rows, path)
    cells = [
        [form.format(row[name]) if name in row else "-" for name, (_, form) in ENV_COLUMNS.items()] for row in rows
    ]
    lines = [
        f"1v1 match-steps of 8 ticks a second, on {machine['hardware']}, {machine['threads']} threads",
        *table([title for title, _ in ENV_COLUMNS.values()], cells),
        f"AsyncVectorEnv starts a process for each match, so it is skipped above {MOST_PROCESSES}"
        if "rlgym" in rows[0]
        else f"To run RLGym beside it: {INSTALL_RLGYM}",
    ]
    report(options, machine | {"rows": rows}, lines)


def run_scaling(options: argparse.Namespace) -> None:
    from carl_taichi.bench.scaling import measure_scaling

    machine = _machine(options)
    tables = measure_scaling(options.matches, options.rounds, progress("measuring"), **engine_options(options))
    lines = [f"the physics, on {machine['hardware']}"]
    for name, rows in tables.items():
        cells = [
            (
                *(f"{row[key]:,.0f}" for key in ("matches", "team_size", "threads", "ticks_per_second")),
                f"{row['speed']:.2f}",
            )
            for row in rows
        ]
        if cells:
            lines += [
                "",
                "1v1, by the room for each team" if name == "by_room" else name.replace("_", " "),
                *table(("matches", "a team", "threads", "ticks/s", "relative"), cells),
            ]
    report(options, machine | tables, lines)


def run_all(options: argparse.Namespace) -> None:
    """The file is rewritten after each part, so that a run that is cut short keeps what it has."""
    began = time.perf_counter()
    from carl_taichi.state.tensors import choose_device
    from carl_taichi.util.files import as_path, check_writable, replacing

    check_writable(path := as_path("--out", options.out))
    device = choose_device(options.device)
    results: dict[str, Any] = {}
    for name, command in WHOLE_TABLE[device].items():
        part = options.parse([*command.split(), "--device", device])
        part.reports = []
        part.run(part)
        results[name], lines = part.reports.pop()
        results["seconds"] = time.perf_counter() - began
        with replacing(path) as file:
            file.write(json.dumps(results, indent=2).encode())
        if not options.json:
            print("\n".join(lines), end="\n\n", flush=True)
    report(options, results, [f"written to {path}, in {results['seconds']:.0f} s"])
