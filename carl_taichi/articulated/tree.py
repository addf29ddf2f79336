"""The equations of motion of the tree alone, M(q) a + c(q, v) = f, on numbers or on a kernel's terms.

A motion is six values, a spin and then the velocity of the point at `Pose.origin`. A wrench is a torque about that
point and then a force. Both are in the world's axes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from carl_taichi.articulated.attributes import Array
from carl_taichi.articulated.model import WORLD, Inertia, Model, combined, point_inertia
from carl_taichi.articulated.rotations import matrix_of, normalized, rotation_about
from carl_taichi.articulated.terms import cross

SPIN, SHIFT = slice(0, 3), slice(3, 6)


@dataclass(frozen=True)
class SpatialInertia:
    """About a point, which is the origin unless another is named."""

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
        self.model, self.qpos, joints = model, qpos, model.joints
        travels = [qpos[joint.coordinates.start] - joint.reference[0] for joint in joints]
        leading = next((i for i, joint in enumerate(joints) if joint.kind != "slide" or joint.parent != i - 1), 0)
        base = joints[leading].anchor
        shifts = [joints[link].axes[0] * travels[link] for link in range(leading)]
        self.origin = sum(shifts, base)
        # By link: its turn since the reference pose, and one of its points, then and now.
        self.turns, self._pivots = {WORLD: np.eye(3)}, {WORLD: (np.zeros(3), -self.origin)}
        self.motions: list[Array] = []  # of each dof, at unit speed
        for link, joint in enumerate(joints):
            turn, anchor = self.turns[joint.parent], self.point(joint.parent, joint.anchor)
            if joint.kind == "ball":
                relative = matrix_of(joint.reference).T @ matrix_of(normalized(qpos[joint.coordinates]))
                axes = (turn @ (joint.axes.T @ relative)).T
                self.turns[link], self._pivots[link] = axes.T @ joint.axes, (joint.anchor, anchor)
            elif joint.kind == "hinge":
                axes = joint.axes @ turn.T
                self.turns[link] = turn @ rotation_about(joint.axes[0], travels[link])
                self._pivots[link] = joint.anchor, anchor
            else:
                axes, self.turns[link] = joint.axes @ turn.T, turn
                if link < leading:
                    self._pivots[link] = base, -sum(shifts[link + 1 :], np.zeros(3))
                else:
                    self._pivots[link] = joint.anchor, anchor + axes[0] * travels[link]
            for axis in axes:
                parts = [np.zeros(3), axis] if joint.kind == "slide" else [axis, cross(anchor, axis)]
                self.motions.append(np.concatenate(parts))

    def point(self, link: int, at_reference: Array) -> Array:
        then, now = self._pivots[link]
        return now + self.turns[link] @ (at_reference - then)

    def speeds_along(self, point: Array, direction: Array) -> Array:
        """How fast each dof, at unit speed, would move a point that it carried."""
        torque = cross(point, direction)
        return np.array([motion[SPIN] @ torque + motion[SHIFT] @ direction for motion in self.motions])

    def inertia(self, link: int, at_reference: Inertia, about: Any = 0.0) -> SpatialInertia:
        centre, turn = self.point(link, at_reference.centre) - about, self.turns[link]
        tensor = turn @ at_reference.tensor @ turn.T + at_reference.mass * point_inertia(centre)
        return SpatialInertia(at_reference.mass, at_reference.mass * centre, symmetric(tensor))

    def velocities(self, qvel: Array) -> tuple[dict[int, Array], list[Array]]:
        """Each link's motion, and the part of it that its own joint adds."""
        totals, added = {WORLD: np.zeros(6)}, []
        for link, joint in enumerate(self.model.joints):
            added.append(qvel[joint.dofs] @ np.array(self.motions[joint.dofs]))
            totals[link] = totals[joint.parent] + added[link]
        return totals, added

    def mass_matrix(self) -> Array:
        """The composite rigid body algorithm: a dof accelerates all that it carries as one rigid body, and each dof
        above it bears that load."""
        matrix = np.diag(self.model.by_dof("armature")).astype(self.qpos.dtype)
        for link, carried in enumerate(self._with_descendants(self._inertias)):
            dofs = self.model.joints[link].dofs
            for dof in range(dofs.start, dofs.stop):
                load = carried.momentum(self.motions[dof])
                for above in np.flatnonzero(self.model.movers(link)[: dof + 1]):
                    matrix[dof, above] += self.motions[above] @ load
        return symmetric(matrix)

    def bias_forces(self, qvel: Array) -> Array:
        """The recursive Newton-Euler algorithm: the forces at which no dof would accelerate, against gravity and
        the links' own motion."""
        joints, (velocities, added), wrenches = self.model.joints, self.velocities(qvel), []
        accelerations = {WORLD: np.concatenate([np.zeros(3), -self.model.gravity])}  # as if the world rose
        for link, (joint, inertia) in enumerate(zip(joints, self._inertias, strict=True)):
            velocity = velocities[link]
            accelerations[link] = accelerations[joint.parent] + _motion_rate(velocities[joint.parent], added[link])
            wrenches.append(
                inertia.momentum(accelerations[link]) + _momentum_rate(velocity, inertia.momentum(velocity))
            )
        needed = self._with_descendants(wrenches)
        return np.array([motion @ needed[i] for i, joint in enumerate(joints) for motion in self.motions[joint.dofs]])

    @cached_property
    def _inertias(self) -> list[SpatialInertia]:
        def of_bodies(link: int) -> Inertia:
            return combined((body.inertia for body in self.model.bodies if body.link == link), self._pivots[link][0])

        return [self.inertia(link, of_bodies(link)) for link in range(len(self.model.joints))]

    def _with_descendants(self, by_link: list[Any]) -> list[Any]:
        totals = list(by_link)
        for link, joint in reversed(list(enumerate(self.model.joints))):
            if joint.parent != WORLD:
                totals[joint.parent] = totals[joint.parent] + totals[link]
        return totals


def symmetric(matrix: Array) -> Array:
    """From its lower triangle, so that a kernel works out no entry twice."""
    return np.where(np.tri(len(matrix), dtype=bool), matrix, matrix.T)
