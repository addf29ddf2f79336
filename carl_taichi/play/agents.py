"""Players, their agents, and the clock by which each acts."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol

import torch

from carl_taichi.constants.actions import CONTROL_COUNT
from carl_taichi.play.scripted import Driver
from carl_taichi.simulation import Simulation
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.state.view import State
from carl_taichi.util.userfiles import blaming, run_file

TIMING: dict[str, Any] = {"frameskip": 8, "action_delay": 1}  # RLGym's, which matches the game's under RLBot


class Agent(Protocol):
    """It may also have `reset(mask)`, to hear which matches are at a kickoff."""

    def act(self, state: State) -> Any:
        """Controls of shape (n_sim, n_cars, 8), of which those of its own cars are used."""


@dataclass(frozen=True)
class Player:
    """What a name on the command line stands for. It has no state, and makes an agent for each batch."""

    name: str
    make_agent: Callable[[Simulation, torch.Tensor, torch.Generator], Agent]  # the tensor marks its cars
    frameskip: int = TIMING["frameskip"]
    action_delay: int = TIMING["action_delay"]
    match: MatchSpec | None = None  # that a policy was trained in
    is_guest: bool = False  # as a `Policy` may be


class Lineup:
    """The players' agents in one batch, each on its own frameskip and action delay. `controls` are those in force.

    `seating` says which of the players drives each car, and broadcasts to (n_sim, n_cars).
    """

    def __init__(self, simulation: Simulation, players: Sequence[Player], seating: Any, seed: int) -> None:
        device, shape = simulation.device, (simulation.n_sim, simulation.n_cars)
        self._simulation, self._players, self.generator = simulation, players, torch.Generator(device).manual_seed(seed)
        self._cars = [torch.as_tensor(seating).to(device).expand(shape) == number for number in range(len(players))]
        self._agents = [
            player.make_agent(simulation, cars, self.generator)
            for player, cars in zip(players, self._cars, strict=True)
        ]
        self.controls = torch.zeros((*shape, CONTROL_COUNT), dtype=torch.float32, device=device)
        self._delayed: dict[
            int, tuple[int, torch.Tensor]
        ] = {}  # by player: the tick at which they are due, and controls

    def act(self, tick: int, early: int = 0) -> None:
        """Asks the agents whose turn it is, and takes the controls that are due within `early` ticks."""
        state = functools.cache(self._simulation.fields.to_torch)
        for number, player in enumerate(self._players):
            self._take_if_due(number, tick + early)  # a delay as long as the frameskip ends as the next begins
            if tick % player.frameskip == 0:
                self._delayed[number] = tick + player.action_delay, self._controls_of(number, state())
                self._take_if_due(number, tick + early)

    def next_change(self, tick: int) -> int:
        turns = (tick - tick % each.frameskip + each.frameskip for each in self._players)
        return min([*turns, *(due for due, _ in self._delayed.values())])

    def kick_off(self, mask: torch.Tensor) -> None:
        for controls in (self.controls, *(controls for _, controls in self._delayed.values())):
            controls[mask] = 0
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

    def _take_if_due(self, number: int, tick: int) -> None:
        if number in self._delayed and self._delayed[number][0] <= tick:
            self.controls = torch.where(self._cars[number][..., None], self._delayed.pop(number)[1], self.controls)


def scripted(name: str, driver: Driver, **timing: Any) -> Player:
    def make_agent(simulation: Simulation, cars: torch.Tensor, generator: torch.Generator) -> Any:
        return SimpleNamespace(act=lambda state: driver(state, generator))

    return Player(name, make_agent, **timing)


class _FileAgent:
    """Gives a user's agent a state of its own, and its mistakes their line."""

    def __init__(self, agent: Any, file: Path, simulation: Simulation) -> None:
        self._agent, self._file, self._bridge = agent, file, simulation.bridge

    def act(self, state: State) -> Any:
        with blaming(self._file):
            return self._agent.act(self._bridge.named(state.flat.clone()))

    def reset(self, mask: torch.Tensor) -> None:
        if hasattr(self._agent, "reset"):
            with blaming(self._file):
                self._agent.reset(mask)


def agent_in(file: Path, name: str) -> Any:
    """`FILE.py:NAME`. The file runs anew each time, so two players of one name share nothing."""
    defined = run_file(file)
    if name not in defined:
        found = [key for key, value in defined.items() if callable(getattr(value, "act", None))]
        raise ValueError(f"{file} defines no {name!r}" + (f"; its agents are {', '.join(found)}" if found else ""))
    if not callable(getattr(agent := defined[name], "act", None)):
        raise ValueError(f"{file}:{name} must be an object with a method act(state), got {type(agent).__name__}")
    return agent


def from_file(file: Path, name: str, agent: Any) -> Player:
    """For what `agent_in` gave. A class is called."""

    def make_agent(simulation: Simulation, cars: torch.Tensor, generator: torch.Generator) -> Agent:
        with blaming(file):
            return _FileAgent(agent() if isinstance(agent, type) else agent, file, simulation)

    return Player(f"{file}:{name}", make_agent)
