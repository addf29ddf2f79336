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


def room(distances: Sequence[float], corner_radius: float, ramp_radius: float, height: float) -> Points:
    """Walls at even angles from the y axis and these distances from the centre, with their corners rounded, and
    with ramps to the floor and to the ceiling."""
    angles = math.pi / 2 + np.arange(len(distances) + 1) * 2 * math.pi / len(distances)
    ribs = []
    for turn, reach in zip(pairwise(angles), pairwise([*distances, distances[0]]), strict=True):
        outward = [-facing(angle)[:2] for angle in turn]
        centre = np.append(np.linalg.solve(outward, np.subtract(reach, corner_radius)), 0)
        for angle in np.linspace(*turn, math.ceil(4 * FACETS / len(distances)) + 1):
            foot = centre - corner_radius * facing(angle)
            ramps = (
                fillet(foot, facing(angle), UP, ramp_radius),
                fillet(foot + height * UP, -UP, facing(angle), ramp_radius),
            )
            ribs.append(np.vstack(ramps))
    return strip([*ribs, ribs[0]])
