"""A prism on a regular polygon, against a triangle, a box and a ray. All is in the prism's axes, with z along it.

As for a box and a triangle, SAT gives the normal and the depth of an overlap. The other shape is then slid clear
along that normal, and one search for the closest points serves both cases.
"""

import math

from carl_taichi.collide.box_triangle import NEARLY_TOUCHING, SLID_APART
from carl_taichi.collide.raycast import GRAZING
from carl_taichi.collide.sat import PARALLEL_SQUARED, one_of_three
from carl_taichi.collide.sphere import closest_on_segment, closest_on_triangle
from carl_taichi.constants.snowday import HALF_HEIGHT, SIDES
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import FAR, Axes, basis, clamp, cross, dot, norm, sign, squared, unit, vec, zero
from carl_taichi.runtime.tracing import Static, Vec, bind, components, func, traced

FACE_PAIRS = SIDES // 2 + 1  # opposite sides, and last the two ends
APOTHEM_SHARE = math.cos(math.pi / SIDES)  # of the radius
BISECTIONS = 12


@traced
def _furthest_of(angles: list[float], x: float, y: float) -> tuple[float, float]:
    """The cosine and sine of the angle that points most nearly along (x, y). On a tie, it is the first."""
    best, cosine, sine = -FAR, 0.0, 0.0
    for angle in angles:
        reach = bind(x * math.cos(angle) + y * math.sin(angle))
        further = bind(reach > best)
        best, cosine, sine = (
            bind(ti.select(further, new, old))
            for new, old in ((reach, best), (math.cos(angle), cosine), (math.sin(angle), sine))
        )
    return cosine, sine


@traced
def closest_in_polygon(point: Vec, radius: float, sides: int, first_normal: float) -> Vec:
    """The nearest point of a regular polygon round the origin in the plane z = 0, symmetric in x and in y.

    `radius` is to a corner, and `first_normal` is the least angle from the x axis at which a side faces.
    """
    point, half_angle = bind(point), math.pi / sides
    x, y, _ = components(abs(point))
    normals = [angle for side in range(sides) if (angle := first_normal + 2 * half_angle * side) <= math.pi / 2]
    cosine, sine = _furthest_of(normals, x, y)
    half_side = bind(radius * math.sin(half_angle))
    out = bind(ti.min(x * cosine + y * sine, radius * math.cos(half_angle)))
    along = bind(clamp(y * cosine - x * sine, -half_side, half_side))
    return sign(point) * vec(out * cosine - along * sine, out * sine + along * cosine, 0)


@traced
def closest_in_prism(point: Vec, radius: float) -> Vec:
    point = bind(point)
    height = clamp(components(point)[2], -HALF_HEIGHT, HALF_HEIGHT)
    return closest_in_polygon(point, radius, SIDES, math.pi / SIDES) + vec(0, 0, height)


