"""The contact points of two overlapping boxes, in the first one's axes.

When SAT picks a face, the other box's most opposed face is clipped to that face's rectangle. When it picks
a pair of edges, there is one point.
"""

import math

from carl_taichi.collide.clip import MAX_VERTICES, SQUARE_SIDES, clip, square, square_side
from carl_taichi.collide.sat import FIRST_EDGE_AXIS
from carl_taichi.fields.contacts import MANIFOLD_SIZE
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import FAR, Axes, basis, clamp, cross, dot, largest_axis, sign, vec, zero
from carl_taichi.runtime.tracing import Mat, Static, Vec, bind, func, traced


@traced
def _other_axes(axis: int) -> tuple[Vec, Vec]:
    return bind(basis(axis == 0)), bind(basis(2 - (axis == 2)))


@traced
def facing_side(axes: Axes, half_size: Vec, normal: Vec) -> tuple[Vec, Vec, Vec]:
    """The side of a box that is most opposed to a normal: its centre from the box's, and half of each edge."""
    facing = bind(axes.to_local(normal))
    axis = bind(largest_axis(abs(facing)))
    centre, edge_s, edge_t = (
        bind(axes.to_world(half_size * way)) for way in (-basis(axis) * sign(facing), *_other_axes(axis))
    )
    return centre, edge_s, edge_t


class Box(Static):
    def __init__(self, centre: Vec, axes: Axes, half_size: Vec) -> None:
        self.centre, self.axes, self.half_size = bind(centre), axes, bind(half_size)

    @traced
    def swapped_if(self, swap: bool, other: "Box") -> "Box":
        def choose(mine: Vec, theirs: Vec) -> Vec:
            return ti.select(swap, theirs, mine)

        axes = (choose(getattr(self.axes, name), getattr(other.axes, name)) for name in ("forward", "right", "up"))
        return Box(choose(self.centre, other.centre), Axes(*axes), choose(self.half_size, other.half_size))


@traced
def box_at_origin(half_size: Vec) -> Box:
    return Box(zero(), Axes(vec(1, 0, 0), vec(0, 1, 0), vec(0, 0, 1)), half_size)


class FaceOnFace(Static):
    """The incident face as `centre + s * edge_s + t * edge_t`, and the reference face's view of (s, t, 1)."""

    def __init__(self, axis: int, normal: Vec, first: Box, second: Box) -> None:
        second_is_reference = bind(axis >= 3)
        reference = first.swapped_if(second_is_reference, second)
        incident = second.swapped_if(second_is_reference, first)
        outward = bind(ti.select(second_is_reference, normal, -normal))

        centre, self.edge_s, self.edge_t = facing_side(incident.axes, incident.half_size, outward)
        self.centre = bind(incident.centre + centre)

        def height_along(direction: Vec) -> Vec:
            direction = bind(direction)
            parts = (self.edge_s, self.edge_t, self.centre - reference.centre)
            return bind(vec(*(dot(direction, part) for part in parts)))

        side_x, side_y = _other_axes(axis % 3)
        self.x, self.y = (height_along(reference.axes.to_world(side)) for side in (side_x, side_y))
        self.half_x, self.half_y = (bind(dot(reference.half_size, side)) for side in (side_x, side_y))
        self.gap = bind(height_along(outward) - vec(0, 0, dot(reference.half_size, basis(axis % 3))))

    @traced
    def line(self, label: int) -> Vec:
        """Labels 0 to 3 are the incident face's sides, and 4 to 7 the reference face's."""
        is_x, side = bind(label < SQUARE_SIDES + 2), ti.cast(2 * (label & 1) - 1, float)
        bound = side * ti.select(is_x, self.x, self.y) - vec(0, 0, ti.select(is_x, self.half_x, self.half_y))
        return ti.select(label < SQUARE_SIDES, square_side(label), bound)


@func
def clip_faces(faces: FaceOnFace) -> tuple[Mat, int]:
    """The penetrating vertices of the incident face's part that lies over the reference face."""
    polygon, count = square(), SQUARE_SIDES
    for label in range(SQUARE_SIDES, 2 * SQUARE_SIDES):
        polygon, count = clip(polygon, count, faces.line(label), label)
    penetrating = 0
    for vertex in range(count):
        if dot(faces.gap, vec(polygon[vertex, 0], polygon[vertex, 1], 1)) <= 0.0:
            for column in range(4):
                polygon[penetrating, column] = polygon[vertex, column]
            penetrating += 1
    return polygon, penetrating


@func
def spread_vertices(faces: FaceOnFace, polygon: Mat, count: int) -> Vec:
    """Of more than four: the deepest, then those nearest to each quarter turn from it about the centroid."""
    chosen = ti.Vector([0, 1, 2, 3])
    if count > MANIFOLD_SIZE:
        weighted, deepest = zero(), FAR
        for vertex in range(count):
            here = vec(polygon[vertex, 0], polygon[vertex, 1], 1)
            there = vec(polygon[(vertex + 1) % count, 0], polygon[(vertex + 1) % count, 1], 1)
            weighted += cross(here, there).z * (here + there + vec(0, 0, 1))
            if dot(faces.gap, here) < deepest:
                chosen[0], deepest = vertex, dot(faces.gap, here)
        centroid = weighted * (sign(weighted.z) / ti.max(abs(weighted.z), 1e-12))
        angles = ti.Vector([0.0] * MAX_VERTICES)
        for vertex in range(count):
            spoke = vec(polygon[vertex, 0] - centroid.x, polygon[vertex, 1] - centroid.y, 0)
            angles[vertex] = ti.atan2(dot(faces.y, spoke), dot(faces.x, spoke))
        taken = 1 << chosen[0]
        for quarter in range(1, MANIFOLD_SIZE):
            best = -FAR
            for vertex in range(count):
                agreement = ti.cos(angles[vertex] - angles[chosen[0]] - quarter * math.pi / 2)
                if not (taken >> vertex) & 1 and agreement > best:
                    chosen[quarter], best = vertex, agreement
            taken |= 1 << chosen[quarter]
    return chosen


@func
def face_point(faces: FaceOnFace, line_in: int, line_out: int) -> tuple[Vec, float]:
    """The point of the incident face where two labelled lines cross, and its gap."""
    crossing = cross(faces.line(line_in), faces.line(line_out))
    place = clamp(crossing * (sign(crossing.z) / ti.max(abs(crossing.z), 1e-9)), -1.0, 1.0)
    return faces.centre + place.x * faces.edge_s + place.y * faces.edge_t, dot(faces.gap, vec(place.x, place.y, 1))


@func
def edge_point(axis: int, normal: Vec, first: Box, second: Box) -> Vec:
    """The point of the second box's edge that is nearest to the first box's."""
    along_first, along_second = basis((axis - FIRST_EDGE_AXIS) // 3), second.axes.to_world(basis(axis % 3))
    on_first = first.half_size * sign(-normal)
    on_second = second.centre + second.axes.to_world(second.half_size * sign(second.axes.to_local(normal)))
    cosine, offset = dot(along_first, along_second), on_second - on_first
    slide = (cosine * dot(along_first, offset) - dot(along_second, offset)) / ti.max(1.0 - cosine * cosine, 1e-4)
    return on_second + slide * along_second
