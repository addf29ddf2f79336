"""Everything that stands still: the arena's own triangles, its floor, and the stands round it.

All of it is painted behind the bodies, so no wall ever hides the play, and whatever faces away is left out.
"""

import numpy as np
from numpy.typing import ArrayLike

from carl_taichi.constants import CEILING_Z
from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.layout import SOCCAR_PLANES
from carl_taichi.meshes.mesh import area_vectors, has_area, unit
from carl_taichi.meshes.soccar import FLOOR_RADIUS
from carl_taichi.viewer.lens import Lens
from carl_taichi.viewer.palette import BLUE, GRASS, GREY, NIGHT, ORANGE, WHITE, Colour, colour_of_half, mix
from carl_taichi.viewer.pitch import Pitch, goal_mouth_y
from carl_taichi.viewer.shapes import NO_TRIANGLES, RGB, UP, XYZ, Array, circle, clip, contour, painted, sheet

RIM_Z = FLOOR_RADIUS + 14  # uu; the walls are solid below, and glass above
CEILING_CURVE_Z = CEILING_Z - 512
PANE_WIDTH, NET_MESH = 1024.0, 179.0
POST_DEPTH = 10.0
WIDEST_GOAL_SHARE = 0.7  # of the arena's width
FLOOR_PLANE = SOCCAR_PLANES[0]
SPECTATORS = 2600
# The stands' profile, as (distance from the walls, height), and which of its steps are lit boards
STAND_PROFILE = ((450, 0), (450, 300), (450, 345), (2300, 1350), (2300, 1620), (2300, 1680), (4300, 3200), (4300, 3290))
BOARDS, TERRACES = (1, 4, 6), (2, 5)


class _OneSided:
    """Triangles or lines, each of which shows only from the side to which its normal points."""

    def __init__(self, shapes: Array, normals: Array, anchors: Array | None = None) -> None:
        """The side is judged at each one's anchor, which by default is its centre."""
        self._shapes, self._normals = shapes.astype(np.float32), normals.astype(np.float32)
        self._centres = self._shapes[..., XYZ].mean(axis=1)
        self._offsets = ((self._centres if anchors is None else anchors) * self._normals).sum(axis=1)

    def facing(self, lens: Lens, *, far_first: bool = False) -> Array:
        shown = np.flatnonzero(self._normals @ lens.eye > self._offsets)
        if far_first:
            shown = shown[np.argsort(self._centres[shown] @ -lens.axes[2])]
        return self._shapes[shown]


class Stadium:
    def __init__(self, arena: Arena, pitch: type[Pitch] | None = Pitch, ground: Colour = GRASS) -> None:
        """Without a pitch, `backdrop` is given the floor."""
        mesh, mouth = _surfaces(arena), goal_mouth_y(arena.layout)
        behind = np.abs(mesh[..., 1]).mean(axis=1) > mouth + POST_DEPTH
        if np.abs(mesh[behind, :, 0]).max(initial=0) > WIDEST_GOAL_SHARE * np.abs(mesh[..., 0]).max(initial=0):
            behind[:] = False  # the arena only runs on past the line, with no goal there
        walls, goals = np.concatenate([mesh[~behind], _side_walls(arena, mesh[~behind])]), mesh[behind]
        self._pitch = None if pitch is None else pitch(arena.layout, walls, goals, ground)
        self._stands, self._goals, self._nets = (
            _stands(self._pitch.outline if self._pitch else walls.reshape(-1, 3)[:, :2]),
            _goal_insides(goals, mouth),
            _nets(goals, mouth),
        )
        self._ramps, self._glass_frames, self._rim = _ramps(walls), _glass_frames(walls), _rim(walls)
        posts = contour(goals, np.abs(goals[..., 1]) - mouth - POST_DEPTH)
        self._goal_frames = painted(posts, mix(colour_of_half(posts[..., 1]), WHITE, 0.45))

    def backdrop(self, lens: Lens, line_width: float, floor: Array = NO_TRIANGLES) -> Array:
        """Triangles in pixels, in the order in which to paint them."""
        floor, markings = (self._pitch.triangles, self._pitch.lines) if self._pitch else (floor, self._rim[:0])
        return np.concatenate(
            [
                lens.triangles(np.concatenate([self._stands.facing(lens), floor])),
                lens.lines(markings, line_width),
                lens.triangles(self._goals.facing(lens)),
                lens.lines(self._nets.facing(lens), line_width),
                lens.triangles(self._ramps.facing(lens, far_first=True)),
                lens.lines(self._glass_frames.facing(lens), line_width),
                lens.lines(self._rim, 2 * line_width),
                lens.lines(self._goal_frames, 3.5 * line_width),
            ]
        )


def _team_tint(y: Array) -> Array:
    """Each team's colour, meeting in grey at the halfway line."""
    return mix(GREY, colour_of_half(y), np.minimum(np.abs(y) / 500, 1))


def _surfaces(arena: Arena) -> Array:
    """The arena's triangles, facing play, without those that lie in the floor or under it."""
    mesh = np.concatenate([part.corners for part in arena.parts])
    if (area_vectors(mesh) * (RIM_Z * UP - mesh[:, 0])).sum() < 0:  # the physics takes either winding
        mesh = mesh[:, ::-1]
    if FLOOR_PLANE in arena.planes:
        mesh = clip(mesh, mesh[..., 2] + 0.01)
    return mesh[has_area(mesh) & (np.abs(mesh[..., 2]).max(axis=1) > 0.5)]


