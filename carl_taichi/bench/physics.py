"""The speed of the physics alone, against one core of RocketSim on the same arena with the same drivers."""

import math
import statistics
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import torch

from carl_taichi.constants import BALL_RADIUS, GOAL_LINE_Y
from carl_taichi.env.terms.starts import START_NAMES
from carl_taichi.play.agents import scripted
from carl_taichi.play.matches import Matches
from carl_taichi.play.scripted import DRIVERS, Driver
from carl_taichi.reference.rocketsim import Reference, rocketsim_is_installed
from carl_taichi.simulation import Simulation

TICKS_PER_STEP = 8
GOAL_Y = GOAL_LINE_Y + BALL_RADIUS
EPISODE_STEPS = 450
SETTLING_STEPS = 90  # so that the cars have left their kickoff spots
REFERENCE_MATCHES = 4  # few enough to stay in the cache: RocketSim's best case
OUR_STEPS_A_ROUND, THEIR_STEPS_A_ROUND = 20, 300


def our_steps(sim: Simulation, driver: Driver) -> Iterator[float]:
    """Each step's seconds in the physics. A match resets after a goal or half a minute."""
    sim.reset()
    player = scripted("the driver", driver, frameskip=TICKS_PER_STEP, action_delay=0)
    matches = Matches(sim, [player], max_ticks=EPISODE_STEPS * TICKS_PER_STEP, timed=True)
    return (step.physics_seconds for step in matches.play(math.inf))


def _their_steps(sim: Simulation, driver: Driver) -> Iterator[float]:
    """The same on bare RocketSim. Copying its state to our fields would empty its cache, and slow it by a fifth."""
    reference, generator = Reference.like(sim, REFERENCE_MATCHES), torch.Generator().manual_seed(0)
    kickoffs = Simulation(REFERENCE_MATCHES, sim.n_blue, sim.n_orange, device=sim.device, arena=sim.arena)
    age = torch.full((REFERENCE_MATCHES,), EPISODE_STEPS)
    while True:
        over = (age >= EPISODE_STEPS) | torch.tensor(
            [abs(each.ball.get_state().pos.y) > GOAL_Y for each in reference.arenas]
        )
        if over.any():
            kickoffs.reset()
            start = kickoffs.get_state()
            reference.start({name: getattr(start, name).cpu() for name in START_NAMES}, over.nonzero()[:, 0].tolist())
        age, reference.seconds = torch.where(over, 0, age + 1), 0.0
        reference.step(driver(reference.get_state(), generator), TICKS_PER_STEP)
        yield reference.seconds


def ticks_per_second(steps: Iterator[float], count: int, n_sim: int) -> float:
    return n_sim * count * TICKS_PER_STEP / sum(islice(steps, count))


def measure_physics(sim: Simulation, rounds: int, progress: Callable[[float], None]) -> list[dict[str, Any]]:
    """One row for each driver. The engines take turns, so that a busy machine slows both."""
    rows, names = [], ("random", "chase")
    for number, name in enumerate(names):
        ours = our_steps(sim, DRIVERS[name])
        theirs = _their_steps(sim, DRIVERS[name]) if rocketsim_is_installed() else None
        ticks_per_second(ours, SETTLING_STEPS, sim.n_sim)
        our_rates, their_rates = [], []
        for done in range(rounds):
            our_rates.append(ticks_per_second(ours, OUR_STEPS_A_ROUND, sim.n_sim))
            if theirs is not None:
                their_rates.append(ticks_per_second(theirs, THEIR_STEPS_A_ROUND, REFERENCE_MATCHES))
            progress((number + (done + 1) / rounds) / len(names))
        state, ratios = sim.get_state(), [a / b for a, b in zip(our_rates, their_rates, strict=False)]
        rows.append(
            {
                "driver": name,
                "ticks_per_second": statistics.median(our_rates),
                "rocketsim_ticks_per_second": statistics.median(their_rates) if their_rates else None,
                "ratio": statistics.median(ratios) if ratios else None,
                "non_finite_matches": int((state.faults > 0).sum()),
                "dropped_contacts": int(state.dropped_contacts.sum()),
            }
        )
    return rows
