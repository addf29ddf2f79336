"""From a name on the command line to a `Player`, and trained policies as agents."""

import os
from typing import Any

import torch

from carl_taichi.config.actions import CONTROL_COUNT
from carl_taichi.core.files import AnyPath, as_path
from carl_taichi.drivers import DRIVERS
from carl_taichi.env.actions import controls_from_discrete
from carl_taichi.env.native import Env
from carl_taichi.play.agents import Agent, Player, from_file, scripted
from carl_taichi.simulation import Simulation
from carl_taichi.state.view import State
from carl_taichi.train.checkpoint import SHIPPED_BOT, load_policy
from carl_taichi.train.policy import Policy

NAMES = f"{', '.join(DRIVERS)}, {SHIPPED_BOT}, a checkpoint, a run's folder, or FILE.py:NAME"


def player_named(name: AnyPath, greedy: bool = False, config: Any = None) -> Player:
    """A scripted driver, a user's agent, or whatever `load_policy` takes."""
    found = driver_or_policy(name, config)
    return found if isinstance(found, Player) else policy_player(os.fspath(name), found, greedy)


def driver_or_policy(name: AnyPath, config: Any = None) -> Player | Policy:
    path = as_path("a player", name)
    if isinstance(name, str) and name in DRIVERS:
        return scripted(name, DRIVERS[name])
    file, _, member = os.fspath(name).rpartition(":")
    if file.lower().endswith(".py") and not path.exists():
        return from_file(as_path("a player", file), member)
    if path.suffix.lower() == ".py":
        raise ValueError(f"{name} needs the name of the agent in it, as in {name}:NAME")
    if name != SHIPPED_BOT and not path.exists():
        raise ValueError(f"cannot open {name}: there is no such file. A player is {NAMES}")
    return load_policy(name, config=config)


def policy_player(name: str, policy: Policy, greedy: bool = False) -> Player:
    """With `greedy` it takes the likeliest actions, and otherwise samples them."""
    if policy.settings.task != "soccar":
        raise ValueError(f"{name} must play soccar, got {policy.settings.task}")

    def make_agent(simulation: Simulation, cars: torch.Tensor, generator: torch.Generator) -> Agent:
        size = policy.settings.team_size
        if (teams := (simulation.n_blue, simulation.n_orange)) != (size, size):
            raise ValueError(f"{name} must play {teams[0]}v{teams[1]}, and was trained for {size}v{size}")
        return _PolicyAgent(policy.to(simulation.device), simulation, cars, None if greedy else generator)

    return Player(name, make_agent, home={"team_size": policy.settings.team_size})


class _PolicyAgent:
    """The network runs for its own cars only."""

    def __init__(
        self, policy: Policy, simulation: Simulation, cars: torch.Tensor, generator: torch.Generator | None
    ) -> None:
        self._policy, self._generator, self._shape = policy, generator, cars.shape
        self._rows = cars.flatten().nonzero().flatten()
        options: dict[str, Any] = {
            "device": simulation.device,
            "arena": simulation.arena,
            "contacts": simulation.contacts,
        }
        self._env = Env(simulation.n_sim, simulation.n_blue, simulation.n_orange, normalize=True, **options)

    def act(self, state: State) -> torch.Tensor:
        bridge = self._env.simulation.bridge
        bridge.write(bridge.all_matches, state.flat)
        actions = self._policy.act(self._env.get_obs().flatten(0, 1)[self._rows], self._generator)
        controls = torch.zeros((self._shape.numel(), CONTROL_COUNT), device=self._rows.device)
        controls[self._rows] = controls_from_discrete(actions)
        return controls.unflatten(0, self._shape)
