"""Environments in which players drive some of the cars, each on its own frameskip and action delay."""

from typing import Any

import torch
from gymnasium.vector.utils import batch_space

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.env.runner import Runner
from carl_taichi.env.specs import AgentSpec, EpisodeSpec
from carl_taichi.episodes.result import StepResult
from carl_taichi.episodes.runner import Seeds
from carl_taichi.fields.bodies import Car
from carl_taichi.fields.match import Match
from carl_taichi.fields.store import MAX_BATCH_UNITS
from carl_taichi.game.controls import ActionFormat
from carl_taichi.gymnasium.base import Info
from carl_taichi.gymnasium.vector import SoccarVectorEnv
from carl_taichi.play.agents import NOBODY, Lineup
from carl_taichi.play.matchmaking import agreed_match
from carl_taichi.play.players import player_named
from carl_taichi.simulation import Simulation
from carl_taichi.state.match_spec import MATCH_OPTIONS
from carl_taichi.state.names import hidden
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.util.checks import whole_number


class RunnerWithLineup(Runner):
    """The step's actions drive only the cars that no player of its `lineup` does."""

    lineup: Lineup | None = None
    tick = 0

    def step(self, actions: Any) -> StepResult:
        by_match = self.actions.checked(actions)
        return self.step_checked(self.actions.as_controls(by_match), ActionFormat.CONTROLS, by_match)

    def _simulate(self, words: torch.Tensor, action_format: ActionFormat) -> None:
        """A launch takes one change of the controls, and clears the events. So those of several are gathered here."""
        lineup, bridge, end = self.lineup, self._bridge, self.tick + self.agent.frameskip
        assert lineup is not None
        lineup.queue(self.tick + self.agent.action_delay, lineup.unseated, words)
        flat, events, goal = None, 0, 0
        while self.tick < end:
            lineup.ask(self.tick)
            turn = min(end, lineup.next_turn(self.tick))
            lineup.take_due(change := lineup.next_due(turn))
            until = lineup.next_due(turn)
            bridge.step(lineup.controls, action_format, until - self.tick, delay=change - self.tick)
            self.tick = until
            if until < end or flat is not None:
                flat = bridge.read(bridge.all_matches)
                events = hidden(Car, "events").stored(flat).bitwise_or_(events)  # type: ignore[assignment]
                goal = hidden(Match, "goal").stored(flat).add_(goal).sign_()  # type: ignore[assignment]
        if flat is not None:
            bridge.write(bridge.all_matches, flat)

    def _start_in_torch(self, mask: torch.Tensor) -> None:
        super()._start_in_torch(mask)
        if self.lineup is not None:
            self.lineup.kick_off(mask)


class EnvWithLineup(SoccarVectorEnv):
    """It has a row for every car. Give its runner a lineup before the first step."""

    runner: RunnerWithLineup

    def _make_runner(self, agent: AgentSpec, episode: EpisodeSpec, **options: Any) -> Runner:
        return RunnerWithLineup(Simulation(**options), agent, episode, options["seed"])


class EnvWithOthers(EnvWithLineup):
    """`SoccarVectorEnv(others=PLAYER)`. Its rows are each match's first `own_cars`, by default blue's.

    The options of the match that are left out follow a policy's training.
    """

    def __init__(
        self,
        n_sim: int,
        n_blue: int | None = None,
        n_orange: int | None = None,
        *,
        others: Any,
        own_cars: int | None = None,
        **options: Any,
    ) -> None:
        player = player_named(others)
        blue, orange = player.match.teams[0] if player.match else (1, 1)
        blue = whole_number("n_blue", blue if n_blue is None else n_blue, 1, MAX_TEAM_SIZE)
        orange = whole_number("n_orange", orange if n_orange is None else n_orange, 0, MAX_TEAM_SIZE)
        given = {name: options.pop(name) for name in MATCH_OPTIONS if name in options}
        match = agreed_match([player], (blue, orange), **given)
        by_match = {name: given[name] for name in ("mutators", "team_sizes") if name in given}  # these never repeat
        super().__init__(n_sim, **match.options(whole_number("n_sim", n_sim, 1, MAX_BATCH_UNITS)) | by_match, **options)
        self._own = own = own_cars or blue
        seating = torch.where(torch.arange(self.n_cars) < own, NOBODY, 0)
        self.runner.lineup = Lineup(self.simulation, [player], seating, int(options.get("seed", 0)))
        vars(self).update(num_envs=n_sim * own)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        if isinstance(seed, list | tuple) and len(seed) == self.num_envs:
            seed = seed[:: self._own]
        result, lineup = super().reset(seed=seed, options=options), self.runner.lineup
        if lineup is not None and not options:
            self.runner.tick = 0
            if (first := seed[0] if isinstance(seed, list | tuple) else seed) is not None:
                lineup.generator.manual_seed(int(first))  # type: ignore[arg-type]
            lineup.forget_queued()
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        """The other cars' rows get a copy of the first car's action, which has no effect."""
        tensor, shape = as_tensor("actions", actions), self.single_action_space.shape or ()
        check_shape("actions", tensor, (self.num_envs, *shape), (self.n_sim, self._own, *shape))
        own = tensor.reshape(self.n_sim, self._own, *shape)
        rows = torch.cat([own, own[:, :1].expand(-1, self.n_cars - self._own, *shape)], dim=1)
        return super().step(rows if isinstance(actions, torch.Tensor) else rows.to(self.device))

    def render(self) -> Any:
        pictures = super().render()
        return pictures and tuple(each for row, each in enumerate(pictures) if row % self.n_cars < self._own)

    def rewards_of_all_cars(self, rewards: Any) -> Any:
        all_cars = self.runner.latest.reward.clone()
        all_cars.view(self.n_sim, -1)[:, : self._own] = as_tensor("rewards", rewards).view(self.n_sim, -1)
        return all_cars

    def _term_means(self, result: StepResult) -> torch.Tensor:
        return self._own_rows(result.terms.T).sum(dim=0) / self._own_rows(result.played).sum().clamp(min=1)

    def _output(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._output, value))
        if isinstance(value, dict):
            return {key: self._output(each) for key, each in value.items()}
        has_all_cars = isinstance(value, torch.Tensor) and value.shape[:1] == (self.n_sim * self.n_cars,)
        return super()._output(self._own_rows(value) if has_all_cars else value)

    def _own_rows(self, rows: torch.Tensor) -> torch.Tensor:
        own = rows.as_subclass(torch.Tensor).unflatten(0, (self.n_sim, self.n_cars))[:, : self._own]
        return own.flatten(0, 1).contiguous().as_subclass(type(rows))
