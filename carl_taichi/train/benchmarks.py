"""Matches beside the training ones, in which the learner meets fixed players. Nothing is learned from them."""

import time
from collections import deque
from collections.abc import Sequence

import torch

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.play.matches import Matches
from carl_taichi.play.matchmaking import simulation_of
from carl_taichi.play.players import as_player
from carl_taichi.policy.policy import Policy
from carl_taichi.train.metrics import Metrics
from carl_taichi.train.players import RunPlayer

SHARE_OF_TIME = 0.03
MATCHES = {"cpu": 128, "cuda": 2048}
LONGEST_RALLY_SECONDS = 60
FIRST_SECONDS = 10  # of play, after which the first entry goes out even with no goal
COUNTED_GOALS = 200  # the newest


class Benchmark:
    def __init__(self, other: RunPlayer, learner: Policy, seed: int, threads: int | None) -> None:
        """It is played in the run's smallest teams, and the learner is blue in every other match."""
        assert learner.spec.match is not None
        match, count = learner.spec.match.with_teams(*learner.spec.match.teams[0]), MATCHES[learner.device.type]
        simulation = simulation_of(match, count, device=learner.device, num_threads=threads, seed=seed)
        is_orange = (torch.arange(count) % 2 == 1) & (match.n_blue == match.n_orange)
        seating = ((torch.arange(match.n_cars) >= match.n_blue) ^ is_orange[:, None]).int()
        players = [as_player("the learner", learner), other.player]
        longest = LONGEST_RALLY_SECONDS * PHYS_TICKS_PER_SECOND
        self.matches = Matches(simulation, players, seating, seed=seed, max_ticks=longest)
        self.label, self.seconds, self._sides = other.label, 0.0, (1 - 2 * is_orange.int()).to(learner.device)
        self.goals = deque[bool](maxlen=COUNTED_GOALS)  # whether the learner scored it

    def play_until(self, seconds: float) -> None:
        """Of its own time in all."""
        while self.seconds < seconds or not (self.goals or self.matches.tick >= FIRST_SECONDS * PHYS_TICKS_PER_SECOND):
            began, goals = time.perf_counter(), self.matches.step().goals * self._sides
            self.goals += (goals[goals != 0] > 0).tolist()
            self.seconds += time.perf_counter() - began


def measure(benchmarks: Sequence[Benchmark], run_seconds: float, metrics: Metrics) -> None:
    """They share a fixed part of the run's time, so a slow player gives fewer goals and costs no more."""
    for each in benchmarks:
        each.play_until(SHARE_OF_TIME * run_seconds / len(benchmarks))
        metrics.latest[f"benchmark/{each.label}/goal_share"] = sum(each.goals) / len(each.goals) if each.goals else 0.5
        metrics.latest[f"benchmark/{each.label}/goals"] = len(each.goals)
