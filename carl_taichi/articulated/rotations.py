"""Rotations, on numbers or on a kernel's terms. A quaternion is (w, x, y, z), as in MuJoCo."""

from typing import Any

import numpy as np

from carl_taichi.articulated.attributes import Array
from carl_taichi.articulated.terms import arctangent, cosine_and_sine, cross, length, sign

NO_TURN = np.array([1.0, 0.0, 0.0, 0.0])


def rotation_about(axis: Array, angle: Any) -> Array:
    """Rodrigues' formula, arranged so that an entry that does not depend on the angle comes out a plain number."""
    along, (cosine, sine) = np.outer(axis, axis), cosine_and_sine(angle)
    return along + (np.eye(3) - along) * cosine + np.cross(axis, -np.eye(3)) * sine


def normalized(quaternion: Array) -> Array:
    return quaternion * (1.0 / length(quaternion))


def inverse(quaternion: Array) -> Array:
    return quaternion * np.array([1.0, -1.0, -1.0, -1.0])


def product(a: Array, b: Array) -> Array:
    return np.array([a[0] * b[0] - a[1:] @ b[1:], *(b[1:] * a[0] + a[1:] * b[0] + cross(a[1:], b[1:]))])


def matrix_of(quaternion: Array) -> Array:
    w, x, y, z = quaternion
    halves = [
        [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
    ]
    return 2.0 * np.array(halves)


def quaternion_of(rotation_vector: Array) -> Array:
    angle = length(rotation_vector)
    cosine, sine = cosine_and_sine(0.5 * angle)
    return np.array([cosine, *(rotation_vector * (sine * (1.0 / angle)))])


def angle_and_axis(quaternion: Array) -> tuple[Any, Array]:
    """The shorter way round. With no turn, the axis is zero."""
    upright = quaternion * sign(quaternion[0])
    sine = length(upright[1:])
    return 2.0 * arctangent(sine, upright[0]), upright[1:] * (1.0 / sine)
