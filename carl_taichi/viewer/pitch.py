"""The floor: grass and markings. The physics has only a plane here, so the outline comes from the walls."""

import math

import numpy as np

from carl_taichi.constants import END_WALL_Y, GOAL_LINE_Y, SIDE_WALL_X
from carl_taichi.constants.hoops import RIM_Y
from carl_taichi.meshes.layout import Layout
from carl_taichi.meshes.mesh import unit
from carl_taichi.viewer.palette import GRASS, NIGHT, WHITE, Colour, colour_of_half, mix
from carl_taichi.viewer.shapes import NO_TRIANGLES, UP, Array, circle, clip, clip_lines, fan, painted, segments, sheet

STRIPE_WIDTH, LINE_WIDTH = 640.0, 26.0  # uu
MOST_STRIPES = 64
WIDEST_RAMP, ROOM_ROUND_A_SPOT = 300.0, 400.0  # uu
# The markings of the standard pitch, which shrink with a smaller one
PENALTY_BOX, GOAL_BOX = (2000.0, 1750.0), (1250.0, 800.0)  # half width, depth
CENTRE_CIRCLE_RADIUS = 1024.0
HOOPS_ARCS = (780.0, 1900.0)  # their radii


def goal_mouth_y(layout: Layout) -> float:
    return layout.goal_line - (GOAL_LINE_Y - END_WALL_Y)


class Pitch:
    """`triangles` are to be painted in order, and `lines` over them: thin triangles break up in the distance."""

    def __init__(self, layout: Layout, walls: Array, goals: Array, ground: Colour = GRASS) -> None:
        self._ground, self._paint = ground, mix(ground, WHITE, 0.72)
        spots = np.array([*layout.pads, *layout.kickoff_spots])[:, None] + circle(ROOM_ROUND_A_SPOT, 16)
        self.outline = np.concatenate([walls.reshape(-1, 3), spots.reshape(-1, 3)])[:, :2]
        self._half_width, half_length = np.abs(self.outline).max(axis=0)
        self._end = min(goal_mouth_y(layout), half_length)
        self._scale = min(1.0, self._half_width / SIDE_WALL_X, self._end / END_WALL_Y)

        markings = np.concatenate([self._markings(), self._goal_lines(goals)])
        field = np.concatenate([self._grass(half_length), self._team_areas(), _bands(markings, self._paint)])
        feet = walls[walls[..., 2] < 0.5][:, :2]
        for direction in circle(1, 16)[:-1, :2]:
            wall = (self.outline @ direction).max()
            edge = min(wall, (feet @ direction).max(initial=wall - WIDEST_RAMP) + 12) + 1  # where the ramps begin
            field = clip(field, edge - field[..., :2] @ direction)
            markings = clip_lines(markings, edge - markings[..., :2] @ direction)
        self.triangles = np.concatenate([field, self._goal_floors(goals)])
        self.lines = painted(markings, self._paint)

    def _grass(self, half_length: float) -> Array:
        width = max(STRIPE_WIDTH, 2 * half_length / MOST_STRIPES)
        count = math.ceil(half_length / width)
        shades = {stripe: np.multiply(self._ground, 1.0 + 0.13 * (stripe % 2)) for stripe in range(-count, count)}
        return np.concatenate([_rectangle(self._half_width, n * width, (n + 1) * width, shades[n]) for n in shades])

    def _team_areas(self) -> Array:
        rim = circle(self._scale * CENTRE_CIRCLE_RADIUS, 48)
        halves = np.split(sheet([0.82 * rim, rim]), 2)  # only a band, or a car would be lost on its own colour
        pieces = []
        for side, half_circle in zip((1, -1), halves, strict=True):
            team = mix(mix(self._ground, NIGHT, 0.9), colour_of_half(side), 0.47)
            pieces += [painted(half_circle, team), self._goal_area(side, team)]
        return np.concatenate([*pieces, painted(fan((0, 0, 0), circle(60, 12)), self._paint)])

    def _goal_area(self, side: int, colour: Array) -> Array:
        half_width, depth = self._scale * np.array(GOAL_BOX)
        return _rectangle(half_width, side * (self._end - depth), side * self._end, colour)

    def _end_paths(self) -> list[Array]:
        """The markings before orange's goal."""
        boxes = [np.array([(-x, 0, 0), (-x, -y, 0), (x, -y, 0), (x, 0, 0)]) for x, y in (PENALTY_BOX, GOAL_BOX)]
        # An arc of 120 degrees, whose ends lie half a radius from its centre, on the box
        arc = circle(1000, 48)[28:45] + np.array([0, 500 - PENALTY_BOX[1], 0])
        return [self._scale * path + np.array([0, self._end, 0]) for path in (*boxes, arc)]

    def _markings(self) -> Array:
        one_end = self._end_paths()
        halfway = np.array([(-self._half_width, 0, 0), (self._half_width, 0, 0)])
        paths = [halfway, circle(self._scale * CENTRE_CIRCLE_RADIUS, 48), *one_end, *(-path for path in one_end)]
        return np.concatenate([segments(path) for path in paths])

    def _goal_lines(self, goals: Array) -> Array:
        half_width, y = np.abs(goals[..., 0]).max(initial=0), self._end - LINE_WIDTH / 2
        return np.array([[(-half_width, side * y, 0), (half_width, side * y, 0)] for side in (-1, 1)])

    def _goal_floors(self, goals: Array) -> Array:
        pieces = [NO_TRIANGLES]
        for side in (-1, 1):
            if len(points := goals[side * goals[..., 1] > 0]):
                half_width, line = np.abs(points[:, 0]).max(), side * self._end
                back = side * np.abs(points[points[:, 2] < 0.5, 1]).max(initial=self._end)
                pieces.append(_rectangle(half_width, line, back, mix(NIGHT, colour_of_half(side), 0.36)))
        return np.concatenate(pieces)


class HoopsPitch(Pitch):
    """With a basketball court's arcs in place of the penalty boxes."""

    def _end_paths(self) -> list[Array]:
        arcs = [circle(radius, 48)[24:] + np.array([0, RIM_Y, 0]) for radius in HOOPS_ARCS]
        return [np.vstack([(arc[0, 0], self._end, 0), arc, (arc[-1, 0], self._end, 0)]) for arc in arcs]

    def _goal_area(self, side: int, colour: Array) -> Array:
        return painted(fan((0, self._end, 0), self._end_paths()[0]) * (side, side, 1), colour)


def _bands(lines: Array, paint: Array) -> Array:
    along = unit(lines[:, 1] - lines[:, 0])[:, None] * LINE_WIDTH / 2
    ends, sideways = lines + along * np.array([[-1], [1]]), np.cross(UP, along)
    corners = np.concatenate([ends - sideways, ends + sideways], axis=1)
    return painted(corners[:, [(0, 1, 3), (0, 3, 2)]].reshape(-1, 3, 3), paint)


def _rectangle(half_width: float, near: float, far: float, colour: Array) -> Array:
    return painted(sheet(np.array([[(x, y, 0) for x in (-half_width, half_width)] for y in (near, far)])), colour)
