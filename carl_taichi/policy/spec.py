"""`PolicySpec`: all that it takes to build a policy, and to play it as it was trained."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from gymnasium import spaces

from carl_taichi.articulated.mjcf import model_from
from carl_taichi.articulated.model import Model
from carl_taichi.env.layout import MODE_BLOCKS
from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.env.observe_rlgym1 import AdvancedObs, DefaultObsV1
from carl_taichi.env.specs import AgentSpec
from carl_taichi.policy.features import FEATURES
from carl_taichi.policy.fingerprints import Fingerprint
from carl_taichi.state.match_spec import TEAM_OPTIONS, MatchSpec
from carl_taichi.util.checks import finite_number, one_of, switch, whole_number
from carl_taichi.util.plain import as_plain

MAX_WIDTH, MAX_DEPTH, MAX_INPUTS = 4096, 8, 1 << 16
RLGYM_OBSERVATIONS = {kind.__name__: kind for kind in (DefaultObs, DefaultObsV1, AdvancedObs)}


class NeedsConfig(ValueError):
    """A policy's file does not say all that it takes to play it."""


@runtime_checkable
class UserCode(Protocol):
    """The part of a `TrainConfig` that has the code which a checkpoint cannot hold."""

    @property
    def network(self) -> Any: ...
    @property
    def env(self) -> Mapping[str, Any]: ...
    @property
    def team_size(self) -> int | None: ...


@dataclass(frozen=True, kw_only=True)
class PolicySpec:
    task: str = "soccar"
    match: MatchSpec | None = None  # of soccar and the skills
    agent: AgentSpec | None = None  # of soccar
    task_options: Mapping[str, Any] = field(default_factory=dict)  # of a skill's or a robot's environment
    observation_shape: tuple[int, ...]  # of one row, as is the next
    action_space: Any
    hidden_sizes: tuple[int, ...] = ()
    critic_sizes: tuple[int, ...] = ()  # if they are not the actor's
    shared_trunk: bool = False  # the critic has no hidden layers, and takes the actor's
    network: Callable[[int], Any] | None = None  # in their place: from a number of inputs to the hidden layers
    features: str = "raw"  # what the networks see of an observation
    mirror: bool = False
    action_masks: bool = False
    input_clip: float = 8.0  # standard deviations
    frozen_input_stats: bool = False
    fingerprints: Mapping[str, Fingerprint] = field(default_factory=dict)  # of the settings that are code

    def __post_init__(self) -> None:
        one_of("features", self.features, FEATURES)
        finite_number("input_clip", self.input_clip)
        whole_number("the number of layers", len(self.hidden_sizes), int(self.network is None), MAX_DEPTH)
        whole_number("an observation's size", math.prod(self.observation_shape), 1, MAX_INPUTS)
        whole_number("the number of the critic's layers", len(self.critic_sizes), 0, MAX_DEPTH)
        for width in (*self.hidden_sizes, *self.critic_sizes):
            whole_number("width", width, 1, MAX_WIDTH)
        _space_as_plain(self.action_space)
        if switch("shared_trunk", self.shared_trunk) and self.critic_sizes:
            raise ValueError("a critic with layers of its own cannot share the actor's")
        for name in ("mirror", "action_masks"):
            if switch(name, getattr(self, name)) and not can_mirror_and_mask(self.features, self.agent, self.match):
                raise ValueError(f"{name} needs predictive features, CARL's discrete actions, and a ball like soccar's")

    def options(self) -> dict[str, Any]:
        """The keywords of the environment that it was trained in, without those that are at their defaults."""
        options = dict(self.task_options)
        if self.match is not None:
            options |= {name: each for name, each in self.match.unusual_options().items() if name not in TEAM_OPTIONS}
        if (agent := self.agent) is not None:
            options |= {name: each for name, each in vars(agent).items() if not _is_default(name, each)}
            options |= {name: getattr(agent, name) for name in ("discrete_actions", "frameskip", "action_delay")}
            if isinstance(rlgym := agent.observation, DefaultObs) and rlgym.scales() == DefaultObs().scales():
                options |= {"observation": "rlgym", "zero_padding": rlgym.zero_padding}
        return options

    def as_plain(self) -> dict[str, Any]:
        """Tensors and plain values. Code is left out, and a robot's model is held as its text."""
        options = self.task_options.items()
        return vars(self) | {
            "match": self.match and self.match.as_plain(),
            "agent": self.agent and agent_as_plain(self.agent),
            "task_options": {name: each.text if isinstance(each, Model) else as_plain(each) for name, each in options},
            "action_space": _space_as_plain(self.action_space),
            "network": None,
            "fingerprints": {name: vars(each) for name, each in self.fingerprints.items()},
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any], code: Mapping[str, Any]) -> Self:
        """`code` has a value for each of its fingerprints."""
        space, options, agent = _space_from_plain(plain["action_space"]), dict(plain["task_options"]), plain["agent"]
        if isinstance(options.get("model_path"), str):
            options["model_path"] = model_from(options["model_path"])
        if agent is not None:
            agent = agent | {name: code[name] for name in ("observation", "actions") if name in code}
            if isinstance(agent["observation"], Mapping):
                arguments = dict(agent["observation"])
                agent["observation"] = RLGYM_OBSERVATIONS[arguments.pop("kind", "DefaultObs")](**arguments)
            agent = AgentSpec(**agent, single_action_space=space if "actions" in code else None)
        parts = {"match": plain["match"] and MatchSpec.from_plain(plain["match"]), "agent": agent}
        parts |= {"task_options": options, "action_space": space, "network": code.get("network")}
        parts |= {name: tuple(plain[name]) for name in ("observation_shape", "hidden_sizes")}
        fingerprints = {name: Fingerprint(**each) for name, each in plain["fingerprints"].items()}
        return cls(**{**plain, **parts, "fingerprints": fingerprints})


def can_mirror_and_mask(features: str, agent: AgentSpec | None, match: MatchSpec | None) -> bool:
    """What a game mode adds to the observation has no mirror image."""
    is_known = agent is not None and agent.discrete_actions and match is not None and match.game_mode not in MODE_BLOCKS
    return is_known and FEATURES[features].has_situation


def _is_default(name: str, value: Any) -> bool:
    return isinstance(value, str | int | None) and value == getattr(AgentSpec, name)


def agent_as_plain(agent: AgentSpec) -> dict[str, Any]:
    values = {name: None if callable(each) else each for name, each in vars(agent).items()}
    del values["single_action_space"]
    for name, kind in RLGYM_OBSERVATIONS.items():
        if isinstance(agent.observation, kind):
            values["observation"] = {"kind": name, **as_plain(vars(agent.observation))}
    return values


def _space_as_plain(space: spaces.Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return {"n": int(space.n)}
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1 and not space.start.any():
        return {"nvec": space.nvec.tolist()}
    if isinstance(space, spaces.Box) and len(space.shape) == 1:
        return {"low": space.low.tolist(), "high": space.high.tolist()}
    raise ValueError(f"actions must be a flat Box, or Discrete or MultiDiscrete from 0, got {space}")


def _space_from_plain(plain: Mapping[str, Any]) -> spaces.Space[Any]:
    if "low" in plain:
        return spaces.Box(np.float32(plain["low"]), np.float32(plain["high"]))
    sizes = plain["nvec"] if "nvec" in plain else [plain["n"]]
    whole_number("the number of logits", max(sizes) * len(sizes), 1, MAX_INPUTS)
    return spaces.MultiDiscrete(sizes) if "nvec" in plain else spaces.Discrete(sizes[0])
