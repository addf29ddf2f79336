"""The settings of a training run. Those with a meaning are flags of `carl-taichi train`. Checkpoints keep them all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from carl_taichi.constants import ACTION_NVECS, MAX_TEAM_SIZE
from carl_taichi.util.checks import finite_number, function_name, switch, whole_number

# A number, {steps: value} to join with straight lines, or a function of the steps so far
Schedule = float | Mapping[float, float] | Callable[[int], float]
MAX_WIDTH, MAX_DEPTH, MAX_INPUTS, MAX_WEIGHT = 4096, 8, 1 << 16, 1e9

SOCCAR: dict[str, Any] = {
    "features": "ego",
    "epochs": 1,  # new samples cost about as much as a second pass over old ones, and teach more
    "minibatches": 32,
    "learning_rate": {30e6: 1e-3, 80e6: 2e-4, 200e6: 1e-4},
    "gamma": {8e6: 0.985, 14e6: 0.99, 100e6: 0.992},
    "gae_lambda": 0.9,
    "entropy": {40e6: 0.005, 80e6: 0.002},
    "past_opponents": 0.1,
    "team_spirit": 0.3,
    "mixed_precision": True,
    # A new policy is led to the ball first. Until it gets there, goals and the ball's flight are only noise to it.
    "rewards": {
        "goal": {8e6: 5.0, 14e6: 10.0},
        "ball_toward_goal": {8e6: 0.1, 14e6: 0.3},
        "touch_strength": 0.5,
        "speed_toward_ball": {8e6: 0.03, 14e6: 0.012, 60e6: 0.008},
        "facing_ball": {8e6: 0.002, 14e6: 0.0},
        "ball_goal_alignment": {8e6: 0.0, 14e6: 0.005},
        "boost_gained": {8e6: 0.0, 14e6: 0.3},
    },
    "env": {
        "discrete_actions": True,
        "frameskip": 8,
        "action_delay": 1,  # RLGym's, which rlgym-rlbot reproduces in the game
        "max_ticks": 7200,
        "no_touch_timeout_seconds": 15,
    },
}


def _flag(default: Any, meaning: str, low: float = 0, high: float = 1) -> Any:
    return field(default=default, metadata={"range": (low, high), "help": meaning})


@dataclass(frozen=True)
class Settings:
    """A task's own defaults, such as `SOCCAR`, go over these."""

    task: str = _flag("soccar", "what to learn")
    algorithm: str = _flag("ppo", "how to learn it")
    team_size: int = _flag(1, "cars a team", 1, MAX_TEAM_SIZE)
    team_sizes: Sequence[int] = _flag((), "several at once, such as 1,2,3, in equal shares", 1, MAX_TEAM_SIZE)
    matches: int = _flag(1024, "in each process", 1, 1 << 18)
    rollout: int = _flag(32, "steps of each match between updates", 1, 1 << 16)
    epochs: int = _flag(2, "passes over each rollout", 1, 1000)
    minibatches: int = _flag(16, "gradient steps in an epoch", 1, 1 << 16)
    width: int = _flag(128, "of the hidden layers", 1, MAX_WIDTH)
    depth: int = _flag(2, "hidden layers of the actor, and of the critic", 1, MAX_DEPTH)
    layers: Sequence[int] = _flag((), "each one's width, such as 512,256, in place of those two", 1, MAX_WIDTH)
    learning_rate: Schedule = _flag(1e-3, "the learning rate")
    gamma: Schedule = _flag(0.99, "the discount factor of a step")
    gae_lambda: Schedule = _flag(0.95, "lambda of generalised advantage estimation")
    clip: Schedule = _flag(0.2, "PPO's clip range", 0, 10)
    entropy: Schedule = _flag(0.005, "the entropy coefficient", 0, 10)
    rewards: Mapping[Any, Schedule] = field(default_factory=dict)
    team_spirit: float = _flag(0.0, "how far a car's reward moves toward its team's mean")
    zero_sum: bool = _flag(False, "take the other team's mean reward from each car's")
    random_starts: float = _flag(0.75, "the share of episodes that begin at random, and not at kickoff")
    past_opponents: float = _flag(0.0, "the share of matches in which one team is an earlier version")
    league_steps: int = _flag(5_000_000, "steps between the versions that join the league", 1, 2**62)
    mixed_precision: bool = _flag(False, "run the hidden layers in bfloat16, on a GPU or a CPU with AVX512-BF16")
    compile: bool = _flag(False, "pass the loss through torch.compile")
    seed: int = _flag(0, "of the networks, the matches and the actions", 0, 2**63 - 1)
    save_seconds: float = _flag(60.0, "between checkpoints", 0, 1e9)
    keep_checkpoints: int = _flag(0, "keep only this many, the newest; 0 keeps ever fewer of the old", 0, 1 << 20)

    env: Mapping[str, Any] = field(default_factory=dict)  # the environment's options
    network: Callable[[int], Any] | None = None  # from a number of inputs to the hidden layers
    features: str = "raw"  # what the networks see of an observation
    input_clip: float = 8.0  # standard deviations
    frozen_input_stats: bool = False
    # One row's spaces, as the environment declares them. Actions are {"n"}, {"nvec"} or {"low", "high"}.
    observation_shape: Sequence[int] = (144,)  # CARL's, in a 1v1
    actions: Mapping[str, Any] = field(default_factory=lambda: {"nvec": list(ACTION_NVECS)})

    def __post_init__(self) -> None:
        for setting in fields(self):
            if setting.metadata:
                value = _checked(setting.name, getattr(self, setting.name), setting.type, *setting.metadata["range"])
                object.__setattr__(self, setting.name, value)
        for name in ("rewards", "env", "actions"):
            if not isinstance(value := getattr(self, name), Mapping):
                raise TypeError(f"{name} must be a dict, got {type(value).__name__}")
        weights = {
            term: _checked(f"the weight of {term_name(term)!r}", weight, Schedule, -MAX_WEIGHT, MAX_WEIGHT)
            for term, weight in self.rewards.items()
        }
        object.__setattr__(self, "rewards", weights)
        if not (self.network is None or callable(self.network)):
            raise TypeError(f"network must be a function of the number of inputs, got {type(self.network).__name__}")
        whole_number("the number of layers", len(self.layers), 0, MAX_DEPTH)
        whole_number("an observation's size", int(np.prod(self.observation_shape)), 1, MAX_INPUTS)
        _checked("input_clip", self.input_clip, float, 0, 1e30)

    @property
    def hidden_sizes(self) -> list[int]:
        return list(self.layers) or [self.width] * self.depth

    def at(self, name: str, steps: int) -> float:
        """The value of a setting that may be a schedule."""
        return _value_at(name, getattr(self, name), steps, *self.__dataclass_fields__[name].metadata["range"])

    def weights_at(self, steps: int) -> dict[Any, float]:
        return {
            term: _value_at(f"the weight of {term_name(term)!r}", weight, steps, -MAX_WEIGHT, MAX_WEIGHT)
            for term, weight in self.rewards.items()
        }


