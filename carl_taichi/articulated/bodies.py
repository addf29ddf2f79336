"""Reads the tree of bodies under <worldbody>."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from carl_taichi.articulated.attributes import Array, Attributes, Defaults
from carl_taichi.articulated.document import Element
from carl_taichi.articulated.geoms import GREY, read_geom, read_inertial
from carl_taichi.articulated.joints import joint_type, read_joint
from carl_taichi.articulated.model import WORLD, Body, Geom, Inertia, Joint, Site, combined
from carl_taichi.articulated.options import ModelSettings, contents
from carl_taichi.articulated.placement import WORLD_FRAME, Frame

MAX_DOFS = 32  # the kernel is written out dof by dof, so compile time sets this
MAX_GEOMS = 1024
MAX_BODIES = 1024

_IN_WORLD = ("body", "geom", "site", "camera", "light")
Named = TypeVar("Named")


class Bodies:
    """Numbers joints, bodies and geoms as MuJoCo does: depth first, a body's own before its children's."""

    def __init__(self, root: Element, settings: ModelSettings, defaults: Defaults) -> None:
        self._settings, self._defaults, self._materials = settings, defaults, _material_colours(root)
        self.joints: list[Joint] = []
        self.joint_elements: list[Element] = []  # for each of `joints`
        self.geoms: dict[Geom, Attributes] = {}
        self.bodies = [Body("world", WORLD, WORLD, 0, np.zeros(3), combined([], np.zeros(3)))]
        self.named_bodies = {"world": 0}
        self.named_joints: dict[str, list[Joint]] = {}  # a free joint has four
        self._named_sites: dict[str, tuple[Attributes, Frame, int]] = {}
        self.has_free_root = False

        for section in root.all("worldbody"):
            Attributes(section).finish()
        world = replace(root, tag="worldbody", attributes={}, children=contents(root, "worldbody", *_IN_WORLD))
        self._read_geoms_and_sites(world, WORLD_FRAME, WORLD, "main", body=0)
        for child in world.all("body"):
            self._read_body(child, WORLD_FRAME, self.bodies[0], "main")
        mass = sum(body.inertia.mass for body in self.bodies)
        if settings.total_mass > 0 and mass > 0:
            self.bodies = [
                replace(body, inertia=body.inertia.scaled(settings.total_mass / mass)) for body in self.bodies
            ]

    def site(self, name: str) -> Site | None:
        """A site is read only when a tendon asks for it, since otherwise it has no effect."""
        if name not in self._named_sites:
            return None
        attributes, frame, link = self._named_sites[name]
        if "fromto" in attributes:
            return Site(link, frame.point(attributes.numbers("fromto", (0,) * 6).reshape(2, 3).mean(axis=0)))
        return Site(link, frame.point(attributes.numbers("pos", (0, 0, 0))))

    def _read_body(self, element: Element, outer: Frame, parent: Body, default_class: str) -> None:
        if (index := len(self.bodies)) > MAX_BODIES:
            return element.refuse(f"a model may have {MAX_BODIES:,} bodies")
        element.allow_children("joint", "freejoint", "inertial", *_IN_WORLD)
        attributes, default_class = Attributes(element), self._defaults.class_of(element, "childclass", default_class)
        frame = outer.child(attributes, self._settings.angles)
        attributes.choice("mocap", "false")
        attributes.require(gravcomp=0)
        attributes.finish("name childclass user")
        register(self.named_bodies, element, index)

        first_joint = len(self.joints)
        link = self._read_joints(element, frame, parent, default_class)
        of_geoms = self._read_geoms_and_sites(element, frame, link, default_class, body=index)
        inertia = self._inertia(element, frame, link, of_geoms)
        is_alone = parent.link == WORLD and not element.all("body")
        body = Body(
            name=element.attributes.get("name", ""),
            link=link,
            parent_link=parent.parent_link if link == parent.link else parent.link,
            root=parent.root or index,
            origin=frame.origin,
            inertia=inertia,
            is_particle=is_alone and _is_particle(self.joints[first_joint:], inertia, frame),
        )
        self.bodies.append(body)
        for child in element.all("body"):
            self._read_body(child, frame, body, default_class)

    def _read_joints(self, element: Element, frame: Frame, parent: Body, default_class: str) -> int:
        """Returns the body's link."""
        link, children, follows_ball = parent.link, element.all("joint", "freejoint"), False
        for child in children:
            child.allow_children()
            if child.tag == "freejoint":  # it takes no defaults
                attributes = Attributes(child)
                attributes.choice("align", "auto", "false")
                attributes.finish("name group")
            else:
                attributes = self._defaults.of(child, default_class)
            kind = joint_type(attributes)
            if kind == "free" and (parent is not self.bodies[0] or len(children) > 1):
                child.refuse("a free joint must be the only joint of a body directly in <worldbody>")
            if follows_ball and kind != "slide":
                child.refuse("in one body, only slides may follow a ball joint")
            follows_ball |= kind == "ball"
            self.has_free_root |= kind == "free" and not self.joints
            joints = read_joint(attributes, frame, link, self.joints, self._settings)
            if joints[0].dofs.start <= MAX_DOFS < joints[-1].dofs.stop:
                child.refuse(f"a model may have {MAX_DOFS} degrees of freedom")
            register(self.named_joints, child, joints)
            self.joints += joints
            self.joint_elements += [child] * len(joints)
            link = len(self.joints) - 1
        return link

    def _read_geoms_and_sites(
        self, element: Element, frame: Frame, link: int, default_class: str, *, body: int
    ) -> dict[Geom, Inertia | None]:
        inertias = {}
        for child in element.all("geom"):
            if len(self.geoms) == MAX_GEOMS:
                child.refuse(f"a model may have {MAX_GEOMS:,} geoms")
                break
            child.allow_children()
            attributes = self._defaults.of(child, default_class)
            geom, inertia = read_geom(attributes, frame, body, self._settings, self._materials)
            if geom.kind == "plane" and link != WORLD:
                child.refuse("a plane must be fixed in the world")
            self.geoms[geom], inertias[geom] = attributes, inertia
        for child in element.all("site"):
            register(self._named_sites, child, (self._defaults.of(child, default_class), frame, link))
        return inertias

    def _inertia(self, element: Element, frame: Frame, link: int, of_geoms: dict[Geom, Inertia | None]) -> Inertia:
        for extra in element.all("inertial")[1:]:
            extra.refuse("a body may have one <inertial>")
        stated = [read_inertial(Attributes(child), frame, self._settings) for child in element.all("inertial")]
        source, parts = self._settings.inertia_from_geoms, [part for part in of_geoms.values() if part and part.mass]
        if source == "false" or (source == "auto" and stated):
            return combined(stated, frame.origin)
        for geom, part in of_geoms.items():
            if part is None and (link != WORLD or self._settings.total_mass > 0):
                self.geoms[geom].refuse("type", 'cannot give a body its mass; give it an <inertial>, or this mass="0"')
        return combined(parts or stated, frame.origin)


def register(names: dict[str, Named], element: Element, thing: Named) -> None:
    if (name := element.attributes.get("name")) and names.setdefault(name, thing) is not thing:
        element.refuse(f"another {element.tag} has this name")


def _material_colours(root: Element) -> dict[str, Array]:
    materials = [each for section in root.all("asset") for each in section.all("material") if "name" in each.attributes]
    return {each.attributes["name"]: Attributes(each).numbers("rgba", GREY, fewest=1) for each in materials}


def _is_particle(joints: list[Joint], inertia: Inertia, frame: Frame) -> bool:
    """Whether it only slides, along its own principal axes, from its centre of mass."""
    tensor = frame.rotation.T @ inertia.tensor @ frame.rotation
    departures = [
        inertia.centre - frame.origin,
        tensor - tensor[0, 0] * np.diag((1, 1, 0)) - np.diag((0, 0, tensor[2, 2])),
    ]
    for joint in joints:
        departures += [joint.anchor - frame.origin, np.abs(joint.axes @ frame.rotation).max() - 1]
    only_slides = {joint.kind for joint in joints} == {"slide"}
    return only_slides and all(np.abs(departure).max() < 1e-9 for departure in departures)
