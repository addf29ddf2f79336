"""What glows or is seen through: flames, trails, shadows, pads and explosions."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from carl_taichi.constants import KICKOFF_Z
from carl_taichi.meshes.layout import Layout
from carl_taichi.meshes.mesh import unit
from carl_taichi.viewer.lens import Lens
from carl_taichi.viewer.palette import BOOST, FLAME_CORE, GRASS, NIGHT, ORANGE, WHITE, mix
from carl_taichi.viewer.shapes import (
    NO_TRIANGLES,
    OPACITY,
    UP,
    XYZ,
    Array,
    circle,
    fan,
    moved,
    painted,
    segments,
    sheet,
)

TRAIL_AGES = np.linspace(0, 1, 12)  # as shares of a trail's duration
SHARDS = 90
BIG_PLATE_RADIUS, SMALL_PLATE_RADIUS = 135.0, 62.0  # uu
PAD_HOVER = 70.0  # uu; a pad's position is this far above what it lies on
TILE_RADIUS, GLOW_RADIUS = 36.0, 250.0  # uu
_FLOOR = np.array([1.0, 1.0, 0.0])
_SHADOW = np.concatenate(
    [
        fan(painted((0, 0, 0), NIGHT), painted(circle(0.68, 12), NIGHT)),
        sheet([painted(circle(0.68, 12), NIGHT), painted(circle(1.15, 12), NIGHT, 0)]),
    ]
)
_MARKER = painted(segments(circle(1, 32)), WHITE)


def shadow(centre: Array, axes: Array, strength: float) -> Array:
    """An ellipse with a soft edge. The first two of `axes` are its radii."""
    result = moved(_SHADOW, centre, axes)
    result[..., OPACITY] *= strength
    return result


def car_shadow(centre: Array, axes: Array, on_ground: bool) -> Array:
    """On whatever the car drives on, which is what shows that it is on a wall; or else on the floor."""
    radii = np.array([[82.0], [60.0], [0.0]])
    if on_ground:
        return shadow(centre - KICKOFF_Z * axes[2], axes * radii, 0.6)
    heading = unit(axes[0] * _FLOOR + (1e-3, 0, 0))
    level = np.array([heading, (-heading[1], heading[0], 0), UP])
    return shadow(centre * _FLOOR, level * radii, 0.55 / (1 + abs(centre[2]) / 600))


@functools.cache
def _tiles() -> tuple[Array, Array, Array]:
    """A honeycomb's repeat, the centres of enough of it, and one cell's triangles."""
    repeat = TILE_RADIUS * np.array([3.0, 3**0.5, 1.0])
    cells = np.array([(x + half, y + half, 0) for x in range(-4, 4) for y in range(-6, 6) for half in (0, 0.5)])
    corners = circle(0.9 * TILE_RADIUS, 6)
    return repeat, cells * repeat, fan(corners[0], corners[1:-1])


def wall_glow(foot: Array, normal: Array, colour: ArrayLike, strength: float) -> Array:
    """The glass lights up under a car, in cells that stay where they are as it passes."""
    level = unit(np.cross(UP, normal) + np.array([1e-3, 0, 0]))
    axes = np.array([level, np.cross(normal, level), normal])
    repeat, centres, cell = _tiles()
    centres = centres - axes @ foot % repeat * _FLOOR
    opacity = 0.42 * strength * (1 - np.linalg.norm(centres, axis=1) / GLOW_RADIUS)
    cells = painted(centres[opacity > 0, None, None] + cell, colour, opacity[opacity > 0, None, None])
    return moved(cells.reshape(-1, 3, 7), foot - 2 * normal, axes)


def ball_marker(position: Array, ball_radius: float) -> Array:
    """Lines: a ring on the floor under the ball, one inside it that closes as the ball rises, and a plumb line."""
    foot, outer = position * _FLOOR, 1.35 * ball_radius
    inner = outer / (1 + max(position[2] - ball_radius, 0) / 400)
    plumb = painted([[foot, position]], mix(GRASS, WHITE, 0.45))
    return np.concatenate([plumb, *(moved(_MARKER, foot, radius * np.eye(3)) for radius in (outer, inner))])


@functools.cache
def _flame() -> Array:
    """Of length 1 along -x: a bright core, inside a wider plume that fades."""
    ring, back = circle(1, 10)[:, [2, 0, 1]], np.array([-1.0, 0, 0])
    core = [
        painted(4 * ring, WHITE),
        painted(7 * ring + 0.14 * back, FLAME_CORE),
        painted(0 * ring + 0.6 * back, BOOST),
    ]
    plume = [painted(6 * ring, BOOST, 0.5), painted(13 * ring + 0.25 * back, ORANGE, 0.4)]
    return np.concatenate([sheet(core), sheet([*plume, painted(2 * ring + back, ORANGE, 0)])])


def flame(nozzle: Array, axes: Array, time: float) -> Array:
    length = 125 + 18 * np.sin(71 * time) + 10 * np.sin(113 * time)  # two rates, so that it flickers unevenly
    return moved(_flame(), nozzle, axes * np.array([[length], [1], [1]]))


def trail(path: Array, strength: Array, colour: ArrayLike, half_width: float, lens: Lens) -> Array:
    """A ribbon that faces the camera, along a path that runs back in time. It fades where it would fill the view."""
    if strength.max() <= 0:
        return NO_TRIANGLES
    away = path - lens.eye
    sideways = unit(np.cross(np.gradient(path, axis=0), away)) * (half_width * (1 - 0.8 * TRAIL_AGES))[:, None]
    opacity = strength * (1 - TRAIL_AGES) * np.clip(away @ lens.axes[2] / 500 - 0.4, 0, 1)
    triangles = sheet([painted(path + side * sideways, colour, opacity * (side == 0)) for side in (-1, 0, 1)])
    return triangles[triangles[..., OPACITY].max(axis=1) > 0]


@functools.cache
def _shards() -> tuple[Array, Array, Array]:
    draws = np.random.default_rng(1)
    flights = unit(draws.normal(size=(SHARDS, 1, 3))) * draws.uniform(0.3, 1, (SHARDS, 1, 1))
    return flights, draws.normal(size=(SHARDS, 3, 3)), draws.random((SHARDS, 1)) ** 2


def explosion(centre: Array, colour: ArrayLike, radius: float, progress: float, lens: Lens) -> Array:
    """Shards, a flash and a shock wave. `progress` runs from 0 to 1."""
    flights, corners, heat = _shards()
    reach, left = radius * (1 - (1 - progress) ** 3), max(1 - progress, 0)
    places = centre + reach * flights
    # Near the camera they shrink, or one would fill the view.
    sizes = left * np.minimum(0.035 * radius, 0.014 * np.linalg.norm(places - lens.eye, axis=-1, keepdims=True))
    shards = painted(places + sizes * corners, mix(colour, FLAME_CORE, heat))
    shards[..., 2] = np.abs(shards[..., 2])  # off the floor
    ring = circle(reach, 36) @ lens.axes
    flash = fan(painted(centre, FLAME_CORE, left**2), painted(centre + 0.6 * ring, colour, 0))
    wave = sheet([painted(centre + 0.9 * ring, colour, 0), painted(centre + ring, colour, 0.5 * left**2)])
    return np.concatenate([shards, flash, wave])


class Pads:
    """Each is a plate on the floor. A full one is lit, and a big one then has an orb above it."""

    def __init__(self, layout: Layout) -> None:
        centres, self._big_centres = np.reshape(layout.pads, (-1, 3)), np.reshape(layout.big_pads, (-1, 3))
        sizes = np.where(np.arange(len(centres)) < len(layout.big_pads), BIG_PLATE_RADIUS, SMALL_PLATE_RADIUS)

        def plates(colour: ArrayLike) -> Array:
            disc = fan((0, 0, 0), circle(1, 14))
            plate = np.concatenate([painted(disc, (0.11, 0.17, 0.16)), painted(0.56 * disc, colour)])
            placed = np.repeat(plate[None], len(centres), axis=0)
            placed[..., XYZ] = plate[..., XYZ] * sizes[:, None, None, None] + (centres - PAD_HOVER * UP)[:, None, None]
            return placed

        self._full, self._empty = plates(BOOST), plates((0.20, 0.25, 0.21))
        ring = circle(1, 12)
        core = fan(painted((0, 0, 0), FLAME_CORE), painted(46 * ring, mix(BOOST, ORANGE, 0.3)))
        halo = sheet([painted(46 * ring, BOOST, 0.45), painted(95 * ring, ORANGE, 0)])
        self._orb = np.concatenate([core, halo])

    def plates(self, active: Array) -> Array:
        return np.where(active[: len(self._full), None, None, None], self._full, self._empty).reshape(-1, 3, 7)

    def orbs(self, active: Array, lens: Lens) -> Array:
        centres = self._big_centres[active[: len(self._big_centres)]]
        orbs = np.repeat(moved(self._orb, 15 * UP, lens.axes)[None], len(centres), axis=0)
        orbs[..., XYZ] += centres[:, None, None]
        return orbs.reshape(-1, 3, 7)
