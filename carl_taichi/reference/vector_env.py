"""`SoccarVectorEnv` with RocketSim's physics in place of ours, for benchmarks."""

from typing import Any

import torch

from carl_taichi.env.actions import controls_from_discrete
from carl_taichi.env.runner import Runner
from carl_taichi.env.specs import AgentSpec, EpisodeSpec
from carl_taichi.game.controls import ActionFormat
from carl_taichi.gymnasium.vector import SoccarVectorEnv
from carl_taichi.reference.simulation import RocketSimulation


class _RocketSimRunner(Runner):
    simulation: RocketSimulation

    def _simulate(self, words: torch.Tensor, action_format: ActionFormat) -> None:
        assert action_format != ActionFormat.CONTINUOUS
        controls = controls_from_discrete(words) if action_format == ActionFormat.DISCRETE else words
        self.simulation.step(controls, self.agent.frameskip, delay=self.agent.action_delay)

    def _start_in_torch(self, mask: torch.Tensor) -> None:
        super()._start_in_torch(mask)
        self.simulation.hand_over(mask.nonzero().flatten())


class RocketSimVectorEnv(SoccarVectorEnv):
    """It takes discrete actions or controls, and has `RocketSimulation`'s limits."""

    runner: _RocketSimRunner

    def _make_runner(self, agent: AgentSpec, episode: EpisodeSpec, **options: Any) -> Runner:
        return _RocketSimRunner(RocketSimulation(**options), agent, episode, options["seed"])

    @property
    def physics_seconds(self) -> float:
        return self.runner.simulation.reference.seconds
