"""`carl-taichi accuracy`."""

import argparse
from pathlib import Path
from typing import Any

from carl_taichi.cli.common import add_command, add_engine_options, count, engine_options, progress, report, table
from carl_taichi.constants import PHYSICS
from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.constants.modes import GAME_MODES


def add_to(commands: Any) -> None:
    parser = add_command(commands, "accuracy", "measure the error against RocketSim or the game's replays", run)
    parser.add_argument("mechanics", nargs="*", metavar="MECHANIC", help="default: all")
    parser.add_argument(
        "-n", "--situations", type=count(1, 10_000), default=200, help="of each, or whole matches (default: 200)"
    )
    parser.add_argument("--body", choices=CAR_BODIES, default="octane")
    parser.add_argument("--contacts", choices=("rocketsim", "persistent"), default="rocketsim")
    parser.add_argument("--reference-arena", metavar="ARENA", help="RocketSim's (default: the same as ours)")
    parser.add_argument("--whole-matches", action="store_true", help="compare the means of scripted 1v1 play instead")
    parser.add_argument("--seconds", type=count(1, 3600), help="of each whole match (default: 30)")
    parser.add_argument("--game-mode", choices=GAME_MODES, help="only its mechanics, or its whole matches")
    parser.add_argument(
        "--replays", type=Path, metavar="FOLDER", help="compare both physics with the game's .replay files instead"
    )
    add_engine_options(parser)
    parser.set_defaults(physics="rocketsim")


def run(options: argparse.Namespace) -> None:
    chosen = engine_options(options) | {"contacts": options.contacts}
    if options.replays:
        if options.mechanics or options.whole_matches or options.game_mode or options.reference_arena:
            raise ValueError("--replays measures all that the replays hold, and goes with no other comparison")
        return _compare_replays(options, {name: value for name, value in chosen.items() if name != "physics"})
    chosen |= {"car_body": options.body}
    if options.game_mode == "dropshot":
        raise ValueError("Dropshot has no reference to run against: RocketSim's Python package cannot play it")
    if options.mechanics and (options.whole_matches or options.game_mode):
        raise ValueError("name mechanics, or give --whole-matches or --game-mode, but not both")
    if options.seconds and not options.whole_matches:
        raise ValueError("--seconds goes with --whole-matches")
    if options.reference_arena and options.whole_matches:
        raise ValueError("--reference-arena does not go with --whole-matches")
    return (_compare_matches if options.whole_matches else _compare_mechanics)(options, chosen)


def _compare_replays(options: argparse.Namespace, chosen: dict[str, Any]) -> None:
    from carl_taichi.bench.replays import measure_replays

    folder = options.replays.expanduser()
    files = [folder] if folder.is_file() else sorted(folder.rglob("*.[rR][eE][pP][lL][aA][yY]"))
    if not files:
        raise ValueError(f"--replays must be a folder of .replay files, but {folder} has none")
    rows, skipped = measure_replays(files, progress("reading"), **chosen)
    if not rows:
        raise ValueError(f"no replay has a span that can be played again: {next(iter(skipped.values()), 'too short')}")
    cells = [
        (
            row["mechanic"],
            f"{row['spans']:,}",
            *("{median:.2f} / {p90:.2f}".format(**row[name]) for name in PHYSICS),
            *("{velocity_median:.2f} / {velocity_p90:.2f}".format(**row[name]) for name in PHYSICS),
        )
        for row in rows
    ]
    header = ("median / 90%", "spans", *(f"{name}, {unit}" for unit in ("uu", "uu/s") for name in PHYSICS))
    used = len(files) - len(skipped)
    lines = [*table(header, cells), f"from {used:,} of {len(files):,} replays" + "; --json says why" * bool(skipped)]
    report(options, {"rows": rows, "replays": used, "skipped": skipped}, lines)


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
