"""`carl-taichi accuracy`."""

import argparse
from typing import Any

from carl_taichi.cli.common import add_command, add_engine_options, count, engine_options, progress, report, table
from carl_taichi.config.bodies import CAR_BODIES


def add_to(commands: Any) -> None:
    parser = add_command(commands, "accuracy", "measure the error against RocketSim, by mechanic", run)
    parser.add_argument("mechanics", nargs="*", metavar="MECHANIC", help="default: all")
    parser.add_argument("-n", "--situations", type=count(1, 10_000), default=200, help="of each (default: 200)")
    parser.add_argument("--body", choices=CAR_BODIES, default="octane")
    parser.add_argument("--contacts", choices=("rocketsim", "persistent"), default="rocketsim")
    add_engine_options(parser)


def run(options: argparse.Namespace) -> None:
    from carl_taichi.bench.accuracy import measure_accuracy
    from carl_taichi.bench.situations import MECHANICS
    from carl_taichi.core.checks import one_of

    names = [one_of("MECHANIC", name, MECHANICS) for name in options.mechanics or MECHANICS]
    chosen = engine_options(options) | {"car_body": options.body, "contacts": options.contacts}
    rows = measure_accuracy(names, options.situations, progress=progress("comparing"), **chosen)
    errors = ("median", "p90", "floor_median", "floor_p90")
    cells = [
        (row["mechanic"], f"{row['seconds']:g}", *(f"{row[key]:.3f}" for key in errors), f"{row['flag_agreement']:.1%}")
        for row in rows
    ]
    header = ("mechanic", "seconds", "median uu", "90% uu", "floor median", "floor 90%", "flags agree")
    report(options, {"rows": rows}, table(header, cells))
