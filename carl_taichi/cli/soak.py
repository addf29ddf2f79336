"""`carl-taichi soak`."""

import argparse
from typing import Any

from carl_taichi.cli.common import add_command, add_engine_options, count, engine_options, progress, report, table


def add_to(commands: Any) -> None:
    parser = add_command(commands, "soak", "play at length; the status is 1 if anything breaks", run)
    parser.add_argument("--ticks", type=count(1, 10**15), default=10**9, help="match-ticks in all (default: a billion)")
    parser.add_argument("-n", "--matches", type=count(1, 1 << 18), default=1024, help="default: %(default)s")
    add_engine_options(parser)


def run(options: argparse.Namespace) -> int:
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
