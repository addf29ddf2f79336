"""`carl-taichi eval` and `carl-taichi rate`."""

import argparse
from typing import Any

from carl_taichi.cli.common import add_command, count, progress, refuse, report, table
from carl_taichi.cli.insight import SERIES_OPTIONS, Insight, add_series_options
from carl_taichi.cli.pack import run_pack
from carl_taichi.cli.players import (
    PLAYERS,
    add_play_options,
    health_lines,
    load_all,
    load_players,
    match_line,
    match_of,
    start_runtime,
)
from carl_taichi.cli.tasks import evaluate_task

GAMES, GAME_SECONDS = 128, 120
MOST_PLAYERS = 256


def add_to(commands: Any) -> None:
    trial = add_command(commands, "eval", "play a checkpoint or an agent against an opponent", run_eval)
    trial.add_argument("checkpoint", metavar="PLAYER", help=PLAYERS)
    trial.add_argument("--against", metavar="PLAYER", help="default: idle")
    trial.add_argument("--engine", default="taichi", help="taichi (the default), or the reference: rocketsim or mujoco")
    trial.add_argument("--pack", help="try a training pack's shots instead: saves, aerials, wall-shots or FILE.toml")
    trial.add_argument("--games", type=count(1, 1 << 16), help="default: 128, or 32 for a shot or an MJCF model")
    trial.add_argument("--seconds", type=count(1, 3600), help="of a game (default: 120)")
    add_series_options(trial)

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
        refuse(options, SERIES_OPTIONS, "is for a series of games, and does not go with --pack")
        return run_pack(options)
    from carl_taichi.play.players import as_player
    from carl_taichi.play.series import round_robin
    from carl_taichi.policy.policy import Policy

    runtime, names = start_runtime(options), [options.checkpoint, options.against or "idle"]
    loaded = load_all(names, options.config)
    if isinstance(loaded[0], Policy) and loaded[0].spec.agent is None:
        return evaluate_task(loaded[0], options, runtime)
    players = [as_player(name, each, options.greedy) for name, each in zip(names, loaded, strict=True)]
    match, games, seconds = match_of(players, options), options.games or GAMES, options.seconds or GAME_SECONDS
    insight, runtime = Insight(options), runtime | {"engine": options.engine}
    series = round_robin(players, match, games, seconds, progress("playing"), insight.watchers, **runtime)

    result = {"engine": options.engine, "against": names[1], "games": games, "seconds": seconds}
    result |= {"match": match.summary(), **series.rates_of(0), **series.record_of(0), **series.health}
    low, high = result["win_rate_interval"]
    lines = [
        f"{games:,} games of {seconds} s against {names[1]}, in {options.engine}",
        match_line(match),
        f"won {result['wins']}, drew {result['draws']}, lost {result['losses']}",
        f"win rate {result['win_rate']:.1%}, with a 95% interval of {low:.1%} to {high:.1%}",
        f"a minute: {result['touches_per_minute']:.2f} touches, {result['goals_per_minute']:.2f} goals, "
        f"{result['goals_against_per_minute']:.2f} goals against",
    ]
    why, more_lines = insight.finish(names)
    report(options, result | why, lines + health_lines(result) + more_lines)


def run_rate(options: argparse.Namespace) -> None:
    from carl_taichi.play.series import round_robin

    names = options.players
    if not 2 <= len(names) <= MOST_PLAYERS:
        raise ValueError(f"rate needs from 2 to {MOST_PLAYERS} players, got {len(names)}")
    if options.anchor not in (None, *names):
        raise ValueError(f"--anchor must be one of the players, got {options.anchor!r}")
    runtime = start_runtime(options)
    match = match_of(players := load_players(names, options, options.greedy), options)
    settings = {"engine": options.engine, "games": options.games, "seconds": options.seconds}
    series = round_robin(players, match, progress=progress("playing"), **settings, **runtime)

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
    lines = [
        f"{options.games:,} games of {options.seconds} s for each pair, in {options.engine}",
        match_line(match),
        *table(("player", "rating", "standard error", *(f"v {rank + 1}" for rank in range(len(names)))), rows),
    ]
    result = {"match": match.summary(), "ratings": [ratings[player] for player in order], "pairings": pairings}
    report(options, settings | result | series.health, lines + health_lines(series.health))
