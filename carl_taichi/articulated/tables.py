"""What a kernel looks up about limits and the pairs of shapes that may touch, worked out once."""

import itertools
import math
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from carl_taichi.articulated.attributes import Array
from carl_taichi.articulated.forces import measure
from carl_taichi.articulated.model import Body, Geom, Joint, Model, Softness, Tendon
from carl_taichi.articulated.tree import Pose
from carl_taichi.runtime.linalg import FAR
from carl_taichi.runtime.records import Record
from carl_taichi.runtime.tracing import Static

LEAST_IMPEDANCE, MOST_IMPEDANCE = 1e-4, 1 - 1e-4
LEAST_FRICTION = 1e-5
TINY = 1e-15  # MuJoCo's floor under a divisor
LEAST_INVERSE_WEIGHT = 1e-9  # 1/kg; a body that only spins about its centre has none, and float32 cannot be so stiff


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
    inverse_weight: float  # roughly, the acceleration that a unit force causes along it


@dataclass
class Limit(Constraint):
    low: float
    high: float


@dataclass
class Pair(Constraint):
    first: int  # shapes; only the first can be a plane, and such pairs come first
    second: int
    first_body: int
    second_body: int
    first_radius: float
    second_radius: float
    squared_reach: float  # two capsules whose centres are further apart than this do not touch
    friction: float  # 0 for a contact with no friction cone
    is_bridge: bool  # whether it ties together dofs that nothing but a contact does


class Sparsity(Static):
    """Which two dofs are tied together, by being in one of the groups. A group is a row, not zero at its dofs."""

    def __init__(self, groups: list[Array]) -> None:
        self.pattern = np.abs(groups).T @ np.abs(groups) > 0

    def covers(self, group: Array) -> bool:
        return bool(self.pattern[np.ix_(group != 0, group != 0)].all())


@dataclass(frozen=True, eq=False)
class Shape:
    """What collides: a plane or a capsule. A sphere is a capsule of no length, and a box's corner one of no size."""

    link: int
    centre: Array
    axis: Array  # a plane's normal, or from a capsule's centre to that of one cap
    radius: float


