"""A model, in SI units. Every position, axis and inertia is in the world's frame, at the reference pose.

There is one link for each joint. A body with several joints is a chain of links, all but the last without mass,
and a body with no joint is part of its parent's link.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from carl_taichi.articulated.attributes import Array

WORLD = -1  # in place of a link


@dataclass(frozen=True, eq=False)
class Inertia:
    mass: float
    centre: Array
    tensor: Array  # about the centre

    def scaled(self, factor: float) -> "Inertia":
        return Inertia(factor * self.mass, self.centre, factor * self.tensor)


def combined(parts: Iterable[Inertia], centre_of_nothing: Array) -> Inertia:
    parts = list(parts)
    if not (mass := sum(part.mass for part in parts)):
        return Inertia(0.0, centre_of_nothing, np.zeros((3, 3)))
    centre = np.sum([part.mass * part.centre for part in parts], axis=0) / mass
    tensors = [part.tensor + part.mass * point_inertia(part.centre - centre) for part in parts]
    return Inertia(mass, centre, np.sum(tensors, axis=0))


def point_inertia(offset: Array) -> Array:
    """The tensor of a unit mass."""
    x, y, z = offset
    xx, yy, zz, xy, xz, yz = x * x, y * y, z * z, -(x * y), -(x * z), -(y * z)
    return np.array([[yy + zz, xy, xz], [xy, xx + zz, yz], [xz, yz, xx + yy]])


@dataclass(frozen=True, eq=False)
class Softness:
    """MuJoCo's parameters of a soft constraint."""

    margin: float
    solref: Array
    solimp: Array


@dataclass(frozen=True, eq=False)
class Joint:
    name: str
    parent: int  # the link that carries it
    slides: bool
    axis: Array
    anchor: Array
    reference: float  # its coordinate at the reference pose
    armature: float
    damping: float
    stiffness: float
    rest: float  # where the spring is slack
    range: tuple[float, float] | None
    softness: Softness


@dataclass(frozen=True, eq=False)
class Body:
    link: int
    parent_link: int  # of the nearest ancestor that it is not welded to
    inertia: Inertia
    is_particle: bool = False  # alone on its slides, which MuJoCo treats apart


@dataclass(frozen=True, eq=False)
class Geom:
    """A plane, or a capsule. A sphere is a capsule of no length."""

    body: int
    is_plane: bool
    centre: Array
    axis: Array  # a plane's normal, or from a capsule's centre to that of one cap
    radius: float
    colour: Array
    contype: int
    conaffinity: int
    has_friction: bool
    friction: float
    priority: int
    softness: Softness


@dataclass(frozen=True)
class Motor:
    joint: int
    gear: float
    control_range: tuple[float, float] | None
    force_range: tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class Model:
    text: str = field(repr=False)  # the MJCF that it was read from
    name: str
    timestep: float
    integrator: str
    gravity: Array
    impratio: float
    joints: list[Joint]
    bodies: list[Body]  # the first is the world
    geoms: list[Geom]
    motors: list[Motor]
    excluded: set[frozenset[int]]  # pairs of bodies that never touch

    @property
    def reference_pose(self) -> Array:
        return np.array([joint.reference for joint in self.joints])

    def link_of(self, geom: Geom) -> int:
        return self.bodies[geom.body].link

    def lineage(self, link: int) -> list[int]:
        """The link, and all that carry it."""
        return [] if link == WORLD else [link, *self.lineage(self.joints[link].parent)]
