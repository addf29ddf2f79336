"""From a name on the command line to a `Player`, and trained policies as agents."""

import os
from dataclasses import replace

import torch

from carl_taichi.env.actions import Actions
from carl_taichi.env.observer import Observer
from carl_taichi.env.terms.episode_terms import hooks
from carl_taichi.play.agents import Agent, Player, agent_in, from_file, scripted
from carl_taichi.play.scripted import DRIVERS
from carl_taichi.policy.checkpoint import SHIPPED_BOT, load_policy
from carl_taichi.policy.fingerprints import own_copy
from carl_taichi.policy.policy import Policy
from carl_taichi.policy.rlgym_ppo import without_preset
from carl_taichi.policy.spec import UserCode
from carl_taichi.simulation import Simulation
from carl_taichi.state.view import State
from carl_taichi.util.files import AnyPath, as_path

NAMES = f"{', '.join(DRIVERS)}, {SHIPPED_BOT}, a checkpoint, a run's folder, or FILE.py:NAME"


def player_named(name: AnyPath, greedy: bool = False, config: UserCode | None = None) -> Player:
    """A scripted driver, a user's agent, or whatever `load_policy` takes."""
    return as_player(os.fspath(name), player_or_policy(name, config), greedy)


def player_or_policy(name: AnyPath, config: UserCode | None = None) -> Player | Policy:
    path = as_path("a player", name)
    if isinstance(name, str) and name in DRIVERS:
        return scripted(name, DRIVERS[name])
    file, _, member = os.fspath(name).rpartition(":")
    if file.lower().endswith(".py") and not path.exists():
        agent = agent_in(source := as_path("a player", file), member)
        return agent if isinstance(agent, Policy) else from_file(source, member, agent)
    if path.suffix.lower() == ".py":
        raise ValueError(f"{name} needs the name of the agent in it, as in {name}:NAME")
    if name != SHIPPED_BOT and not without_preset(path)[0].exists():
        raise ValueError(f"cannot open {name}: there is no such file. A player is {NAMES}")
    return load_policy(name, config=config)


def as_player(name: str, policy: Player | Policy, greedy: bool = False) -> Player:
    """With `greedy` a policy takes the likeliest actions, and otherwise samples them."""
    if isinstance(policy, Player):
        return replace(policy, name=name)
    agent, match = policy.spec.agent, policy.spec.match
    if agent is None or match is None:
        raise ValueError(f"{name} must play soccar, got {policy.spec.task}")

    def make_agent(simulation: Simulation, cars: torch.Tensor, generator: torch.Generator) -> Agent:
        return _PolicyAgent(name, policy.to(simulation.device), simulation, cars, None if greedy else generator)

    return Player(name, make_agent, agent.frameskip, agent.action_delay, match, policy.is_guest)


class _PolicyAgent:
    """It observes and acts as in training, whatever the other players do. The network runs for its own cars only."""

    def __init__(
        self, name: str, policy: Policy, simulation: Simulation, cars: torch.Tensor, generator: torch.Generator | None
    ) -> None:
        agent, trained = policy.spec.agent, policy.spec.match
        assert agent is not None
        assert trained is not None
        agent = replace(agent, observation=own_copy(agent.observation), actions=own_copy(agent.actions))
        self._policy, self._generator, self._rows = policy, generator, cars.flatten().nonzero().flatten()
        self._observer, self._actions = Observer(agent, simulation), Actions(agent, simulation)
        self._resets = hooks([agent.observation], "reset", arguments=1)
        shape, (blue, orange) = tuple(self._observer().shape[2:]), (simulation.n_blue, simulation.n_orange)
        # CARL's observation does not show where one team ends and the other begins.
        fits_teams = (
            agent.observation != "carl" or (blue, orange) == (trained.n_blue, trained.n_orange) or blue == orange
        )
        if not (fits_teams and (shape == policy.spec.observation_shape or policy.pools_cars)):
            raise ValueError(
                f"{name} must play {blue}v{orange} {simulation.game_mode}, with observations of shape {shape}, and was "
                f"trained for {trained.summary()['teams']} {trained.game_mode}, with {policy.spec.observation_shape}"
            )

    def reset(self, mask: torch.Tensor) -> None:
        for reset in self._resets:
            reset(mask)

    def act(self, state: State) -> torch.Tensor:
        observations = self._observer()
        own = self._policy.act(observations.flatten(0, 1)[self._rows], self._generator)
        actions = own.new_zeros((*observations.shape[:2], *own.shape[1:]))
        actions.flatten(0, 1)[self._rows] = own
        return self._actions.as_controls(actions)
