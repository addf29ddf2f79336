"""`EnvConfig`: the options of an episode, which every environment takes. docs/reference.md describes them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import torch
from gymnasium import spaces

from carl_taichi.constants import PHYS_TICKS_PER_SECOND, REGULATION_TICKS
from carl_taichi.env.actions import ActionFunction
from carl_taichi.env.observer import Observation
from carl_taichi.env.providers import ResetProvider
from carl_taichi.env.terms.context import RewardFunction
from carl_taichi.env.terms.starts import Start
from carl_taichi.env.terms.term import KernelEnd, KernelReward, Term
from carl_taichi.episodes.outputs import AUTORESET_MODES
from carl_taichi.simulation import MAX_TICKS_PER_STEP
from carl_taichi.state.view import State
from carl_taichi.util.checks import finite_number, list_of_functions, one_of, whole_number

NO_LIMIT = 2**30  # ticks: over a hundred days of play
LOWEST_LIMITS = {"max_ticks": 1, "max_episode_steps": 1, "overtime_timeout_ticks": 0, "no_touch_timeout_ticks": 1}
TIMEOUTS = ("overtime_timeout", "no_touch_timeout")  # each may be given in ticks or in seconds
KINDS_OF_TERM = {"termination_funcs": KernelEnd, "truncation_funcs": KernelEnd, "reward_funcs": KernelReward}
EndCondition = Callable[[State], torch.Tensor]


@dataclass(frozen=True)
class EnvConfig:
    """`Actions` and `Observer` check the options that are theirs."""

    frameskip: int = 8
    action_delay: int = 0
    actions: str | ActionFunction = "carl"
    discrete_actions: bool = False
    single_action_space: spaces.Space[Any] | None = None
    observation: Observation = "carl"
    zero_padding: int | None = 3
    normalize: bool = True
    invert_orange: bool = True
    previous_controls: bool = False
    max_ticks: int | None = REGULATION_TICKS
    max_episode_steps: int | None = None
    overtime_timeout_ticks: int | None = None
    no_touch_timeout_ticks: int | None = None
    termination_funcs: list[EndCondition] = field(default_factory=list)
    truncation_funcs: list[EndCondition] = field(default_factory=list)
    reward_funcs: list[RewardFunction] = field(default_factory=list)
    reward_scale: float = 1.0
    reset_state_provider: ResetProvider | Start | None = None
    autoreset: str = "same_step"

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "frameskip": whole_number("frameskip", self.frameskip, 1, MAX_TICKS_PER_STEP),
            "action_delay": whole_number("action_delay", self.action_delay, 0, self.frameskip),
            "reward_scale": finite_number("reward_scale", self.reward_scale),
            "autoreset": one_of("autoreset", self.autoreset, AUTORESET_MODES),
        }
        for name, lowest in LOWEST_LIMITS.items():
            if (limit := getattr(self, name)) is not None:
                checked[name] = whole_number(name, limit, lowest, NO_LIMIT - 1)
        for name, kind in KINDS_OF_TERM.items():
            checked[name] = list_of_functions(name, getattr(self, name))
            if wrong := [each for each in checked[name] if isinstance(each, Term) and not isinstance(each, kind)]:
                raise TypeError(f"{name} cannot hold {wrong[0]!r}: make it with {kind.KIND}")
        provider = self.reset_state_provider
        if isinstance(provider, type) and issubclass(provider, Start):
            raise TypeError(f"reset_state_provider must be an instance, such as {provider.__name__}()")
        if not (provider is None or callable(provider) or isinstance(provider, Start)):
            raise TypeError(f"reset_state_provider must be a function, a Start or None, got {type(provider).__name__}")
        vars(self).update(checked)


OPTION_NAMES = tuple(each.name for each in fields(EnvConfig))


def in_ticks(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with each timeout that was given in seconds rounded up to ticks."""
    converted = dict(options)
    for name in TIMEOUTS:
        if (seconds := converted.pop(f"{name}_seconds", None)) is not None:
            if converted.get(f"{name}_ticks") is not None:
                raise ValueError(f"give {name}_ticks or {name}_seconds, but not both")
            if not 0 <= finite_number(f"{name}_seconds", seconds) <= 1e6:
                raise ValueError(f"{name}_seconds must be between 0 and 1,000,000, got {seconds}")
            converted[f"{name}_ticks"] = math.ceil(round(seconds * PHYS_TICKS_PER_SECOND, 9))
    return converted


def split_options(options: Mapping[str, Any]) -> tuple[EnvConfig, dict[str, Any]]:
    """The config, and the options that are left for `Simulation`."""
    rest = in_ticks(options)
    return EnvConfig(**{name: rest.pop(name) for name in OPTION_NAMES if name in rest}), rest
