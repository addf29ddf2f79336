"""What a kernel looks up about joints, limits and the pairs of geoms that may touch, worked out once."""

import itertools
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from carl_taichi.articulated.attributes import Array
from carl_taichi.articulated.model import WORLD, Body, Geom, Model, Softness
from carl_taichi.articulated.tree import SHIFT, SPIN, Pose
from carl_taichi.core.records import Record

LEAST_IMPEDANCE, MOST_IMPEDANCE = 1e-4, 1 - 1e-4
LEAST_FRICTION = 1e-5
LEAST_GIVE = 1e-9  # 1/kg; a body that only spins about its centre has none, and float32 cannot be that stiff


@dataclass
class Constraint(Record):
    """It asks for the acceleration `-damping * velocity - stiffness * impedance * (distance - margin)`."""

    margin: float
    stiffness: float
    damping: float
    near_impedance: float  # at no depth
    far_impedance: float  # from a depth of `1 / inverse_width` on
    inverse_width: float
    midpoint: float
    power: float
    give: float  # roughly, the acceleration that a unit force causes along it


@dataclass
class Limit(Constraint):
    joint: int
    low: float
    high: float


@dataclass
class Pair(Constraint):
    first: int  # geoms; only the first can be a plane
    second: int
    is_on_plane: bool
    first_radius: float
    second_radius: float
    friction: float  # 0 for a contact with no friction cone


class Tables:
    """One array: the reference pose, the limits, the pairs, and for each pair the sign with which each joint
    moves its second geom against its first."""

    def __init__(self, model: Model) -> None:
        self._model, self._pose = model, Pose(model, model.reference_pose)
        self._inverse_mass = np.linalg.inv(self._pose.mass_matrix())
        gives = {geom.body: self._give(model.bodies[geom.body]) for geom in model.geoms}
        limits = [
            Limit(*self._constraint(joint.softness, self._inverse_mass[index, index]), index, *joint.range)
            for index, joint in enumerate(model.joints)
            if joint.range is not None
        ]
        planes_first = sorted(model.geoms, key=lambda geom: not geom.is_plane)
        touching = [pair for pair in itertools.combinations(planes_first, 2) if self._may_touch(*pair)]
        pairs = [self._pair(first, second, gives[first.body] + gives[second.body]) for first, second in touching]
        signs = np.array([self._movers(second) - self._movers(first) for first, second in touching])
        pieces = [model.reference_pose, _flat(limits), _flat(pairs), signs.ravel()]
        self.values = np.concatenate(pieces, dtype=float)
        self.first_limit, self.first_pair, self.first_sign, self.end = itertools.accumulate(map(len, pieces))
        self.limit_count, self.pair_count = len(limits), len(pairs)
        self.has_capsule_pairs = not all(pair.is_on_plane for pair in pairs)
        self.most_rows = 2 * len(limits) + sum(2 * (4 if pair.friction else 1) for pair in pairs)
        # Which two joints a link's inertia or a contact can tie together
        groups = np.array([*(self._lineage(link) for link in range(len(model.joints))), *np.abs(signs)])
        self.coupled = groups.T @ groups > 0

    def _lineage(self, link: int) -> Array:
        return np.isin(np.arange(len(self._model.joints)), self._model.lineage(link)).astype(float)

    def _movers(self, geom: Geom) -> Array:
        return self._lineage(self._model.link_of(geom))

    def _give(self, body: Body) -> float:
        """At its centre of mass in the reference pose, averaged over three directions."""
        if body.is_particle and body.inertia.mass:
            return 1 / body.inertia.mass
        motions, centre = np.array(self._pose.motions), self._pose.point(body.link, body.inertia.centre)
        jacobian = (motions[:, SHIFT] + np.cross(motions[:, SPIN], centre)) * self._lineage(body.link)[:, None]
        return float(np.trace(jacobian.T @ self._inverse_mass @ jacobian)) / 3

    def _may_touch(self, first: Geom, second: Geom) -> bool:
        one, other = self._model.bodies[first.body], self._model.bodies[second.body]
        are_jointed = WORLD not in (one.link, other.link) and (
            one.link == other.parent_link or other.link == one.parent_link
        )
        if one.link == other.link or are_jointed or {first.body, second.body} in self._model.excluded:
            return False
        return bool(first.contype & second.conaffinity or second.contype & first.conaffinity)

    def _pair(self, first: Geom, second: Geom, give: float) -> Pair:
        """The geom of higher priority decides. Between equals, the parameters are mixed."""
        top = max(first.priority, second.priority)
        a, b = first if first.priority == top else second, second if second.priority == top else first
        solref = (a.softness.solref + b.softness.solref) / 2
        if min(a.softness.solref[0], b.softness.solref[0]) <= 0:
            solref = np.minimum(a.softness.solref, b.softness.solref)
        solimp = (a.softness.solimp + b.softness.solimp) / 2
        softness = Softness(first.softness.margin + second.softness.margin, solref, solimp)
        friction = max(a.friction, b.friction, LEAST_FRICTION) if a.has_friction or b.has_friction else 0.0
        if friction:  # for each edge of the pyramid that stands in for the friction cone
            give *= 2 * friction**2 * (1 + friction**2) / self._model.impratio
        indices = self._model.geoms.index(first), self._model.geoms.index(second)
        return Pair(*self._constraint(softness, give), *indices, first.is_plane, first.radius, second.radius, friction)

    def _constraint(
        self, softness: Softness, give: float
    ) -> tuple[float, float, float, float, float, float, float, float, float]:
        near, far, midpoint = softness.solimp[[0, 1, 3]].clip(LEAST_IMPEDANCE, MOST_IMPEDANCE)
        width, power = softness.solimp[2], max(softness.solimp[4], 1.0)
        if softness.solref[0] > 0:  # a time constant, of at least two steps, and a damping ratio
            seconds, ratio = max(softness.solref[0], 2 * self._model.timestep), softness.solref[1]
            stiffness, damping = 1 / (far * seconds * ratio) ** 2, 2 / (far * seconds)
        else:
            stiffness, damping = -softness.solref[0] / far**2, -softness.solref[1] / far
        if width <= 1e-15:
            near, far, width = (near + far) / 2, (near + far) / 2, 1.0
        return softness.margin, stiffness, damping, near, far, 1 / width, midpoint, power, max(give, LEAST_GIVE)


def _flat(records: list[Any]) -> Array:
    return np.ravel([astuple(record) for record in records])
