"""`carl-taichi demo`."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path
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
)
from carl_taichi.cli.demo_skill import play_skill
from carl_taichi.constants import PHYS_TICKS_PER_SECOND, REGULATION_TICKS

SHOWN_MATCHES = 4


def add_to(commands: Any) -> None:
    parser = add_command(commands, "demo", "play a batch of matches between two players, and show a few", run)
    parser.add_argument("-n", "--matches", type=count(1, 1 << 18), default=1024, help="default: %(default)s")
    parser.add_argument("--seconds", type=count(1, 3600), default=60, help="of play in each match (default: 60)")
    parser.add_argument("--blue", metavar="PLAYER", help=f"{PLAYERS} (default: bot in 1v1 soccar, else chase)")
    parser.add_argument("--orange", metavar="PLAYER", default="chase", help="likewise (default: chase)")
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
            play_skill(options, path, SHOWN_MATCHES)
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
        print(f"nothing is shown: {reason.removeprefix('carl-taichi: ')}", file=sys.stderr)


def _play(options: argparse.Namespace, path: Path | None) -> None:
    import torch

    from carl_taichi.play.matches import Matches
    from carl_taichi.play.series import simulation_for, tally
    from carl_taichi.train.players import player_named

    config = config_of(options)
    orange = player_named(options.orange, config=config)
    usual = {"team_size": 1, "game_mode": "soccar"}
    asked = {**orange.home, **play_options(options)}
    options.blue = options.blue or (
        "bot" if all(asked.get(name, each) == each for name, each in usual.items()) else "chase"
    )
    players = [player_named(options.blue, config=config), orange]
    with simulation_for(players, options.matches, **play_options(options)) as sim:
        sim.step(torch.zeros(sim.n_sim, sim.n_cars, 8, device=sim.device))  # compiles, which is not to be timed
        sim.reset(seed=options.seed)
        seating = torch.arange(sim.n_cars) // sim.n_blue
        matches = Matches(sim, players, seating, seed=options.seed, max_ticks=REGULATION_TICKS, timed=True)
        capture = (
            None if path is None else matches.record(torch.arange(min(SHOWN_MATCHES, sim.n_sim), device=sim.device))
        )
        counts = tally(matches, options.seconds, progress("playing"))
        dropped_contacts = int(sim.get_state().dropped_contacts.sum())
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
        "dropped_contacts": dropped_contacts,
        "recording": options.out,
    }
    size = f"{sim.n_blue}v{sim.n_orange}"
    lines = (
        f"{sim.n_sim:,} {size} matches of {options.seconds} s, simulated in {seconds:.1f} s on {sim.device.type}",
        f"{ticks / seconds:,.0f} ticks a second: {ticks / seconds / PHYS_TICKS_PER_SECOND:,.0f} times real time",
        f"blue ({options.blue}) {result['blue_goals']:,} - {result['orange_goals']:,} orange ({options.orange}), "
        f"with {result['touches_per_minute']:.1f} touches a minute in a match",
        *([] if options.out is None else [f"recorded in {options.out}"]),
    )
    report(options, result, lines)
