"""The closest points of a box and a triangle, in the box's axes, without the iteration of GJK and EPA.

Apart, they meet either where the box's nearest corner lies over the triangle, or on one of the triangle's
edges. In overlap, SAT gives the normal and the depth; the triangle is then slid out along that normal, and
the same search finds the point. That also gives a sound point where faces or edges are parallel.
"""

from carl_taichi.collide.sat import best_triangle_axis, one_of_three, triangle_separation
from carl_taichi.collide.sphere import is_over_triangle
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import FAR, basis, clamp, dot, norm, sign, squared
from carl_taichi.runtime.tracing import Vec, bind, func, traced

NEARLY_TOUCHING = 0.1  # uu; across a smaller gap, two closest points give a normal that is mostly rounding
SLID_APART = 1.0  # uu
ON_FACE = 3  # in place of an edge's number
NO_AXIS = 15  # the shapes are apart
# Marks along an edge: 0 to 5 are where it crosses the planes of the box's faces.
EDGE_START, EDGE_END = 6, 7


@traced
def _pack(axis: int, edge: int, low_mark: int, high_mark: int) -> int:
    return axis | edge << 4 | low_mark << 6 | high_mark << 9


@traced
def _unpack(feature: int) -> tuple[int, int, int, int]:
    return feature & 15, feature >> 4 & 3, feature >> 6 & 7, feature >> 9


@traced
def _facing_corner(half_size: Vec, a: Vec, face_normal: Vec) -> Vec:
    return bind(half_size * sign(face_normal * sign(dot(face_normal, a))))


@func
def _mark(mark: int, half_size: Vec, start: Vec, along: Vec) -> tuple[float, float]:
    """A mark's share of the way along an edge, and the slope there of the squared distance to the box."""
    share = float(mark == EDGE_END)
    if mark < EDGE_START:
        across = basis(mark >> 1)
        rate = dot(across, along)
        if abs(rate) > 1e-6:
            share = dot(across, half_size * float(2 * (mark & 1) - 1) - start) / rate
    point = start + share * along
    return share, dot(along, point - clamp(point, -half_size, half_size))


@traced
def _at_zero_slope(low: float, low_slope: float, high: float, high_slope: float) -> float:
    """The slope is linear between two neighbouring marks, so this is exact."""
    return low + (high - low) * clamp(-low_slope / ti.max(high_slope - low_slope, 1e-9), 0.0, 1.0)


@func
def _search_edge(half_size: Vec, start: Vec, along: Vec) -> tuple[int, int, Vec]:
    """The point of an edge that is nearest to the box, and the marks on either side of it."""
    low_mark, low, low_slope = EDGE_START, 0.0, 0.0
    high_mark, high, high_slope = EDGE_END, 1.0, 0.0
    for count in range(EDGE_END + 1):
        mark = EDGE_END - count
        share, slope = _mark(mark, half_size, start, along)
        between = low < share < high
        if mark == EDGE_START or (between and slope < 0.0):
            low_mark, low, low_slope = mark, share, slope
        elif mark == EDGE_END or between:
            high_mark, high, high_slope = mark, share, slope
    return low_mark, high_mark, start + along * _at_zero_slope(low, low_slope, high, high_slope)


@func
def find_box_triangle(
    half_size: Vec, a: Vec, b: Vec, c: Vec, face_normal: Vec, within: float
) -> tuple[int, Vec, Vec, float]:
    """The features that meet, the point on the box, the normal and the signed distance.

    A distance of `within` or more means no contact, and is only a lower bound.
    """
    axis, normal, distance = best_triangle_axis(half_size, a, b, c, face_normal, within)
    edge, low_mark, high_mark = ON_FACE, 0, 0
    on_box = a
    if distance < within:
        if distance < NEARLY_TOUCHING:
            slide = normal * (distance - SLID_APART)
            a, b, c = a + slide, b + slide, c + slide
        else:
            axis = NO_AXIS
        on_box = _facing_corner(half_size, a, face_normal)
        offset = face_normal * dot(face_normal, on_box - a)
        clears_plane = dot(offset, a) < 0.0
        if not (clears_plane and is_over_triangle(a - on_box, b - on_box, c - on_box, face_normal)):
            nearest = FAR
            for candidate in range(3):
                start = one_of_three(candidate, a, b, c)
                low, high, point = _search_edge(half_size, start, one_of_three(candidate, b, c, a) - start)
                facing = clamp(point, -half_size, half_size)
                if squared(facing - point) < nearest:
                    nearest, on_box, offset = squared(facing - point), facing, facing - point
                    edge, low_mark, high_mark = candidate, low, high
        if axis == NO_AXIS:
            distance = norm(offset)
            normal = offset / distance
    return _pack(axis, edge, low_mark, high_mark), on_box, normal, distance


@func
def rebuild_box_triangle(
    feature: int, half_size: Vec, a: Vec, b: Vec, c: Vec, face_normal: Vec
) -> tuple[Vec, Vec, float]:
    """What `find_box_triangle` gave for these features, without its loops."""
    axis, edge, low_mark, high_mark = _unpack(feature)
    normal, distance = triangle_separation(axis % NO_AXIS, half_size, a, b, c, face_normal)
    slide = normal * ((distance - SLID_APART) * float(axis != NO_AXIS))
    on_box = _facing_corner(half_size, a + slide, face_normal)
    offset = face_normal * dot(face_normal, on_box - a)
    if edge != ON_FACE:
        start = one_of_three(edge, a, b, c) + slide
        along = one_of_three(edge, b - a, c - b, a - c)
        low, low_slope = _mark(low_mark, half_size, start, along)
        high, high_slope = _mark(high_mark, half_size, start, along)
        point = start + along * _at_zero_slope(low, low_slope, high, high_slope)
        on_box = clamp(point, -half_size, half_size)
        offset = on_box - point
    if axis == NO_AXIS:
        distance = norm(offset)
        normal = offset / distance
    return on_box, normal, distance
