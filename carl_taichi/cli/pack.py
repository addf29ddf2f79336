"""`carl-taichi eval --pack`."""

import argparse

from carl_taichi.cli.common import progress, report, table
from carl_taichi.cli.players import health_lines, load_players, match_line, match_of, start_runtime
from carl_taichi.util.text import printable

ATTEMPTS = 32


def run_pack(options: argparse.Namespace) -> None:
    from carl_taichi.packs import TrainingPack
    from carl_taichi.play.attempts import success_by_shot

    pack, runtime = TrainingPack.load(options.pack), start_runtime(options)
    attempts, engine = options.games or ATTEMPTS, options.engine
    match = match_of(
        players := load_players([options.checkpoint, options.against or "idle"], options, options.greedy), options
    )
    blue, orange = (max(sizes) for sizes in zip(*(shot.teams for shot in pack.shots), strict=True))
    if options.team_size is None and (blue > match.n_blue or orange > match.n_orange):
        match = match.with_teams(*[max(blue, orange)] * 2)
    shots, health = success_by_shot(
        pack, players, match, attempts, progress("playing"), options.seconds, engine=engine, **runtime
    )
    rate = sum(shot["success_rate"] for shot in shots) / len(shots)
    rows = [
        (
            printable(shot["name"]),
            shot["objective"],
            f"{shot['success_rate']:.0%}",
            "{:.0%} to {:.0%}".format(*shot["success_rate_interval"]),
        )
        for shot in shots
    ]
    lines = [
        f"{pack.name}: {attempts:,} attempts at each shot, in {engine}",
        match_line(match),
        *table(("shot", "objective", "success", "95% interval"), [*rows, ("all", "", f"{rate:.0%}", "")]),
    ]
    result = {"pack": pack.name, "engine": engine, "attempts": attempts, "success_rate": rate, "shots": shots}
    report(options, result | {"match": match.summary(), **health}, lines + health_lines(health))
