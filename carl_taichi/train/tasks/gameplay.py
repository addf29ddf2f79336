"""The log's `game/` metrics.

The simple ones are reward terms with a weight of 0, so the step's kernel counts them. The rest are `eval`'s statistics.
"""

from typing import Any

import torch

from carl_taichi.env.runner import FinalState, Runner
from carl_taichi.env.terms.term import kernel_reward
from carl_taichi.play.statistics import STATISTICS, PlaySums
from carl_taichi.play.tally import COUNTS
from carl_taichi.runtime.linalg import norm
from carl_taichi.train.metrics import Ratios

SAMPLED_MATCHES = 64
LOGGED_STATISTICS = (
    *(f"{name}_per_minute" for name in "shots saves own_goals aerial_touches flips double_commits".split()),
    "boost_collected_per_minute",
    "empty_boost_share",
)


@kernel_reward
def game_goals(step: Any) -> float:
    return max(step.events.goal, 0.0)


@kernel_reward
def game_goals_against(step: Any) -> float:
    return max(-step.events.goal, 0.0)


@kernel_reward
def game_touches(step: Any) -> float:
    return step.events.touch


@kernel_reward
def game_touch_height(step: Any) -> float:
    return step.events.touch * step.ball.position.z


@kernel_reward
def game_demolitions(step: Any) -> float:
    return step.events.demolition


@kernel_reward
def game_speed(step: Any) -> float:
    return 0.0 if step.car.demoed else norm(step.car.velocity)


@kernel_reward
def game_boost(step: Any) -> float:
    return step.car.boost


@kernel_reward
def game_air_share(step: Any) -> float:
    return not (step.car.on_ground or step.car.demoed)


GAMEPLAY = {name.replace("_", "/", 1): term for name, term in globals().items() if name.startswith("game_")}


class SampledPlay:
    """Statistics of play from a sample of a runner's matches, since each one's state must be copied out."""

    def __init__(self, runner: Runner) -> None:
        self._simulation = simulation = runner.simulation
        sample = torch.randperm(runner.count, generator=torch.Generator().manual_seed(0))[:SAMPLED_MATCHES].sort()[0]
        self._final = FinalState(runner, sample.int().to(runner.device))
        self._play = PlaySums(simulation, len(sample), runner.agent.frameskip)

    def add(self) -> None:
        self._play.add(self._final.flat)

    def take(self, learns: torch.Tensor) -> Ratios:
        """Of the teams whose cars the mask marks. It then starts again."""
        simulation, play = self._simulation, self._play
        cars = learns.view(simulation.n_sim, -1).index_select(0, self._final.matches)
        teams = torch.stack([each.any(1) for each in cars.tensor_split([simulation.n_blue], dim=1)], dim=1)
        sums = dict(zip(COUNTS, (play.sums * teams).sum((1, 2)), strict=True))
        play.sums.zero_()
        ratios = {name: STATISTICS[name] for name in LOGGED_STATISTICS if name in play.known}
        return {f"game/{name}": (each.scale * sums[each.total], sums[each.over]) for name, each in ratios.items()}
