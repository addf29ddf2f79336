"""The rules of Gymnasium's v5 planar runners, under the names of their options there."""

import math
import numbers
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from carl_taichi.core.checks import finite_number, one_of, switch, whole_number

ANYTHING = (-math.inf, math.inf)
MAX_FRAME_SKIP = 10_000
MAX_EPISODE_STEPS = 2**31 - 1


@dataclass(frozen=True)
class Options:
    """The first three coordinates are taken for the root's advance, height and pitch."""

    frame_skip: int
    ctrl_cost_weight: float
    reset_noise_scale: float
    forward_reward_weight: float = 1.0
    healthy_reward: float = 0.0
    terminate_when_unhealthy: bool = True
    healthy_z_range: tuple[float, float] = ANYTHING
    healthy_angle_range: tuple[float, float] = ANYTHING
    healthy_state_range: tuple[float, float] = ANYTHING
    exclude_current_positions_from_observation: bool = True
    max_episode_steps: int = 1000


@dataclass(frozen=True)
class Task:
    name: str  # as Gymnasium spells it
    file: str
    options: Options
    has_normal_velocity_noise: bool = False  # or else uniform
    fastest_observed: float = math.inf  # observed velocities are clipped to this

    @property
    def model_path(self) -> Path:
        """Found without importing Gymnasium's MuJoCo environments, which need MuJoCo."""
        spec = find_spec("gymnasium")
        assert spec is not None
        return Path(str(spec.origin)).parent / "envs" / "mujoco" / "assets" / self.file


_UPRIGHT = Options(frame_skip=4, ctrl_cost_weight=1e-3, reset_noise_scale=5e-3, healthy_reward=1.0)
TASKS = {
    "halfcheetah": Task(
        "HalfCheetah",
        "half_cheetah.xml",
        Options(frame_skip=5, ctrl_cost_weight=0.1, reset_noise_scale=0.1),
        has_normal_velocity_noise=True,
    ),
    "hopper": Task(
        "Hopper",
        "hopper.xml",
        replace(
            _UPRIGHT, healthy_z_range=(0.7, math.inf), healthy_angle_range=(-0.2, 0.2), healthy_state_range=(-100, 100)
        ),
        fastest_observed=10.0,
    ),
    "walker2d": Task(
        "Walker2d",
        "walker2d_v5.xml",
        replace(_UPRIGHT, healthy_z_range=(0.8, 2.0), healthy_angle_range=(-1.0, 1.0)),
        fastest_observed=10.0,
    ),
}


def changed(task: Task, changes: dict[str, Any]) -> Task:
    names = [field.name for field in fields(Options)]
    for name in changes:
        if name not in names:
            raise TypeError(f"there is no option {name!r}; a task's options are {', '.join(names)}")
    return replace(task, options=replace(task.options, **{name: _checked(name, changes[name]) for name in changes}))


def task_named(name: Any) -> Task:
    return TASKS[one_of("task", name, TASKS)]


def _checked(name: str, value: Any) -> Any:
    if name == "frame_skip":
        return whole_number(name, value, 1, MAX_FRAME_SKIP)
    if name == "max_episode_steps":
        return MAX_EPISODE_STEPS if value is None else whole_number(name, value, 1, MAX_EPISODE_STEPS)
    if name.endswith("_range"):
        if not (isinstance(value, tuple | list) and [isinstance(bound, numbers.Real) for bound in value] == [True] * 2):
            raise TypeError(f"{name} must be a pair of numbers, got {value!r}")
        if not value[0] < value[1]:
            raise ValueError(f"{name} must go from a lower bound to a higher one, got {value!r}")
        return float(value[0]), float(value[1])
    if isinstance(getattr(_UPRIGHT, name), bool):
        return switch(name, value)
    low = 0 if name == "reset_noise_scale" else -1e6
    if not low <= finite_number(name, value) <= 1e6:
        raise ValueError(f"{name} must be between {low:,.0f} and 1,000,000, got {value}")
    return float(value)