def _side_walls(arena: Arena, mesh: Array) -> Array:
    """The upright planes, as far as the mesh runs along them."""
    walls, points = [np.zeros((0, 3, 3))], mesh.reshape(-1, 3)
    for point, normal in np.reshape(arena.planes, (-1, 2, 3)):
        touching, level = points[(points - point) @ normal < 1] - point, np.cross(UP, normal)
        if abs(normal[2]) < 1e-6 and len(touching):
            stations = np.linspace((touching @ level).min(), (touching @ level).max(), 9)[:, None] * level
            heights = np.array([touching[:, 2].min(), touching[:, 2].max()])
            walls.append(sheet(point + stations + heights[:, None, None] * UP))
    triangles = np.concatenate(walls)
    return triangles[has_area(triangles)]


def _one_sided(triangles: Array, colours: Array) -> _OneSided:
    return _OneSided(painted(triangles, colours), area_vectors(triangles))


def _ramps(walls: Array) -> _OneSided:
    """With anything higher on which a car could park."""
    level = unit(area_vectors(walls))[:, 2] > 0.3
    ramps = np.concatenate([walls[level], clip(walls[~level], RIM_Z - walls[~level][..., 2])])
    height = np.clip(ramps[..., 2] / RIM_Z, 0, 1)
    return _one_sided(ramps, mix((0.13, 0.17, 0.21), _team_tint(ramps[..., 1]), 0.06 + 0.42 * height**0.8))


def _goal_insides(goals: Array, mouth: float) -> _OneSided:
    depth = np.minimum((np.abs(goals[..., 1]) - mouth) / 900, 1)
    return _one_sided(goals, mix(NIGHT, colour_of_half(goals[..., 1]), 0.38 - 0.2 * depth))


def _contours(triangles: Array, axis: int, levels: Array) -> Array:
    """Lines on the triangles, each point followed by the normal there."""
    normals = np.broadcast_to(unit(area_vectors(triangles))[:, None], triangles.shape)
    both = np.concatenate([triangles, normals], axis=-1)
    lines = np.concatenate([contour(both, both[..., axis] - level) for level in levels])
    # A wall that nearly lies in the cut would give a stray line.
    return lines if axis == 2 else lines[np.abs(lines[:, 0, 3 + axis]) < 0.8]


def _tinted(lines: Array, brightness: ArrayLike) -> _OneSided:
    return _OneSided(painted(lines[..., XYZ], mix(NIGHT, _team_tint(lines[..., 1]), brightness)), lines[:, 0, 3:])


def _glass_frames(walls: Array) -> _OneSided:
    glass, panes = clip(walls, walls[..., 2] - RIM_Z), PANE_WIDTH * np.arange(-20, 21) + 0.5
    heights = np.array([900, CEILING_CURVE_Z - 1, CEILING_Z - 8])
    lines = np.concatenate([_contours(glass, axis, levels) for axis, levels in enumerate((panes, panes, heights))])
    return _tinted(lines, 0.62 - 0.36 * np.minimum(lines[..., 2] / CEILING_Z, 1))


def _nets(goals: Array, mouth: float) -> _OneSided:
    steps = NET_MESH * np.arange(1, 13) + 0.5
    levels = (np.r_[-steps, 0.5, steps], np.r_[-mouth - steps, mouth + steps], steps)
    return _tinted(np.concatenate([_contours(goals, axis, each) for axis, each in enumerate(levels)]), 0.72)


def _rim(walls: Array) -> Array:
    lines = contour(walls, walls[..., 2] - RIM_Z)
    return painted(lines, mix(_team_tint(lines[..., 1]), WHITE, 0.15))


def _stands(outline: Array) -> _OneSided:
    """A bowl in the shape of a rounded rectangle, with a crowd."""
    round_about = circle(1, 40)
    squarish = np.sign(round_about) * np.abs(round_about) ** 0.42
    low, high = outline.min(axis=0), outline.max(axis=0)
    centre, half = np.append((low + high) / 2, 0), np.append((high - low) / 2 + (0, 700), 0)
    grid = np.array([centre + squarish * (half + distance) + height * UP for distance, height in STAND_PROFILE])
    pieces, inward = [], unit(np.cross(UP, np.diff(grid[0], axis=0)))
    for step in range(len(grid) - 1):
        points = sheet(grid[step : step + 2])
        glow = 0.55 if step in BOARDS else 0.07 if step in TERRACES else 0.02
        pieces.append(painted(points, mix((0.06, 0.075, 0.125), _team_tint(points[..., 1]), glow)))

    draws = np.random.default_rng(0)
    terrace, bay = draws.choice(TERRACES, SPECTATORS), draws.integers(0, len(inward), SPECTATORS)
    along, row = draws.random((SPECTATORS, 1)), draws.integers(1, 12, (SPECTATORS, 1)) / 12.5
    front, back = (grid[level, bay] * (1 - along) + grid[level, bay + 1] * along for level in (terrace, terrace + 1))
    seats, sideways = front + row * (back - front), 26 * np.cross(inward[bay], UP)
    shirts = np.array([BLUE, WHITE, ORANGE])[np.digitize(seats[:, 1] + draws.normal(0, 2500, SPECTATORS), (-900, 900))]
    crowd = painted(np.stack([seats - sideways, seats + sideways, seats + 58 * UP], axis=1), NIGHT)
    crowd[..., RGB] = mix((0.1, 0.12, 0.18), shirts, draws.uniform(0.1, 0.5, SPECTATORS))[:, None]
    bays = np.concatenate(
        [np.tile(np.arange(len(inward)).repeat(2), len(pieces)), bay]
    )  # each shows whole or not at all
    return _OneSided(np.concatenate([*pieces, crowd]), inward[bays], grid[0, bays])
