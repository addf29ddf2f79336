"""Reads one joint, geom, inertial or motor. The defaults in these calls are MuJoCo's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from carl_taichi.articulated.attributes import Array, Attributes
from carl_taichi.articulated.model import Geom, Inertia, Joint, Motor, Softness
from carl_taichi.articulated.placement import ORIENTATIONS, Angles, Frame

LABELS = "name class group user"


@dataclass(frozen=True)
class Compiler:
    angles: Angles
    autolimits: bool
    inertia_from_geoms: str
    total_mass: float


def read_joint(attributes: Attributes, frame: Frame, parent: int, compiler: Compiler) -> Joint:
    slides = attributes.choice("type", "hinge", "slide") == "slide"
    unit = 1.0 if slides else compiler.angles.radians_per_unit
    attributes.require(frictionloss=0)
    joint = Joint(
        name=attributes.text("name"),
        parent=parent,
        slides=slides,
        axis=frame.rotation @ attributes.direction("axis", attributes.numbers("axis", (0, 0, 1))),
        anchor=frame.point(attributes.numbers("pos", (0, 0, 0))),
        reference=unit * attributes.number("ref", 0),
        armature=attributes.number("armature", 0, low=0),
        damping=attributes.number("damping", 0, low=0),
        stiffness=attributes.number("stiffness", 0),
        rest=unit * attributes.number("springref", 0),
        range=_range(attributes, "", compiler, unit),
        softness=_softness(attributes, "solreflimit", "solimplimit"),
    )
    attributes.finish(f"{LABELS} solreffriction solimpfriction")
    return joint


def read_geom(attributes: Attributes, frame: Frame, body: int, compiler: Compiler) -> tuple[Geom, Inertia]:
    kind = attributes.choice("type", "sphere", "capsule", "plane")
    radius, half_length, _ = attributes.numbers("size", (0, 0, 0), fewest=1).tolist()
    own = frame.child(attributes, compiler.angles)
    centre, axis = own.origin, own.rotation[:, 2]
    if "fromto" in attributes:
        if kind != "capsule" or attributes.numbers("pos", (0, 0, 0)).any():
            attributes.refuse("fromto", "is for a capsule with no pos")
        start, end = (frame.point(point) for point in attributes.numbers("fromto", (0,) * 6).reshape(2, 3))
        centre, axis = (start + end) / 2, attributes.direction("fromto", start - end)
        half_length = float(np.linalg.norm(start - end)) / 2
    if kind != "plane" and (radius < 1e-9 or (kind == "capsule" and half_length <= 0)):
        attributes.refuse("size", f"must give the {kind} a positive radius" + " and half-length" * (kind == "capsule"))
    half_length *= kind == "capsule"
    attributes.require(gap=0, solmix=1)
    attributes.whole("group", 0, 0, 5)  # MuJoCo leaves the others out of the body's mass
    geom = Geom(
        body=body,
        is_plane=kind == "plane",
        centre=centre,
        axis=axis if kind == "plane" else half_length * axis,
        radius=0.0 if kind == "plane" else radius,
        colour=attributes.numbers("rgba", (0.5, 0.5, 0.5, 1))[:3].clip(0, 1),
        contype=attributes.whole("contype", 1),
        conaffinity=attributes.whole("conaffinity", 1),
        has_friction=attributes.choice("condim", "3", "1") == "3",
        friction=float(attributes.numbers("friction", (1, 0.005, 0.0001), fewest=1)[0]),  # the rest are for spin
        priority=attributes.whole("priority", 0),
        softness=_softness(attributes, "solref", "solimp"),
    )
    volume = math.pi * geom.radius**2 * (2 * half_length + 4 / 3 * geom.radius)
    mass = attributes.number("mass", volume * attributes.number("density", 1000, low=0), low=0)
    attributes.finish(f"{LABELS} material castshadow")
    if geom.is_plane:
        return geom, Inertia(0.0, centre, np.zeros((3, 3)))
    return geom, Inertia(mass, centre, mass * _capsule_tensor(radius, half_length, axis))


def _capsule_tensor(radius: float, half_length: float, axis: Array) -> Array:
    """For a unit mass: a cylinder, and two half balls whose own centres lie 3/8 of a radius beyond its ends."""
    caps = 2 * radius / (2 * radius + 3 * half_length)
    along = (1 - caps) * radius**2 / 2 + caps * 0.4 * radius**2
    across = (1 - caps) * (radius**2 / 4 + half_length**2 / 3)
    across += caps * (0.4 * radius**2 + half_length**2 + 0.75 * radius * half_length)
    return across * np.eye(3) + (along - across) * np.outer(axis, axis)


def read_inertial(attributes: Attributes, frame: Frame, compiler: Compiler) -> Inertia:
    for name in ("pos", "mass"):
        if name not in attributes:
            attributes.refuse(name, "is missing")
    own, mass = frame.child(attributes, compiler.angles), attributes.number("mass", 0, low=0)
    name, tensor = "diaginertia", np.diag(attributes.numbers("diaginertia", (0, 0, 0)))
    if "fullinertia" in attributes:
        if any(other in attributes for other in (name, *ORIENTATIONS)):
            attributes.refuse("fullinertia", "cannot go with diaginertia or an orientation")
        name, tensor = "fullinertia", attributes.numbers("fullinertia", (0,) * 6)[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    least, middle, most = np.linalg.eigvalsh(tensor)
    if least < 0 or least + middle < most * (1 - 1e-9):
        attributes.refuse(name, "is no body's: each principal moment must lie between 0 and the sum of the others")
    attributes.finish()
    return Inertia(mass, own.origin, own.rotation @ tensor @ own.rotation.T)


def read_motor(attributes: Attributes, joints: Mapping[str, int], compiler: Compiler) -> Motor:
    joint, gear = attributes.text("joint"), attributes.numbers("gear", (1, 0, 0, 0, 0, 0), fewest=1)
    ranges = _range(attributes, "ctrl", compiler), _range(attributes, "force", compiler)
    attributes.finish(LABELS)
    if joint not in joints:
        attributes.refuse("joint", "must name a joint")
    return Motor(joints[joint], float(gear[0]), *ranges)


def _range(attributes: Attributes, prefix: str, compiler: Compiler, unit: float = 1.0) -> tuple[float, float] | None:
    limited = attributes.choice(f"{prefix}limited", "auto", "true", "false")
    low, high = attributes.numbers(f"{prefix}range", (0, 0)).tolist()
    if limited == "false" or (limited == "auto" and low == high == 0):
        return None
    if limited == "auto" and not compiler.autolimits:
        attributes.refuse(f"{prefix}range", f"needs {prefix}limited, since autolimits is off")
    if low >= high:
        attributes.refuse(f"{prefix}range", "must go from a lower bound to a higher one")
    return unit * low, unit * high


def _softness(attributes: Attributes, solref: str, solimp: str) -> Softness:
    reference = attributes.numbers(solref, (0.02, 1), fewest=1)
    if (reference[0] > 0) != (reference[1] > 0):
        attributes.refuse(solref, "must be two positive numbers, or two that are not")
    impedance = attributes.numbers(solimp, (0.9, 0.95, 0.001, 0.5, 2), fewest=1)
    return Softness(attributes.number("margin", 0), reference, impedance)
