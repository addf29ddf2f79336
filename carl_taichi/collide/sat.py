"""The separating axis test, for a box against a triangle and against another box.

The first box is centred on the origin, with the coordinate axes for its own. Each axis gives a normal, which
points toward that box, and a separation, which is negative in overlap. The greatest separation decides.
"""

from carl_taichi.core.backend import ti
from carl_taichi.core.linalg import FAR, Axes, basis, cross, dot, sign, squared, unit, vec
from carl_taichi.core.tracing import Vec, func, traced

TRIANGLE_AXES = 13  # its normal, the box's three faces, and nine pairs of edges
BOX_AXES = 15  # the first box's faces, the second's, and nine pairs of edges
FIRST_EDGE_AXIS = 6
PARALLEL_SQUARED = 1e-8  # two edges whose squared sine is less than this give no axis
EDGE_HANDICAP = 1.05  # between boxes a face wins a near tie, as it gives more points


@traced
def one_of_three(which: int, first: Vec, second: Vec, third: Vec) -> Vec:
    return ti.select(which == 0, first, ti.select(which == 1, second, third))


@func
def triangle_separation(axis: int, half_size: Vec, a: Vec, b: Vec, c: Vec, face_normal: Vec) -> tuple[Vec, float]:
    direction = face_normal
    if axis >= 4:
        direction = cross(basis((axis - 4) // 3), unit(one_of_three((axis - 4) % 3, b - a, c - b, a - c)))
    elif axis >= 1:
        direction = basis(axis - 1)
    normal, separation = unit(direction), -FAR
    if squared(direction) > PARALLEL_SQUARED:
        heights = vec(dot(normal, a), dot(normal, b), dot(normal, c))
        below, above = -ti.max(heights.x, heights.y, heights.z), ti.min(heights.x, heights.y, heights.z)
        separation = ti.max(below, above) - dot(half_size, abs(normal))
        normal *= sign(below - above)
    return normal, separation


@func
def best_triangle_axis(
    half_size: Vec, a: Vec, b: Vec, c: Vec, face_normal: Vec, enough: float
) -> tuple[int, Vec, float]:
    """The axis of greatest separation, or the first whose separation is `enough`."""
    best_axis, best_normal, best = 0, face_normal, -FAR
    for axis in range(TRIANGLE_AXES):
        normal, separation = triangle_separation(axis, half_size, a, b, c, face_normal)
        if separation > best:
            best_axis, best_normal, best = axis, normal, separation
        if best >= enough:
            break
    return best_axis, best_normal, best


@func
def box_separation(axis: int, half_size: Vec, centre: Vec, axes: Axes, other_half_size: Vec) -> tuple[Vec, float]:
    """The second box has the given centre, axes and half-size."""
    direction = axes.to_world(basis(axis % 3))
    if axis < 3:
        direction = basis(axis)
    elif axis >= FIRST_EDGE_AXIS:
        direction = cross(basis((axis - FIRST_EDGE_AXIS) // 3), direction)
    normal, separation = unit(direction), -FAR
    if squared(direction) > PARALLEL_SQUARED:
        apart = dot(normal, centre)
        separation = abs(apart) - dot(half_size, abs(normal)) - dot(other_half_size, abs(axes.to_local(normal)))
        normal *= -sign(apart)
    return normal, separation


@func
def best_box_axis(half_size: Vec, centre: Vec, axes: Axes, other_half_size: Vec) -> tuple[int, Vec, float]:
    """The axis of least penetration, or the first that separates the boxes."""
    best_axis, best_normal, best = 0, centre, -FAR
    for axis in range(BOX_AXES):
        normal, separation = box_separation(axis, half_size, centre, axes, other_half_size)
        if separation * (EDGE_HANDICAP if axis >= FIRST_EDGE_AXIS else 1.0) > best:
            best_axis, best_normal, best = axis, normal, separation
        if best > 0.0:
            break
    return best_axis, best_normal, best
