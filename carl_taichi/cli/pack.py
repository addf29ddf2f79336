"""`carl-taichi eval --pack`."""

import argparse

from carl_taichi.cli.common import config_of, play_options, progress, report, table

ATTEMPTS = 32


def run_pack(options: argparse.Namespace) -> None:
    from carl_taichi.packs import TrainingPack
    from carl_taichi.play.attempts import success_by_shot
    from carl_taichi.train.players import player_named

    pack, config = TrainingPack.load(options.pack), config_of(options)
    attempts, engine = options.games or ATTEMPTS, options.engine or "taichi"
    players = [player_named(name, options.greedy, config) for name in (options.checkpoint, options.against or "idle")]
    shots = success_by_shot(
        pack, players, attempts, progress("playing"), options.seconds, engine=engine, **play_options(options)
    )
    rate = sum(shot["success_rate"] for shot in shots) / len(shots)
    rows = [
        (
            _printable(shot["name"]),
            shot["objective"],
            f"{shot['success_rate']:.0%}",
            "{:.0%} to {:.0%}".format(*shot["success_rate_interval"]),
        )
        for shot in shots
    ]
    lines = [
        f"{_printable(pack.name)}: {attempts:,} attempts at each shot, in {engine}",
        *table(("shot", "objective", "success", "95% interval"), [*rows, ("all", "", f"{rate:.0%}", "")]),
    ]
    result = {"pack": pack.name, "engine": engine, "attempts": attempts, "success_rate": rate, "shots": shots}
    report(options, result, lines)


def _printable(text: str) -> str:
    """A pack may be a stranger's, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
