"""`CARLTorchVectorEnv`: `SoccarVectorEnv` with CARL's conventions."""

from typing import Any

import torch

from carl_taichi.config.constants import REGULATION_TICKS
from carl_taichi.core.checks import switch
from carl_taichi.env.episodes import Moment
from carl_taichi.gymnasium.base import Info
from carl_taichi.gymnasium.vector import SoccarVectorEnv


class CARLTorchVectorEnv(SoccarVectorEnv):
    """For programs written against CARL.

    `reset` gives the observation alone, level scores at `max_ticks` go to overtime, and `info` has lists over
    the finished rows. Making those lists waits for the GPU in every step; `SoccarVectorEnv` does not.
    """

    def __init__(
        self,
        n_sim: int,
        n_blue: int = 1,
        n_orange: int = 1,
        seed: int = 0,
        frameskip: int = 8,
        max_ticks: int | None = REGULATION_TICKS,
        *,
        synchronize: bool = False,
        **options: Any,
    ) -> None:
        self._synchronize = switch("synchronize", synchronize)
        if options.get("overtime_timeout_ticks") is None and options.get("overtime_timeout_seconds") is None:
            options["overtime_timeout_ticks"] = REGULATION_TICKS
        super().__init__(n_sim, n_blue, n_orange, seed=seed, frameskip=frameskip, max_ticks=max_ticks, **options)
        self.n_envs = self.num_envs

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return super().reset(seed=seed, options=options)[0]

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        result = super().step(actions)
        if self._synchronize:
            self.simulation.synchronize()
        return result

    def set_ball(self, *values: Any, **named: Any) -> Any:
        """As `Env.set_ball`, and gives the new observation."""
        self._env.set_ball(*values, **named)
        return self._output(self._observation(Moment.LATEST, self.copy_outputs))

    def set_car(self, *values: Any, **named: Any) -> Any:
        """As `Env.set_car`, and gives the new observation."""
        self._env.set_car(*values, **named)
        return self._output(self._observation(Moment.LATEST, self.copy_outputs))

    def _reward_info(self, extras: Info) -> Info:
        return extras

    def _episode_info(self, returns: torch.Tensor, done: torch.Tensor) -> Info:
        info: Info = {"reward": returns[done].tolist(), "length": self._steps.flatten()[done].tolist()}
        if info["length"]:
            info.update(final_obs=self._observation(Moment.TRANSITION, self.copy_outputs), _final_obs=done)
        return info | {key: counts for key, counts in self._trouble().items() if counts.any()}