def term_name(term: Any) -> str:
    return term if isinstance(term, str) else function_name(term)


def _value_at(name: str, schedule: Schedule, steps: int, low: float, high: float) -> float:
    if isinstance(schedule, Mapping):
        return float(np.interp(steps, list(schedule), list(schedule.values())))
    return _checked(f"{name} at step {steps:,}", schedule(steps), float, low, high) if callable(schedule) else schedule


def _checked(name: str, value: Any, kind: Any, low: Any, high: Any) -> Any:
    """The value in Python's own types, which are all that a checkpoint may hold."""
    if kind is str:
        if not isinstance(value, str):
            raise TypeError(f"{name} must be a name, got {type(value).__name__}")
        return value
    if kind is bool:
        return switch(name, value)
    if kind is int:
        return whole_number(name, int(value) if isinstance(value, float) and value.is_integer() else value, low, high)
    if kind == Sequence[int]:
        if isinstance(value, str) or not isinstance(value, Sequence):
            raise TypeError(f"{name} must be a list of integers, got {type(value).__name__}")
        return tuple(whole_number(f"each of {name}", each, low, high) for each in value)
    if kind is Schedule and callable(value):
        return value
    if kind is Schedule and isinstance(value, Mapping) and value:
        points = {finite_number(f"a step of {name}", step): each for step, each in value.items()}
        return {step: _checked(name, points[step], float, low, high) for step in sorted(points)}
    if not low <= finite_number(name, value) <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, got {value}")
    return float(value)
