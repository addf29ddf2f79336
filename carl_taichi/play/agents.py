"""Agents, and the seats from which they drive."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol

import torch

from carl_taichi.constants.actions import CONTROL_COUNT
from carl_taichi.play.scripted import Driver
from carl_taichi.simulation import Simulation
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
    home: Mapping[str, Any] = field(default_factory=dict)  # a policy's team_size, arena and so on, from its training


class Seat:
    """A player's agent in one batch. `cars` is (n_sim, n_cars), and true where it drives."""

    def __init__(self, player: Player, simulation: Simulation, cars: torch.Tensor, generator: torch.Generator) -> None:
        self.player, self.cars, self._agent = player, cars, player.make_agent(simulation, cars, generator)

    def controls(self, state: State) -> torch.Tensor:
        name = f"the controls of {self.player.name}"
        try:
            with torch.no_grad():
                controls = as_tensor(name, self._agent.act(state))
        except TypeError as error:
            raise ValueError(error) from error
        check_shape(name, controls, (*self.cars.shape, CONTROL_COUNT))
        return controls.detach().to(self.cars.device, torch.float32)

    def kick_off(self, mask: torch.Tensor) -> None:
        if hasattr(self._agent, "reset"):
            self._agent.reset(mask.clone())


def scripted(name: str, driver: Driver, **timing: Any) -> Player:
    def make_agent(simulation: Simulation, cars: torch.Tensor, generator: torch.Generator) -> Any:
        return SimpleNamespace(act=lambda state: driver(state, generator))

    return Player(name, make_agent, **timing)


class _FileAgent:
    """Gives a user's agent a state of its own, and its mistakes their line."""

    def __init__(self, agent: Any, file: Path) -> None:
        self._agent, self._file = agent, file

    def act(self, state: State) -> Any:
        with blaming(self._file):
            return self._agent.act(State(state.flat.clone(), state.n_blue, state.arena, state.game_mode))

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
            return _FileAgent(agent() if isinstance(agent, type) else agent, file)

    return Player(f"{file}:{name}", make_agent)
