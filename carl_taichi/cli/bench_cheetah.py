"""`carl-taichi bench cheetah`, `ant` and `humanoid`."""

import argparse
from typing import Any

from carl_taichi.cli.common import add_command, count, hardware, progress, report, table

ENGINES = {"carl_taichi": "carl_taichi", "async_vector_env": "AsyncVectorEnv", "envpool": "EnvPool"}
TASKS = {"cheetah": "HalfCheetah", "ant": "Ant", "humanoid": "Humanoid"}


def add_to(benchmarks: Any) -> None:
    for command, name in TASKS.items():
        parser = add_command(benchmarks, command, f"{name}, beside MuJoCo's AsyncVectorEnv and EnvPool", run)
        parser.set_defaults(task=name)
        sizes = [1, 8, 64, 256, 4096]
        parser.add_argument("--envs", type=count(1, 1 << 16), nargs="+", default=sizes, help="default: %(default)s")
        parser.add_argument(
            "--milliseconds", type=count(1, 600_000), default=1500, help="a figure (default: %(default)s)"
        )
        parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
        parser.add_argument(
            "--clock", choices=("wall", "cpu"), default="wall", help="cpu counts CPU time, for a busy machine"
        )


def run(options: argparse.Namespace) -> None:
    import torch

    from carl_taichi.bench.cheetah import INSTALL_PEERS, MOST_PROCESSES, measure_task
    from carl_taichi.state.tensors import choose_device

    torch.set_num_threads(1)  # idle torch threads spin, and would take cores from what is measured
    device = choose_device(options.device)
    seconds, is_wall = options.milliseconds / 1000, options.clock == "wall"
    result = measure_task(options.task.lower(), options.envs, device, seconds, options.clock, progress("measuring"))
    by_envs, by_threads, where = result["by_envs"], result["by_threads"], hardware(device)
    unit, peers = ("second", ["async_vector_env", "envpool"]) if is_wall else ("CPU-second", ["envpool"])
    lines = [f"{options.task} steps a {unit}, on {where}, with {by_envs[0]['threads']} cores"]
    lines += _table("envs", by_envs, *peers)
    if by_threads:
        lines += ["", f"{by_threads[0]['envs']:,} environments", *_table("threads", by_threads, "envpool")]
    if is_wall and max(options.envs) > MOST_PROCESSES:
        lines.append(f"AsyncVectorEnv starts a process for each environment, so it is skipped above {MOST_PROCESSES}")
    if not all(any(row[name] for row in by_envs) for name in peers):
        lines.append(f"To run both peers beside it: {INSTALL_PEERS}")
    report(
        options, {"task": options.task, "clock": options.clock, "hardware": where, "device": device, **result}, lines
    )


def _table(key: str, rows: list[dict[str, Any]], *peers: str) -> list[str]:
    def beside(row: dict[str, Any], peer: str) -> tuple[str, str]:
        return (f"{row[peer]:,.0f}", f"{row['carl_taichi'] / row[peer]:.1f}x") if row[peer] else ("-", "-")

    header = (key, "carl_taichi", *(cell for peer in peers for cell in (ENGINES[peer], "ratio")))
    cells = [
        (f"{row[key]:,}", f"{row['carl_taichi']:,.0f}", *(cell for peer in peers for cell in beside(row, peer)))
        for row in rows
    ]
    return table(header, cells)