class Tables:
    """One array: the reference pose, the limits and their gradients, the pairs, and for each pair the sign with
    which each dof moves its second shape against its first."""

    def __init__(self, model: Model) -> None:
        self._model, self._pose = model, Pose(model, model.reference_pose)
        self._inverse_mass = np.linalg.inv(self._pose.mass_matrix())
        limitable: list[Joint | Tendon] = [*model.joints, *model.tendons]
        # The gradients of the first are in the table. The others' change with the pose.
        self.limited = sorted((each for each in limitable if each.range), key=_is_nonlinear)
        self.limit_count = len(self.limited)
        self.linear_limit_count = sum(not _is_nonlinear(each) for each in self.limited)
        limits = [self._limit(each) for each in self.limited]
        gradients = [measure(self._pose, each)[1] for each in self.limited[: self.linear_limit_count]]

        tendons = [self._spanned(each) for each in self.limited if isinstance(each, Tendon)]
        branches = [*map(model.movers, range(len(model.joints))), *tendons]
        self.branched = Sparsity(branches)
        shapes = {geom: _shapes(model, geom) for geom in dict.fromkeys(itertools.chain(*model.pairs))}
        self.shapes = list(itertools.chain(*shapes.values()))
        self._inverse_weights = {geom.body: self._inverse_weight(model.bodies[geom.body]) for geom in shapes}
        touching = [(a, b, *pair) for a, b in model.pairs for pair in itertools.product(shapes[a], shapes[b])]
        pairs = [self._pair(*each) for each in touching]
        signs = np.array([model.movers(second.link) - model.movers(first.link) for _, _, first, second in touching])

        pieces = [model.reference_pose, _flat(limits), np.ravel(gradients), _flat(pairs), signs.ravel()]
        self.values = np.concatenate(pieces, dtype=float)
        self.first_limit, self.first_gradient, self.first_pair, self.first_sign, self.end = itertools.accumulate(
            map(len, pieces)
        )
        self.pair_count, self.plane_pair_count = len(pairs), sum(geom.kind == "plane" for geom, *_ in touching)
        self.most_rows = 2 * len(limits) + sum(2 * (4 if pair.friction else 1) for pair in pairs)
        self.bridged, self.has_bridges = Sparsity([*branches, *signs]), any(pair.is_bridge for pair in pairs)

    def _spanned(self, tendon: Tendon) -> Array:
        """Not zero for the dofs that can change its length."""
        movers = [self._model.movers(site.link) for site in tendon.sites]
        return np.ptp(movers, axis=0) if movers else np.abs(measure(self._pose, tendon)[1])

    def _limit(self, thing: Joint | Tendon) -> Limit:
        """A joint's inverse weight is the mean of its dofs'."""
        assert thing.range is not None
        if isinstance(thing, Joint):
            inverse_weight = self._inverse_mass.diagonal()[thing.dofs].mean()
        else:
            gradient = measure(self._pose, thing)[1]
            inverse_weight = gradient @ self._inverse_mass @ gradient
        return Limit(*self._constraint(thing.softness, inverse_weight), max(thing.range[0], -FAR), thing.range[1])

    def _inverse_weight(self, body: Body) -> float:
        """At its centre of mass in the reference pose, averaged over three directions."""
        if body.is_particle and body.inertia.mass:
            return 1 / body.inertia.mass
        centre = self._pose.point(body.link, body.inertia.centre)
        jacobian = np.array([self._pose.speeds_along(centre, axis) for axis in np.eye(3)])
        jacobian *= self._model.movers(body.link)
        return float(np.trace(jacobian @ self._inverse_mass @ jacobian.T)) / 3

    def _pair(self, first: Geom, second: Geom, one: Shape, other: Shape) -> Pair:
        """The geom of higher priority decides. Between equals, the parameters are mixed."""
        top = max(first.priority, second.priority)
        a, b = first if first.priority == top else second, second if second.priority == top else first
        solref = (a.softness.solref + b.softness.solref) / 2
        if min(a.softness.solref[0], b.softness.solref[0]) <= 0:
            solref = np.minimum(a.softness.solref, b.softness.solref)
        solimp = (a.softness.solimp + b.softness.solimp) / 2
        softness = Softness(first.softness.margin + second.softness.margin, solref, solimp)
        friction = max(a.friction, b.friction, LEAST_FRICTION) if a.has_friction or b.has_friction else 0.0
        inverse_weight = self._inverse_weights[first.body] + self._inverse_weights[second.body]
        if friction:  # for each edge of the pyramid that stands in for the friction cone
            inverse_weight *= 2 * friction**2 * (1 + friction**2) / self._model.impratio
        reach = softness.margin + sum(math.hypot(*shape.axis) + shape.radius for shape in (one, other))
        return Pair(
            *self._constraint(softness, inverse_weight),
            first=self.shapes.index(one),
            second=self.shapes.index(other),
            first_body=first.body,
            second_body=second.body,
            first_radius=one.radius,
            second_radius=other.radius,
            squared_reach=reach**2,
            friction=friction,
            is_bridge=not self.branched.covers(self._model.movers(other.link) - self._model.movers(one.link)),
        )

    def _constraint(
        self, softness: Softness, inverse_weight: float
    ) -> tuple[float, float, float, float, float, float, float, float, float]:
        near, far, midpoint = softness.solimp[[0, 1, 3]].clip(LEAST_IMPEDANCE, MOST_IMPEDANCE)
        width, power = softness.solimp[2], max(softness.solimp[4], 1.0)
        if softness.solref[0] > 0:  # a time constant, of at least two steps, and a damping ratio
            shortest = 0 if "refsafe" in self._model.disabled else 2 * self._model.timestep
            seconds, ratio = max(softness.solref[0], shortest), softness.solref[1]
            stiffness, damping = 1 / max((far * seconds * ratio) ** 2, TINY), 2 / max(far * seconds, TINY)
        else:
            stiffness, damping = -softness.solref[0] / far**2, -softness.solref[1] / far
        if width <= TINY:
            near, far, width = (near + far) / 2, (near + far) / 2, 1.0
        inverse_weight = max(inverse_weight, LEAST_INVERSE_WEIGHT)
        return softness.margin, stiffness, damping, near, far, 1 / width, midpoint, power, inverse_weight


def _is_nonlinear(thing: Joint | Tendon) -> bool:
    return thing.kind == "ball" if isinstance(thing, Joint) else bool(thing.sites)


def _shapes(model: Model, geom: Geom) -> list[Shape]:
    link, (radius, _, half_length) = model.link_of(geom), geom.half_size
    if geom.kind == "box":
        corners = np.array(list(itertools.product((-1, 1), repeat=3))) * geom.half_size
        return [Shape(link, geom.centre + geom.axes @ corner, np.zeros(3), 0.0) for corner in corners]
    return [Shape(link, geom.centre, geom.axes[:, 2] * (1 if geom.kind == "plane" else half_length), radius)]


def _flat(records: list[Any]) -> Array:
    return np.ravel([astuple(record) for record in records])
