"""Sutherland-Hodgman clipping in two dimensions, of polygons that remember where each vertex came from.

A polygon is a matrix with a row (s, t, line in, line out) for each vertex: its place, and the labels of the
two lines that cross there. A line (a, b, c) keeps the side where a*s + b*t + c is not positive.
"""

from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import dot, vec
from carl_taichi.runtime.tracing import Mat, Vec, func, matrix, traced

MAX_VERTICES = 8
SQUARE_SIDES = 4  # labels 0 to 3: s = -1, t = 1, s = 1, t = -1
ON_THE_LINE = 1e-3  # so that rounding alone never cuts an edge that runs along the line


@traced
def square() -> Mat:
    """The polygon with corners (+-1, +-1)."""
    corners = [[-1.0, -1.0, 3.0, 0.0], [-1.0, 1.0, 0.0, 1.0], [1.0, 1.0, 1.0, 2.0], [1.0, -1.0, 2.0, 3.0]]
    return matrix(corners + [[0.0] * 4] * (MAX_VERTICES - SQUARE_SIDES))


@traced
def square_side(label: int) -> Vec:
    return vec(ti.cast(label == 2, float) - (label == 0), ti.cast(label == 1, float) - (label == 3), -1)


@func
def clip(polygon: Mat, count: int, line: Vec, label: int) -> tuple[Mat, int]:
    kept, kept_count = polygon, 0
    for this in range(count):
        following = this + 1 if this + 1 < count else 0
        here = vec(polygon[this, 0], polygon[this, 1], 1)
        there = vec(polygon[following, 0], polygon[following, 1], 1)
        out_here, out_there = dot(line, here) - ON_THE_LINE, dot(line, there) - ON_THE_LINE
        if out_here <= 0.0 and kept_count < MAX_VERTICES:
            for column in range(4):
                kept[kept_count, column] = polygon[this, column]
            kept_count += 1
        if (out_here <= 0.0) != (out_there <= 0.0) and kept_count < MAX_VERTICES:
            crossing = here + (there - here) * (out_here / (out_here - out_there))
            kept[kept_count, 0], kept[kept_count, 1] = crossing.x, crossing.y
            kept[kept_count, 2] = polygon[this, 3] if out_here <= 0.0 else float(label)
            kept[kept_count, 3] = float(label) if out_here <= 0.0 else polygon[this, 3]
            kept_count += 1
    return kept, kept_count