@traced
def furthest_corner(direction: Vec, radius: float) -> Vec:
    direction = bind(direction)
    x, y, _ = components(abs(direction))
    cosine, sine = _furthest_of([2 * math.pi / SIDES * corner for corner in range(SIDES // 4 + 1)], x, y)
    return sign(direction) * vec(radius * cosine, radius * sine, HALF_HEIGHT)


@func
def _face_normal(pair: int) -> Vec:
    angle = (2 * pair + 1) * (math.pi / SIDES)
    return ti.select(pair < FACE_PAIRS - 1, vec(ti.cos(angle), ti.sin(angle), 0), vec(0, 0, 1))


class Convex(Static):
    """What meets the prism. Its first three edges run in all the directions that its edges have."""

    face_pairs: int
    edges: int

    def face_normal(self, pair: int) -> Vec:
        raise NotImplementedError

    def edge(self, number: int) -> tuple[Vec, Vec]:
        """Its start, and the way to its end."""
        raise NotImplementedError

    def span(self, direction: Vec) -> tuple[float, float]:
        """The least and the greatest of its points' heights along a direction."""
        raise NotImplementedError

    def closest(self, point: Vec) -> Vec:
        raise NotImplementedError


class Triangle(Convex):
    face_pairs, edges = 1, 3

    def __init__(self, a: Vec, b: Vec, c: Vec, normal: Vec) -> None:
        self._corners, self._normal = (bind(a), bind(b), bind(c)), bind(normal)

    @traced
    def face_normal(self, pair: int) -> Vec:
        return self._normal

    @traced
    def edge(self, number: int) -> tuple[Vec, Vec]:
        a, b, c = self._corners
        return one_of_three(number, a, b, c), one_of_three(number, b - a, c - b, a - c)

    @traced
    def span(self, direction: Vec) -> tuple[float, float]:
        heights = [bind(dot(direction, corner)) for corner in self._corners]
        return ti.min(*heights), ti.max(*heights)

    @traced
    def closest(self, point: Vec) -> Vec:
        point, (a, b, c) = bind(point), self._corners
        return point + closest_on_triangle(a - point, b - point, c - point, self._normal)


class Cuboid(Convex):
    face_pairs, edges = 3, 12

    def __init__(self, centre: Vec, axes: Axes, half_size: Vec) -> None:
        self._centre, self._axes, self._half_size = bind(centre), axes, bind(half_size)

    @traced
    def face_normal(self, pair: int) -> Vec:
        return self._axes.to_world(basis(pair))

    @traced
    def edge(self, number: int) -> tuple[Vec, Vec]:
        along, sides = bind(basis(number % 3)), bind(number // 3)
        flipped = basis((number + 1) % 3) * (sides & 1) + basis((number + 2) % 3) * (sides >> 1)
        start = (2.0 * flipped - 1.0) * self._half_size
        return self._centre + self._axes.to_world(start), self._axes.to_world(2.0 * along * self._half_size)

    @traced
    def span(self, direction: Vec) -> tuple[float, float]:
        middle = bind(dot(direction, self._centre))
        reach = bind(dot(self._half_size, abs(self._axes.to_local(direction))))
        return middle - reach, middle + reach

    @traced
    def closest(self, point: Vec) -> Vec:
        local = clamp(self._axes.to_local(point - self._centre), -self._half_size, self._half_size)
        return self._centre + self._axes.to_world(local)


@func
def _best_axis(radius: float, other: Convex, enough: float) -> tuple[Vec, float]:
    """The normal of greatest separation, toward the prism, or the first whose separation is `enough`."""
    best_normal, best = zero(), -FAR
    for axis in range(other.face_pairs + 4 * FACE_PAIRS):
        direction, own = other.face_normal(axis), axis - other.face_pairs
        if own >= 0:
            direction = _face_normal(own % FACE_PAIRS)
            if own >= FACE_PAIRS:  # a side's edges run level, and those between the sides run along z
                _start, along = other.edge(own // FACE_PAIRS - 1)
                direction = cross(vec(-direction.y, direction.x, direction.z), unit(along))
        if squared(direction) > PARALLEL_SQUARED:
            normal = unit(direction)
            low, high = other.span(normal)
            separation = ti.max(low, -high) - dot(normal, furthest_corner(normal, radius))
            if separation > best:
                best_normal, best = normal * sign(-high - low), separation
        if best >= enough:
            break
    return best_normal, best


@func
def _search_edge(radius: float, start: Vec, along: Vec) -> tuple[Vec, Vec]:
    """The closest points of the prism and an edge, by bisection on the slope of their squared distance."""
    low, high, low_slope, high_slope, on_prism, on_edge = 0.0, 1.0, 0.0, 0.0, zero(), zero()
    for attempt in range(BISECTIONS + 3):
        share = 0.5 * (low + high)
        if attempt < 2:
            share = float(attempt)
        elif attempt == BISECTIONS + 2:  # the slope is linear by now
            share = low + (high - low) * clamp(-low_slope / ti.max(high_slope - low_slope, 1e-9), 0.0, 1.0)
        on_edge = start + share * along
        on_prism = closest_in_prism(on_edge, radius)
        slope = dot(along, on_edge - on_prism)
        if (attempt == 0 and slope >= 0.0) or (attempt == 1 and slope <= 0.0):
            break
        if slope < 0.0:
            low, low_slope = share, slope
        else:
            high, high_slope = share, slope
    return on_prism, on_edge


@func
def find_prism_on(radius: float, other: Convex, within: float) -> tuple[Vec, Vec, float]:
    """The point on the prism, the normal toward it and the signed distance, of which `within` or more is no contact."""
    normal, distance = _best_axis(radius, other, within)
    point = zero()
    if distance < within:
        overlaps = distance < NEARLY_TOUCHING
        slide, offset, nearest = normal * ((distance - SLID_APART) * float(overlaps)), zero(), FAR
        for candidate in range(2 * other.face_pairs + other.edges):
            on_prism, on_other = zero(), vec(1, 1, 1) * 1e6
            if candidate < 2 * other.face_pairs:
                on_prism = furthest_corner(other.face_normal(candidate >> 1) * (1 - 2 * (candidate & 1)), radius)
                on_other = other.closest(on_prism - slide) + slide
            else:
                start, along = other.edge(candidate - 2 * other.face_pairs)
                start += slide
                if norm(closest_on_segment(start, start + along)) < norm(vec(radius, HALF_HEIGHT)) + nearest:
                    on_prism, on_other = _search_edge(radius, start, along)
            if norm(on_prism - on_other) < nearest:
                point, offset, nearest = on_prism, on_prism - on_other, norm(on_prism - on_other)
        if not overlaps:
            normal, distance = offset / nearest, nearest
    return point, normal, distance


@func
def ray_to_prism(origin: Vec, direction: Vec, radius: float, margin: float) -> tuple[float, Vec]:
    """The distance and the normal, with each face moved out by `margin`. A ray that starts inside misses."""
    entry, leaving, normal = -FAR, FAR, zero()
    for pair in range(FACE_PAIRS):
        outward = _face_normal(pair)
        outward *= -sign(dot(outward, direction))
        depth = margin + (radius * APOTHEM_SHARE if pair < FACE_PAIRS - 1 else HALF_HEIGHT)
        height, slowness = dot(outward, origin), 1.0 / ti.max(-dot(outward, direction), GRAZING)
        if (height - depth) * slowness > entry:
            entry, normal = (height - depth) * slowness, outward
        leaving = ti.min(leaving, (height + depth) * slowness)
    return entry if 0.0 <= entry <= leaving else FAR, normal
