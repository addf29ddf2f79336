"""MJCF's ways of giving a position and an orientation."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from carl_taichi.articulated.attributes import Array, Attributes
from carl_taichi.articulated.rotations import NO_TURN, matrix_of, product, quaternion_of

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
    quaternion: Array

    @cached_property
    def rotation(self) -> Array:
        return matrix_of(self.quaternion)

    def point(self, local: Array) -> Array:
        return self.origin + self.rotation @ local

    def placed(self, position: Array, quaternion: Array) -> "Frame":
        return Frame(self.point(position), product(self.quaternion, quaternion))

    def child(self, attributes: Attributes, angles: Angles) -> "Frame":
        return self.placed(attributes.numbers("pos", (0, 0, 0)), _orientation(attributes, angles))


WORLD_FRAME = Frame(np.zeros(3), NO_TURN)


def turning_z_to(direction: Array) -> Array:
    sine = math.hypot(direction[0], direction[1])
    return quaternion_of((np.cross(Z, direction) / sine if sine > 1e-10 else X) * math.atan2(sine, direction[2]))


def _orientation(attributes: Attributes, angles: Angles) -> Array:
    name, *others = [name for name in ORIENTATIONS if name in attributes] or ["quat"]
    for other in others:
        attributes.refuse(other, f"cannot go with {name}, here or in the defaults")
    if name == "quat":
        return attributes.direction(name, attributes.numbers(name, (1, 0, 0, 0)))
    if name == "axisangle":
        values = attributes.numbers(name, (0, 0, 1, 0))
        return quaternion_of(attributes.direction(name, values[:3]) * values[3] * angles.radians_per_unit)
    if name == "euler":
        total = NO_TURN
        for letter, angle in zip(angles.euler_sequence, attributes.numbers(name, (0, 0, 0)), strict=True):
            turn = quaternion_of(np.eye(3)["xyz".index(letter.lower())] * angle * angles.radians_per_unit)
            total = product(total, turn) if letter.islower() else product(turn, total)  # capitals are fixed axes
        return total
    if name == "xyaxes":
        x, y = attributes.numbers(name, (1, 0, 0, 0, 1, 0)).reshape(2, 3)
        x = attributes.direction(name, x)
        tilt = turning_z_to(attributes.direction(name, np.cross(x, y)))
        along_x, along_y, _ = x @ matrix_of(tilt)
        total = product(tilt, quaternion_of(Z * math.atan2(along_y, along_x)))
        return total * np.sign(total[np.abs(total).argmax()])  # MuJoCo's sign, which shows in a free joint's qpos
    return turning_z_to(attributes.direction(name, attributes.numbers(name, (0, 0, 1))))
