"""`carl-taichi bench`."""

import argparse
import time
from typing import Any

from carl_taichi.cli import bench_cheetah, bench_ppo, bench_speed, bench_stages, bench_viewer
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
    summary = "measure speed beside the installed peers: all the main tables, or one benchmark"
    whole = add_command(commands, "bench", summary, bench_speed.run_all)
    whole.add_argument("--out", metavar="FILE", default="bench.json", help="of the whole run (default: %(default)s)")
    whole.add_argument("--device", default="auto", help="auto, cpu or cuda")
    whole.set_defaults(parse=whole.parse_args)
    benchmarks = whole.add_subparsers(metavar="BENCHMARK")
    physics = add_command(benchmarks, "physics", "the physics alone, beside one core of RocketSim", run_physics)
    add_simulation_options(physics, matches=4096)
    gradients = add_command(benchmarks, "gradients", "forward and backward, beside the forward alone", run_gradients)
    add_simulation_options(gradients, matches=2048)
    for parser in (physics, gradients):
        parser.add_argument("--rounds", type=count(1, 1000), default=5)
    mesh = add_command(benchmarks, "mesh", "fine meshes, beside the standard arena", run_mesh)
    add_simulation_options(mesh, matches=1024)
    mesh.add_argument("--triangles", type=count(10_000, 990_000), nargs="+", default=[50_000, 200_000, 800_000])
    bench_speed.add_to(benchmarks)
    bench_stages.add_to(benchmarks)
    bench_ppo.add_to(benchmarks)
    bench_cheetah.add_to(benchmarks)
    bench_viewer.add_to(benchmarks)


def run_physics(options: argparse.Namespace) -> None:
    began = time.perf_counter()
    import torch

    from carl_taichi.bench.physics import TICKS_PER_STEP, measure_physics
    from carl_taichi.reference.rocketsim import INSTALL_ROCKETSIM
    from carl_taichi.runtime.runtime import usable_threads
    from carl_taichi.simulation import Simulation

    sim = Simulation(**simulation_options(options))
    sim.step(torch.zeros(sim.n_sim, sim.n_cars, 8, device=sim.device))
    sim.synchronize()
    torch.set_num_threads(1)  # idle torch threads spin, and would take cores from both engines
    result: dict[str, Any] = {
        "hardware": hardware(sim.device.type),
        "device": sim.device.type,
        "threads": usable_threads(options.threads),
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


def run_gradients(options: argparse.Namespace) -> None:
    from carl_taichi.bench.gradients import measure_gradients
    from carl_taichi.simulation import Simulation

    result = measure_gradients(Simulation(**simulation_options(options)), options.rounds, progress("measuring"))
    lines = (
        f"forward and backward: {result['ticks_per_second']:,.0f} match-ticks a second, "
        f"{result['cost_ratio']:.1f} times the cost of the forward alone",
        f"saved state: {result['saved_bytes_per_match_tick']:,} bytes a match a tick",
        f"first gradient, with any compiling: {result['first_gradient_seconds']:.0f} s",
    )
    report(options, result, lines)


def run_mesh(options: argparse.Namespace) -> None:
    from carl_taichi.bench.mesh import measure_meshes

    rows = measure_meshes(options.triangles, progress("measuring"), **simulation_options(options))
    cells = [
        (
            f"{row['triangles']:,}",
            f"{row['load_seconds']:.1f}",
            f"{row['scene_megabytes']:.0f}",
            f"{row['speed_ratio']:.2f}",
            str(row["dropped_contacts"]),
        )
        for row in rows
    ]
    report(options, {"rows": rows}, table(("triangles", "load s", "MB", "speed / standard", "dropped contacts"), cells))
