"""An element's attributes, over those of its defaults. One that nothing reads is refused, so none is ignored."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from carl_taichi.articulated.document import Element

Array = NDArray[Any]
LARGEST_NUMBER = 1e12


class Attributes:
    def __init__(self, *layers: Element) -> None:
        """A later layer overrides an earlier one."""
        self._layers, self._read = layers, set[str]()

    def __contains__(self, name: str) -> bool:
        return any(name in layer.attributes for layer in self._layers)

    def refuse(self, name: str, reason: str) -> NoReturn:
        """Names the place where the attribute is written, which may be among the defaults."""
        if name not in self:
            self._layers[-1].refuse(f"{name} {reason}")
        _refuse(self._having(name)[-1], name, reason)

    def text(self, name: str, default: str = "") -> str:
        return layers[-1].attributes[name] if (layers := self._having(name)) else default

    def choice(self, name: str, default: str, *others: str) -> str:
        if (value := self.text(name, default)) not in (default, *others):
            self.refuse(name, f"is not supported; use {' or '.join((default, *others))}")
        return value

    def numbers(self, name: str, default: Sequence[float], *, fewest: int | None = None) -> Array:
        """Where fewer may be given, the rest keep their defaults."""
        values, most = np.array(default, float), len(default)
        for layer in self._having(name):
            given = [_number(word) for word in layer.attributes[name].split(maxsplit=most)]
            if not (fewest or most) <= len(given) <= most or not all(abs(each) <= LARGEST_NUMBER for each in given):
                count = "one number" if most == 1 else f"{f'{fewest} to ' if fewest else ''}{most} numbers"
                _refuse(layer, name, f"must be {count}, finite and within {LARGEST_NUMBER:.0e}")
            values[: len(given)] = given
        return values

    def number(self, name: str, default: float, low: float = -math.inf, high: float = math.inf) -> float:
        if not low <= (value := float(self.numbers(name, [default])[0])) <= high:
            self.refuse(name, f"must be at least {low:g}" + (f" and at most {high:g}" if high < math.inf else ""))
        return value

    def whole(self, name: str, default: int, low: int = -(2**31), high: int = 2**32 - 1) -> int:
        if not (value := self.number(name, default, low, high)).is_integer():
            self.refuse(name, "must be a whole number")
        return int(value)

    def direction(self, name: str, values: Array) -> Array:
        if (length := np.linalg.norm(values)) < 1e-10:
            self.refuse(name, "must not be of length zero")
        return values / length

    def require(self, **defaults: float | Sequence[float]) -> None:
        """For features that we lack, and that these values switch off."""
        for name, default in defaults.items():
            off = np.atleast_1d(default).tolist()
            if self.numbers(name, off).tolist() != off:
                self.refuse(name, f"is not supported; leave it at {' '.join(f'{each:g}' for each in off)}")

    def finish(self, harmless: str = "") -> None:
        """`harmless` names those that have no effect on the dynamics."""
        allowed = self._read | set(harmless.split())
        for layer in self._layers:
            for name in layer.attributes:
                if name not in allowed:
                    _refuse(layer, name, "is not supported")

    def _having(self, name: str) -> list[Element]:
        self._read.add(name)
        return [layer for layer in self._layers if name in layer.attributes]


def _refuse(element: Element, name: str, reason: str) -> NoReturn:
    element.refuse(f'{name[:60]}="{element.attributes[name][:60]}" {reason}')


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


class Defaults:
    """The file's default classes. Each has one merged element's worth of layers for a joint, a geom and a motor."""

    _KINDS = ("joint", "geom", "motor")
    # These apply only to elements that are either harmless or refused where they stand.
    _UNUSED = ("site", "camera", "light", "material", "texture", "mesh", "pair", "equality", "tendon")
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
        layers = self._classes[name] = inherited + [child for child in section.children if child.tag in self._KINDS]
        if len(layers) > self._MOST_LAYERS:
            section.refuse(f"a class may have or inherit {self._MOST_LAYERS} elements")
        for child in section.all("default"):
            if child.attributes.get("class", "main") in self._classes:
                child.refuse("it needs a class name of its own")
            self._add(child, child.attributes["class"], layers)

    def chosen(self, element: Element, attribute: str, otherwise: str) -> str:
        if (name := element.attributes.get(attribute, otherwise)) not in self._classes:
            _refuse(element, attribute, "names no default class")
        return name

    def of(self, element: Element, enclosing_class: str = "main") -> Attributes:
        element.allow_children()
        layers = self._classes[self.chosen(element, "class", enclosing_class)]
        return Attributes(*(layer for layer in layers if layer.tag == element.tag), element)
