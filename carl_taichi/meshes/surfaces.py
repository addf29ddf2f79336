"""The pieces from which the built-in arenas are made. Triangles are arrays of their corners."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from carl_taichi.meshes.mesh import Points, has_area

FACETS = 8  # in a quarter circle
QUARTER_TURN = np.linspace(0, math.pi / 2, FACETS + 1)
UP = np.array([0.0, 0.0, 1.0])


def strip(rows: Sequence[Points] | Points) -> Points:
    """Triangles between each line of points and the next. Those with no area are left out."""
    grid = np.asarray(rows)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    corners = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)
    return corners[has_area(corners)]


def fan(hub: Points, rim: Sequence[Points] | Points) -> Points:
    return np.array([(hub, here, there) for here, there in pairwise(rim)])


def fillet(corner: Points, start: Points, end: Points, radius: float) -> Points:
    """A quarter circle that rounds a corner: from `radius` along `start` to `radius` along `end`."""
    return np.asarray(
        corner + radius * (np.outer(1 - np.sin(QUARTER_TURN), start) + np.outer(1 - np.cos(QUARTER_TURN), end))
    )


def facing(angle: float) -> Points:
    """The normal of a wall that faces -x at angle 0, and -y at a quarter turn."""
    return -np.array([math.cos(angle), math.sin(angle), 0.0])


def arc(centre: Sequence[float], radius: float, angles: Points) -> Points:
    """Points in a plane. Angle 0 is along its second axis' negative, and a quarter turn along its first's."""
    return np.asarray(centre - radius * np.column_stack([np.sin(angles), np.cos(angles)]))


def room(distances: Sequence[float], corner_radius: float, corner_facets: int, profile: Points) -> Points:
    """Walls at even angles from the y axis and these distances from the centre, with their corners rounded.

    `profile` runs from the floor to the ceiling, as (distance from the wall, height).
    """
    angles = math.pi / 2 + np.arange(len(distances) + 1) * 2 * math.pi / len(distances)
    ribs = []
    for turn, reach in zip(pairwise(angles), pairwise([*distances, distances[0]]), strict=True):
        outward = [-facing(angle)[:2] for angle in turn]
        centre = np.append(np.linalg.solve(outward, np.subtract(reach, corner_radius)), 0)
        for angle in np.linspace(*turn, corner_facets + 1):
            ribs.append(centre + (profile - (corner_radius, 0)) @ [facing(angle), UP])
    return strip([*ribs, ribs[0]])
