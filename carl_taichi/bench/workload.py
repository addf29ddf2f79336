"""The same random play at any batch size, so that sizes, threads and levels can be compared."""

import time
from collections.abc import Callable
from typing import Any

import torch

from carl_taichi.bench.rlgym_loop import EPISODE_SECONDS, FRAMESKIP
from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.constants.actions import RLGYM_ACTIONS
from carl_taichi.simulation import Simulation

EPISODE_TICKS = EPISODE_SECONDS * PHYS_TICKS_PER_SECOND
DISTINCT_MATCHES = 2048
SETTLING_STEPS = 90
MATCH_STEPS_A_ROUND = {"cpu": 1 << 15, "cuda": 1 << 22}
FEWEST_STEPS, MOST_STEPS = 4, 256


class Workload:
    """Matches some seconds after kickoff, with clocks spread over an episode. `options` go to `Simulation`."""

    def __init__(self, team_size: int = 1, **options: Any) -> None:
        with Simulation(DISTINCT_MATCHES, team_size, team_size, **options) as sim:
            self._generator = torch.Generator(sim.device).manual_seed(0)
            for _ in range(SETTLING_STEPS):
                sim.step(self._controls(sim, 1)[0], FRAMESKIP)
            sim.set_state(episode_ticks=torch.arange(DISTINCT_MATCHES) * 997 % EPISODE_TICKS)
            self._start = sim.snapshot()

    def _controls(self, sim: Simulation, steps: int) -> torch.Tensor:
        shape = (steps, sim.n_sim, sim.n_cars)
        rows = torch.randint(len(RLGYM_ACTIONS), shape, generator=self._generator, device=sim.device)
        return torch.tensor(RLGYM_ACTIONS, dtype=torch.float32, device=sim.device)[rows]

    def controls(self, sim: Simulation) -> torch.Tensor:
        """For one round: (steps, matches, cars, 8), drawn from RLGym's 90 actions."""
        steps = MATCH_STEPS_A_ROUND[sim.device.type] // sim.n_sim
        return self._controls(sim, min(max(FEWEST_STEPS, steps), MOST_STEPS))

    def steps_a_second(self, sim: Simulation, step: Callable[[torch.Tensor], Any], inputs: torch.Tensor) -> float:
        """Match-steps, over one round from the start. The first step brings the state into the cache, untimed."""
        sim.restore(self._start[torch.arange(sim.n_sim) % DISTINCT_MATCHES])
        first, *others = inputs.unbind()
        step(first)
        sim.synchronize()
        began = time.perf_counter()
        for each in others:
            step(each)
        sim.synchronize()
        return sim.n_sim * len(others) / (time.perf_counter() - began)

    def physics_steps_a_second(self, sim: Simulation, controls: torch.Tensor) -> float:
        return self.steps_a_second(sim, lambda held: sim.step(held, FRAMESKIP), controls)
