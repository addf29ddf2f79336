"""The equations of motion without constraints, M(q) a = f(q, v), on numbers or on a kernel's terms.

A motion is six values, a spin and then the velocity of the point at `Pose.origin`. A wrench is a torque about that
point and then a force. Both are in the world's axes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from carl_taichi.articulated.attributes import Array
from carl_taichi.articulated.model import WORLD, Geom, Model, combined, point_inertia
from carl_taichi.articulated.placement import rotation_about
from carl_taichi.articulated.terms import clipped, cosine_and_sine, cross

SPIN, SHIFT = slice(0, 3), slice(3, 6)


@dataclass(frozen=True)
class SpatialInertia:
    """About the origin."""

    mass: float
    moment: Array  # mass times centre
    tensor: Array

    def __add__(self, other: "SpatialInertia") -> "SpatialInertia":
        return SpatialInertia(self.mass + other.mass, self.moment + other.moment, self.tensor + other.tensor)

    def momentum(self, motion: Array) -> Array:
        spin, shift = motion[SPIN], motion[SHIFT]
        angular, linear = self.tensor @ spin + cross(self.moment, shift), self.mass * shift + cross(spin, self.moment)
        return np.concatenate([angular, linear])


def _motion_rate(velocity: Array, motion: Array) -> Array:
    """How fast a motion changes when a link with this velocity carries it."""
    spin, shift = velocity[SPIN], velocity[SHIFT]
    return np.concatenate([cross(spin, motion[SPIN]), cross(spin, motion[SHIFT]) + cross(shift, motion[SPIN])])


def _momentum_rate(velocity: Array, momentum: Array) -> Array:
    spin, shift = velocity[SPIN], velocity[SHIFT]
    return np.concatenate([cross(spin, momentum[SPIN]) + cross(shift, momentum[SHIFT]), cross(spin, momentum[SHIFT])])


class Pose:
    """Where the links are. Positions are from `origin`, which follows the model's leading slides, so that
    float32 is as good a mile down the track as at the start."""

    def __init__(self, model: Model, qpos: Array) -> None:
        self._model, self._qpos = model, qpos
        travels = qpos - model.reference_pose
        leading = next((i for i, joint in enumerate(model.joints) if not joint.slides or joint.parent != i - 1), 0)
        base = model.joints[leading].anchor
        shifts = [model.joints[link].axis * travels[link] for link in range(leading)]
        self.origin = sum(shifts, base)
        # By link: its turn since the reference pose, and one of its points, then and now.
        self._turns, self._pivots = {WORLD: np.eye(3)}, {WORLD: (np.zeros(3), -self.origin)}
        self.motions: list[Array] = []  # of each joint, at unit speed
        for link, joint in enumerate(model.joints):
            turn, anchor = self._turns[joint.parent], self.point(joint.parent, joint.anchor)
            axis = turn @ joint.axis
            if link < leading:
                self._turns[link], self._pivots[link] = turn, (base, -sum(shifts[link + 1 :], np.zeros(3)))
            elif joint.slides:
                self._turns[link], self._pivots[link] = turn, (joint.anchor, anchor + axis * travels[link])
            else:
                self._turns[link] = turn @ rotation_about(joint.axis, *cosine_and_sine(travels[link]))
                self._pivots[link] = joint.anchor, anchor
            self.motions.append(np.concatenate([np.zeros(3), axis] if joint.slides else [axis, cross(anchor, axis)]))

    def point(self, link: int, at_reference: Array) -> Array:
        then, now = self._pivots[link]
        return now + self._turns[link] @ (at_reference - then)

    def geom(self, geom: Geom) -> tuple[Array, Array]:
        """Its centre and its axis."""
        link = self._model.link_of(geom)
        return self.point(link, geom.centre), self._turns[link] @ geom.axis

    @cached_property
    def _inertias(self) -> list[SpatialInertia]:
        inertias = []
        for link in range(len(self.motions)):
            own = combined((body.inertia for body in self._model.bodies if body.link == link), self._pivots[link][0])
            centre, turn = self.point(link, own.centre), self._turns[link]
            tensor = turn @ own.tensor @ turn.T + own.mass * point_inertia(centre)
            inertias.append(SpatialInertia(own.mass, own.mass * centre, tensor))
        return inertias

    def _with_descendants(self, by_link: list[Any]) -> list[Any]:
        totals = list(by_link)
        for link, joint in reversed(list(enumerate(self._model.joints))):
            if joint.parent != WORLD:
                totals[joint.parent] = totals[joint.parent] + totals[link]
        return totals

    def mass_matrix(self) -> Array:
        """A joint accelerates all that it carries as one rigid body, and each joint above it bears that load."""
        matrix = np.zeros((len(self.motions),) * 2, self._qpos.dtype)
        for link, carried in enumerate(self._with_descendants(self._inertias)):
            load = carried.momentum(self.motions[link])
            for above in self._model.lineage(link):
                matrix[link, above] = matrix[above, link] = self.motions[above] @ load
            matrix[link, link] += self._model.joints[link].armature
        return matrix

    def free_forces(self, qvel: Array) -> Array:
        """On each joint, from gravity, the links' own motion, springs and dampers."""
        joints, wrenches = self._model.joints, []
        # Gravity acts as if the world accelerated upwards.
        velocities, accelerations = {WORLD: np.zeros(6)}, {WORLD: np.concatenate([np.zeros(3), -self._model.gravity])}
        for link, (joint, inertia) in enumerate(zip(joints, self._inertias, strict=True)):
            own = self.motions[link] * qvel[link]
            velocity = velocities[link] = velocities[joint.parent] + own
            accelerations[link] = accelerations[joint.parent] + _motion_rate(velocities[joint.parent], own)
            wrenches.append(
                inertia.momentum(accelerations[link]) + _momentum_rate(velocity, inertia.momentum(velocity))
            )
        needed = self._with_descendants(wrenches)
        return np.array(
            [
                joint.stiffness * (joint.rest - self._qpos[link])
                - joint.damping * qvel[link]
                - self.motions[link] @ needed[link]
                for link, joint in enumerate(joints)
            ]
        )


def motor_forces(model: Model, controls: list[Any]) -> Array:
    forces = np.zeros(len(model.joints), object)
    for motor, control in zip(model.motors, controls, strict=True):
        forces[motor.joint] += motor.gear * clipped(clipped(control, motor.control_range), motor.force_range)
    return forces
