"""`carl-taichi eval` and `carl-taichi rate`."""

import argparse
from typing import Any

from carl_taichi.cli.common import (
    PLAYERS,
    add_command,
    add_play_options,
    config_of,
    count,
    play_options,
    progress,
    report,
    table,
)
from carl_taichi.cli.pack import run_pack

MOST_PLAYERS = 256


def add_to(commands: Any) -> None:
    trial = add_command(commands, "eval", "play a checkpoint or an agent against an opponent", run_eval)
    trial.add_argument("checkpoint", metavar="PLAYER", help=PLAYERS)
    trial.add_argument("--against", metavar="PLAYER", help="default: idle")
    trial.add_argument("--engine", help="taichi (the default), or the reference: rocketsim or mujoco")
    trial.add_argument("--pack", help="try a training pack's shots instead: saves, aerials, wall-shots or FILE.toml")
    trial.add_argument("--games", type=count(1, 1 << 16), help="default: 128, or 32 for a shot or an MJCF model")
    trial.add_argument("--seconds", type=count(1, 3600), help="of a game (default: 120)")

    rate = add_command(commands, "rate", "play players against each other, and rate them on the Elo scale", run_rate)
    rate.add_argument("players", nargs="+", metavar="PLAYER", help=f"two or more of: {PLAYERS}")
    rate.add_argument("--anchor", metavar="PLAYER", help="the one whose rating is 0 (default: the mean is)")
    rate.add_argument("--engine", default="taichi", help="taichi (the default) or rocketsim")
    rate.add_argument("--games", type=count(1, 1 << 16), default=64, help="for each pair (default: 64)")
    rate.add_argument("--seconds", type=count(1, 3600), default=120, help="of a game (default: 120)")

    for parser in (trial, rate):
        parser.add_argument("--greedy", action="store_true", help="take a policy's likeliest actions, not samples")
        add_play_options(parser)


def run_eval(options: argparse.Namespace) -> None:
    if options.pack is not None:
        return run_pack(options)
    from carl_taichi.play.agents import Player
    from carl_taichi.state.tensors import choose_device
    from carl_taichi.train.players import driver_or_policy, policy_player
    from carl_taichi.train.series import evaluate
    from carl_taichi.train.tasks import EvalOptions, task_named

    config, engine, shown = config_of(options), play_options(options), progress("playing")
    trial = EvalOptions(options.engine, options.against, options.games, options.seconds, options.greedy)
    player = driver_or_policy(options.checkpoint, config)
    if not isinstance(player, Player) and player.settings.task == "soccar":
        player = policy_player(options.checkpoint, player, options.greedy)
    if isinstance(player, Player):
        report(options, *evaluate(player, trial, shown, config, **engine))
        return
    for name in engine.keys() & {"team_size", "game_mode"}:
        raise ValueError(f"--{name.replace('_', '-')} is for matches, and this policy's task is {player.settings.task}")
    report(
        options,
        *task_named(player.settings.task).evaluate(player.to(choose_device(options.device)), trial, shown, **engine),
    )


def run_rate(options: argparse.Namespace) -> None:
    from carl_taichi.play.series import round_robin
    from carl_taichi.train.players import player_named

    names, config = options.players, config_of(options)
    if not 2 <= len(names) <= MOST_PLAYERS:
        raise ValueError(f"rate needs from 2 to {MOST_PLAYERS} players, got {len(names)}")
    if options.anchor not in (None, *names):
        raise ValueError(f"--anchor must be one of the players, got {options.anchor!r}")
    players = [player_named(name, options.greedy, config) for name in names]
    settings = {"engine": options.engine, "games": options.games, "seconds": options.seconds}
    series = round_robin(players, progress=progress("playing"), **settings, **play_options(options))

    ratings = series.ratings(names, None if options.anchor is None else names.index(options.anchor))
    pairings, shares = [], [["-"] * len(names) for _ in names]
    for pairing, (first, second) in enumerate(series.pairings):
        record = series.record_of(pairing)
        pairings.append({"player": names[first], "against": names[second], **record})
        shares[first][second], shares[second][first] = f"{record['win_rate']:.0%}", f"{1 - record['win_rate']:.0%}"
    order = sorted(range(len(names)), key=lambda player: -ratings[player]["rating"])
    rows = [
        (
            f"{rank} {names[player]}",
            f"{ratings[player]['rating']:z.0f}",
            f"{ratings[player]['error']:.0f}",
            *(shares[player][other] for other in order),
        )
        for rank, player in enumerate(order, 1)
    ]
    size = f"{series.team_size}v{series.team_size}"
    lines = [
        f"{options.games:,} {size} games of {options.seconds} s for each pair, in {options.engine}",
        *table(("player", "rating", "standard error", *(f"v {rank + 1}" for rank in range(len(names)))), rows),
    ]
    report(options, settings | {"ratings": [ratings[player] for player in order], "pairings": pairings}, lines)
