"""Reads an MJCF file into a `Model`. docs/articulated.md lists what is supported; all else is refused by name."""

import math
import re
from dataclasses import replace

import numpy as np

from carl_taichi.articulated.attributes import Attributes, Defaults
from carl_taichi.articulated.document import Element, parse, read_text
from carl_taichi.articulated.model import WORLD, Body, Geom, Inertia, Joint, Model, combined
from carl_taichi.articulated.parts import Compiler, read_geom, read_inertial, read_joint, read_motor
from carl_taichi.articulated.placement import Angles, Frame
from carl_taichi.articulated.tree import Pose
from carl_taichi.core.files import AnyPath, as_path

MAX_JOINTS = 32  # the kernel is written out joint by joint, so compile time sets this
MAX_MOTORS = 64
MAX_GEOMS = 128
MAX_BODIES = 1024

_HARMLESS_SECTIONS = ("asset", "visual", "statistic", "size", "custom", "sensor", "keyframe")
_EMPTY_SECTIONS = ("tendon", "equality", "deformable", "extension")
_SECTIONS = ("compiler", "option", "default", "worldbody", "actuator", "contact")
_HARMLESS_IN_BODY = ("site", "camera", "light")


def load_model(path: AnyPath, name: str = "path") -> Model:
    file = as_path(name, path)
    try:
        return model_from(read_text(file))
    except (ValueError, OSError) as error:
        raise ValueError(f"cannot load {name} {file}: {error}") from error


def model_from(text: str) -> Model:
    root = parse(text)
    if root.tag != "mujoco":
        root.refuse("an MJCF file begins with <mujoco>")
    Attributes(root).finish("model")
    root.allow_children(*_SECTIONS, *_EMPTY_SECTIONS, *_HARMLESS_SECTIONS)
    _contents(root, _EMPTY_SECTIONS)
    compiler, defaults, option = _compiler(root), Defaults(root.all("default")), _option(root)
    tree = _TreeReader(compiler, defaults)
    tree.read_world(root)
    motors = _contents(root, ("actuator",), "motor")
    _check_count(motors, MAX_MOTORS, "motors")
    model = Model(
        text=text,
        name=root.attributes.get("model", ""),
        timestep=option.number("timestep", 0.002, 1e-9, 1e3),
        integrator=option.choice("integrator", "Euler", "RK4"),
        gravity=option.numbers("gravity", (0, 0, -9.81)),
        impratio=option.number("impratio", 1, low=1e-6),
        joints=tree.joints,
        bodies=_with_total_mass(tree.bodies, compiler.total_mass),
        geoms=tree.geoms,
        motors=[read_motor(defaults.of(motor), tree.names["joint"], compiler) for motor in motors],
        excluded={_excluded(each, tree.names["body"]) for each in _contents(root, ("contact",), "exclude")},
    )
    option.finish("jacobian magnetic wind")  # wind acts only through density and viscosity
    _check_mass_matrix(model, tree.joint_elements)
    return model


def _contents(root: Element, sections: tuple[str, ...], *allowed: str) -> list[Element]:
    chosen = [section for section in root.children if section.tag in sections]
    for section in chosen:
        section.allow_children(*allowed)
    return [child for section in chosen for child in section.children]


def _check_count(elements: list[Element], most: int, what: str) -> None:
    if len(elements) > most:
        elements[most].refuse(f"a model may have {most:,} {what}")


def _compiler(root: Element) -> Compiler:
    _contents(root, ("compiler",), "lengthrange")  # which is for muscles
    attributes = Attributes(*root.all("compiler"))
    attributes.choice("coordinate", "local")
    attributes.choice("balanceinertia", "false")
    attributes.choice("fusestatic", "false")
    attributes.require(boundmass=0, boundinertia=0, inertiagrouprange=(0, 5))
    if not re.fullmatch("[xyzXYZ]{3}", sequence := attributes.text("eulerseq", "xyz")):
        attributes.refuse("eulerseq", "must be three of the letters x, y, z, X, Y and Z")
    compiler = Compiler(
        angles=Angles(math.pi / 180 if attributes.choice("angle", "degree", "radian") == "degree" else 1.0, sequence),
        autolimits=attributes.choice("autolimits", "true", "false") == "true",
        inertia_from_geoms=attributes.choice("inertiafromgeom", "auto", "true", "false"),
        total_mass=attributes.number("settotalmass", -1),
    )
    attributes.finish("assetdir meshdir texturedir strippath discardvisual usethread")
    return compiler


def _option(root: Element) -> Attributes:
    flags = Attributes(*_contents(root, ("option",), "flag"))
    for name in "constraint contact limit gravity spring damper actuation clampctrl filterparent eulerdamp".split():
        flags.choice(name, "enable")
    flags.finish("energy fwdinv sensor warmstart")
    option = Attributes(*root.all("option"))
    option.choice("cone", "pyramidal")
    option.require(density=0, viscosity=0, noslip_iterations=0)
    # We solve to convergence, and so does MuJoCo with these. Stopped early, it has other dynamics.
    option.choice("solver", "Newton")
    option.whole("iterations", 100, low=20)
    option.whole("ls_iterations", 50, low=20)
    option.number("tolerance", 1e-8, 0, 1e-6)
    return option


