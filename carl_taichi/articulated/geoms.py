"""Reads a geom or an <inertial>. The defaults in these calls are MuJoCo's."""

import math
from collections.abc import Mapping

import numpy as np

from carl_taichi.articulated.attributes import LABELS, Array, Attributes
from carl_taichi.articulated.joints import read_softness
from carl_taichi.articulated.model import Geom, Inertia
from carl_taichi.articulated.options import ModelSettings
from carl_taichi.articulated.placement import ORIENTATIONS, Frame, turning_z_to

GREY = (0.5, 0.5, 0.5, 1.0)
_SOLIDS = {  # what `size` gives
    "sphere": ("radius",),
    "capsule": ("radius", "half-length"),
    "cylinder": ("radius", "half-length"),
    "box": ("half-size in x", "y", "z"),
    "ellipsoid": ("radius in x", "y", "z"),
}
_VOLUMES = {"cylinder": 2 * math.pi, "box": 8.0, "ellipsoid": 4 / 3 * math.pi}  # of a unit half size
_MEAN_SQUARES = {"cylinder": (1 / 4, 1 / 4, 1 / 3), "box": (1 / 3,) * 3, "ellipsoid": (1 / 5,) * 3}  # of x, y and z


def read_geom(
    attributes: Attributes, frame: Frame, body: int, settings: ModelSettings, materials: Mapping[str, Array]
) -> tuple[Geom, Inertia | None]:
    """The inertia is None for a mesh that has mass, since meshes are never opened."""
    kind = attributes.choice("type", *_SOLIDS, "plane", "mesh")
    own, half_size = _extent(attributes, kind, frame, settings)
    material = materials.get(attributes.text("material"), np.array(GREY))
    geom = Geom(
        body=body,
        kind=kind,
        centre=own.origin,
        axes=own.rotation,
        half_size=half_size,
        colour=attributes.numbers("rgba", material.tolist()).clip(0, 1),
        contype=attributes.whole("contype", 1),
        conaffinity=attributes.whole("conaffinity", 1),
        has_friction=attributes.choice("condim", "3", "1", "4", "6") != "1",
        friction=float(attributes.numbers("friction", (1, 0.005, 0.0001), fewest=1)[0]),  # the rest are for spin
        priority=attributes.whole("priority", 0),
        softness=read_softness(attributes, "solref", "solimp"),
    )
    volume, mean_squares = _spread(kind, half_size)
    mass = attributes.number("mass", volume * attributes.number("density", 1000, low=0), low=0)
    if kind == "plane" or not settings.inertia_groups[0] <= attributes.whole("group", 0) <= settings.inertia_groups[1]:
        mass = 0.0
    attributes.finish(f"{LABELS} castshadow gap solmix" + " mesh" * (kind == "mesh"))
    tensor = own.rotation @ np.diag(mean_squares.sum() - mean_squares) @ own.rotation.T
    return geom, None if kind == "mesh" and mass else Inertia(mass, own.origin, mass * tensor)


def check_contact_parameters(attributes: Attributes) -> None:
    """For a geom that may touch another. In any other they have no effect."""
    attributes.choice("condim", "3", "1")
    attributes.require(gap=0, solmix=1)


def _extent(attributes: Attributes, kind: str, frame: Frame, settings: ModelSettings) -> tuple[Frame, Array]:
    """Its own frame, and its half size along that frame's axes."""
    own, size = frame.child(attributes, settings.angles), attributes.numbers("size", (0, 0, 0), fewest=1)
    needed = _SOLIDS.get(kind, ())
    if "fromto" in attributes:
        if len(needed) < 2 or attributes.numbers("pos", (0, 0, 0)).any():
            attributes.refuse("fromto", "is for a capsule, cylinder, box or ellipsoid with no pos")
        start, end = attributes.numbers("fromto", (0,) * 6).reshape(2, 3)
        own = frame.placed((start + end) / 2, turning_z_to(attributes.direction("fromto", start - end)))
        size[1:] = size[0]
        size[len(needed) - 1] = math.dist(start, end) / 2 or 1.0  # a length of zero has been refused
    if (size[: len(needed)] < 1e-9).any() and attributes.text("type", kind) == kind:
        attributes.refuse("size", f"must give the {kind} a positive {' and '.join(needed)}")
    if len(needed) in (1, 2):
        size = np.array([size[0], size[0], size[1] * (kind != "sphere")])
    return own, size.clip(0) if needed else np.zeros(3)


def _spread(kind: str, half_size: Array) -> tuple[float, Array]:
    """A solid's volume, and the mean squares of its points' own x, y and z."""
    if kind in _VOLUMES:
        return _VOLUMES[kind] * float(half_size.prod()), np.array(_MEAN_SQUARES[kind]) * half_size**2
    radius, _, half_length = half_size.tolist()
    if not radius:
        return 1.0, np.zeros(3)
    # A cylinder, and two half balls whose own centres lie 3/8 of a radius beyond its ends
    caps = 2 * radius / (2 * radius + 3 * half_length)
    across = (1 - caps) * radius**2 / 4 + caps * radius**2 / 5
    along = (1 - caps) * half_length**2 / 3 + caps * (radius**2 / 5 + half_length**2 + 0.75 * radius * half_length)
    return math.pi * radius**2 * (2 * half_length + 4 / 3 * radius), np.array([across, across, along])


def read_inertial(attributes: Attributes, frame: Frame, settings: ModelSettings) -> Inertia:
    for name in ("pos", "mass"):
        if name not in attributes:
            attributes.refuse(name, "is missing")
    own, mass = frame.child(attributes, settings.angles), attributes.number("mass", 0, low=0)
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
