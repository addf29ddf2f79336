"""The rules of Gymnasium's v5 locomotion tasks, under the names of their options there."""

import math
import numbers
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from carl_taichi.articulated.bodies import MAX_BODIES
from carl_taichi.util.checks import finite_number, one_of, switch, whole_number

ANYTHING = (-math.inf, math.inf)
MAX_FRAME_SKIP = 10_000
MAX_EPISODE_STEPS = 2**31 - 1


@dataclass(frozen=True)
class Options:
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
    contact_cost_weight: float = 0.0
    contact_force_range: tuple[float, float] = ANYTHING
    contact_cost_range: tuple[float, float] = ANYTHING
    main_body: int | str | None = None  # whose speed counts; None for the centre of mass
    include_cinert_in_observation: bool = False
    include_cvel_in_observation: bool = False
    include_qfrc_actuator_in_observation: bool = False
    include_cfrc_ext_in_observation: bool = False


_EVERY_TASKS_OPTIONS = (
    "frame_skip",
    "ctrl_cost_weight",
    "reset_noise_scale",
    "forward_reward_weight",
    "healthy_reward",
    "terminate_when_unhealthy",
    "healthy_z_range",
    "exclude_current_positions_from_observation",
    "max_episode_steps",
)
_PLANAR_STEP_INFO = ("x_velocity", "reward_forward", "reward_ctrl", "reward_survive")
_FREE_POSITION_INFO = ("x_position", "y_position", "distance_from_origin")
READINGS = ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")  # in the order in which they are observed


@dataclass(frozen=True)
class Task:
    """A planar task takes the first three coordinates for the root's advance, height and pitch. Any other needs a
    free joint there, and reads the sensors."""

    name: str  # as Gymnasium spells it
    file: str
    options: Options
    own_options: tuple[str, ...] = ("healthy_angle_range", "healthy_state_range")
    is_planar: bool = True
    has_normal_velocity_noise: bool = False  # or else uniform
    fastest_observed: float = math.inf  # observed velocities are clipped to this
    position_info: tuple[str, ...] = ("x_position",)  # the keys of `info` after a reset or a step
    step_info: tuple[str, ...] = _PLANAR_STEP_INFO  # and those after a step only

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
        position_info=("x_position", "z_distance_from_origin"),
    ),
    "walker2d": Task(
        "Walker2d",
        "walker2d_v5.xml",
        replace(_UPRIGHT, healthy_z_range=(0.8, 2.0), healthy_angle_range=(-1.0, 1.0)),
        fastest_observed=10.0,
        position_info=("x_position", "z_distance_from_origin"),
    ),
    "ant": Task(
        "Ant",
        "ant.xml",
        Options(
            frame_skip=5,
            ctrl_cost_weight=0.5,
            reset_noise_scale=0.1,
            healthy_reward=1.0,
            healthy_z_range=(0.2, 1.0),
            contact_cost_weight=5e-4,
            contact_force_range=(-1.0, 1.0),
            main_body=1,
            include_cfrc_ext_in_observation=True,
        ),
        own_options=("contact_cost_weight", "contact_force_range", "main_body", "include_cfrc_ext_in_observation"),
        is_planar=False,
        step_info=(*_PLANAR_STEP_INFO, "y_velocity", "reward_contact"),
        position_info=_FREE_POSITION_INFO,
        has_normal_velocity_noise=True,
    ),
    "humanoid": Task(
        "Humanoid",
        "humanoid.xml",
        Options(
            frame_skip=5,
            ctrl_cost_weight=0.1,
            reset_noise_scale=1e-2,
            forward_reward_weight=1.25,
            healthy_reward=5.0,
            healthy_z_range=(1.0, 2.0),
            contact_cost_weight=5e-7,
            contact_cost_range=(-math.inf, 10.0),
            include_cinert_in_observation=True,
            include_cvel_in_observation=True,
            include_qfrc_actuator_in_observation=True,
            include_cfrc_ext_in_observation=True,
        ),
        own_options=("contact_cost_weight", "contact_cost_range", *(f"include_{x}_in_observation" for x in READINGS)),
        is_planar=False,
        step_info=(*_PLANAR_STEP_INFO, "y_velocity", "reward_contact"),
        position_info=(*_FREE_POSITION_INFO, "tendon_length", "tendon_velocity"),
    ),
}


def changed(task: Task, changes: dict[str, Any]) -> Task:
    names = _EVERY_TASKS_OPTIONS + task.own_options
    for name in changes:
        if name not in names:
            raise TypeError(f"there is no option {name!r}; {task.name}'s options are {', '.join(names)}")
    return replace(task, options=replace(task.options, **{name: _checked(name, changes[name]) for name in changes}))


def task_named(name: Any) -> Task:
    return TASKS[one_of("task", name, TASKS)]


def _checked(name: str, value: Any) -> Any:
    if name == "frame_skip":
        return whole_number(name, value, 1, MAX_FRAME_SKIP)
    if name == "max_episode_steps":
        return MAX_EPISODE_STEPS if value is None else whole_number(name, value, 1, MAX_EPISODE_STEPS)
    if name == "main_body":
        return value if isinstance(value, str) else whole_number(name, value, 1, MAX_BODIES)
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
