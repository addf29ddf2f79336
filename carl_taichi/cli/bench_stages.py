"""`carl-taichi bench stages`."""

import argparse
from typing import Any

from carl_taichi.cli.common import add_command, add_game_options, count, hardware, progress, report, table


def add_to(benchmarks: Any) -> None:
    parser = add_command(benchmarks, "stages", "where the physics' time goes, on one CPU thread", run)
    parser.add_argument("players", metavar="PLAYER", nargs="*", help="default: random, chase and bot")
    parser.add_argument("-n", "--matches", type=count(1, 1 << 18), default=1024, help="default: %(default)s")
    parser.add_argument("--team-size", type=count(1, 4), default=1, help="cars a team (default: 1)")
    parser.add_argument("--steps", type=count(1, 100_000), default=240, help="default: %(default)s")
    add_game_options(parser)
    parser.add_argument("--device", choices=("auto", "cpu"), default="cpu", help=argparse.SUPPRESS)


def run(options: argparse.Namespace) -> None:
    import torch

    from carl_taichi.bench.stages import measure_stages

    torch.set_num_threads(1)  # the other core is the sampler's
    size, machine = options.team_size, hardware("cpu")
    players = options.players or ["random", "chase", "bot"]
    batch = {
        "n_sim": options.matches,
        "n_blue": size,
        "n_orange": size,
        "arena": options.arena,
        "physics": options.physics,
    }
    rows = measure_stages(players, options.steps, progress("measuring"), **batch)
    cells = [(part.replace("_", " "), *(f"{row['shares'][part]:.1%}" for row in rows)) for part in rows[0]["shares"]]
    cells += [
        ("ns a match-tick", *(f"{row['nanoseconds']:,.0f}" for row in rows)),
        ("samples", *(f"{row['samples']:,}" for row in rows)),
    ]
    lines = [
        f"{options.matches:,} matches, {size}v{size}, on {machine}, one thread",
        *table(("stage", *players), cells),
    ]
    report(options, {"hardware": machine, "rows": rows}, lines)
