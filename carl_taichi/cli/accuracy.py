"""`carl-taichi accuracy`."""

import argparse
from typing import Any

from carl_taichi.cli.common import add_command, add_engine_options, count, engine_options, progress, report, table
from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.constants.modes import GAME_MODES


def add_to(commands: Any) -> None:
    parser = add_command(commands, "accuracy", "measure the error against RocketSim, by mechanic", run)
    parser.add_argument("mechanics", nargs="*", metavar="MECHANIC", help="default: all")
    parser.add_argument(
        "-n", "--situations", type=count(1, 10_000), default=200, help="of each, or whole matches (default: 200)"
    )
    parser.add_argument("--body", choices=CAR_BODIES, default="octane")
    parser.add_argument("--contacts", choices=("rocketsim", "persistent"), default="rocketsim")
    parser.add_argument(
        "--reference-arena", metavar="ARENA", help="RocketSim's, such as rlgym (default: the same as ours)"
    )
    parser.add_argument("--whole-matches", action="store_true", help="compare the means of scripted 1v1 play instead")
    parser.add_argument("--seconds", type=count(1, 3600), help="of each whole match (default: 30)")
    parser.add_argument("--game-mode", choices=GAME_MODES, help="only its mechanics, or its whole matches")
    add_engine_options(parser)


def run(options: argparse.Namespace) -> None:
    chosen = engine_options(options) | {"car_body": options.body, "contacts": options.contacts}
    if options.arena == "soccar":
        chosen["arena"] = None
    if options.game_mode == "dropshot":
        raise ValueError("Dropshot has no reference to run against: RocketSim's Python package cannot play it")
    if options.mechanics and (options.whole_matches or options.game_mode):
        raise ValueError("name mechanics, or give --whole-matches or --game-mode, but not both")
    if options.seconds and not options.whole_matches:
        raise ValueError("--seconds goes with --whole-matches")
    if options.reference_arena and options.whole_matches:
        raise ValueError("--reference-arena does not go with --whole-matches")
    (_compare_matches if options.whole_matches else _compare_mechanics)(options, chosen)


def _compare_matches(options: argparse.Namespace, chosen: dict[str, Any]) -> None:
    from carl_taichi.bench.match_statistics import measure_matches

    chosen["game_mode"] = options.game_mode or "soccar"
    result = measure_matches(options.situations, options.seconds or 30, progress("playing"), **chosen)
    cells = [
        (name, *("{:,.2f} +- {:.2f}".format(*engine[name]) for engine in result.values())) for name in result["ours"]
    ]
    report(options, result, table(("mean +- standard error", "RocketSim", "ours"), cells))


def _compare_mechanics(options: argparse.Namespace, chosen: dict[str, Any]) -> None:
    from carl_taichi.bench.accuracy import MECHANICS, measure_accuracy
    from carl_taichi.util.checks import one_of

    of_mode = [name for name, mechanic in MECHANICS.items() if options.game_mode in (None, mechanic.game_mode)]
    names = [one_of("MECHANIC", name, MECHANICS) for name in options.mechanics or of_mode]
    rows = measure_accuracy(
        names, options.situations, progress=progress("comparing"), reference_arena=options.reference_arena, **chosen
    )
    errors = ("median", "p90", "floor_median", "floor_p90")
    cells = [
        (row["mechanic"], f"{row['seconds']:g}", *(f"{row[key]:.3f}" for key in errors), f"{row['flag_agreement']:.1%}")
        for row in rows
    ]
    header = ("mechanic", "seconds", "median uu", "90% uu", "floor median", "floor 90%", "flags agree")
    report(options, {"rows": rows}, table(header, cells))
