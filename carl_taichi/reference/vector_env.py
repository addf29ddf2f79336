"""`SoccarVectorEnv` with RocketSim's physics in place of ours, for benchmarks."""

from typing import Any

import torch

from carl_taichi.env.actions import controls_from_discrete
from carl_taichi.env.config import EnvConfig
from carl_taichi.env.runner import Runner
from carl_taichi.episodes.result import StepResult
from carl_taichi.game.controls import ActionFormat
from carl_taichi.gymnasium.vector import SoccarVectorEnv
from carl_taichi.reference.simulation import RocketSimulation


class _RocketSimRunner(Runner):
    simulation: RocketSimulation

    def _simulate(self, words: torch.Tensor, action_format: ActionFormat) -> None:
        assert action_format != ActionFormat.CONTINUOUS
        controls = controls_from_discrete(words) if action_format == ActionFormat.DISCRETE else words
        self.simulation.step(controls, self.config.frameskip, delay=self.config.action_delay)

    def _restart_in_torch(self, result: StepResult, reset_mask: torch.Tensor | None = None) -> bool:
        has_restarted = super()._restart_in_torch(result, reset_mask)
        restarted = result.restarted[:: self.rows_each] if reset_mask is None else reset_mask
        self.simulation.hand_over(restarted.nonzero().flatten())
        return has_restarted


class RocketSimVectorEnv(SoccarVectorEnv):
    """It takes discrete actions or controls, and has `RocketSimulation`'s limits."""

    runner: _RocketSimRunner

    def _make_runner(self, config: EnvConfig, options: dict[str, Any]) -> Runner:
        return _RocketSimRunner(RocketSimulation(**options), config, options["seed"])

    @property
    def physics_seconds(self) -> float:
        return self.runner.simulation.reference.seconds
