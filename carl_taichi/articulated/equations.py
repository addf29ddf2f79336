"""The tree's equations as a kernel uses them: Taichi vectors in and out, and straight-line code in between."""

import numpy as np

from carl_taichi.articulated.attributes import Array
from carl_taichi.articulated.forces import actuator_forces, measure, passive_forces
from carl_taichi.articulated.terms import Term, plain, settled, terms, vector
from carl_taichi.articulated.tree import Pose, symmetric
from carl_taichi.articulated.world import World
from carl_taichi.runtime.tracing import Static, Vec, assign, traced


class Symmetric(Static):
    """A positive definite matrix, a row and a column for each dof. Only the lower triangle is used."""

    def __init__(self, entries: Array) -> None:
        self._entries = settled(entries)

    @traced
    def times(self, values: Vec) -> Vec:
        return vector(symmetric(self._entries) @ terms(values))

    @traced
    def plus_diagonal(self, values: Array) -> "Symmetric":
        return Symmetric(self._entries + np.diag(values))

    @traced
    def variable(self, pattern: Array) -> "Symmetric":
        """A copy that `add_outer` may change, wherever the pattern is true."""
        entries = np.zeros(pattern.shape, object)
        for place in map(tuple, np.argwhere(np.tril(pattern))):
            entries[place] = Term(plain(self._entries[place]))
        return Symmetric(entries)

    @traced
    def add_outer(self, weight: float, row: Vec) -> None:
        values, weighted = terms(row), terms(weight * row)
        for i, j in np.ndindex(self._entries.shape):
            if isinstance(entry := self._entries[i, j], Term):
                assign(entry.expression, entry.expression + plain(weighted[i]) * plain(values[j]))

    @traced
    def solve(self, values: Vec) -> Vec:
        """Cholesky's factorisation in the form L'DL, from the leaves to the root, which keeps the zeros between
        branches."""
        entries, result = self._entries.copy(), terms(values)
        for k in reversed(range(len(result))):
            inverse = 1.0 / entries[k, k]
            ratios = entries[k, :k] * inverse
            for i in range(k):
                entries[i, : i + 1] -= entries[k, : i + 1] * ratios[i]
            result[:k] -= ratios * result[k]
            entries[k, :k], result[k] = ratios, result[k] * inverse
        for k in range(1, len(result)):
            result[k] -= entries[k, :k] @ result[:k]
        return vector(result)


class Equations(Static):
    """Of one world at one state. Making it puts extents and shapes where the constraints look for them."""

    def __init__(self, world: World, qpos: Vec, qvel: Vec) -> None:
        pose, velocities, tables = Pose(world.model, terms(qpos)), terms(qvel), world.tables
        for index, thing in enumerate(tables.limited):
            extent, gradient = measure(pose, thing)
            world.extents[index] = plain(extent)
            if index >= tables.linear_limit_count:
                world.gradients.write(index - tables.linear_limit_count, vector(gradient))
        for index, shape in enumerate(tables.shapes):
            world.centres.write(index, vector(pose.point(shape.link, shape.centre)))
            world.axes.write(index, vector(pose.turns[shape.link] @ shape.axis))
        settled(np.array(pose.motions))
        self.qvel, self._pose = qvel, pose
        self.mass = Symmetric(pose.mass_matrix())
        applied = actuator_forces(pose, velocities, controls_of(world)) + passive_forces(pose, velocities)
        self.forces = vector(applied - pose.bias_forces(velocities))

    @traced
    def speeds_along(self, point: Vec, direction: Vec) -> Vec:
        return vector(self._pose.speeds_along(terms(point), terms(direction)))


def controls_of(world: World) -> Array:
    return np.array([Term(world.controls[index]) for index in range(world.model.nu)], object)
