"""`carl-taichi bench`."""

import argparse
import time
from typing import Any

from carl_taichi.cli import bench_viewer
from carl_taichi.cli.common import (
    add_command,
    add_simulation_options,
    count,
    hardware,
    progress,
    report,
    simulation_options,
    table,
)


def add_to(commands: Any) -> None:
    summary = "measure speed, beside a peer where one is installed"
    benchmarks = commands.add_parser("bench", help=summary, description=summary).add_subparsers(
        required=True, metavar="BENCHMARK"
    )
    physics = add_command(benchmarks, "physics", "the physics alone, beside one core of RocketSim", run_physics)
    add_simulation_options(physics, matches=4096)
    physics.add_argument("--rounds", type=count(1, 1000), default=5)
    bench_viewer.add_to(benchmarks)


def run_physics(options: argparse.Namespace) -> None:
    began = time.perf_counter()
    import torch

    from carl_taichi.bench.physics import TICKS_PER_STEP, measure_physics
    from carl_taichi.bench.reference import INSTALL_ROCKETSIM
    from carl_taichi.core.runtime import available_cores
    from carl_taichi.simulation import Simulation

    sim = Simulation(**simulation_options(options))
    sim.step(torch.zeros(sim.n_sim, sim.n_cars, 8, device=sim.device))
    sim.synchronize()
    torch.set_num_threads(1)  # idle torch threads spin, and would take cores from both engines
    result: dict[str, Any] = {
        "hardware": hardware(sim.device.type),
        "device": sim.device.type,
        "threads": min(options.threads or available_cores(), available_cores()),
        "matches": sim.n_sim,
        "team_size": options.team_size,
        "start_seconds": time.perf_counter() - began,
        "state_megabytes": sim.fields.nbytes / 1e6,
        "reserved_megabytes": sim.fields.reserved_nbytes / 1e6,
        "rows": measure_physics(sim, options.rounds, progress("measuring")),
    }
    rows = [
        (
            row["driver"],
            f"{row['ticks_per_second']:,.0f}",
            f"{row['ticks_per_second'] / TICKS_PER_STEP:,.0f}",
            *((f"{row['rocketsim_ticks_per_second']:,.0f}", f"{row['ratio']:.1f}x") if row["ratio"] else ("-", "-")),
            str(row["non_finite_matches"]),
            str(row["dropped_contacts"]),
        )
        for row in result["rows"]
    ]
    where = result["hardware"] + (f", {result['threads']} threads" if sim.device.type == "cpu" else "")
    lines = [
        f"{sim.n_sim:,} matches, {options.team_size}v{options.team_size}, on {where}",
        f"start-up {result['start_seconds']:.1f} s; state {result['state_megabytes']:.1f} MB, "
        f"in fields of {result['reserved_megabytes']:.1f} MB",
        *table(("driver", "ticks/s", "steps/s", "RocketSim core", "ratio", "non-finite", "dropped contacts"), rows),
        *([] if result["rows"][0]["ratio"] else [f"To run RocketSim beside it: {INSTALL_ROCKETSIM}"]),
    ]
    report(options, result, lines)
