"""A task's numbers for one model, as the kernel reads them. They are read at run time, so tasks share a kernel."""

from dataclasses import astuple, dataclass, fields

import numpy as np
from gymnasium.vector import AutoresetMode

from carl_taichi.articulated.attributes import Array
from carl_taichi.articulated.model import Model
from carl_taichi.articulated.sensors import CENTRE_OF_MASS
from carl_taichi.articulated.tasks import ANYTHING, READINGS, Task
from carl_taichi.articulated.world import Layout
from carl_taichi.episodes.outputs import AUTORESET_MODES
from carl_taichi.runtime.records import Record

FREE_JOINT_DOFS = 6


@dataclass
class Rules(Record):
    """They follow the model's tables."""

    autoreset: int
    seconds: float  # of a step
    landmark: int  # whose speed counts, in a task with sensors
    forward_reward_weight: float
    ctrl_cost_weight: float
    contact_cost_weight: float
    healthy_reward: float
    terminate_when_unhealthy: bool
    lowest_z: float
    highest_z: float
    lowest_angle: float
    highest_angle: float
    lowest_state: float
    highest_state: float
    lowest_contact_force: float
    highest_contact_force: float
    lowest_contact_cost: float
    highest_contact_cost: float
    reset_noise_scale: float
    has_normal_velocity_noise: bool


@dataclass
class Observed(Record):
    """One entry of the observation: a value of the world's state, clipped. They follow the rules."""

    place: int
    low: float
    high: float


RULE_COUNT = len(fields(Rules))


def task_table(layout: Layout, task: Task, autoreset: AutoresetMode) -> tuple[Array, int]:
    """The kernel's whole table, and the size of an observation."""
    observed = [astuple(entry) for entry in _observed(layout, task)]
    rules = astuple(_rules(layout.model, task, autoreset))
    return np.concatenate([layout.tables.values, rules, np.ravel(observed)]), len(observed)


def _rules(model: Model, task: Task, autoreset: AutoresetMode) -> Rules:
    options = task.options
    if not task.is_planar and not model.has_free_root:
        raise ValueError(f"the task {task.name} needs a model whose first joint is a free one")
    if model.nq < 3 and {options.healthy_z_range, options.healthy_angle_range} != {ANYTHING}:
        raise ValueError(f"healthy_z_range and healthy_angle_range need 3 joints, and the model has {model.nq}")
    return Rules(
        AUTORESET_MODES.index(autoreset),
        options.frame_skip * model.timestep,
        _landmark(model, options.main_body),
        options.forward_reward_weight,
        options.ctrl_cost_weight,
        options.contact_cost_weight,
        options.healthy_reward,
        options.terminate_when_unhealthy,
        *options.healthy_z_range,
        *options.healthy_angle_range,
        *options.healthy_state_range,
        *options.contact_force_range,
        *options.contact_cost_range,
        options.reset_noise_scale,
        task.has_normal_velocity_noise,
    )


def _landmark(model: Model, main_body: int | str | None) -> int:
    if main_body is None:
        return CENTRE_OF_MASS
    for index, body in enumerate(model.bodies[1:], 1):
        if main_body in (index, body.name or None):
            return index
    raise ValueError(f"main_body must be a body's name, or its index from 1 to {model.nbody - 1}, got {main_body!r}")


def _observed(layout: Layout, task: Task) -> list[Observed]:
    options, places = task.options, layout.state.places
    hidden = (1 if task.is_planar else 2) if options.exclude_current_positions_from_observation else 0
    parts = {"qpos": places("qpos")[hidden:], "qvel": places("qvel")}
    parts |= {name: places(name) for name in READINGS if getattr(options, f"include_{name}_in_observation")}
    if "qfrc_actuator" in parts:
        parts["qfrc_actuator"] = parts["qfrc_actuator"][FREE_JOINT_DOFS:]
    bounds = {"qvel": (-task.fastest_observed, task.fastest_observed), "cfrc_ext": options.contact_force_range}
    return [Observed(place, *bounds.get(name, ANYTHING)) for name in parts for place in parts[name]]
