"""The forces of springs, dampers, tendons and actuators, on numbers or on a kernel's terms."""

import itertools
from typing import Any

import numpy as np

from carl_taichi.articulated.attributes import Array
from carl_taichi.articulated.model import Joint, Model, Tendon
from carl_taichi.articulated.rotations import angle_and_axis, inverse, product
from carl_taichi.articulated.terms import clipped, length, settled
from carl_taichi.articulated.tree import Pose


def measure(pose: Pose, thing: Joint | Tendon) -> tuple[Any, Array]:
    """What its range limits, and the gradient of that by dof: a coordinate, a ball's angle or a tendon's length."""
    gradient = np.zeros(pose.model.nv, pose.qpos.dtype)
    if isinstance(thing, Joint):
        if thing.kind == "ball":
            angle, gradient[thing.dofs] = angle_and_axis(pose.qpos[thing.coordinates])
            return angle, gradient
        gradient[thing.dofs] = 1.0
        return pose.qpos[thing.coordinates.start], gradient
    total = 0.0
    for joint, coefficient in thing.coefficients:
        total += coefficient * pose.qpos[joint.coordinates.start]
        gradient[joint.dofs] += coefficient
    for first, second in itertools.pairwise(thing.sites):
        start, end = pose.point(first.link, first.position), pose.point(second.link, second.position)
        span = length(settled(apart := end - start))
        total += span
        signs = pose.model.movers(second.link) - pose.model.movers(first.link)
        gradient += signs * pose.speeds_along(end, apart * (1.0 / span))
    return total, gradient


def passive_forces(pose: Pose, qvel: Array) -> Array:
    model = pose.model
    forces = -model.by_dof("damping") * qvel
    for joint in model.joints:
        if joint.stiffness and joint.kind == "ball":
            angle, axis = angle_and_axis(product(inverse(joint.rest), pose.qpos[joint.coordinates]))
            forces[joint.dofs] -= axis * (joint.stiffness * angle)
        elif joint.stiffness:
            forces[joint.dofs] -= joint.stiffness * (pose.qpos[joint.coordinates] - joint.rest)
    for tendon in model.tendons:
        if tendon.stiffness or tendon.damping:
            extent, gradient = measure(pose, tendon)
            stretch = extent - clipped(extent, tendon.slack) if tendon.slack else extent - _at_rest(model, tendon)
            forces -= gradient * (tendon.stiffness * stretch + tendon.damping * (gradient @ qvel))
    return forces


def _at_rest(model: Model, tendon: Tendon) -> float:
    return measure(Pose(model, np.concatenate([joint.rest for joint in model.joints])), tendon)[0]


def actuator_forces(pose: Pose, qvel: Array, controls: Array) -> Array:
    model, forces = pose.model, np.zeros_like(qvel)
    for actuator, control in zip(model.actuators, controls, strict=True):
        target, gear, (constant, by_length, by_speed) = actuator.target, actuator.gear, actuator.bias
        if len(gear) == 1:
            extent, gradient = measure(pose, target)
            moment = gear[0] * gradient
        else:  # on a ball or a free joint, whose force cannot depend on its position
            assert isinstance(target, Joint)
            extent, moment = 0.0, np.pad(gear, (target.dofs.start, model.nv - target.dofs.start - len(gear)))
        control = control if "clampctrl" in model.disabled else clipped(control, actuator.control_range)
        force = actuator.gain * control + constant + by_length * gear[0] * extent + (by_speed * moment) @ qvel
        forces += moment * clipped(force, actuator.force_range)
    for joint in model.joints:
        if joint.force_range and "actuation" not in model.disabled:
            forces[joint.dofs.start] = clipped(forces[joint.dofs.start], joint.force_range)
    return forces
