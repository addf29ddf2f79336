"""`carl-taichi demo`."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from carl_taichi.cli.common import add_command, count, progress, report
from carl_taichi.cli.players import (
    PLAYERS,
    add_play_options,
    health_lines,
    load_players,
    match_line,
    match_of,
    start_runtime,
)
from carl_taichi.cli.tasks import demo_skill
from carl_taichi.constants import PHYS_TICKS_PER_SECOND, REGULATION_TICKS
from carl_taichi.util.log import log

SHOWN_MATCHES = 4


def add_to(commands: Any) -> None:
    parser = add_command(commands, "demo", "play a batch of matches between two players, and show a few", run)
    parser.add_argument("-n", "--matches", type=count(1, 1 << 18), default=1024, help="default: %(default)s")
    parser.add_argument("--seconds", type=count(1, 3600), default=60, help="of play in each match (default: 60)")
    parser.add_argument("--blue", metavar="PLAYER", help=f"{PLAYERS} (default: bot in soccar, else chase)")
    parser.add_argument("--orange", metavar="PLAYER", help="likewise (default: chase)")
    parser.add_argument("--skill", help="show one car's learned skill instead: aerial, dribble, or a run of either")
    parser.add_argument("--out", metavar="FILE", help="keep a recording of the first four matches, as .npz")
    parser.add_argument("--no-view", action="store_true", help="do not open the viewer afterwards")
    add_play_options(parser)


def run(options: argparse.Namespace) -> None:
    from carl_taichi.util.files import as_path, check_writable

    with contextlib.ExitStack() as cleanup:
        path = None
        if options.out is not None:
            path = as_path("--out", options.out.replace("{step}", "0"))  # as in `RecordMatches`
            check_writable(path)
        elif not options.no_view:
            path = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "demo.npz")
        if options.skill is None:
            _play(options, path)
        else:
            demo_skill(options, path, SHOWN_MATCHES)
        if path is not None and not options.no_view:
            _show(path)


def _show(path: Path) -> None:
    """In another process, since this one's Taichi may be on a GPU. Without a window the demo has still succeeded."""
    from carl_taichi.viewer.remote import python_command

    sys.stdout.flush()
    command = python_command("carl_taichi")
    viewer = subprocess.run(
        [*command["args"], "view", "--", path], env=command["env"], capture_output=True, text=True, errors="replace"
    )
    if viewer.returncode:
        reason = (viewer.stderr.splitlines() or [f"the viewer ended with status {viewer.returncode}"])[-1]
        log.warning("nothing is shown: %s", reason.removeprefix("carl-taichi: "))


def _play(options: argparse.Namespace, path: Path | None) -> None:
    import torch

    from carl_taichi.play.matches import Matches
    from carl_taichi.play.matchmaking import simulation_of
    from carl_taichi.play.players import player_named
    from carl_taichi.play.series import count_play, sides_of

    runtime, orange = start_runtime(options), options.orange or "chase"
    players = load_players([options.blue or "chase", orange], options)
    match = match_of(players, options)
    if options.blue is None and match.game_mode == "soccar":
        players[0] = player_named("bot")
    with simulation_of(match, options.matches, **runtime) as sim:
        sim.step(torch.zeros(sim.n_sim, sim.n_cars, 8, device=sim.device))  # compiles, which is not to be timed
        sim.reset(seed=options.seed)
        matches = Matches(sim, players, sides_of(match), seed=options.seed, max_ticks=REGULATION_TICKS, timed=True)
        capture = (
            None if path is None else matches.record(torch.arange(min(SHOWN_MATCHES, sim.n_sim), device=sim.device))
        )
        counts = count_play(matches, options.seconds, progress("playing"))
        if capture is not None and path is not None:
            capture.recording(capture.take()).save(path)

    ticks, seconds, (blue_goals, orange_goals) = (
        sim.n_sim * matches.tick,
        counts.physics_seconds,
        counts.goals.sum(0).tolist(),
    )
    result: dict[str, Any] = {
        "matches": sim.n_sim,
        "device": sim.device.type,
        "ticks_per_second": ticks / seconds,
        "blue_goals": blue_goals,
        "orange_goals": orange_goals,
        "touches_per_minute": int(counts.touches.sum()) * 60 / (sim.n_sim * options.seconds),
        "match": match.summary(),
        **counts.health,
        "recording": options.out,
    }
    lines = (
        f"{sim.n_sim:,} matches of {options.seconds} s, simulated in {seconds:.1f} s on {sim.device.type}",
        match_line(match),
        f"{ticks / seconds:,.0f} ticks a second: {ticks / seconds / PHYS_TICKS_PER_SECOND:,.0f} times real time",
        f"blue ({players[0].name}) {result['blue_goals']:,} - {result['orange_goals']:,} orange ({orange}), "
        f"with {result['touches_per_minute']:.1f} touches a minute in a match",
        *health_lines(result),
        *([] if options.out is None else [f"recorded in {options.out}"]),
    )
    report(options, result, lines)
