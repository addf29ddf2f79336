"""What gradients cost, against the fast kernel on the same matches."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from carl_taichi.autograd import rollout
from carl_taichi.autograd.backward import backward_of
from carl_taichi.play.scripted import chase
from carl_taichi.simulation import Simulation

TICKS_PER_STEP = 8
STEPS = 8
SETTLING_STEPS = 60  # by then the ball is in play


def measure_gradients(sim: Simulation, rounds: int, progress: Callable[[float], None]) -> dict[str, Any]:
    generator, played = torch.Generator(sim.device).manual_seed(0), []
    for step in range(SETTLING_STEPS + STEPS):
        if step == SETTLING_STEPS:
            start = sim.snapshot()
        played.append(chase(sim.get_state(), generator))
        sim.step(played[-1], TICKS_PER_STEP)
    controls = torch.stack(played[-STEPS:]).requires_grad_()

    def forward() -> None:
        for step_controls in controls.detach():
            sim.step(step_controls, TICKS_PER_STEP)

    def forward_and_backward() -> None:
        trajectory = rollout(sim, controls, TICKS_PER_STEP)
        (trajectory.ball_position[-1].sum() + trajectory.car_position[-1].sum()).backward()

    def seconds(job: Callable[[], None]) -> float:
        sim.restore(start)
        sim.synchronize()
        began = time.perf_counter()
        job()
        sim.synchronize()
        return time.perf_counter() - began

    first, timings = seconds(forward_and_backward), []
    for done in range(rounds):
        timings.append((seconds(forward), seconds(forward_and_backward)))
        progress((done + 1) / rounds)
    saved = sim.get_state().flat
    return {
        "first_gradient_seconds": first,
        "cost_ratio": statistics.median(both / alone for alone, both in timings),
        "ticks_per_second": sim.n_sim * STEPS * TICKS_PER_STEP / statistics.median(both for _, both in timings),
        "saved_bytes_per_match_tick": (saved.ints.nbytes + saved.reals.nbytes)
        // (sim.n_sim * backward_of(sim.bridge).max_ticks),
    }
