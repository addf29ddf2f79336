"""From a name on the command line to a `Player`, and trained policies as agents."""

import os
from dataclasses import replace
from typing import Any

import torch

from carl_taichi.env.actions import Actions
from carl_taichi.env.observer import Observer
from carl_taichi.env.terms.episode_terms import hooks
from carl_taichi.play.agents import Agent, DoesNotFit, Player, agent_in, from_agent, scripted
from carl_taichi.play.other_teams import in_any_teams
from carl_taichi.play.public_bots import public_bot_in
from carl_taichi.play.scripted import DRIVERS
from carl_taichi.policy.checkpoint import SHIPPED_BOT, NotACheckpoint, load_policy
from carl_taichi.policy.fingerprints import own_copy
from carl_taichi.policy.policy import Actor
from carl_taichi.policy.rlgym_ppo import without_preset
from carl_taichi.policy.spec import UserCode
from carl_taichi.simulation import Simulation
from carl_taichi.state.view import State
from carl_taichi.util.checks import function_name
from carl_taichi.util.extras import require
from carl_taichi.util.files import as_path

NAMES = f"{', '.join(DRIVERS)}, {SHIPPED_BOT}, a checkpoint, a run's or a bot's folder, or FILE.py:NAME"


def player_named(name: Any, greedy: bool = False, config: UserCode | None = None) -> Player:
    return as_player(name_of(name), player_or_policy(name, config), greedy)


def name_of(player: Any) -> str:
    return os.fspath(player) if isinstance(player, str | os.PathLike) else function_name(player)


def player_or_policy(name: Any, config: UserCode | None = None) -> Player | Actor:
    """From any name in docs/agents.md. A policy or an agent may stand for itself."""
    if isinstance(name, Player | Actor):
        return name
    if callable(getattr(name, "act", None)):
        return from_agent(name_of(name), name)
    path = as_path("a player", name)
    if isinstance(name, str) and name in DRIVERS:
        return scripted(name, DRIVERS[name])
    if name == SHIPPED_BOT:
        return load_policy(name)
    file, _, member = os.fspath(name).rpartition(":")
    if file.lower().endswith(".py") and not path.exists():
        agent = agent_in(source := as_path("a player", file), member)
        return agent if isinstance(agent, Actor) else from_agent(os.fspath(name), agent, source)
    if path.suffix.lower() == ".py":
        raise ValueError(f"{name} needs the name of the agent in it, as in {name}:NAME")
    if not without_preset(path)[0].exists():
        raise ValueError(f"cannot open {name}: there is no such file. A player is {NAMES}")
    if (path / "policy.json").is_file():
        for module in ("onnxruntime", "rlbot"):
            require(module, "playing a bot's folder", extra="export")
        from carl_taichi.play.exported import exported_player

        return exported_player(path)
    try:
        return public_bot_in(path) or load_policy(name, config=config)
    except NotACheckpoint as error:
        raise ValueError(f"{error}, and its SHA-256 is not that of Nexto's, Necto's or Element's weights") from error


def as_player(name: str, policy: Player | Actor, greedy: bool = False) -> Player:
    """With `greedy` a policy takes the likeliest actions, and otherwise samples them."""
    player = replace(policy, name=name) if isinstance(policy, Player) else _from_policy(name, policy)
    if not (greedy and player.can_be_greedy):
        return player
    return replace(player, make_agent=lambda simulation, cars, _: player.make_agent(simulation, cars, None))


def _from_policy(name: str, policy: Actor) -> Player:
    agent, match = policy.spec.agent, policy.spec.match
    if agent is None or match is None:
        raise ValueError(f"{name} must play soccar, got {policy.spec.task}")

    def make_agent(simulation: Simulation, cars: torch.Tensor, generator: torch.Generator | None) -> Agent:
        if (simulation.n_blue, simulation.n_orange) != (1, 1) and (other := policy.for_teams()) is not policy:
            return in_any_teams(_from_policy(name, other)).make_agent(simulation, cars, generator)
        return PolicyAgent(name, policy.to(simulation.device), simulation, cars, generator)

    return Player(name, make_agent, agent.frameskip, agent.action_delay, match, policy.is_guest, can_be_greedy=True)


class PolicyAgent:
    """It observes and acts as in training, whatever the other players do. The network runs for its own cars only."""

    def __init__(
        self, name: str, policy: Actor, simulation: Simulation, cars: torch.Tensor, generator: torch.Generator | None
    ) -> None:
        agent, trained = policy.spec.agent, policy.spec.match
        assert agent is not None
        assert trained is not None
        agent = replace(agent, observation=own_copy(agent.observation), actions=own_copy(agent.actions))
        self.policy, self._generator, self._rows = policy, generator, cars.flatten().nonzero().flatten()
        try:
            self._observer, self._actions = Observer(agent, simulation), Actions(agent, simulation)
        except ValueError as error:  # too little padding
            raise DoesNotFit(f"{name} cannot play {simulation.n_blue}v{simulation.n_orange}: {error}") from error
        self._name, self._guard = name, simulation.guard
        self._resets = hooks([agent.observation], "reset", arguments=1)
        shape, (blue, orange) = tuple(self._observer().shape[2:]), (simulation.n_blue, simulation.n_orange)
        # CARL's observation does not show where one team ends and the other begins.
        fits_teams = (
            agent.observation != "carl" or (blue, orange) == (trained.n_blue, trained.n_orange) or blue == orange
        )
        if not (fits_teams and (shape == policy.spec.observation_shape or policy.pools_cars)):
            raise DoesNotFit(
                f"{name} must play {blue}v{orange} {simulation.game_mode}, with observations of shape {shape}, and was "
                f"trained for {trained.summary()['teams']} {trained.game_mode}, with {policy.spec.observation_shape}"
            )

    def reset(self, mask: torch.Tensor) -> None:
        self._observer.forget(mask)
        for reset in self._resets:
            reset(mask)

    def act(self, state: State) -> torch.Tensor:
        self.observations = observations = self._observer()  # kept for an `Explainer`
        own = self.policy.act(observations.flatten(0, 1)[self._rows], self._generator)
        self._guard.actions(f"the actions of {self._name}", own, self._actions.space)
        actions = own.new_zeros((*observations.shape[:2], *own.shape[1:]))
        actions.flatten(0, 1)[self._rows] = own
        return self._actions.as_controls(actions)
