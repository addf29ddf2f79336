"""Reads tendons and actuators. The defaults in these calls are MuJoCo's."""

import numpy as np

from carl_taichi.articulated.attributes import ACTUATORS, LABELS, Array, Attributes, Defaults
from carl_taichi.articulated.bodies import Bodies, register
from carl_taichi.articulated.document import Element
from carl_taichi.articulated.joints import read_limit, read_range, read_softness, refuse_dry_friction
from carl_taichi.articulated.model import Actuator, Joint, Range, Site, Tendon
from carl_taichi.articulated.options import ModelSettings, contents

MAX_ACTUATORS = 64
MAX_TENDONS = 64
MAX_TENDON_PARTS = 256  # joints and sites, in all tendons together

_FORCE_LAWS = {"motor": "", "position": "kp kv", "velocity": "kv", "general": "gainprm biasprm biastype"}


def read_drives(
    root: Element, tree: Bodies, defaults: Defaults, settings: ModelSettings
) -> tuple[list[Tendon], list[Actuator]]:
    tendons, named, elements = [], dict[str, Tendon](), contents(root, "tendon", "fixed", "spatial")
    _check_count([part for element in elements for part in element.children], MAX_TENDON_PARTS, "parts of tendons")
    _check_count(elements, MAX_TENDONS, "tendons")
    for element in elements:
        tendons.append(_tendon(element, defaults.of(element), tree, settings))
        register(named, element, tendons[-1])
    elements = contents(root, "actuator", *ACTUATORS)
    _check_count(elements, MAX_ACTUATORS, "actuators")
    actuators = [_actuator(defaults.of(element), tree, named, settings) for element in elements[:MAX_ACTUATORS]]
    return tendons, [actuator for actuator in actuators if actuator]


def _check_count(elements: list[Element], most: int, what: str) -> None:
    if len(elements) > most:
        elements[most].refuse(f"a model may have {most} {what}")


def _tendon(element: Element, attributes: Attributes, tree: Bodies, settings: ModelSettings) -> Tendon:
    part, fewest = ("joint", 1) if element.tag == "fixed" else ("site", 2)
    element.allow_children(part)
    if len(element.children) < fewest:
        element.refuse(f"it needs at least {fewest} <{part}>")
    attributes.require(armature=0)
    refuse_dry_friction(attributes, settings)
    tendon = Tendon(
        coefficients=[term for child in element.all("joint") if (term := _weighted_joint(Attributes(child), tree))],
        sites=[site for child in element.all("site") if (site := _site(Attributes(child), tree))],
        stiffness=settings.unless_disabled("spring", attributes.number("stiffness", 0)),
        damping=settings.unless_disabled("damper", attributes.number("damping", 0, low=0)),
        slack=_slack(attributes),
        range=read_limit(attributes, settings),
        softness=read_softness(attributes, "solreflimit", "solimplimit"),
    )
    attributes.finish(f"{LABELS} width material rgba")
    return tendon


def _weighted_joint(attributes: Attributes, tree: Bodies) -> tuple[Joint, float] | None:
    links, coefficient = tree.named_joints.get(attributes.text("joint")), attributes.number("coef", 1)
    attributes.finish()
    if links and links[-1].kind != "ball":
        return links[0], coefficient
    attributes.refuse("joint", "must name a hinge or a slide")
    return None


def _site(attributes: Attributes, tree: Bodies) -> Site | None:
    if not (site := tree.site(attributes.text("site"))):
        attributes.refuse("site", "must name a site")
    attributes.finish()
    return site


def _slack(attributes: Attributes) -> Range | None:
    low, high = attributes.numbers("springlength", (-1, -1), fewest=1).tolist()
    if len(attributes.text("springlength").split()) == 1:
        high = low
    if low > high:
        attributes.refuse("springlength", "must not go from a higher length to a lower one")
    return None if low == high == -1 else (low, high)


def _actuator(
    attributes: Attributes, tree: Bodies, tendons: dict[str, Tendon], settings: ModelSettings
) -> Actuator | None:
    attributes.layers[-1].allow_children()
    links, tendon = tree.named_joints.get(attributes.text("joint")), tendons.get(attributes.text("tendon"))
    gear, (gain, bias) = attributes.numbers("gear", (1, 0, 0, 0, 0, 0), fewest=1), _force_law(attributes)
    ranges = read_range(attributes, "ctrl", settings), read_range(attributes, "force", settings)
    attributes.choice("dyntype", "none")
    attributes.choice("gaintype", "fixed")
    attributes.finish(" ".join([LABELS, "dynprm", *(_FORCE_LAWS[layer.tag] for layer in attributes.layers)]))
    if not (target := links[0] if links else tendon) or ("joint" in attributes) == ("tendon" in attributes):
        attributes.refuse("tendon" if "tendon" in attributes else "joint", "must name a joint, or else a tendon")
        return None
    dofs = sum(len(link.axes) for link in links) if links else 1
    if dofs > 1 and bias[1]:
        attributes.refuse("joint", "must name a hinge or a slide, since the force depends on the position")
    return Actuator(target, gear[:dofs] * settings.unless_disabled("actuation", 1), gain, bias, *ranges)


def _force_law(attributes: Attributes) -> tuple[float, Array]:
    """The gain and the bias. Each kind of actuator is a shortcut that sets them, over what its defaults have set."""
    gain, bias, has_bias = 1.0, np.zeros(3), False
    for layer in attributes.layers:
        own = Attributes(layer)
        if layer.tag == "motor":
            gain, has_bias = 1.0, False
        elif layer.tag == "position":
            gain, has_bias = own.number("kp", gain), True
            bias = np.array([bias[0], -gain, -own.number("kv", 0, low=0) if "kv" in own else bias[2]])
        elif layer.tag == "velocity":
            gain, has_bias = own.number("kv", gain), True
            bias = np.array([0, 0, -gain])
        else:
            gain = float(own.numbers("gainprm", (gain, *[0] * 9), fewest=1)[0])
            bias = own.numbers("biasprm", (*bias, *[0] * 7), fewest=1)[:3]
            has_bias = own.choice("biastype", "none", "affine") == "affine" if "biastype" in own else has_bias
    if has_bias and bias[2] > 0 and gain == -bias[1]:
        attributes.refuse("biasprm", "gives a damping ratio, which is not supported")
    return gain, bias * has_bias
