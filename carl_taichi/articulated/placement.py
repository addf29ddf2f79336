"""MJCF's ways of giving a position and an orientation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from carl_taichi.articulated.attributes import Array, Attributes

ORIENTATIONS = ("quat", "axisangle", "euler", "xyaxes", "zaxis")
X, Y, Z = np.eye(3)


@dataclass(frozen=True)
class Angles:
    """The file's conventions."""

    radians_per_unit: float
    euler_sequence: str


@dataclass(frozen=True, eq=False)
class Frame:
    origin: Array
    rotation: Array

    def point(self, local: Array) -> Array:
        return self.origin + self.rotation @ local

    def child(self, attributes: Attributes, angles: Angles) -> "Frame":
        position = attributes.numbers("pos", (0, 0, 0))
        return Frame(self.point(position), self.rotation @ orientation(attributes, angles))


def rotation_about(axis: Array, cosine: Any, sine: Any) -> Array:
    """Rodrigues' formula, arranged so that an entry that does not depend on the angle comes out a plain number."""
    along = np.outer(axis, axis)
    return along + (np.eye(3) - along) * cosine + np.cross(axis, -np.eye(3)) * sine


def _turn(axis: Array, angle: float) -> Array:
    return rotation_about(axis, math.cos(angle), math.sin(angle))


def orientation(attributes: Attributes, angles: Angles) -> Array:
    name, *others = [name for name in ORIENTATIONS if name in attributes] or ["quat"]
    if others:
        attributes.refuse(others[0], f"cannot go with {name}, here or in the defaults")
    if name == "quat":
        w, *vector = attributes.direction(name, attributes.numbers(name, (1, 0, 0, 0)))
        sine = math.hypot(*vector)
        return _turn(np.array(vector) / sine, 2 * math.atan2(sine, w)) if sine else np.eye(3)
    if name == "axisangle":
        values = attributes.numbers(name, (0, 0, 1, 0))
        return _turn(attributes.direction(name, values[:3]), values[3] * angles.radians_per_unit)
    if name == "euler":
        rotation = np.eye(3)
        for letter, angle in zip(angles.euler_sequence, attributes.numbers(name, (0, 0, 0)), strict=True):
            turn = _turn(np.eye(3)["xyz".index(letter.lower())], angle * angles.radians_per_unit)
            rotation = rotation @ turn if letter.islower() else turn @ rotation  # capitals are fixed axes
        return rotation
    if name == "xyaxes":
        x, y = attributes.numbers(name, (1, 0, 0, 0, 1, 0)).reshape(2, 3)
        x = attributes.direction(name, x)
        y = attributes.direction(name, y - (x @ y) * x)
        return np.column_stack([x, y, np.cross(x, y)])
    z = attributes.direction(name, attributes.numbers(name, (0, 0, 1)))
    sine = math.hypot(z[0], z[1])
    return _turn(np.cross(Z, z) / sine if sine > 1e-10 else X, math.atan2(sine, z[2]))
