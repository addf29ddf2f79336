"""`Matches`: the one loop in which agents play each other."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.fields.match import Match
from carl_taichi.play.agents import Lineup, Player
from carl_taichi.play.explainer import Explainer
from carl_taichi.replay.capture import Capture
from carl_taichi.simulation import Simulation
from carl_taichi.state.faults import find_faults
from carl_taichi.state.names import hidden
from carl_taichi.state.view import State


@dataclass(frozen=True)
class Step:
    state: State  # before any kickoff
    goals: torch.Tensor  # (n_sim,): 1 where blue scored, and -1 where orange did
    ended: torch.Tensor  # (n_sim,): the matches that are now at a kickoff
    physics_seconds: float  # on a GPU, only if the matches are `timed`


class Matches:
    """Plays on from the simulation's present state. A goal, a fault or `max_ticks` is followed by a kickoff.

    `seating` is `Lineup`'s. A step is the most ticks that suit every player's frameskip and action delay.
    """

    def __init__(
        self,
        simulation: Simulation,
        players: Sequence[Player],
        seating: torch.Tensor | int = 0,
        *,
        seed: int = 0,
        max_ticks: int | None = None,
        timed: bool = False,
    ) -> None:
        self.simulation, self.max_ticks, self._timed = simulation, max_ticks, timed
        self._lineup = Lineup(simulation, players, seating, seed)
        delay = players[0].action_delay
        self.ticks = math.gcd(*(ticks for each in players for ticks in (each.frameskip, each.action_delay - delay)))
        self._delay = delay % self.ticks  # the rest of a player's delay is whole steps
        self.tick = 0
        self.capture: Capture | None = None
        self._explainer: Explainer | None = None
        self._lineup.kick_off(torch.ones(simulation.n_sim, dtype=torch.bool, device=simulation.device))

    def record(self, indices: torch.Tensor, *, explained: bool = True) -> Capture:
        """Before the first step. Each step of these matches then goes to the capture."""
        self.capture = Capture(self.simulation, indices, frameskip=self.ticks, max_ticks=self.max_ticks)
        if explained:
            self._explainer = Explainer(self.simulation, self._lineup.seats, indices)
            self.capture.settings |= {"reward_terms": self._explainer.terms} if self._explainer.terms else {}
        return self.capture

    def play(self, seconds: float) -> Iterator[Step]:
        end = self.tick + seconds * PHYS_TICKS_PER_SECOND
        while self.tick < end:
            yield self.step()

    def step(self) -> Step:
        simulation = self.simulation
        self._lineup.ask(self.tick)
        self._lineup.take_due(self.tick + self._delay)
        for recorder in (self.capture, self._explainer):
            if recorder is not None:
                recorder.before_step()
        seconds = self._simulate()
        is_broken, state = find_faults(simulation.bridge), simulation.fields.to_torch()
        goals = hidden(Match, "goal").read(state.flat)
        ended = is_broken | (goals != 0)
        step = Step(state, goals, ended | (state.episode_ticks >= self.max_ticks) if self.max_ticks else ended, seconds)
        if self.capture is not None:
            self.capture.stepped(
                goals[:, None] * step.state.team_sign, notes=self._explainer.notes() if self._explainer else None
            )
        self.kick_off(step.ended)
        return step

    def kick_off(self, mask: torch.Tensor) -> None:
        if len(indices := mask.nonzero().flatten()):
            self.simulation.reset(indices)
            self._lineup.kick_off(mask)

    def _simulate(self) -> float:
        began = self._clock()
        self.simulation.step(self._lineup.controls, self.ticks, delay=self._delay)
        self.tick += self.ticks
        return self._clock() - began

    def _clock(self) -> float:
        if self._timed:
            self.simulation.synchronize()
        return time.perf_counter()
