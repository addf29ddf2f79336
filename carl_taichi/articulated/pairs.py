"""Which geoms may touch, by MuJoCo's filters. Pairs of shapes that have no contact here are refused."""

import itertools

from carl_taichi.articulated.attributes import Attributes
from carl_taichi.articulated.bodies import Bodies
from carl_taichi.articulated.document import Element
from carl_taichi.articulated.geoms import check_contact_parameters
from carl_taichi.articulated.model import WORLD, Geom
from carl_taichi.articulated.options import ModelSettings, contents

MAX_TOUCHING_SHAPES = 128  # a box counts as its eight corners
_ROUND = {"sphere", "capsule"}


def read_pairs(root: Element, tree: Bodies, settings: ModelSettings) -> list[tuple[Geom, Geom]]:
    excluded = {_excluded(element, tree) for element in contents(root, "contact", "exclude")}
    if "contact" in settings.disabled:
        return []

    def may_touch(first: Geom, second: Geom) -> bool:
        one, other = tree.bodies[first.body], tree.bodies[second.body]
        if one.link == other.link or not (first.contype & second.conaffinity or second.contype & first.conaffinity):
            return False
        are_jointed = WORLD not in (one.link, other.link) and (
            one.link == other.parent_link or other.link == one.parent_link
        )
        is_filtered = are_jointed and "filterparent" not in settings.disabled
        return not is_filtered and {first.body, second.body} not in excluded

    planes_first = sorted(tree.geoms, key=lambda geom: geom.kind != "plane")
    pairs = [pair for pair in itertools.combinations(planes_first, 2) if may_touch(*pair)]
    _check_shapes(pairs, tree.geoms)
    return pairs


def _excluded(element: Element, tree: Bodies) -> frozenset[int]:
    attributes = Attributes(element)
    attributes.finish("name body1 body2")
    for name in ("body1", "body2"):
        if attributes.text(name) not in tree.named_bodies:
            attributes.refuse(name, "must name a body")
    return frozenset(tree.named_bodies.get(attributes.text(name), 0) for name in ("body1", "body2"))


def _check_shapes(pairs: list[tuple[Geom, Geom]], attributes: dict[Geom, Attributes]) -> None:
    partners: dict[Geom, set[str]] = {}
    for first, second in pairs:
        partners.setdefault(first, set()).add(second.kind)
        partners.setdefault(second, set()).add(first.kind)
    shapes = 0
    for geom, kinds in partners.items():
        check_contact_parameters(attributes[geom])
        element = attributes[geom].layers[-1]
        if geom.kind not in {*_ROUND, "plane"} and (geom.kind, kinds) != ("box", {"plane"}):
            allowed = "only planes" if geom.kind == "box" else "nothing"
            element.refuse(f'a geom of type="{geom.kind}" may collide with {allowed}; set its contype and conaffinity')
        before, shapes = shapes, shapes + (8 if geom.kind == "box" else 1)
        if before <= MAX_TOUCHING_SHAPES < shapes:
            element.refuse(f"a model may have {MAX_TOUCHING_SHAPES} geoms that collide, with a box counted as 8")
