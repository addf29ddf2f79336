"""Rays against a sphere, a box and a triangle. A ray that misses has the distance FAR."""

from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import (
    FAR,
    TINY_SQUARED,
    basis,
    clamp,
    dot,
    largest_axis,
    least,
    norm,
    sign,
    squared,
    unit,
    vec,
)
from carl_taichi.runtime.tracing import Vec, components, func, traced

EDGE_TOLERANCE = 1e-4  # in barycentric coordinates, so that no ray slips between two triangles
GRAZING = 1e-6  # a direction's component that is too small to divide by
CAST_TOLERANCE = 0.5  # uu
CAST_ROUNDING = 1e-4  # uu
CAST_ITERATIONS = 32
FAR_CORNER = 1e6  # uu; stands for a corner that the simplex does not have yet
POINT_STEP, POINT_CORNER = 1 / 16, (-32.0, -32.0, -60.0)  # uu


@func
def _nearest_on_side(kept: Vec, newest: Vec) -> tuple[Vec, Vec, Vec]:
    """A segment's nearest point to the origin, and the ends that are still needed to hold it."""
    along = newest - kept
    share = clamp(-dot(kept, along) / (squared(along) + TINY_SQUARED), 0.0, 1.0)
    return kept + share * along, ti.select(share < 1.0, kept, newest), ti.select(share > 0.0, newest, kept)


@traced
def _turns_left(a: Vec, b: Vec) -> bool:
    (ax, ay), (bx, by) = components(a), components(b)
    return ax * by > ay * bx


@func
def drop_to_sphere(origin: Vec, radius: float, length: float) -> tuple[float, Vec]:
    """The distance and the normal, for a ray that runs down the z axis at a sphere centred on zero.

    This is the GJK ray cast that the game uses, with its early stop. A grazing ray ends several uu short of the
    exact hit, which decides how hard a wheel pushes in a 50/50. All its points lie in the plane of the ray and the
    centre, so the simplex is a triangle at most. Like the game's, it is not moved along with the ray's end.
    """
    aside = norm(vec(origin.x, origin.y))
    distance, normal, toward = 0.0, vec(0, 0), vec(aside, origin.z + radius)
    first, second = vec(FAR_CORNER, 0), vec(FAR_CORNER, 0)
    for attempt in range(CAST_ITERATIONS):
        direction = unit(toward)
        newest = vec(aside, origin.z - distance) - radius * direction
        clearance = dot(direction, newest)
        is_new = ti.min(squared(newest - first), squared(newest - second)) > CAST_TOLERANCE**2
        if clearance > CAST_ROUNDING:
            distance, normal = distance + clearance / ti.max(direction.y, GRAZING), direction
        elif not is_new:
            break
        if attempt == 0:
            toward, first, second = newest, newest, newest
        elif is_new:
            a, b = first, second
            turn = _turns_left(a, b)
            if squared(a - b) > 0.0 and turn == _turns_left(b, newest) and turn == _turns_left(newest, a):
                break
            for side in range(2):
                nearest, one, other = _nearest_on_side(ti.select(side, a, b), newest)
                if squared(nearest) < squared(toward):
                    toward, first, second = nearest, one, other
        if distance > length or squared(toward) <= CAST_TOLERANCE**2:
            break
    across = normal.x / aside
    return distance if normal.y > 0.0 else FAR, vec(across * origin.x, across * origin.y, normal.y)


@traced
def pack_point(point: Vec) -> int:
    """A point near a wheel's ray, from its mount, in ten bits for each axis: detection hands on only integers."""
    x, y, z = components(ti.cast(clamp((point - vec(*POINT_CORNER)) / POINT_STEP + 0.5, 0.0, 1023.0), ti.i32))
    return x << 20 | y << 10 | z


@traced
def unpack_point(packed: int) -> Vec:
    steps = vec(*(ti.cast(packed >> shift & 1023, float) for shift in (20, 10, 0)))
    return vec(*POINT_CORNER) + POINT_STEP * steps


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
def drop_to_triangle(origin: Vec, normal: Vec, toward_b: Vec, toward_c: Vec, at_zero: Vec) -> float:
    """Likewise. `at_zero` has the height of the axes' origin over the triangle, and its barycentric coordinates."""
    distance = (at_zero.x + dot(normal, origin)) * ti.select(abs(normal.z) > GRAZING, 1.0 / normal.z, 0.0)
    share_b = at_zero.y + dot(toward_b, origin) - distance * toward_b.z
    share_c = at_zero.z + dot(toward_c, origin) - distance * toward_c.z
    is_inside = (share_b >= -EDGE_TOLERANCE) & (share_c >= -EDGE_TOLERANCE) & (share_b + share_c <= 1 + EDGE_TOLERANCE)
    return ti.select(is_inside & (distance > 0.0), distance, FAR)