class _TreeReader:
    """Numbers joints, bodies and geoms as MuJoCo does: depth first, a body's own before its children's."""

    def __init__(self, compiler: Compiler, defaults: Defaults) -> None:
        self._compiler, self._defaults = compiler, defaults
        self.joints: list[Joint] = []
        self.geoms: list[Geom] = []
        self.bodies = [Body(WORLD, WORLD, combined([], np.zeros(3)))]
        self.names: dict[str, dict[str, int]] = {"joint": {}, "body": {"world": 0}}
        self.joint_elements: list[Element] = []

    def read_world(self, root: Element) -> None:
        for section in root.all("worldbody"):
            Attributes(section).finish()
        world = Element("worldbody", {}, root.line, _contents(root, ("worldbody",), "body", "geom", *_HARMLESS_IN_BODY))
        frame = Frame(np.zeros(3), np.eye(3))
        self._read_geoms(world, frame, 0, WORLD, "main")
        for child in world.all("body"):
            self._read_body(child, frame, self.bodies[0], "main")
        if not self.joints:
            root.refuse("the model has no joint, so nothing in it can move")

    def _read_body(self, element: Element, outer: Frame, parent: Body, default_class: str) -> None:
        if len(self.bodies) > MAX_BODIES:
            element.refuse(f"a model may have {MAX_BODIES:,} bodies")
        element.allow_children("body", "joint", "geom", "inertial", *_HARMLESS_IN_BODY)
        attributes, default_class = Attributes(element), self._defaults.chosen(element, "childclass", default_class)
        frame = outer.child(attributes, self._compiler.angles)
        attributes.choice("mocap", "false")
        attributes.require(gravcomp=0)
        attributes.finish("name childclass user")
        self._name(element, len(self.bodies))

        link, first_joint = parent.link, len(self.joints)
        for child in element.all("joint"):
            self.joint_elements.append(child)
            _check_count(self.joint_elements, MAX_JOINTS, "joints")
            self._name(child, len(self.joints))
            self.joints.append(read_joint(self._defaults.of(child, default_class), frame, link, self._compiler))
            link = len(self.joints) - 1
        inertia = self._inertia(element, frame, self._read_geoms(element, frame, len(self.bodies), link, default_class))
        is_alone = parent.link == WORLD and not element.all("body")
        body = Body(
            link,
            parent.parent_link if link == parent.link else parent.link,
            inertia,
            is_particle=is_alone and _is_particle(self.joints[first_joint:], inertia, frame),
        )
        self.bodies.append(body)
        for child in element.all("body"):
            self._read_body(child, frame, body, default_class)

    def _read_geoms(self, element: Element, frame: Frame, body: int, link: int, default_class: str) -> list[Inertia]:
        inertias = []
        for child in element.all("geom"):
            if len(self.geoms) == MAX_GEOMS:
                child.refuse(f"a model may have {MAX_GEOMS} geoms")
            geom, inertia = read_geom(self._defaults.of(child, default_class), frame, body, self._compiler)
            if geom.is_plane and link != WORLD:
                child.refuse("a plane must be fixed in the world")
            self.geoms.append(geom)
            inertias.append(inertia)
        return inertias

    def _inertia(self, element: Element, frame: Frame, of_geoms: list[Inertia]) -> Inertia:
        _check_count(element.all("inertial"), 1, "<inertial> in each body")
        stated = [read_inertial(Attributes(child), frame, self._compiler) for child in element.all("inertial")]
        source = self._compiler.inertia_from_geoms
        from_geoms = any(part.mass for part in of_geoms) and (source == "true" or (source == "auto" and not stated))
        return combined(of_geoms if from_geoms else stated, frame.origin)

    def _name(self, element: Element, index: int) -> None:
        if (name := element.attributes.get("name")) and self.names[element.tag].setdefault(name, index) != index:
            element.refuse(f"another {element.tag} has this name")


def _is_particle(joints: list[Joint], inertia: Inertia, frame: Frame) -> bool:
    """Whether it only slides, along its own principal axes, from its centre of mass."""
    tensor = frame.rotation.T @ inertia.tensor @ frame.rotation
    departures = [
        inertia.centre - frame.origin,
        tensor - tensor[0, 0] * np.diag((1, 1, 0)) - np.diag((0, 0, tensor[2, 2])),
    ]
    for joint in joints:
        departures += [joint.anchor - frame.origin, np.abs(joint.axis @ frame.rotation).max() - 1]
    return bool(joints) and all(joint.slides for joint in joints) and all(np.abs(x).max() < 1e-9 for x in departures)


def _with_total_mass(bodies: list[Body], total_mass: float) -> list[Body]:
    mass = sum(body.inertia.mass for body in bodies)
    factor = total_mass / mass if total_mass > 0 and mass > 0 else 1.0
    return [replace(body, inertia=body.inertia.scaled(factor)) for body in bodies]


def _excluded(element: Element, bodies: dict[str, int]) -> frozenset[int]:
    attributes = Attributes(element)
    attributes.finish("name body1 body2")
    for name in ("body1", "body2"):
        if attributes.text(name) not in bodies:
            attributes.refuse(name, "must name a body")
    return frozenset(bodies[attributes.text(name)] for name in ("body1", "body2"))


def _check_mass_matrix(model: Model, elements: list[Element]) -> None:
    matrix = Pose(model, model.reference_pose).mass_matrix()
    for count, element in enumerate(elements, 1):
        if np.linalg.eigvalsh(matrix[:count, :count])[0] <= 1e-14 * max(1, matrix[:count, :count].max()):
            element.refuse("it moves no mass that the other joints could not; give its body a geom, or it an armature")
