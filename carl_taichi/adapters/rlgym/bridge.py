"""`RLGymBridge`: RLGym's classes as the options of an environment of this package."""

import copy
import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from rlgym import api

from carl_taichi.adapters.rlgym.states import (
    Agents,
    Converter,
    GameState,
    base_state,
    from_game_states,
    hitbox_of,
    teams_of,
)
from carl_taichi.env.terms.context import RewardContext
from carl_taichi.simulation import Simulation
from carl_taichi.state.view import State

ByAgent = Mapping[Hashable, Any]


@dataclass(frozen=True)
class Setup:
    """The arguments of an `RLGym` that a batch can use."""

    state_mutator: Any = None
    obs_builder: Any = None
    reward_fn: Any = None
    termination_cond: Any = None
    truncation_cond: Any = None
    shared_info_provider: Any = None


BASES = (api.StateMutator, api.ObsBuilder, api.RewardFunction, *[api.DoneCondition] * 2, api.SharedInfoProvider)


class Episode:
    """One match's own copy of the set-up. It calls each object as `RLGym` would: as often, and in the same order."""

    def __init__(self, setup: Setup) -> None:
        self.setup = copy.deepcopy(setup)
        self._provider = self.setup.shared_info_provider
        self.shared_info = self._provider.create({}) if self._provider else {}
        self.seating: Agents | None = None
        self.game: GameState = None
        self.fingerprint = b""
        self.observations: ByAgent = {}
        self.terminated: ByAgent = {}
        self.truncated: ByAgent = {}

    def mutated(self, pad_count: int) -> GameState:
        self._renew_shared_info()
        self.setup.state_mutator.apply(game := base_state(pad_count), self.shared_info)
        return game

    def begin(self, game: GameState) -> None:
        self.game, setup = game, self.setup
        if setup.state_mutator is None:
            self._renew_shared_info()
        if self._provider:
            self.shared_info = self._provider.set_state(*self._arguments())
        for each in (setup.obs_builder, setup.termination_cond, setup.truncation_cond, setup.reward_fn):
            if each is not None:
                each.reset(*self._arguments())
        self.terminated = self.truncated = dict.fromkeys(game.cars, False)
        self.observe(game)

    def advance(self, game: GameState) -> None:
        self.game = game
        if self._provider:
            self.shared_info = self._provider.step(*self._arguments())
        self.observe(game)
        if self.setup.termination_cond is not None:
            self.terminated = self.setup.termination_cond.is_done(*self._arguments())
        if self.setup.truncation_cond is not None:
            self.truncated = self.setup.truncation_cond.is_done(*self._arguments())

    def observe(self, game: GameState) -> None:
        self.game = game
        if self.setup.obs_builder is not None:
            self.observations = self.setup.obs_builder.build_obs(*self._arguments())

    def rewards(self, terminated: bool, truncated: bool) -> ByAgent:
        agents, game, shared_info = self._arguments()
        ends = dict.fromkeys(agents, terminated), dict.fromkeys(agents, truncated)
        return self.setup.reward_fn.get_rewards(agents, game, *ends, shared_info)

    def _renew_shared_info(self) -> None:
        if self._provider:
            self.shared_info = self._provider.create(self.shared_info)

    def _arguments(self) -> tuple[list[Hashable], GameState, Any]:
        return list(self.game.cars), self.game, self.shared_info


