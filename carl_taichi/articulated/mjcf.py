"""Reads an MJCF file into a `Model`. docs/articulated.md lists what is supported; all else is refused by name."""

import numpy as np

from carl_taichi.articulated.attributes import Attributes, Defaults
from carl_taichi.articulated.bodies import Bodies
from carl_taichi.articulated.document import Element, parse_document, read_document
from carl_taichi.articulated.drives import read_drives
from carl_taichi.articulated.model import Model
from carl_taichi.articulated.options import contents, read_option, read_settings
from carl_taichi.articulated.pairs import read_pairs
from carl_taichi.articulated.tree import Pose
from carl_taichi.util.files import AnyPath, as_path

_SECTIONS = ("compiler", "option", "default", "worldbody", "tendon", "actuator", "contact")
_EMPTY_SECTIONS = ("equality", "deformable", "extension")
_HARMLESS_SECTIONS = ("asset", "visual", "statistic", "size", "custom", "sensor", "keyframe")


def load_model(path: AnyPath, name: str = "path") -> Model:
    file = as_path(name, path)
    try:
        return _model(read_document(file))
    except (ValueError, OSError) as error:
        raise ValueError(f"cannot load {name} {file}: {error}") from error


def model_from(text: str) -> Model:
    return _model(parse_document(text))


def _model(root: Element) -> Model:
    if root.tag != "mujoco":
        root.refuse("an MJCF file begins with <mujoco>")
        root.refusals.check()
    Attributes(root).finish("model")
    root.allow_children(*_SECTIONS, *_EMPTY_SECTIONS, *_HARMLESS_SECTIONS)
    settings, defaults = read_settings(root), Defaults(root.all("default"))
    tree = Bodies(root, settings, defaults)
    if not tree.joints:
        root.refuse("the model has no joint, so nothing in it can move")
    pairs = read_pairs(root, tree, settings)
    option = read_option(root, settings, has_contacts=bool(pairs))
    tendons, actuators = read_drives(root, tree, defaults, settings)
    for section in _EMPTY_SECTIONS:
        if section not in settings.disabled:
            contents(root, section)
    root.refusals.check()
    model = Model(
        text="".join(root.xml()),
        name=root.attributes.get("model", ""),
        timestep=option.timestep,
        integrator=option.integrator,
        gravity=option.gravity,
        impratio=option.impratio,
        disabled=settings.disabled,
        joints=tree.joints,
        bodies=tree.bodies,
        geoms=list(tree.geoms),
        pairs=pairs,
        tendons=tendons,
        actuators=actuators,
        has_free_root=tree.has_free_root,
    )
    _check_mass_matrix(model, tree.joint_elements)
    root.refusals.check()
    return model


def _check_mass_matrix(model: Model, elements: list[Element]) -> None:
    matrix = Pose(model, model.reference_pose).mass_matrix()
    for joint, element in zip(model.joints, elements, strict=True):
        so_far = matrix[: joint.dofs.stop, : joint.dofs.stop]
        if np.linalg.eigvalsh(so_far)[0] <= 1e-14 * max(1, so_far.max()):
            element.refuse("it moves no mass that the other joints could not; give its body a geom, or it an armature")
            return
