"""The tree's equations as a kernel uses them: Taichi vectors in and out, and straight-line code in between."""

import numpy as np

from carl_taichi.articulated.attributes import Array
from carl_taichi.articulated.terms import Term, cross, plain, settled, terms, vector
from carl_taichi.articulated.tree import SHIFT, SPIN, Pose
from carl_taichi.articulated.world import World
from carl_taichi.core.tracing import Static, Vec, assign, traced


class Symmetric(Static):
    """A positive definite matrix, a row and a column for each joint. Only the lower triangle is used."""

    def __init__(self, entries: Array) -> None:
        self._entries = settled(entries)

    @traced
    def times(self, values: Vec) -> Vec:
        return vector((np.tril(self._entries) + np.tril(self._entries, -1).T) @ terms(values))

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
        """Gaussian elimination from the leaves to the root, which keeps the zeros between branches."""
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
    """Of one world at one state. Making it puts the coordinates and the geoms where the constraints look for them."""

    def __init__(self, world: World, qpos: Vec, qvel: Vec) -> None:
        pose = Pose(world.model, terms(qpos))
        world.coordinates.write(0, qpos)
        for index, geom in enumerate(world.model.geoms):
            centre, axis = pose.geom(geom)
            world.centres.write(index, vector(centre))
            world.axes.write(index, vector(axis))
        self.qvel, self._motions = qvel, settled(np.array(pose.motions))
        self.mass = Symmetric(pose.mass_matrix())
        self.forces = vector(pose.free_forces(terms(qvel)))

    @traced
    def speeds_along(self, point: Vec, direction: Vec) -> Vec:
        """How fast each joint, at unit speed, would move a point that it carried."""
        force = terms(direction)
        torque = cross(terms(point), force)
        return vector(motion[SPIN] @ torque + motion[SHIFT] @ force for motion in self._motions)