class RLGymBridge:
    """Runs the classes in Python, one match at a time. Each match has a deep copy of them, and its own `shared_info`.

    The arguments are `RLGym`'s, and any may be left out. Give each environment a bridge of its own.
    """

    def __init__(
        self,
        *,
        state_mutator: Any = None,
        obs_builder: Any = None,
        reward_fn: Any = None,
        termination_cond: Any = None,
        truncation_cond: Any = None,
        shared_info_provider: Any = None,
    ) -> None:
        given = state_mutator, obs_builder, reward_fn, termination_cond, truncation_cond, shared_info_provider
        for field, base, value in zip(dataclasses.fields(Setup), BASES, given, strict=True):
            if not (value is None or isinstance(value, base)):
                raise TypeError(f"{field.name} must be an instance of RLGym's {base.__name__}, got {value!r}")
        self._setup = Setup(*given)
        self._episodes: dict[
            tuple[int, ...], list[Episode]
        ] = {}  # by the batch's shape, since a run evaluates in others
        self._car_bodies: dict[tuple[int, ...], Sequence[str]] = {}
        self.observation = _Function(self, "obs_builder", obs_builder, self._observe)
        self.reward = _Function(self, "reward_fn", reward_fn, self._reward)
        self.termination = _Function(self, "termination_cond", termination_cond, self._terminated)
        self.truncation = _Function(self, "truncation_cond", truncation_cond, self._truncated)
        self.start = _Function(self, "state_mutator", state_mutator, lambda was_reset: None)  # `on_start` does its work

    def options(self) -> dict[str, Any]:
        """For `SoccarVectorEnv` or a `TrainConfig`'s `env`: those for which a class was given."""
        functions = {"observation": self.observation, "reset_state_provider": self.start}
        lists = {
            "reward_funcs": self.reward,
            "termination_funcs": self.termination,
            "truncation_funcs": self.truncation,
        }
        return {name: [each] if name in lists else each for name, each in (functions | lists).items() if each.is_given}

    def on_start(self, simulation: Simulation, restarted: torch.Tensor) -> None:
        shape, matches = (simulation.n_sim, simulation.n_cars), restarted.nonzero().flatten().tolist()
        episodes, self._car_bodies[shape] = self._episodes_of(shape), simulation.car_bodies
        if not matches:
            return
        if self._setup.state_mutator is not None:
            present = simulation.get_state().car_present.cpu()
            games = [_mutated(episodes[match], simulation, present[match].tolist()) for match in matches]
            seating = [episodes[match].seating or [] for match in matches]
            simulation.set_state(matches, **from_game_states(games, seating, simulation.arena.layout.pads))
        self._follow(simulation.get_state(), set(matches))

    def _episodes_of(self, shape: tuple[int, ...]) -> list[Episode]:
        if shape not in self._episodes:
            self._episodes[shape] = [Episode(self._setup) for _ in range(shape[0])]
        return self._episodes[shape]

    def _follow(self, state: State, was_reset: set[int] | None = None) -> list[Episode]:
        """An environment may show us one step several times, and the classes must hear of it once."""
        shape = tuple(state.car_boost.shape)
        episodes, converter = self._episodes_of(shape), Converter(state, self._car_bodies.get(shape))
        for match in range(len(episodes)) if was_reset is None else sorted(was_reset):
            episode, ticks, fingerprint = episodes[match], converter.ticks[match], converter.fingerprint(match)
            if was_reset is not None or episode.game is None or ticks < episode.game.tick_count:
                if was_reset is None and self._setup.state_mutator is not None:  # as in a new environment, or in `eval`
                    episode.mutated(len(state.pads))  # too late for the state, but the others may need its shared_info
                episode.seating = episode.seating or converter.default_agents(match)
                episode.begin(converter.game_state(match, episode.seating))
            elif ticks > episode.game.tick_count:
                episode.advance(converter.game_state(match, episode.seating))
            elif fingerprint != episode.fingerprint:
                episode.observe(converter.game_state(match, episode.seating))
            episode.fingerprint = fingerprint
        return episodes

    def _observe(self, state: State) -> torch.Tensor:
        episodes = self._follow(state)
        return _by_car("obs_builder", episodes, [each.observations for each in episodes], np.float32)

    def _terminated(self, state: State) -> torch.Tensor:
        episodes = self._follow(state)
        return _by_car("termination_cond", episodes, [each.terminated for each in episodes], np.bool_)

    def _truncated(self, state: State) -> torch.Tensor:
        episodes = self._follow(state)
        return _by_car("truncation_cond", episodes, [each.truncated for each in episodes], np.bool_)

    def _reward(self, context: RewardContext) -> torch.Tensor:
        episodes, events = self._follow(context.current), context.events
        ends = zip(episodes, events.terminated.tolist(), events.truncated.tolist(), strict=True)
        return _by_car("reward_fn", episodes, [each.rewards(*flags) for each, *flags in ends], np.float32)


class _Function:
    """One of the bridge's jobs, under the name of the class that does it."""

    def __init__(self, bridge: RLGymBridge, argument: str, given: Any, job: Callable[[Any], Any]) -> None:
        self.__name__, self.on_start, self.is_given = type(given).__name__, bridge.on_start, given is not None
        self._argument, self._job = argument, job

    def __call__(self, argument: Any) -> Any:
        if not self.is_given:
            raise ValueError(f"this RLGymBridge was given no {self._argument}")
        return self._job(argument)


def _mutated(episode: Episode, simulation: Simulation, present: list[bool]) -> GameState:
    """The state that the episode's mutator asks for, if this match can have it."""
    game = episode.mutated(len(simulation.arena.layout.pads))
    (blue, orange), n_blue = teams_of(game), simulation.n_blue
    if (len(blue), len(orange)) != (sizes := (sum(present[:n_blue]), sum(present[n_blue:]))):
        raise ValueError(f"state_mutator must make the match's {sizes[0]}v{sizes[1]}, got {len(blue)}v{len(orange)}")
    episode.seating = [*blue, *[None] * (n_blue - len(blue)), *orange, *[None] * (simulation.n_orange - len(orange))]
    for agent, body in zip(episode.seating, simulation.car_bodies, strict=True):
        if agent is not None and (hitbox := hitbox_of(game, agent)) != body:
            raise ValueError(
                f"state_mutator gave {agent!r} the {hitbox} hitbox, but the environment's car_body is {body}"
            )
    if game.config != base_state(0).config:
        raise ValueError("state_mutator changed config: give gravity and boost use as the environment's mutators")
    return game


def _by_car(argument: str, episodes: list[Episode], results: list[ByAgent], dtype: type) -> torch.Tensor:
    """As (n_sim, n_cars, ...), with zeros for absent cars."""
    values = {}
    for match, (episode, result) in enumerate(zip(episodes, results, strict=True)):
        for car, agent in enumerate(episode.seating or []):
            if agent is not None:
                if not isinstance(result, Mapping) or agent not in result:
                    raise ValueError(f"{argument} must give a dict with every agent, and gave nothing for {agent!r}")
                values[match, car] = np.asarray(result[agent])
    if len(shapes := {each.shape for each in values.values()}) > 1 or any(v.dtype == object for v in values.values()):
        raise ValueError(f"{argument} must give numbers of one shape for every agent, got {sorted(shapes)}")
    table: Any = np.zeros((len(episodes), len(episodes[0].seating or []), *shapes.pop()), dtype)
    for place, value in values.items():
        table[place] = value
    return torch.from_numpy(table)
