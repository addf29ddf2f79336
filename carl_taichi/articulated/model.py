"""A model, in SI units. Every position, axis and inertia is in the world's frame, at the reference pose.

There is one link for each joint. A body with several joints is a chain of links, all but the last without mass,
and a body with no joint is part of its parent's link. A free joint is three slides along the world's axes and then a
ball joint, which have the same coordinates and velocities. A dof is a degree of freedom: one entry of `qvel`.
`nq`, `nv`, `nu` and `nbody` count coordinates, dofs, actuators and bodies, as in MuJoCo.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from carl_taichi.articulated.attributes import Array

WORLD = -1  # in place of a link
Range = tuple[float, float]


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
    kind: str  # "slide", "hinge" or "ball"
    parent: int  # the link that carries it
    coordinates: slice  # of qpos: a quaternion for a ball, and otherwise one
    dofs: slice  # of qvel
    axes: Array  # a row for each dof
    anchor: Array
    reference: Array  # its coordinates at the reference pose
    rest: Array  # and where its spring is slack
    armature: float
    damping: float
    stiffness: float
    range: Range | None  # for a ball, of its angle about any axis
    softness: Softness
    force_range: Range | None  # of all its actuators together


@dataclass(frozen=True, eq=False)
class Body:
    name: str
    link: int
    parent_link: int  # of the nearest ancestor that it is not welded to
    root: int  # its ancestor among the world's children
    origin: Array
    inertia: Inertia
    is_particle: bool = False  # alone on its slides, which MuJoCo treats apart


@dataclass(frozen=True, eq=False)
class Geom:
    body: int
    kind: str  # "plane", "sphere", "capsule", "cylinder", "box", "ellipsoid" or "mesh"
    centre: Array
    axes: Array  # as columns; the last is a plane's normal, and runs along a capsule or a cylinder
    half_size: Array  # along the axes; a capsule's leaves out its caps, and a sphere is a capsule of no length
    colour: Array  # red, green, blue and opacity
    contype: int
    conaffinity: int
    has_friction: bool
    friction: float
    priority: int
    softness: Softness


@dataclass(frozen=True, eq=False)
class Site:
    link: int
    position: Array


@dataclass(frozen=True, eq=False)
class Tendon:
    """A fixed tendon's length is a weighted sum of coordinates. A spatial one runs straight from site to site."""

    coefficients: list[tuple[Joint, float]]
    sites: list[Site]
    stiffness: float
    damping: float
    slack: Range | None  # the lengths at which its spring is slack; None for its length at the joints' rest
    range: Range | None
    softness: Softness


@dataclass(frozen=True, eq=False)
class Actuator:
    """Its force is `gain * control + bias @ (1, length, velocity)`."""

    target: Joint | Tendon
    gear: Array  # one for a tendon, or for each dof from the joint's first on
    gain: float
    bias: Array
    control_range: Range | None
    force_range: Range | None


@dataclass(frozen=True, eq=False)
class Model:
    text: str = field(repr=False)  # its MJCF, with what that included
    name: str
    timestep: float
    integrator: str
    gravity: Array
    impratio: float
    disabled: frozenset[str]  # flags
    joints: list[Joint]
    bodies: list[Body]  # the first is the world
    geoms: list[Geom]
    pairs: list[tuple[Geom, Geom]]  # that may touch; only the first can be a plane, and such pairs come first
    tendons: list[Tendon]
    actuators: list[Actuator]
    has_free_root: bool  # whether the file's first joint is a free one

    @property
    def nq(self) -> int:
        return self.joints[-1].coordinates.stop

    @property
    def nv(self) -> int:
        return self.joints[-1].dofs.stop

    @property
    def nu(self) -> int:
        return len(self.actuators)

    @property
    def nbody(self) -> int:
        return len(self.bodies)

    @cached_property
    def reference_pose(self) -> Array:
        return np.concatenate([joint.reference for joint in self.joints])

    @property
    def balls(self) -> list[Joint]:
        return [joint for joint in self.joints if joint.kind == "ball"]

    def by_dof(self, name: str) -> Array:
        """One of the joints' numbers."""
        return np.array([getattr(joint, name) for joint in self.joints for _ in joint.axes])

    def link_of(self, geom: Geom) -> int:
        return self.bodies[geom.body].link

    def movers(self, link: int) -> Array:
        """For each dof, 1 if it moves the link and otherwise 0."""
        marks = np.zeros(self.nv)
        while link != WORLD:
            marks[self.joints[link].dofs], link = 1, self.joints[link].parent
        return marks
