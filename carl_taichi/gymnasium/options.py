"""The options of a match's environment, as its attributes."""

import inspect
from typing import Any

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.env.runner import Runner
from carl_taichi.env.specs import AGENT_OPTIONS, EPISODE_OPTIONS
from carl_taichi.episodes.options import FixedOptions
from carl_taichi.simulation import Simulation


def assignable(name: str) -> Any:
    def read(env: "RunnerView") -> Any:
        if name.endswith("_seconds"):
            ticks = getattr(env.runner.episode, name.replace("_seconds", "_ticks"))
            return None if ticks is None else ticks / PHYS_TICKS_PER_SECOND
        return getattr(env.runner.agent if name in AGENT_OPTIONS else env.runner.episode, name)

    return property(read, lambda env, value: env.runner.assign(name, value))


class RunnerView(FixedOptions):
    """The base of the environments that show a `Runner`'s results."""

    runner: Runner

    frameskip = assignable("frameskip")
    action_delay = assignable("action_delay")
    max_ticks = assignable("max_ticks")
    max_episode_steps = assignable("max_episode_steps")
    overtime_timeout_ticks = assignable("overtime_timeout_ticks")
    overtime_timeout_seconds = assignable("overtime_timeout_seconds")
    no_touch_timeout_ticks = assignable("no_touch_timeout_ticks")
    no_touch_timeout_seconds = assignable("no_touch_timeout_seconds")
    termination_funcs = assignable("termination_funcs")
    truncation_funcs = assignable("truncation_funcs")
    reset_state_provider = assignable("reset_state_provider")

    def _attach(self, runner: Runner) -> None:
        self.simulation = runner.simulation
        self.n_sim, self.n_cars = self.simulation.n_sim, self.simulation.n_cars
        self._fix([*inspect.signature(Simulation).parameters, *AGENT_OPTIONS, *EPISODE_OPTIONS])
