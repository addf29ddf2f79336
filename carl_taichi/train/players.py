"""From a name on the command line to a `Player`, and trained policies as agents."""

import os
from typing import Any

import torch

from carl_taichi.env.actions import Actions
from carl_taichi.env.config import EnvConfig
from carl_taichi.env.observer import Observer
from carl_taichi.play.agents import Agent, Player, agent_in, from_file, scripted
from carl_taichi.play.scripted import DRIVERS
from carl_taichi.simulation import Simulation
from carl_taichi.state.view import State
from carl_taichi.train.checkpoint import SHIPPED_BOT, load_policy
from carl_taichi.train.policy import Policy
from carl_taichi.util.files import AnyPath, as_path

NAMES = f"{', '.join(DRIVERS)}, {SHIPPED_BOT}, a checkpoint, a run's folder, or FILE.py:NAME"
OF_THE_OBSERVATION = ("observation", "normalize", "invert_orange", "previous_controls", "zero_padding")
OF_THE_MATCH = ("arena", "game_mode", "car_body", "contacts")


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
        agent = agent_in(source := as_path("a player", file), member)
        return agent if isinstance(agent, Policy) else from_file(source, member, agent)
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
        return _PolicyAgent(name, policy.to(simulation.device), simulation, cars, None if greedy else generator)

    # A list of bodies fits only the team size that it was made for.
    home = {option: value for option in OF_THE_MATCH if (value := policy.env_options.get(option)) is not None}
    home = {option: value for option, value in home.items() if not isinstance(value, list | tuple)}
    return Player(name, make_agent, home=home | {"team_size": min(policy.team_sizes)}, **timing_of(policy))


def observer_options(policy: Policy) -> dict[str, Any]:
    return {name: value for name, value in policy.env_options.items() if name in OF_THE_OBSERVATION}


def timing_of(policy: Policy) -> dict[str, Any]:
    return {name: policy.env_options.get(name, getattr(EnvConfig, name)) for name in ("frameskip", "action_delay")}


class _PolicyAgent:
    """It observes and acts as in training, whatever the other players do. The network runs for its own cars only."""

    def __init__(
        self, name: str, policy: Policy, simulation: Simulation, cars: torch.Tensor, generator: torch.Generator | None
    ) -> None:
        self._policy, self._simulation, self._generator = policy, simulation, generator
        self._rows, options = cars.flatten().nonzero().flatten(), policy.env_options
        self._observer = Observer(simulation, **observer_options(policy))
        self._actions = Actions(
            options.get("actions", "carl"), options.get("discrete_actions", False), options.get("single_action_space")
        )
        shape, trained = tuple(self._observer().shape[2:]), tuple(policy.settings.observation_shape)
        teams, size = (simulation.n_blue, simulation.n_orange), policy.settings.team_size
        fits_teams = teams[0] == teams[1] or options.get("observation", "carl") != "carl"  # it counts on equal ones
        if not (fits_teams and (shape == trained or policy.pools_cars)):
            raise ValueError(
                f"{name} must play {teams[0]}v{teams[1]} {simulation.game_mode}, with observations of shape {shape}, "
                f"and was trained for {size}v{size} {options.get('game_mode', 'soccar')}, with {trained}"
            )

    def act(self, state: State) -> torch.Tensor:
        observations = self._observer()
        own = self._policy.act(observations.flatten(0, 1)[self._rows], self._generator)
        actions = own.new_zeros((*observations.shape[:2], *own.shape[1:]))
        actions.flatten(0, 1)[self._rows] = own
        return self._actions.as_controls(actions, self._simulation)
