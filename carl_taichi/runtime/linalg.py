"""Vector maths for kernels, with gradients that stay finite at zero.

Most are `traced` rather than `func`: Taichi re-parses a `ti.func` at every call site, on every start.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Static, Vec, bind, components, func, matrix, traced

TINY_SQUARED = 1e-20  # floor under a squared length, so that neither it nor its gradient divides by zero
FAR = 1e30  # beyond any distance in a search for the least


@traced
def vec(*parts: Any) -> Vec:
    return matrix([float(part) if isinstance(part, int) else part for part in parts], float)


@traced
def zero() -> Vec:
    return vec(0, 0, 0)


@traced
def basis(axis: int) -> Vec:
    """The unit vector along axis 0, 1 or 2. It stands in for a run-time index, which gradients cannot pass."""
    axis = bind(axis)
    return vec(*(ti.cast(axis == each, float) for each in range(3)))


@traced
def largest_axis(vector: Vec) -> int:
    x, y, z = components(vector)
    return ti.select(y > x, ti.select(y > z, 1, 2), ti.select(x > z, 0, 2))


@traced
def least(vector: Vec) -> float:
    return ti.min(*components(vector))


@traced
def dot(a: Vec, b: Vec) -> float:
    first, *others = components(a * b)
    return sum(others, first)


@traced
def cross(a: Vec, b: Vec) -> Vec:
    (ax, ay, az), (bx, by, bz) = components(a), components(b)
    return vec(ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)


@traced
def squared(vector: Vec) -> float:
    vector = bind(vector)
    return dot(vector, vector)


@traced
def norm(vector: Vec) -> float:
    return ti.sqrt(ti.max(squared(vector), TINY_SQUARED))


@traced
def unit(vector: Vec) -> Vec:
    """The direction of a vector, and zero for a zero vector."""
    vector = bind(vector)
    return vector * (1.0 / norm(vector))


@func
def limited(vector: Vec, length: float) -> Vec:
    """With a branch, since a limit is seldom reached, and all that follows would wait for the root."""
    scale = 1.0
    if squared(vector) > length * length:
        scale = length / norm(vector)
    return vector * scale


@traced
def renormalized(vector: Vec) -> Vec:
    """`unit` for a vector whose length is 1 but for rounding: a step of Newton's method, with no root."""
    vector = bind(vector)
    return vector * (1.5 - 0.5 * squared(vector))


@traced
def sine_and_cosine(squared_angle: float) -> tuple[float, float]:
    """The sine over the angle, and the cosine. The series are exact to 1e-9 up to 0.55 rad, and smooth at zero."""
    s = bind(squared_angle)
    return (
        bind(1.0 + s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880))))),
        bind(1.0 + s * (-1 / 2 + s * (1 / 24 + s * (-1 / 720 + s * (1 / 40320))))),
    )


@traced
def clamp(value: Any, low: Any, high: Any) -> Any:
    """In this order of operands, a value on a bound keeps its gradient."""
    return ti.max(low, ti.min(high, value))


@traced
def sign(value: Any) -> Any:
    """+1 or -1, by component; zero counts as positive."""
    return ti.select(value >= 0.0, 1.0, -1.0)


@traced
def is_finite(value: float) -> bool:
    """Looks at the exponent's bits, since fast maths folds comparisons with NaN away."""
    return (ti.bit_cast(ti.cast(value, ti.f32), ti.i32) & 0x7F800000) != 0x7F800000


@traced
def curve(points: Sequence[tuple[float, float]], x: float) -> float:
    """A piecewise linear function through (x, y) points, constant beyond its ends."""
    x = bind(x)
    y = float(points[-1][1])
    for (x0, y0), (x1, y1) in pairwise(points):
        y = y + (y1 - y0) / (x1 - x0) * (clamp(x, float(x0), float(x1)) - x1)
    return y


class Axes(Static):
    """A body's forward, right and up directions: the rotation from its own axes to the world's."""

    def __init__(self, forward: Vec, right: Vec, up: Vec) -> None:
        self.forward, self.right, self.up = bind(forward), bind(right), bind(up)

    @traced
    def to_world(self, local: Vec) -> Vec:
        x, y, z = components(local)
        return self.forward * x + self.right * y + self.up * z

    @traced
    def to_local(self, world: Vec) -> Vec:
        world = bind(world)
        return vec(dot(self.forward, world), dot(self.right, world), dot(self.up, world))

    @traced
    def extent(self, half_size: Vec) -> Vec:
        """Half the size of the world-aligned box round a box with these axes."""
        x, y, z = components(half_size)
        return abs(self.forward) * x + abs(self.right) * y + abs(self.up) * z


@traced
def axes_of(quaternion: Vec) -> Axes:
    x, y, z, w = components(quaternion)
    return Axes(
        vec(1.0 - 2.0 * (y * y + z * z), 2.0 * (x * y + z * w), 2.0 * (x * z - y * w)),
        vec(2.0 * (x * y - z * w), 1.0 - 2.0 * (x * x + z * z), 2.0 * (y * z + x * w)),
        vec(2.0 * (x * z + y * w), 2.0 * (y * z - x * w), 1.0 - 2.0 * (x * x + y * y)),
    )


@traced
def turned(quaternion: Vec, rotation: Vec) -> Vec:
    """A quaternion (x, y, z, w) after a rotation vector of up to an eighth of a turn, in world axes."""
    half = bind(0.5 * rotation)
    sine_over_angle, d = sine_and_cosine(squared(half))
    a, b, c = components(half * sine_over_angle)
    x, y, z, w = components(quaternion)
    return vec(
        d * x + a * w + b * z - c * y,
        d * y + b * w + c * x - a * z,
        d * z + c * w + a * y - b * x,
        d * w - a * x - b * y - c * z,
    )
