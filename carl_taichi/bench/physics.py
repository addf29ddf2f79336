"""The speed of the physics alone, against one core of RocketSim on the same arena with the same drivers."""

import statistics
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import torch

from carl_taichi.config.constants import BALL_RADIUS, GOAL_LINE_Y
from carl_taichi.drivers import DRIVERS, Driver
from carl_taichi.env.starts import START_NAMES
from carl_taichi.reference import Reference, rocketsim_is_installed
from carl_taichi.simulation import Simulation

TICKS_PER_STEP = 8
EPISODE_STEPS = 450
SETTLING_STEPS = 90  # so that the cars have left their kickoff spots
REFERENCE_MATCHES = 4  # few enough to stay in the cache: RocketSim's best case
OUR_STEPS_A_ROUND, THEIR_STEPS_A_ROUND = 20, 300


def _play(
    engine: Any, driver: Driver, step: Callable[[torch.Tensor], float], restart: Callable[[torch.Tensor], None]
) -> Iterator[float]:
    """Plays without end, restarting after a goal or half a minute, and yields each step's seconds."""
    device = engine.get_state().ball_position.device
    generator, age = torch.Generator(device).manual_seed(0), torch.full((engine.n_sim,), EPISODE_STEPS, device=device)
    while True:
        over = (age >= EPISODE_STEPS) | (engine.get_state().ball_position[:, 1].abs() > GOAL_LINE_Y + BALL_RADIUS)
        if over.any():
            restart(over.nonzero().flatten())
        age = torch.where(over, 0, age + 1)
        yield step(driver(engine.get_state(), generator))


def our_steps(sim: Simulation, driver: Driver) -> Iterator[float]:
    def step(controls: torch.Tensor) -> float:
        sim.synchronize()
        began = time.perf_counter()
        sim.step(controls, TICKS_PER_STEP)
        sim.synchronize()
        return time.perf_counter() - began

    return _play(sim, driver, step, sim.reset)


def _their_steps(sim: Simulation, driver: Driver) -> Iterator[float]:
    reference = Reference.like(sim, REFERENCE_MATCHES)
    kickoffs = Simulation(REFERENCE_MATCHES, sim.n_blue, sim.n_orange, device=sim.device, arena=sim.arena)

    def restart(indices: torch.Tensor) -> None:
        kickoffs.reset()
        state = kickoffs.get_state()
        reference.start({name: getattr(state, name).cpu() for name in START_NAMES}, indices.tolist())

    def step(controls: torch.Tensor) -> float:
        reference.seconds = 0.0
        reference.step(controls, TICKS_PER_STEP)
        return reference.seconds

    restart(torch.arange(REFERENCE_MATCHES))
    return _play(reference, driver, step, restart)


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
                "non_finite_matches": int((~(state.ball_position + state.car_position.sum(1)).isfinite()).any(1).sum()),
                "dropped_contacts": int(state.dropped_contacts.sum()),
            }
        )
    return rows
