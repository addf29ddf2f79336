"""The separating axis test, for a box against a triangle and against another box.

The first box is centred on the origin, with the coordinate axes for its own. Each axis gives a normal, which
points toward that box, and a separation, which is negative in overlap. The greatest separation decides.
"""

from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import FAR, Axes, basis, cross, dot, sign, squared, unit, vec
from carl_taichi.runtime.tracing import Vec, bind, func, on_cpu, traced

TRIANGLE_AXES = 16  # its normal, the box's three faces, nine pairs of edges, and three zeros that fill out the SIMD
AXIS_BITS, LOWEST_KEY = TRIANGLE_AXES - 1, -(1 << 31)  # a key's last bits hold the axis, so that one `max` finds both
BOX_AXES = 15  # the first box's faces, the second's, and nine pairs of edges
FIRST_EDGE_AXIS = 6
PARALLEL_SQUARED = 1e-8  # two edges whose squared sine is less than this give no axis
EDGE_HANDICAP = 1.05  # between boxes a face wins a near tie, as it gives more points


@traced
def one_of_three(which: int, first: Vec, second: Vec, third: Vec) -> Vec:
    return ti.select(which == 0, first, ti.select(which == 1, second, third))


@func
def triangle_separation(axis: int, half_size: Vec, a: Vec, b: Vec, c: Vec, face_normal: Vec) -> tuple[Vec, float]:
    """With no branch, so that it runs in SIMD over the axes."""
    pair = ti.max(axis - 4, 0)
    box_edge = ti.raw_div(pair, 3)
    across_edges = cross(basis(box_edge), unit(one_of_three(pair - 3 * box_edge, b - a, c - b, a - c)))
    direction = ti.select(axis >= 4, across_edges, ti.select(axis == 0, face_normal, basis(axis - 1)))
    normal = unit(direction)
    heights = vec(dot(normal, a), dot(normal, b), dot(normal, c))
    below, above = -ti.max(heights.x, heights.y, heights.z), ti.min(heights.x, heights.y, heights.z)
    separation = ti.max(below, above) - dot(half_size, abs(normal))
    return normal * sign(below - above), ti.select(squared(direction) > PARALLEL_SQUARED, separation, -FAR)


@traced
def _sort_key(value: float) -> int:
    """An integer that sorts as the value does."""
    bits = bind(ti.bit_cast(ti.cast(value, ti.f32), ti.i32))
    return bits ^ bits >> 31 & ~LOWEST_KEY


@func
def best_triangle_axis(
    half_size: Vec, a: Vec, b: Vec, c: Vec, face_normal: Vec, enough: float
) -> tuple[int, Vec, float]:
    """The axis of greatest separation, or the first whose separation is `enough`."""
    best = LOWEST_KEY
    for axis in range(TRIANGLE_AXES):
        separation = triangle_separation(axis, half_size, a, b, c, face_normal)[1]
        key = _sort_key(ti.select(separation < enough, separation, enough))
        best = ti.max(best, key & ~AXIS_BITS | AXIS_BITS - axis)
        if ti.static(not on_cpu()):  # which tests them all at once
            if separation >= enough:
                break
    best_axis = ~best & AXIS_BITS
    normal, separation = triangle_separation(best_axis, half_size, a, b, c, face_normal)
    return best_axis, normal, separation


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
