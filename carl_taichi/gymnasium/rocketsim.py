"""`SoccarVectorEnv` with RocketSim's physics in place of ours, for evaluation and benchmarks.

RocketSim plays the matches. Its state is copied into our fields after each step, so that observations, rewards
and episodes are made by the same code for both engines.
"""

from typing import Any

import torch

from carl_taichi.config.actions import CONTROL_COUNT
from carl_taichi.config.constants import BALL_RADIUS
from carl_taichi.env.native import Env
from carl_taichi.env.starts import START_NAMES
from carl_taichi.fields.match import Match
from carl_taichi.game.controls import ActionFormat
from carl_taichi.gymnasium.actions import controls_from_discrete
from carl_taichi.gymnasium.vector import SoccarVectorEnv
from carl_taichi.reference import Reference
from carl_taichi.state.edit import edit_state
from carl_taichi.state.names import hidden

_NOT_SETTABLE = ("team_sign", "car_right", "car_has_flip_or_jump")


class _RocketSimEnv(Env):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.reference = Reference.like(self.simulation, self.n_sim)
        self._held = torch.zeros(self.n_sim, self.n_cars, CONTROL_COUNT)
        self._hand_over(torch.ones(self.n_sim, dtype=torch.bool))

    def _advance(self, actions: torch.Tensor, action_format: ActionFormat) -> None:
        assert action_format != ActionFormat.CONTINUOUS
        controls = (controls_from_discrete(actions) if action_format == ActionFormat.DISCRETE else actions).cpu()
        for held, ticks in ((self._held, self._action_delay), (controls, self.frameskip - self._action_delay)):
            if ticks:
                self.reference.step(held, ticks)
        self._held = controls.clone()

        layout, flat = self.simulation.arena.layout, self.bridge.read(self.bridge.all_matches)
        values = vars(self.reference.get_state()) | self.reference.get_play()
        edit_state(flat, {name: value for name, value in values.items() if name not in _NOT_SETTABLE}, layout)
        y, touched = values["ball_position"][:, 1], values["car_ball_touches"].any(dim=1).to(self.device)
        hidden(Match, "goal").write(flat, y.sign() * (y.abs() > layout.goal_line + BALL_RADIUS))
        hidden(Match, "episode_ticks").stored(flat).add_(self.frameskip)
        hidden(Match, "ticks_since_touch").stored(flat).add_(self.frameskip).mul_(~touched)
        self.bridge.write(self.bridge.all_matches, flat)

    def _provide_starts(self, restarted: torch.Tensor) -> None:
        super()._provide_starts(restarted)
        self._hand_over(restarted.cpu())

    def _hand_over(self, restarted: torch.Tensor) -> None:
        if len(indices := restarted.nonzero().flatten()):
            state = self.bridge.named(self.bridge.read(indices.to(self.device, torch.int32)))
            self.reference.start({name: getattr(state, name).cpu() for name in START_NAMES}, indices.tolist())
            self._held[indices] = 0


class RocketSimVectorEnv(SoccarVectorEnv):
    """It takes discrete actions or controls, same-step autoreset, and no mutators. Its only event is the touch."""

    _native_env = _RocketSimEnv
    _env: _RocketSimEnv

    @property
    def physics_seconds(self) -> float:
        return self._env.reference.seconds
