"""Rays against a sphere, a box and a triangle. A ray that misses has the distance FAR."""

from carl_taichi.core.backend import ti
from carl_taichi.core.linalg import FAR, basis, dot, largest_axis, least, sign, squared
from carl_taichi.core.tracing import Vec, func

EDGE_TOLERANCE = 1e-4  # in barycentric coordinates, so that no ray slips between two triangles
GRAZING = 1e-6  # a direction's component that is too small to divide by


@func
def ray_to_sphere(origin: Vec, direction: Vec, radius: float) -> float:
    """The sphere is centred on zero. A ray that starts inside misses."""
    closest = -dot(origin, direction)
    half_chord_squared = radius * radius - squared(origin + closest * direction)
    distance = FAR
    if half_chord_squared > GRAZING and closest > 0.0 and squared(origin) >= radius * radius:
        distance = closest - ti.sqrt(half_chord_squared)
    return distance


@func
def ray_to_box(origin: Vec, direction: Vec, half_size: Vec) -> tuple[float, Vec]:
    """The distance and the face's normal, in the box's axes. A ray that starts inside misses."""
    heading = sign(direction)
    slowness = heading / ti.max(abs(direction), GRAZING)
    entries = (-heading * half_size - origin) * slowness
    exits = (heading * half_size - origin) * slowness
    face = basis(largest_axis(entries))
    distance = dot(entries, face)
    if distance < 0.0 or distance > least(exits):
        distance = FAR
    return distance, -heading * face


@func
def drop_to_plane(origin: Vec, point: Vec, normal: Vec) -> float:
    """For a ray that runs down the z axis, as a wheel's does in its car's axes. Both sides count."""
    distance = dot(normal, origin - point) / ti.select(abs(normal.z) > GRAZING, normal.z, FAR)
    return ti.select((abs(normal.z) > GRAZING) & (distance > 0.0), distance, FAR)


@func
def drop_meets_triangle(origin: Vec, a: Vec, b: Vec, c: Vec) -> bool:
    """Whether the line through `origin` along z passes through the triangle."""
    ab, ac, offset = b - a, c - a, origin - a
    area = ab.x * ac.y - ab.y * ac.x
    toward_b = (offset.x * ac.y - offset.y * ac.x) * sign(area)
    toward_c = (ab.x * offset.y - ab.y * offset.x) * sign(area)
    return ti.min(toward_b, toward_c, abs(area) - toward_b - toward_c) >= -EDGE_TOLERANCE * abs(area)
