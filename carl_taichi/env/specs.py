"""`AgentSpec` and `EpisodeSpec`: an environment's options, beside its `MatchSpec`. docs/reference.md describes them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import InitVar, dataclass, field, fields
from typing import Any

import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from carl_taichi.constants import PHYS_TICKS_PER_SECOND, REGULATION_TICKS
from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.env.observe_rlgym1 import DefaultObsV1
from carl_taichi.env.providers import ResetProvider
from carl_taichi.env.terms.context import RewardFunction
from carl_taichi.env.terms.starts import Start
from carl_taichi.env.terms.term import KernelEnd, KernelObservation, KernelReward, Term
from carl_taichi.simulation import MAX_TICKS_PER_STEP
from carl_taichi.state.view import State
from carl_taichi.util.checks import finite_number, list_of_functions, one_of, switch, whole_number

NO_LIMIT = 2**30  # ticks: over a hundred days of play
LOWEST_LIMITS = {"max_ticks": 1, "max_episode_steps": 1, "overtime_timeout_ticks": 0, "no_touch_timeout_ticks": 1}
KINDS_OF_TERM = {"termination_funcs": KernelEnd, "truncation_funcs": KernelEnd, "reward_funcs": KernelReward}
EndCondition = Callable[[State], torch.Tensor]


@dataclass(frozen=True, kw_only=True)
class AgentSpec:
    """How a policy sees and acts. A switch that the observation ignores goes back to its default."""

    observation: Any = "carl"  # "carl", one of RLGym's, or the user's function
    zero_padding: InitVar[int | None] = DefaultObs.zero_padding  # of observation="rlgym"
    normalize: bool = True
    invert_orange: bool = True
    previous_controls: bool = False
    actions: Any = "carl"  # "carl", "rlgym", "controls", or the user's function
    discrete_actions: bool = False  # of CARL's
    single_action_space: spaces.Space[Any] | None = None  # of the user's
    frameskip: int = 8
    action_delay: int = 0

    def __post_init__(self, zero_padding: int | None) -> None:
        for name in ("normalize", "invert_orange", "previous_controls", "discrete_actions"):
            vars(self)[name] = switch(name, getattr(self, name))
        vars(self).update(self._observation(zero_padding), discrete_actions=self._has_discrete_actions())
        vars(self).update(frameskip=whole_number("frameskip", self.frameskip, 1, MAX_TICKS_PER_STEP))
        vars(self).update(action_delay=whole_number("action_delay", self.action_delay, 0, self.frameskip))

    def _observation(self, zero_padding: int | None) -> dict[str, Any]:
        observation = self.observation
        if isinstance(observation, Term) and not isinstance(observation, KernelObservation):
            raise TypeError(f"observation must be a kernel_observation, got {observation!r}")
        if callable(observation):
            return {"normalize": True, "invert_orange": True, "previous_controls": False}
        if not isinstance(observation, DefaultObs | DefaultObsV1):
            if one_of("observation", observation, ("carl", "rlgym")) == "carl":
                return {}
            observation = DefaultObs(zero_padding)
        if self.previous_controls:
            raise ValueError("previous_controls=True needs observation='carl', got 'rlgym'")
        return {"observation": observation, "normalize": True}

    def _has_discrete_actions(self) -> bool:
        actions, space = self.actions, self.single_action_space
        if not callable(actions):
            one_of("actions", actions, ("carl", "rlgym", "controls"))
            if space is not None:
                raise ValueError(f"single_action_space goes with a function for actions, got actions={actions!r}")
        elif not isinstance(space, spaces.Space) or space.shape is None:
            raise TypeError(f"with a function for actions, single_action_space must be its space, got {space!r}")
        if self.discrete_actions and actions not in ("carl", "rlgym"):
            raise ValueError(f"discrete_actions=True needs actions='carl' or 'rlgym', got {actions!r}")
        return self.discrete_actions and actions == "carl"


@dataclass(frozen=True, kw_only=True)
class EpisodeSpec:
    """How episodes begin, pay and end. Users may add to its lists at any time."""

    max_ticks: int | None = REGULATION_TICKS
    max_episode_steps: int | None = None
    overtime_timeout_ticks: int | None = None
    no_touch_timeout_ticks: int | None = None
    termination_funcs: list[EndCondition] = field(default_factory=list)
    truncation_funcs: list[EndCondition] = field(default_factory=list)
    reward_funcs: list[RewardFunction] = field(default_factory=list)
    reward_scale: float = 1.0
    reset_state_provider: ResetProvider | Start | None = None
    autoreset_mode: AutoresetMode = AutoresetMode.SAME_STEP

    def __post_init__(self) -> None:
        finite_number("reward_scale", self.reward_scale)
        for name, lowest in LOWEST_LIMITS.items():
            if (limit := getattr(self, name)) is not None:
                vars(self)[name] = whole_number(name, limit, lowest, NO_LIMIT - 1)
        for name, kind in KINDS_OF_TERM.items():
            for function in list_of_functions(name, getattr(self, name)):
                if isinstance(function, Term) and not isinstance(function, kind):
                    raise TypeError(f"{name} cannot hold {function!r}: make it with {kind.KIND}")
        provider = self.reset_state_provider
        if isinstance(provider, type) and issubclass(provider, Start):
            raise TypeError(f"reset_state_provider must be an instance, such as {provider.__name__}()")
        if not (provider is None or callable(provider) or isinstance(provider, Start)):
            raise TypeError(f"reset_state_provider must be a function, a Start or None, got {type(provider).__name__}")


AGENT_OPTIONS = tuple(AgentSpec.__annotations__)
EPISODE_OPTIONS = tuple(each.name for each in fields(EpisodeSpec))


def in_one_spelling(options: Mapping[str, Any]) -> dict[str, Any]:
    """Each timeout in seconds is rounded up to ticks, and each sequence of functions becomes a list of its own."""
    folded = dict(options)
    for name in ("overtime_timeout", "no_touch_timeout"):
        if f"{name}_seconds" not in folded:
            continue
        ticks, seconds = folded.setdefault(f"{name}_ticks", None), folded.pop(f"{name}_seconds")
        if seconds is not None:
            if ticks is not None:
                raise ValueError(f"give {name}_ticks or {name}_seconds, but not both")
            if not 0 <= finite_number(f"{name}_seconds", seconds) <= 1e6:
                raise ValueError(f"{name}_seconds must be between 0 and 1,000,000, got {seconds}")
            folded[f"{name}_ticks"] = math.ceil(round(seconds * PHYS_TICKS_PER_SECOND, 9))
    return folded | {name: list_of_functions(name, folded[name]) for name in folded.keys() & KINDS_OF_TERM}


def parse_options(options: Mapping[str, Any]) -> tuple[AgentSpec, EpisodeSpec, dict[str, Any]]:
    """The two specs, and the options that are left for `Simulation`."""
    rest = in_one_spelling(options)
    agent = AgentSpec(**{name: rest.pop(name) for name in AGENT_OPTIONS if name in rest})
    return agent, EpisodeSpec(**{name: rest.pop(name) for name in EPISODE_OPTIONS if name in rest}), rest
