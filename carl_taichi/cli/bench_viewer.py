"""`carl-taichi bench viewer`."""

import argparse
from typing import Any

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
from carl_taichi.viewer.options import DEFAULT_SIZE


def add_to(benchmarks: Any) -> None:
    parser = add_command(benchmarks, "viewer", "the viewer's frame rate in a 3v3, and the cost of recording", run)
    add_simulation_options(parser, matches=4096)
    parser.add_argument("--steps", type=count(1, 100_000), default=600, help="to record (default: %(default)s)")
    parser.add_argument("--rounds", type=count(1, 1000), default=3, help="for each camera (default: %(default)s)")


def run(options: argparse.Namespace) -> None:
    import torch

    from carl_taichi.bench.viewer import measure_frames, measure_recording
    from carl_taichi.state.tensors import choose_device
    from carl_taichi.viewer.requirements import display_obstacle, vulkan_obstacle

    torch.set_num_threads(1)  # idle torch threads spin, and would take cores from what is measured
    batch, visible, obstacle = simulation_options(options), display_obstacle() is None, vulkan_obstacle()
    cost = measure_recording(batch, options.steps, progress("recording"))
    rates = {} if obstacle else measure_frames(batch, DEFAULT_SIZE, visible, options.rounds, progress("drawing"))
    where = hardware(choose_device(options.device))
    lines = [
        f"recording {cost['recorded_matches']} of {cost['matches']:,} matches for {cost['steps']:,} steps, on {where}",
        f"{cost['steps_per_second']:,.0f} steps/s without and {cost['steps_per_second_recording']:,.0f} with: "
        f"it costs {cost['cost']:.1%}, and the file has {cost['file_bytes'] / 1e3:,.0f} kB",
    ]
    if obstacle:
        lines.append(f"no frame rate: {obstacle}")
    else:
        lines.append("a 3v3 at {}x{}, ".format(*DEFAULT_SIZE) + ("in a window" if visible else "with no display"))
        lines += table(("camera", "frames/s"), [(camera, f"{rate:.1f}") for camera, rate in rates.items()])
    report(options, {"hardware": where, "recording": cost, "in_window": visible, "frames_per_second": rates}, lines)
