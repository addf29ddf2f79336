"""`carl-taichi demo`."""

import argparse
import time
from typing import Any

from carl_taichi.cli.common import add_command, add_simulation_options, count, progress, report, simulation_options
from carl_taichi.config.constants import PHYS_TICKS_PER_SECOND

FRAMESKIP = 8
DRIVER_NAMES = ("chase", "random", "idle")


def add_to(commands: Any) -> None:
    parser = add_command(commands, "demo", "play a batch of matches between built-in drivers", run)
    add_simulation_options(parser, matches=1024)
    parser.add_argument("--seconds", type=count(1, 3600), default=60, help="of play in each match (default: 60)")
    parser.add_argument("--blue", choices=DRIVER_NAMES, default="chase")
    parser.add_argument("--orange", choices=DRIVER_NAMES, default="chase")


def run(options: argparse.Namespace) -> None:
    import torch

    from carl_taichi.drivers import DRIVERS
    from carl_taichi.gymnasium import SoccarVectorEnv

    env = SoccarVectorEnv(**simulation_options(options), frameskip=FRAMESKIP, actions="controls", copy_outputs=False)
    sim, generator = env.simulation, torch.Generator(env.device).manual_seed(options.seed)
    env.step(DRIVERS["idle"](sim.get_state(), generator))  # compiles, which is not to be timed
    env.reset(seed=options.seed)

    steps, show = options.seconds * PHYS_TICKS_PER_SECOND // FRAMESKIP, progress("playing")
    goals, touches, seconds = torch.zeros(2, device=env.device), torch.zeros((), device=env.device), 0.0
    for step in range(steps):
        state = sim.get_state()
        touches += state.car_ball_touches.sum()
        by_driver = {name: DRIVERS[name](state, generator) for name in dict.fromkeys((options.blue, options.orange))}
        controls = torch.where(state.team_sign[:, None] > 0, by_driver[options.blue], by_driver[options.orange])
        sim.synchronize()
        began = time.perf_counter()
        reward = env.step(controls)[1]
        sim.synchronize()
        seconds += time.perf_counter() - began
        goals += (reward.view(env.n_sim, -1)[:, [0, -1]] > 0).sum(0)
        show((step + 1) / steps)

    ticks, minutes = env.n_sim * steps * FRAMESKIP, env.n_sim * options.seconds / 60
    result = {
        "matches": env.n_sim,
        "device": env.device.type,
        "ticks_per_second": ticks / seconds,
        "blue_goals": int(goals[0]),
        "orange_goals": int(goals[1]),
        "touches_per_minute": float(touches) / minutes,
        "dropped_contacts": int(sim.get_state().dropped_contacts.sum()),
    }
    env.close()
    size = f"{options.team_size}v{options.team_size}"
    lines = (
        f"{env.n_sim:,} {size} matches of {options.seconds} s, simulated in {seconds:.1f} s on {env.device.type}",
        f"{ticks / seconds:,.0f} ticks a second: {ticks / seconds / PHYS_TICKS_PER_SECOND:,.0f} times real time",
        f"blue ({options.blue}) {result['blue_goals']:,} - {result['orange_goals']:,} orange ({options.orange}), "
        f"with {result['touches_per_minute']:.1f} touches a minute in a match",
    )
    report(options, result, lines)
