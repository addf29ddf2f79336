"""`carl-taichi accuracy` and `carl-taichi soak`."""

import argparse
from typing import Any

from carl_taichi.cli.common import add_command, add_engine_options, count, engine_options, progress, report, table
from carl_taichi.config.bodies import CAR_BODIES


def add_to(commands: Any) -> None:
    accuracy = add_command(commands, "accuracy", "measure the error against RocketSim, by mechanic", run_accuracy)
    accuracy.add_argument("mechanics", nargs="*", metavar="MECHANIC", help="default: all")
    accuracy.add_argument("-n", "--situations", type=count(1, 10_000), default=200, help="of each (default: 200)")
    accuracy.add_argument("--body", choices=CAR_BODIES, default="octane")
    accuracy.add_argument("--contacts", choices=("rocketsim", "persistent"), default="rocketsim")
    soak = add_command(commands, "soak", "play at length; the status is 1 if anything breaks", run_soak)
    soak.add_argument("--ticks", type=count(1, 10**15), default=10**9, help="match-ticks in all (default: a billion)")
    soak.add_argument("-n", "--matches", type=count(1, 1 << 18), default=1024, help="default: %(default)s")
    for parser in (accuracy, soak):
        add_engine_options(parser)


def run_accuracy(options: argparse.Namespace) -> None:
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


def run_soak(options: argparse.Namespace) -> int:
    from carl_taichi.bench.soak import soak

    rows = soak(options.ticks, options.matches, progress("soaking"), **engine_options(options))
    sound = all(row["observations_finite"] and row["faults"] == row["dropped_contacts"] == 0 for row in rows)
    cells = [
        (
            f"{row['contacts']} {row['driver']} {row['teams']}",
            *(f"{row[key]:,}" for key in ("ticks", "faults", "dropped_contacts")),
            *(
                "-" if row[key] is None else f"{row[key]:.0f}"
                for key in ("memory_megabytes", "memory_growth_megabytes")
            ),
        )
        for row in rows
    ]
    verdict = f"{sum(row['ticks'] for row in rows):,} match-ticks: {'sound' if sound else 'NOT sound'}"
    header = ("run", "match-ticks", "NaN or escape", "dropped contacts", "memory MB", "growth MB")
    report(options, {"sound": sound, "rows": rows}, [*table(header, cells), verdict])
    return int(not sound)
