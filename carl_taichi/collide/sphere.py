"""Closest points to a sphere's centre."""

from carl_taichi.runtime.linalg import TINY_SQUARED, basis, clamp, cross, dot, largest_axis, least, norm, sign, squared
from carl_taichi.runtime.tracing import Vec, bind, func, traced


@traced
def closest_on_segment(start: Vec, end: Vec) -> Vec:
    """The point of a segment that is nearest to the origin."""
    start = bind(start)
    along = bind(end - start)
    return bind(start + along * clamp(-dot(start, along) / (squared(along) + TINY_SQUARED), 0.0, 1.0))


@traced
def is_over_triangle(a: Vec, b: Vec, c: Vec, normal: Vec) -> bool:
    """Whether the origin, moved along the normal, lands inside the triangle."""
    inside = [dot(cross(start, end - start), normal) >= 0.0 for start, end in ((a, b), (b, c), (c, a))]
    return inside[0] & inside[1] & inside[2]


@func
def closest_on_triangle(a: Vec, b: Vec, c: Vec, normal: Vec) -> Vec:
    """The point of a triangle that is nearest to the origin."""
    closest = normal * dot(normal, a)
    if not is_over_triangle(a, b, c, normal):
        closest = closest_on_segment(a, b)
        on_bc, on_ca = closest_on_segment(b, c), closest_on_segment(c, a)
        if squared(on_bc) < squared(closest):
            closest = on_bc
        if squared(on_ca) < squared(closest):
            closest = on_ca
    return closest


@func
def box_to_point(half_size: Vec, point: Vec) -> tuple[Vec, float]:
    """The outward direction and the signed distance from a box at the origin to a point."""
    offset = point - clamp(point, -half_size, half_size)
    distance = norm(offset)
    outward = offset / distance
    clearance = half_size - abs(point)
    if least(clearance) >= 0.0:  # inside: leave by the nearest face
        outward = basis(largest_axis(-clearance)) * sign(point)
        distance = -least(clearance)
    return outward, distance
