"""One row of a vector environment, for `gymnasium.make`."""

import secrets
from typing import Any

import gymnasium
import torch
from numpy.typing import NDArray

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.env.runner import Runner
from carl_taichi.env.specs import AgentSpec, EpisodeSpec
from carl_taichi.fields.bodies import Car
from carl_taichi.fields.match import Match
from carl_taichi.game.controls import ActionFormat
from carl_taichi.gymnasium.articulated import ArticulatedVectorEnv
from carl_taichi.gymnasium.base import BatchedVectorEnv, Info
from carl_taichi.gymnasium.vector import SoccarVectorEnv
from carl_taichi.play.agents import Lineup
from carl_taichi.play.matchmaking import agreed_match
from carl_taichi.play.players import player_named
from carl_taichi.simulation import Simulation
from carl_taichi.state.match_spec import MATCH_OPTIONS
from carl_taichi.state.names import hidden
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.util.checks import whole_number
from carl_taichi.util.files import AnyPath


def row_info(info: Info, row: int) -> Info:
    """One row's part of a vector environment's `info`, by its masks."""
    return {key: value[row] for key, value in info.items() if f"_{key}" in info and info[f"_{key}"][row]}


def lone_options(options: dict[str, Any]) -> dict[str, Any]:
    """For a batch of one. Copies that nobody seeded must differ."""
    return dict(autoreset_mode="disabled", array_backend="numpy", **({"seed": secrets.randbits(63)} | options))


class ForwardsOptions:
    """An option that is assigned goes on to the batch, where it takes effect or raises."""

    batch: BatchedVectorEnv

    def __setattr__(self, name: str, value: Any) -> None:
        if "batch" in vars(self) and self.batch.has_option(name):
            setattr(self.batch, name, value)
        super().__setattr__(name, value)


class _FirstRow(ForwardsOptions, gymnasium.Env[NDArray[Any], Any]):
    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, batch: BatchedVectorEnv, action_space: gymnasium.Space[Any]) -> None:
        self.render_mode = batch.render_mode
        self.metadata = {**self.metadata, "render_fps": batch.metadata["render_fps"]}
        self.observation_space, self.action_space = batch.single_observation_space, action_space
        self.batch = batch

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray[Any], Info]:
        observation, info = self.batch.reset(seed=seed, options=options)
        super().reset(seed=None if seed is None else int(seed))
        return observation[0], row_info(info, 0)

    def step(self, action: Any) -> tuple[NDArray[Any], float, bool, bool, Info]:
        tensor = as_tensor("action", action)
        check_shape("action", tensor, self.action_space.shape or ())
        rows = tensor.to(self.batch.device).expand(self.batch.num_envs, *tensor.shape)
        observation, reward, terminated, truncated, info = self.batch.step(rows)
        return observation[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), row_info(info, 0)

    def render(self) -> Any:
        pictures = self.batch.render()
        return None if pictures is None else pictures[0]

    def close(self) -> None:
        self.batch.close()


class ArticulatedEnv(_FirstRow):
    """One world. Options are `ArticulatedVectorEnv`'s. `gymnasium.make` adds the time limit, as a wrapper."""

    def __init__(self, **options: Any) -> None:
        batch = ArticulatedVectorEnv(1, **lone_options({"max_episode_steps": 2**30} | options))
        super().__init__(batch, batch.single_action_space)


class _RunnerWithOthers(Runner):
    """The first car takes the step's action. The others keep their own frameskip and delay, to the tick."""

    others: Lineup
    tick = 0

    def step(self, actions: Any) -> Any:
        by_match = self.actions.checked(actions)
        return self.step_checked(self.actions.as_controls(by_match), ActionFormat.CONTROLS, by_match)

    def _simulate(self, words: torch.Tensor, action_format: ActionFormat) -> None:
        """Each change of any car's controls takes a launch, which clears the events. So those are gathered here."""
        bridge, due, end = self._bridge, self.tick + self.agent.action_delay, self.tick + self.agent.frameskip
        held = self.state().car_controls[0, 0]
        events = goal = torch.zeros((), dtype=torch.int32, device=self.device)
        while self.tick < end:
            self.others.act(self.tick)
            controls = self.others.controls.clone()
            controls[0, 0] = words[0, 0] if self.tick >= due else held
            until = min(self.others.next_change(self.tick), due if self.tick < due else end)
            self.simulation.step(controls, until - self.tick)
            self.tick, flat = until, bridge.read(bridge.all_matches)
            events = hidden(Car, "events").stored(flat).bitwise_or_(events)
            goal = hidden(Match, "goal").stored(flat).add_(goal).sign_()
        bridge.write(bridge.all_matches, flat)


class _BatchWithOthers(SoccarVectorEnv):
    runner: _RunnerWithOthers

    def _make_runner(self, agent: AgentSpec, episode: EpisodeSpec, **options: Any) -> Runner:
        return _RunnerWithOthers(Simulation(**options), agent, episode, options["seed"])


class SoccarEnv(_FirstRow):
    """You drive the first blue car, and `others` the rest: any player that `carl-taichi eval` takes.

    Further options are `SoccarVectorEnv`'s. Those of the match that are left out follow a policy's training.
    """

    def __init__(
        self, n_blue: int | None = None, n_orange: int | None = None, *, others: AnyPath = "chase", **options: Any
    ) -> None:
        player, options = player_named(others), lone_options(options)
        blue, orange = player.match.teams[0] if player.match else (1, 1)
        blue = whole_number("n_blue", blue if n_blue is None else n_blue, 1, MAX_TEAM_SIZE)
        orange = whole_number("n_orange", orange if n_orange is None else n_orange, 0, MAX_TEAM_SIZE)
        given = {name: options.pop(name) for name in MATCH_OPTIONS if name in options}
        batch = _BatchWithOthers(1, **agreed_match([player], (blue, orange), **given).options(1), **options)
        self.simulation, self._runner = batch.simulation, batch.runner
        seating = torch.arange(batch.n_cars).clamp(max=1) - 1  # nobody's for the first car
        self._runner.others = Lineup(self.simulation, [player], seating, int(options["seed"]))
        super().__init__(batch, batch.single_action_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray[Any], Info]:
        result, others = super().reset(seed=seed, options=options), self._runner.others
        if seed is not None:
            others.generator.manual_seed(int(seed))
        others.kick_off(torch.ones(1, dtype=torch.bool, device=self.batch.device))
        self._runner.tick = 0
        return result
