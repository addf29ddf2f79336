"""Reads what holds for a whole file: <compiler>, <option> and its flags. The defaults in these calls are MuJoCo's."""

import math
import re
from dataclasses import dataclass

from carl_taichi.articulated.attributes import Array, Attributes
from carl_taichi.articulated.document import Element
from carl_taichi.articulated.placement import Angles

_CONSTRAINT_FLAGS = ("contact", "limit", "equality", "frictionloss")
_FLAGS = (*_CONSTRAINT_FLAGS, *"constraint gravity spring damper actuation clampctrl filterparent".split())
_INTEGRATION_FLAGS = ("eulerdamp", "refsafe")
_HARMLESS_FLAGS = "energy fwdinv invdiscrete sensor warmstart midphase island nativeccd multiccd autoreset"


@dataclass(frozen=True)
class ModelSettings:
    angles: Angles
    autolimits: bool
    inertia_from_geoms: str
    inertia_groups: tuple[float, float]
    total_mass: float
    disabled: frozenset[str]  # flags

    def unless_disabled(self, flag: str, value: float) -> float:
        return 0.0 if flag in self.disabled else value


def contents(root: Element, section: str, *allowed: str) -> list[Element]:
    """The children of all sections with this tag. Those that are not allowed are refused."""
    for each in root.all(section):
        each.allow_children(*allowed)
    return [child for each in root.all(section) for child in each.all(*allowed)]


def read_settings(root: Element) -> ModelSettings:
    contents(root, "compiler", "lengthrange")  # which is for muscles
    compiler = Attributes(*root.all("compiler"))
    compiler.choice("coordinate", "local")
    for name in ("balanceinertia", "fusestatic", "alignfree"):
        compiler.choice(name, "false")
    compiler.require(boundmass=0, boundinertia=0)
    if not re.fullmatch("[xyzXYZ]{3}", sequence := compiler.text("eulerseq", "xyz")):
        compiler.refuse("eulerseq", "must be three of the letters x, y, z, X, Y and Z")
        sequence = "xyz"
    settings = ModelSettings(
        angles=Angles(math.pi / 180 if compiler.choice("angle", "degree", "radian") == "degree" else 1.0, sequence),
        autolimits=compiler.choice("autolimits", "true", "false") == "true",
        inertia_from_geoms=compiler.choice("inertiafromgeom", "auto", "true", "false"),
        inertia_groups=tuple(compiler.numbers("inertiagrouprange", (0, 5))),
        total_mass=compiler.number("settotalmass", -1),
        disabled=_disabled(Attributes(*contents(root, "option", "flag"))),
    )
    compiler.finish("assetdir meshdir texturedir strippath discardvisual usethread saveinertial")
    return settings


def _disabled(flags: Attributes) -> frozenset[str]:
    disabled = {name for name in _FLAGS + _INTEGRATION_FLAGS if flags.choice(name, "enable", "disable") == "disable"}
    for name in ("override", "sleep"):
        flags.choice(name, "disable")
    flags.finish(_HARMLESS_FLAGS)
    return frozenset(disabled.union(_CONSTRAINT_FLAGS if "constraint" in disabled else ()))


@dataclass(frozen=True, eq=False)
class Option:
    timestep: float
    integrator: str
    gravity: Array
    impratio: float


def read_option(root: Element, settings: ModelSettings, has_contacts: bool) -> Option:
    attributes = Attributes(*root.all("option"))
    option = Option(
        timestep=attributes.number("timestep", 0.002, 1e-9, 1e3),
        integrator=attributes.choice("integrator", "Euler", "RK4"),
        gravity=attributes.numbers("gravity", (0, 0, -9.81)) * settings.unless_disabled("gravity", 1),
        impratio=attributes.number("impratio", 1, low=1e-6),
    )
    attributes.require(density=0, viscosity=0)
    if has_contacts:
        attributes.choice("cone", "pyramidal")
        attributes.require(noslip_iterations=0)
    # Every solver tends to the same answer, and we find that answer whatever the file allows MuJoCo to spend on it.
    attributes.choice("solver", "Newton", "CG", "PGS")
    effort = "iterations tolerance ls_iterations ls_tolerance noslip_tolerance ccd_iterations ccd_tolerance"
    attributes.finish(f"{effort} cone noslip_iterations jacobian magnetic wind")  # wind acts only through a fluid
    return option
