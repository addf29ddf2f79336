"""`Matches`: the one loop in which agents play each other."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.constants.actions import CONTROL_COUNT
from carl_taichi.fields.match import Match
from carl_taichi.fields.store import InFields, Store
from carl_taichi.game.faults import is_broken
from carl_taichi.play.agents import Player, Seat
from carl_taichi.replay.capture import Capture
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Ints, Reals
from carl_taichi.simulation import Simulation
from carl_taichi.state.view import State

NO_LIMIT = 2**31 - 1


@kernel
def _find_ends(store: Store, ints: Ints, reals: Reals, max_ticks: int, goals: Ints, ends: Ints) -> None:
    for index in range(goals.shape[0]):
        match = Match(InFields(store, ints, reals, index))
        broken = is_broken(match)
        match.faults += broken
        goals[index] = match.goal
        ends[index] = broken or match.goal != 0 or match.episode_ticks >= max_ticks


@dataclass(frozen=True)
class Step:
    state: State  # before any kickoff
    goals: torch.Tensor  # (n_sim,): 1 where blue scored, and -1 where orange did
    ended: torch.Tensor  # (n_sim,): the matches that are now at a kickoff
    physics_seconds: float  # on a GPU, only if the matches are `timed`


class Matches:
    """Plays on from the simulation's present state. A goal, a fault or `max_ticks` is followed by a kickoff.

    `seating` says which of the players drives each car, and broadcasts to (n_sim, n_cars). Each player keeps its own
    frameskip and action delay, so a step is the most ticks that suit them all.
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
        device, shape = simulation.device, (simulation.n_sim, simulation.n_cars)
        seating, generator = (
            torch.as_tensor(seating).to(device).expand(shape),
            torch.Generator(device).manual_seed(seed),
        )
        self.seats = [Seat(player, simulation, seating == number, generator) for number, player in enumerate(players)]
        delay = players[0].action_delay
        self.ticks = math.gcd(*(ticks for each in players for ticks in (each.frameskip, each.action_delay - delay)))
        self._delay = delay % self.ticks  # the rest of a player's delay is whole steps
        self.tick = 0
        self.capture: Capture | None = None
        self._controls = torch.zeros((*shape, CONTROL_COUNT), dtype=torch.float32, device=device)
        self._delayed: dict[Seat, tuple[int, torch.Tensor]] = {}  # controls, with the tick at which they are due
        self._begin(torch.ones(simulation.n_sim, dtype=torch.bool, device=device))

    def record(self, indices: torch.Tensor) -> Capture:
        """From now on, each step of these matches goes to the capture."""
        self.capture = Capture(self.simulation, indices, frameskip=self.ticks, max_ticks=self.max_ticks)
        return self.capture

    def play(self, seconds: float) -> Iterator[Step]:
        end = self.tick + seconds * PHYS_TICKS_PER_SECOND
        while self.tick < end:
            yield self.step()

    def step(self) -> Step:
        simulation = self.simulation
        self._act(simulation.fields.to_torch())
        if self.capture is not None:
            self.capture.look()
        seconds = self._simulate()
        goals, ends = torch.empty((2, simulation.n_sim), dtype=torch.int32, device=simulation.device)
        simulation.bridge.launch(_find_ends, self.max_ticks or NO_LIMIT, goals, ends)
        step = Step(simulation.fields.to_torch(), goals, ends != 0, seconds)
        if self.capture is not None:
            self.capture.stepped(goals[:, None] * step.state.team_sign)
        self.kick_off(step.ended)
        return step

    def kick_off(self, mask: torch.Tensor) -> None:
        if len(indices := mask.nonzero().flatten()):
            self.simulation.reset(indices)
            self._begin(mask)

    def _begin(self, mask: torch.Tensor) -> None:
        for controls in (self._controls, *(controls for _, controls in self._delayed.values())):
            controls[mask] = 0
        for seat in self.seats:
            seat.kick_off(mask)

    def _act(self, state: State) -> None:
        for seat in self.seats:
            self._apply_if_due(seat)  # a delay as long as the frameskip ends as the next begins
            if self.tick % seat.player.frameskip == 0:
                self._delayed[seat] = self.tick + seat.player.action_delay - self._delay, seat.controls(state).clone()
                self._apply_if_due(seat)

    def _apply_if_due(self, seat: Seat) -> None:
        if seat in self._delayed and self._delayed[seat][0] <= self.tick:
            self._controls = torch.where(seat.cars[..., None], self._delayed.pop(seat)[1], self._controls).contiguous()

    def _simulate(self) -> float:
        began = self._clock()
        self.simulation.step(self._controls, self.ticks, delay=self._delay)
        self.tick += self.ticks
        return self._clock() - began

    def _clock(self) -> float:
        if self._timed:
            self.simulation.synchronize()
        return time.perf_counter()
