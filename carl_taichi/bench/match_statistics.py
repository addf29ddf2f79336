"""Whether whole matches look the same in both engines: means over the play of scripted ball-chasers."""

from collections.abc import Callable
from typing import Any

import torch

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.play.agents import scripted
from carl_taichi.play.matches import Matches, Step
from carl_taichi.play.scripted import chase
from carl_taichi.reference.simulation import RocketSimulation
from carl_taichi.simulation import Simulation

UPSIDE_DOWN_BELOW = -0.7  # the z of a car's up

Statistics = dict[str, tuple[float, float]]  # each one's mean, and its standard error over the matches


def _of_step(step: Step, seconds: float) -> dict[str, torch.Tensor]:
    state = step.state
    return {
        "goals a minute": step.goals.abs() * 60 / seconds,
        "ball speed, uu/s": state.ball_velocity.norm(dim=-1),
        "ball height, uu": state.ball_position[:, 2],
        "car speed, uu/s": state.car_velocity.norm(dim=-1),
        "car height, uu": state.car_position[..., 2],
        "boost": state.car_boost,
        "on wheels, %": 100 * state.car_on_ground,
        "upside down, %": 100 * (state.car_up[..., 2] < UPSIDE_DOWN_BELOW),
        "demolished, %": 100 * state.car_demoed,
    }


def _statistics(simulation: Simulation, seconds: float) -> Statistics:
    matches, sums, steps = Matches(simulation, [scripted("chase", chase)]), dict[str, torch.Tensor](), 0
    for step in matches.play(seconds):
        steps += 1
        for name, values in _of_step(step, matches.ticks / PHYS_TICKS_PER_SECOND).items():
            sums[name] = sums.get(name, 0) + values.reshape(simulation.n_sim, -1).float().mean(dim=1)
    return {
        name: (float(each.mean()) / steps, float(each.std(correction=0)) / steps / len(each) ** 0.5)
        for name, each in sums.items()
    }


def measure_matches(
    count: int, seconds: float, progress: Callable[[float], None], **options: Any
) -> dict[str, Statistics]:
    """By engine. `options` go to `Simulation`, and both start from the same kickoffs."""
    result = {}
    for name, engine in (("rocketsim", RocketSimulation), ("ours", Simulation)):
        with engine(count, **options) as simulation:
            result[name] = _statistics(simulation, seconds)
        progress(len(result) / 2)
    return result
