"""An element's attributes, over those of its defaults. One that nothing reads is refused, so none is ignored.

A value that is refused reads as its default, so that the rest of the file can be checked.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.articulated.document import LONGEST_QUOTE, Element

Array = NDArray[Any]
LARGEST_NUMBER = 1e12
LABELS = "name class group user"
ACTUATORS = ("motor", "position", "velocity", "general")


class Attributes:
    def __init__(self, *layers: Element) -> None:
        """A later layer overrides an earlier one."""
        self.layers, self._read, self._refused = layers, set[str](), set[str]()

    def __contains__(self, name: str) -> bool:
        return any(name in layer.attributes for layer in self.layers)

    def refuse(self, name: str, reason: str) -> None:
        """Names the place where the attribute is written, which may be among the defaults."""
        if name in self:
            self._refuse_in(self._having(name)[-1], name, reason)
        else:
            self.layers[-1].refuse(f"{name} {reason}")

    def text(self, name: str, default: str = "") -> str:
        return layers[-1].attributes[name] if (layers := self._having(name)) else default

    def choice(self, name: str, default: str, *others: str) -> str:
        if (value := self.text(name, default)) in (default, *others):
            return value
        self.refuse(name, f"is not supported; use {' or '.join((default, *others))}")
        return default

    def numbers(self, name: str, default: Sequence[float], *, fewest: int | None = None) -> Array:
        """Where fewer may be given, the rest keep their defaults."""
        values, most = np.array(default, float), len(default)
        for layer in self._having(name):
            given = [_number(word) for word in layer.attributes[name].split(maxsplit=most)]
            if (fewest or most) <= len(given) <= most and all(abs(each) <= LARGEST_NUMBER for each in given):
                values[: len(given)] = given
            else:
                count = "one number" if most == 1 else f"{f'{fewest} to ' if fewest else ''}{most} numbers"
                self._refuse_in(layer, name, f"must be {count}, finite and within {LARGEST_NUMBER:.0e}")
        return values

    def number(self, name: str, default: float, low: float = -math.inf, high: float = math.inf) -> float:
        if low <= (value := float(self.numbers(name, [default])[0])) <= high:
            return value
        self.refuse(name, f"must be at least {low:g}" + (f" and at most {high:g}" if high < math.inf else ""))
        return default

    def whole(self, name: str, default: int, low: int = -(2**31), high: int = 2**32 - 1) -> int:
        if not (value := float(self.number(name, default, low, high))).is_integer():
            self.refuse(name, "must be a whole number")
        return int(value)

    def direction(self, name: str, values: Array) -> Array:
        if (length := np.linalg.norm(values)) >= 1e-10:
            return values / length
        self.refuse(name, "must not be of length zero")
        return np.eye(len(values))[0]

    def require(self, **defaults: float | Sequence[float]) -> None:
        """For features that we lack, and that these values switch off."""
        for name, default in defaults.items():
            off = np.atleast_1d(default).tolist()
            if self.numbers(name, off).tolist() != off:
                self.refuse(name, f"is not supported; leave it at {' '.join(f'{each:g}' for each in off)}")

    def finish(self, harmless: str = "") -> None:
        """`harmless` names those that have no effect on the dynamics, or that are read elsewhere."""
        allowed = self._read | set(harmless.split())
        for layer in self.layers:
            for name in layer.attributes:
                if name not in allowed:
                    self._refuse_in(layer, name, "is not supported")

    def _having(self, name: str) -> list[Element]:
        self._read.add(name)
        return [layer for layer in self.layers if name in layer.attributes]

    def _refuse_in(self, layer: Element, name: str, reason: str) -> None:
        """Once for an attribute: what follows from the value that stands in for it is no fault of the file's."""
        if name not in self._refused:
            self._refused.add(name)
            value = layer.attributes[name][:LONGEST_QUOTE]
            keyword = value if "; use " in reason else None  # each unsupported keyword gets a line of its own
            layer.refuse(f'{name[:LONGEST_QUOTE]}="{value}" {reason}', (name, reason, keyword))


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


class Defaults:
    """The file's default classes. Each is a list of layers, its ancestors' and then its own."""

    # The tags of the layers that apply to an element. All kinds of actuator share one default.
    _APPLYING: dict[str, tuple[str, ...]] = {  # noqa: RUF012
        **{tag: (tag,) for tag in ("joint", "geom", "site")},
        **dict.fromkeys(("fixed", "spatial"), ("tendon",)),
        **dict.fromkeys(ACTUATORS, ACTUATORS),
    }
    _KINDS = ("joint", "geom", "site", "tendon", *ACTUATORS)
    # These apply only to elements that are either harmless or refused where they stand.
    _UNUSED = ("camera", "light", "material", "texture", "mesh", "pair", "equality")
    _MOST_LAYERS = 256

    def __init__(self, sections: Sequence[Element]) -> None:
        self._classes: dict[str, list[Element]] = {"main": []}
        for section in sections:
            if section.attributes.get("class", "main") != "main":
                section.refuse('the outermost class must be "main"')
            self._add(section, "main", self._classes["main"])

    def _add(self, section: Element, name: str, inherited: list[Element]) -> None:
        Attributes(section).finish("class")
        section.allow_children("default", *self._KINDS, *self._UNUSED)
        layers = inherited + section.all(*self._KINDS)
        if len(layers) > self._MOST_LAYERS:
            section.refuse(f"a class may have or inherit {self._MOST_LAYERS} elements")
        layers = self._classes[name] = layers[: self._MOST_LAYERS]
        for child in section.all("default"):
            if child.attributes.get("class", "main") in self._classes:
                child.refuse("it needs a class name of its own")
            else:
                self._add(child, child.attributes["class"], layers)

    def class_of(self, element: Element, attribute: str, otherwise: str) -> str:
        if (name := element.attributes.get(attribute, otherwise)) in self._classes:
            return name
        Attributes(element).refuse(attribute, "names no default class")
        return otherwise

    def of(self, element: Element, enclosing_class: str = "main") -> Attributes:
        layers = self._classes[self.class_of(element, "class", enclosing_class)]
        return Attributes(*(layer for layer in layers if layer.tag in self._APPLYING[element.tag]), element)
