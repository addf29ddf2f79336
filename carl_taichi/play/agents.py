"""Players, their agents, and the clock by which each acts."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol

import torch

from carl_taichi.constants.actions import CONTROL_COUNT
from carl_taichi.play.scripted import Driver
from carl_taichi.simulation import MAX_TICKS_PER_STEP, Simulation
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.state.view import State
from carl_taichi.util.checks import whole_number
from carl_taichi.util.userfiles import blaming, run_file

TIMING: dict[str, Any] = {"frameskip": 8, "action_delay": 1}  # RLGym's, which matches the game's under RLBot
NOBODY = -1  # in a seating


class DoesNotFit(ValueError):
    """A player cannot play these teams, or this game mode."""


class Agent(Protocol):
    """It may also have `reset(mask)`, to hear which matches are at a kickoff, and a `frameskip` and `action_delay`."""

    def act(self, state: State) -> Any:
        """Controls of shape (n_sim, n_cars, 8), of which those of its own cars are used."""


@dataclass(frozen=True)
class Player:
    """What a name on the command line stands for. It has no state, and makes an agent for each batch."""

    name: str
    make_agent: Callable[[Simulation, torch.Tensor, Any], Agent]  # from a mask of its cars, and a generator
    frameskip: int = TIMING["frameskip"]
    action_delay: int = TIMING["action_delay"]
    match: MatchSpec | None = None  # that a policy was trained in
    is_guest: bool = False  # as a `Policy` may be
    can_be_greedy: bool = False  # its agent then gets no generator


class Lineup:
    """The players' agents in one batch, each on its own frameskip and action delay. `controls` are those in force.

    `seating` says which of the players drives each car, or `NOBODY`. It broadcasts to (n_sim, n_cars).
    """

    def __init__(self, simulation: Simulation, players: Sequence[Player], seating: Any, seed: int) -> None:
        device, shape = simulation.device, (simulation.n_sim, simulation.n_cars)
        self._simulation, self._players, self.generator = simulation, players, torch.Generator(device).manual_seed(seed)
        seating = torch.as_tensor(seating).to(device).expand(shape)
        self._cars, self.unseated = [seating == number for number in range(len(players))], seating == NOBODY
        self._agents = [
            player.make_agent(simulation, cars, self.generator)
            for player, cars in zip(players, self._cars, strict=True)
        ]
        self._seated = [number for number, cars in enumerate(self._cars) if cars.any()]
        self.controls = torch.zeros((*shape, CONTROL_COUNT), dtype=torch.float32, device=device)
        self._queued: list[tuple[int, torch.Tensor, torch.Tensor]] = []  # as `queue` took them

    @property
    def seats(self) -> list[tuple[Agent, torch.Tensor]]:
        """Each agent that drives, with the mask of its cars."""
        return [(self._agents[number], self._cars[number]) for number in self._seated]

    def ask(self, tick: int) -> None:
        """Queues the controls of the agents whose turn it is."""
        state = functools.cache(self._simulation.fields.to_torch)
        for number in self._seated:
            if tick % (player := self._players[number]).frameskip == 0:
                self.queue(tick + player.action_delay, self._cars[number], self._controls_of(number, state()))

    def queue(self, due: int, cars: torch.Tensor, controls: torch.Tensor) -> None:
        self._queued.append((due, cars, controls))

    def take_due(self, tick: int) -> None:
        for due, cars, controls in self._queued:
            if due <= tick:
                self.controls = torch.where(cars[..., None], controls, self.controls)
        self._queued = [each for each in self._queued if each[0] > tick]

    def next_due(self, latest: int) -> int:
        return min([latest, *(due for due, *_ in self._queued)])

    def next_turn(self, tick: int) -> int:
        skips = [self._players[number].frameskip for number in self._seated]
        return min((tick - tick % each + each for each in skips), default=tick + MAX_TICKS_PER_STEP)

    def forget_queued(self) -> None:
        self._queued.clear()

    def kick_off(self, mask: torch.Tensor) -> None:
        self.controls = self.controls.masked_fill(rows := mask[:, None, None], 0)
        self._queued = [(due, cars, controls.masked_fill(rows, 0)) for due, cars, controls in self._queued]
        for agent in self._agents:
            if hasattr(agent, "reset"):
                agent.reset(mask.clone())

    def _controls_of(self, number: int, state: State) -> torch.Tensor:
        name, cars = f"the controls of {self._players[number].name}", self._cars[number]
        try:
            with torch.no_grad():
                controls = as_tensor(name, self._agents[number].act(state))
        except TypeError as error:
            raise ValueError(error) from error
        check_shape(name, controls, self.controls.shape)
        own = controls.detach().to(self.controls).where(cars[..., None], 0)
        self._simulation.guard.finite(name, own)
        return own


def scripted(name: str, driver: Driver, **timing: Any) -> Player:
    def make_agent(simulation: Simulation, cars: torch.Tensor, generator: torch.Generator) -> Any:
        return SimpleNamespace(act=lambda state: driver(state, generator))

    return Player(name, make_agent, **timing)


class _UsersAgent:
    """Gives a user's agent a state of its own. If it comes from a file, its mistakes get their line."""

    def __init__(self, agent: Any, file: Path | None, simulation: Simulation) -> None:
        self._agent, self._file, self._bridge = agent, file, simulation.bridge

    def act(self, state: State) -> Any:
        with _blaming(self._file):
            return self._agent.act(self._bridge.named(state.flat.clone()))

    def reset(self, mask: torch.Tensor) -> None:
        if hasattr(self._agent, "reset"):
            with _blaming(self._file):
                self._agent.reset(mask)


def _blaming(file: Path | None) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if file is None else blaming(file)


def agent_in(file: Path, name: str) -> Any:
    """`FILE.py:NAME`. The file runs anew each time, so two players of one name share nothing."""
    defined = run_file(file)
    if name not in defined:
        found = [key for key, value in defined.items() if callable(getattr(value, "act", None))]
        raise ValueError(f"{file} defines no {name!r}" + (f"; its agents are {', '.join(found)}" if found else ""))
    if not callable(getattr(agent := defined[name], "act", None)):
        raise ValueError(f"{file}:{name} must be an object with a method act(state), got {type(agent).__name__}")
    return agent


def from_agent(name: str, agent: Any, file: Path | None = None) -> Player:
    """A class is called."""
    with _blaming(file):
        agent = agent() if isinstance(agent, type) else agent
    frameskip, delay = (getattr(agent, option, usual) for option, usual in TIMING.items())
    try:
        frameskip = whole_number(f"the frameskip of {name}", frameskip, 1, MAX_TICKS_PER_STEP)
        delay = whole_number(f"the action_delay of {name}", delay, 0, frameskip)
    except TypeError as error:
        raise ValueError(error) from error
    return Player(name, lambda simulation, *_: _UsersAgent(agent, file, simulation), frameskip, delay)
