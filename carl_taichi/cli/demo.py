"""`carl-taichi demo`."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from carl_taichi.cli.common import add_command, add_simulation_options, count, progress, report, simulation_options
from carl_taichi.config.constants import PHYS_TICKS_PER_SECOND


def add_to(commands: Any) -> None:
    parser = add_command(commands, "demo", "play a batch of matches between built-in drivers, and show a few", run)
    add_simulation_options(parser, matches=1024)
    parser.add_argument("--seconds", type=count(1, 3600), default=60, help="of play in each match (default: 60)")
    parser.add_argument("--blue", help="bot (trained; the default in 1v1), chase, random, idle, or a checkpoint")
    parser.add_argument("--orange", default="chase", help="likewise (default: chase)")
    parser.add_argument("--out", metavar="FILE", help="keep a recording of the first four matches, as .npz")
    parser.add_argument("--no-view", action="store_true", help="do not open the viewer afterwards")


def run(options: argparse.Namespace) -> None:
    from carl_taichi.core.files import as_path, check_writable

    with contextlib.ExitStack() as cleanup:
        path = None
        if options.out is not None:
            path = as_path("--out", options.out.replace("{step}", "0"))  # as `RecordMatches` will name it
            check_writable(path)
        elif not options.no_view:
            path = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "demo.npz")
        _play(options, path)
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

    from carl_taichi.gymnasium import RecordMatches, SoccarVectorEnv
    from carl_taichi.train.series import TIMING, player_named

    options.blue = options.blue or ("bot" if options.team_size == 1 else "chase")
    env = SoccarVectorEnv(**simulation_options(options), **TIMING, actions="controls", copy_outputs=False)
    players = {name: player_named(name, options.team_size, env.device) for name in (options.blue, options.orange)}
    sim, generator = env.simulation, torch.Generator(env.device).manual_seed(options.seed)
    env.step(torch.zeros(env.n_sim, env.n_cars, 8, device=env.device))  # compiles, which is not to be timed
    observation, frameskip = env.reset(seed=options.seed)[0], TIMING["frameskip"]

    steps, show = options.seconds * PHYS_TICKS_PER_SECOND // frameskip, progress("playing")
    goals, touches, seconds = torch.zeros(2, device=env.device), torch.zeros((), device=env.device), 0.0
    recorder = env if path is None else RecordMatches(env, path, steps=steps)
    for step in range(steps):
        state = sim.get_state()
        touches += state.car_ball_touches.sum()
        by_driver = {name: player(observation, state, generator) for name, player in players.items()}
        controls = torch.where(state.team_sign[:, None] > 0, by_driver[options.blue], by_driver[options.orange])
        sim.synchronize()
        began = time.perf_counter()
        observation, reward, *_ = recorder.step(controls)
        sim.synchronize()
        seconds += time.perf_counter() - began
        goals += (reward.view(env.n_sim, -1)[:, [0, -1]] > 0).sum(0)
        show((step + 1) / steps)

    ticks, minutes = env.n_sim * steps * frameskip, env.n_sim * options.seconds / 60
    result = {
        "matches": env.n_sim,
        "device": env.device.type,
        "ticks_per_second": ticks / seconds,
        "blue_goals": int(goals[0]),
        "orange_goals": int(goals[1]),
        "touches_per_minute": float(touches) / minutes,
        "dropped_contacts": int(sim.get_state().dropped_contacts.sum()),
        "recording": options.out,
    }
    recorder.close()
    size = f"{options.team_size}v{options.team_size}"
    lines = (
        f"{env.n_sim:,} {size} matches of {options.seconds} s, simulated in {seconds:.1f} s on {env.device.type}",
        f"{ticks / seconds:,.0f} ticks a second: {ticks / seconds / PHYS_TICKS_PER_SECOND:,.0f} times real time",
        f"blue ({options.blue}) {result['blue_goals']:,} - {result['orange_goals']:,} orange ({options.orange}), "
        f"with {result['touches_per_minute']:.1f} touches a minute in a match",
        *([] if options.out is None else [f"recorded in {options.out}"]),
    )
    report(options, result, lines)
