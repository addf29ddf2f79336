"""Reads a joint, and the limits that tendons and actuators have too. The defaults in these calls are MuJoCo's."""

import math
from dataclasses import replace

import numpy as np

from carl_taichi.articulated.attributes import LABELS, Array, Attributes
from carl_taichi.articulated.model import Joint, Range, Softness
from carl_taichi.articulated.options import ModelSettings
from carl_taichi.articulated.placement import Frame
from carl_taichi.articulated.rotations import NO_TURN


def joint_type(attributes: Attributes) -> str:
    is_shortcut = attributes.layers[-1].tag == "freejoint"
    return "free" if is_shortcut else attributes.choice("type", "hinge", "slide", "ball", "free")


def read_joint(
    attributes: Attributes, frame: Frame, parent: int, before: list[Joint], settings: ModelSettings
) -> list[Joint]:
    """The links that it adds to those before it: four for a free joint, and otherwise one."""
    kind, degree = joint_type(attributes), settings.angles.radians_per_unit
    unit = 1.0 if kind == "slide" else degree
    axis, anchor = attributes.numbers("axis", (0, 0, 1)), frame.point(attributes.numbers("pos", (0, 0, 0)))
    coordinate, dof = (before[-1].coordinates.stop, before[-1].dofs.stop) if before else (0, 0)
    has_one_dof = kind in ("slide", "hinge")
    joint = Joint(
        kind=kind,
        parent=parent,
        coordinates=slice(coordinate, coordinate + 1),
        dofs=slice(dof, dof + 1),
        axes=np.array([frame.rotation @ (attributes.direction("axis", axis) if has_one_dof else axis)]),
        anchor=anchor,
        reference=np.array([unit * attributes.number("ref", 0)]),
        rest=np.array([unit * attributes.number("springref", 0)]),
        armature=attributes.number("armature", 0, low=0),
        damping=settings.unless_disabled("damper", attributes.number("damping", 0, low=0)),
        stiffness=settings.unless_disabled("spring", attributes.number("stiffness", 0)),
        range=None if kind == "free" else read_limit(attributes, settings, unit),
        softness=read_softness(attributes, "solreflimit", "solimplimit"),
        force_range=read_range(attributes, "actuatorfrc", settings) if has_one_dof else None,
    )
    refuse_dry_friction(attributes, settings)
    attributes.finish(f"{LABELS} limited range actuatorfrclimited actuatorfrcrange")
    if has_one_dof:
        return [joint]
    if kind == "ball":
        if joint.range and joint.range[0] != 0:
            attributes.refuse("range", "must begin at 0 for a ball joint")
        return [_ball(replace(joint, range=joint.range and (-math.inf, joint.range[1])), frame, NO_TURN)]
    slides = [
        replace(
            joint,
            kind="slide",
            parent=len(before) + index - 1 if index else parent,
            coordinates=slice(coordinate + index, coordinate + index + 1),
            dofs=slice(dof + index, dof + index + 1),
            axes=np.eye(3)[[index % 3]],
            anchor=frame.origin,
            reference=frame.origin[[index % 3]],
            rest=frame.origin[[index % 3]],
        )
        for index in range(4)
    ]
    return [*slides[:3], _ball(slides[3], frame, frame.quaternion)]


def _ball(joint: Joint, frame: Frame, reference: Array) -> Joint:
    """In the joint's place. Its dofs are spins about its body's own axes."""
    coordinate, dof = joint.coordinates.start, joint.dofs.start
    coordinates, dofs = slice(coordinate, coordinate + 4), slice(dof, dof + 3)
    return replace(
        joint,
        kind="ball",
        coordinates=coordinates,
        dofs=dofs,
        axes=frame.rotation.T,
        reference=reference,
        rest=reference,
    )


def refuse_dry_friction(attributes: Attributes, settings: ModelSettings) -> None:
    if "frictionloss" not in settings.disabled:
        attributes.require(frictionloss=0)
    for name in ("frictionloss", "solreffriction", "solimpfriction"):
        attributes.text(name)


def read_limit(attributes: Attributes, settings: ModelSettings, unit: float = 1.0) -> Range | None:
    bounds = read_range(attributes, "", settings)
    return None if bounds is None or "limit" in settings.disabled else (unit * bounds[0], unit * bounds[1])


def read_range(attributes: Attributes, prefix: str, settings: ModelSettings) -> Range | None:
    limited = attributes.choice(f"{prefix}limited", "auto", "true", "false")
    low, high = attributes.numbers(f"{prefix}range", (0, 0)).tolist()
    if limited == "false" or (limited == "auto" and low == high == 0):
        return None
    if limited == "auto" and not settings.autolimits:
        attributes.refuse(f"{prefix}range", f"needs {prefix}limited, since autolimits is off")
    if low >= high:
        attributes.refuse(f"{prefix}range", "must go from a lower bound to a higher one")
    return low, high


def read_softness(attributes: Attributes, solref: str, solimp: str) -> Softness:
    reference = attributes.numbers(solref, (0.02, 1), fewest=1)
    if (reference[0] > 0) != (reference[1] > 0):
        attributes.refuse(solref, "must be two positive numbers, or two that are not")
    impedance = attributes.numbers(solimp, (0.9, 0.95, 0.001, 0.5, 2), fewest=1)
    return Softness(attributes.number("margin", 0), reference, impedance)
