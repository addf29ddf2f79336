"""Who drives orange in each training match: first the learner, then the opponents, and last the league."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import torch

from carl_taichi.play.agents import NOBODY, Lineup
from carl_taichi.train.config import TrainConfig

ROUNDING = 1e-9


class Seating:
    """`learns` marks the rows that the learner drives."""

    def __init__(self, env: Any, config: TrainConfig, seed: int) -> None:
        self._env, self._config, self._seed = env, config, seed
        self._present = env.simulation.get_state().car_present
        self._is_orange = torch.arange(env.n_cars, device=env.device) >= env.simulation.n_blue
        self._first_of_league = env.n_sim - int(config.past_opponents * env.n_sim)
        is_late = torch.arange(env.n_sim, device=env.device) >= self._first_of_league
        self._in_league = is_late[:, None] & self._is_orange
        self.league_rows = (self._present & self._in_league).flatten().nonzero().flatten()
        self.learns, self._bounds = (self._present & ~self._in_league).flatten(), [self._first_of_league]
        if config.opponents and not (env.simulation.n_blue and env.simulation.n_orange):
            raise ValueError("opponents needs a car in each team")
        for schedule in (config.opponents or {}).values():  # their sum is largest at one of their points
            for steps in schedule if isinstance(schedule, Mapping) else ():
                self._bounds_at(int(steps))
        self.follow(0)

    def follow(self, steps: int) -> bool:
        """Seats the opponents by their present shares. Gives whether any seat has changed."""
        if (bounds := self._bounds_at(steps)) == self._bounds:
            return False
        seats = torch.full_like(self._present, NOBODY, dtype=torch.int64)
        for number, (end, first) in enumerate(itertools.pairwise(bounds)):
            seats[first:end] = torch.where(self._is_orange, number, NOBODY)
        seats.masked_fill_(~self._present, NOBODY)
        players, seed = [each.player for each in self._config.opponents], (self._seed + steps) % 2**63
        self._env.runner.lineup = lineup = Lineup(self._env.simulation, players, seats, seed)
        lineup.kick_off(torch.ones_like(self._present[:, 0]))
        self.learns, self._bounds = (self._present & ~self._in_league & lineup.unseated).flatten(), bounds
        return True

    def _bounds_at(self, steps: int) -> list[int]:
        """Of the opponents' matches, going down from the league's."""
        config = self._config
        totals = [
            *itertools.accumulate(config.each_at("opponents", steps).values() if config.opponents else (), initial=0.0)
        ]
        if (total := totals[-1] + config.past_opponents) > 1 + ROUNDING:
            raise ValueError(
                f"the shares of opponents and past_opponents ({config.past_opponents:g}) must add up to at most 1, "
                f"got {total:g} at step {steps:,}"
            )
        return [max(0, self._first_of_league - math.ceil(each * self._env.n_sim - ROUNDING)) for each in totals]
