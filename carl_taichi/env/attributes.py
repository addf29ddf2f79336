"""An environment's options as its attributes."""

import inspect
from collections.abc import Mapping
from typing import Any

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.env.config import OPTION_NAMES, in_ticks
from carl_taichi.env.runner import Runner
from carl_taichi.episodes.options import FixedOptions
from carl_taichi.simulation import Simulation


class Option:
    """One that may be assigned at any time."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self._in_config = name, name.replace("_seconds", "_ticks")

    def __get__(self, env: "RunnerView | None", owner: type | None = None) -> Any:
        value = None if env is None else getattr(env.runner.config, self._in_config)
        return value if value is None or self._name == self._in_config else value / PHYS_TICKS_PER_SECOND

    def __set__(self, env: "RunnerView", value: Any) -> None:
        if "runner" in vars(env):  # until then, the constructor's argument is still to come
            env.runner.configure(**{self._in_config: None, **in_ticks({self._name: value})})


class RunnerView(FixedOptions):
    """The base of the environments that show a `Runner`'s results."""

    frameskip, action_delay, reset_state_provider = Option(), Option(), Option()
    max_ticks, max_episode_steps, termination_funcs, truncation_funcs = Option(), Option(), Option(), Option()
    overtime_timeout_ticks, overtime_timeout_seconds = Option(), Option()
    no_touch_timeout_ticks, no_touch_timeout_seconds = Option(), Option()

    def _attach(self, runner: Runner, given: Mapping[str, Any]) -> None:
        """`given` has the constructor's arguments. All options but those with an `Option` are fixed from here on."""
        self.runner, self.simulation, self.device = runner, runner.simulation, runner.device
        self.n_sim, self.n_cars = self.simulation.n_sim, self.simulation.n_cars
        options = {name: each.default for name, each in inspect.signature(Simulation).parameters.items()}
        options |= {name: getattr(runner.config, name) for name in OPTION_NAMES} | dict(given) | {"device": self.device}
        changeable = {name for kind in type(self).__mro__ for name, each in vars(kind).items() if type(each) is Option}
        self._fix({name: value for name, value in options.items() if name not in changeable})
