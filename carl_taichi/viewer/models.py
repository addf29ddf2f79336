"""The ball and the cars as lit triangles: each point is followed by its normal, which is zero where it glows."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from carl_taichi.constants import KICKOFF_Z, snowday
from carl_taichi.constants.bodies import CarBody
from carl_taichi.meshes.mesh import area_vectors, unit
from carl_taichi.viewer.lens import Lens
from carl_taichi.viewer.palette import BOOST, FLAME_CORE, RED, WHITE, Colour, mix
from carl_taichi.viewer.shapes import RGB, UP, XYZ, Array, circle, fan, painted, sheet

NORMAL = slice(7, 10)
SUN = unit(np.array([-0.45, -0.25, 0.86])).astype(np.float32)
TRIM, GLASS, TYRE, STEEL = (0.11, 0.12, 0.15), (0.05, 0.10, 0.17), (0.09, 0.09, 0.10), (0.80, 0.83, 0.88)
SILL_Z = -8.0  # uu; the hitbox ends higher, but a car drawn so would stand on stilts
WHEEL_WIDTH = 15.0

# Cross-sections from tail to nose, as shares of the body: how far along, then the half-width and height of the
# sill, of the shoulder and of the deck's edge.
HULL = (
    (0.00, 0.50, 0.20, 0.62, 0.46, 0.50, 0.56),
    (0.08, 0.62, 0.02, 0.76, 0.50, 0.58, 0.64),
    (0.34, 0.78, 0.00, 0.82, 0.44, 0.60, 0.62),
    (0.62, 0.74, 0.00, 0.76, 0.40, 0.55, 0.56),
    (0.87, 0.60, 0.00, 0.70, 0.30, 0.48, 0.43),
    (1.00, 0.48, 0.04, 0.56, 0.15, 0.40, 0.23),
)
CABIN = (
    (0.12, 0.46, 0.60, 0.45, 0.62, 0.44, 0.64),
    (0.27, 0.56, 0.58, 0.43, 0.92, 0.36, 0.97),
    (0.48, 0.55, 0.56, 0.43, 0.94, 0.36, 1.00),
    (0.69, 0.48, 0.49, 0.47, 0.51, 0.46, 0.53),
)
STRIPE_HALF_WIDTH = 0.13


def glowing(triangles: Array) -> Array:
    result = np.zeros((len(triangles), 3, 10), np.float32)
    result[..., :7] = triangles
    return result


def _convex(corners: Array, colour: ArrayLike) -> Array:
    """A solid's flat faces, whichever way they wind. `colour` is one, or one for each face."""
    normals = unit(area_vectors(corners))
    outward = np.sign((normals * (corners.mean(axis=1) - corners.mean(axis=(0, 1)))).sum(axis=1, keepdims=True))
    result = glowing(painted(corners, np.reshape(colour, (-1, 1, 3))))
    result[..., NORMAL] = (normals * outward)[:, None]
    return result


def placed(model: Array, position: ArrayLike, matrix: Array) -> Array:
    result, turn = model.copy(), matrix.astype(np.float32)
    flat = result.reshape(-1, 10)
    flat[:, XYZ], flat[:, NORMAL] = flat[:, XYZ] @ turn + np.asarray(position), flat[:, NORMAL] @ turn
    return result


def lit(model: Array, lens: Lens) -> Array:
    """The triangles that face the camera, in the colours that the light gives them."""
    facing = np.einsum("ij,ij->i", model[:, 0, NORMAL] + model[:, 1, NORMAL], lens.eye - model[:, 2, XYZ])
    points = model[facing >= 0].reshape(-1, 10)
    normals = points[:, NORMAL]
    sun, fill = np.maximum(normals @ SUN, 0), np.maximum(normals @ -lens.axes[2], 0)
    shine = 0.22 * np.maximum(normals @ unit(SUN - lens.axes[2]), 0) ** 16
    light = np.where(np.einsum("ij,ij->i", normals, normals) > 0, 0.46 + 0.36 * sun + 0.32 * fill, 1)
    points[:, RGB] = points[:, RGB] * light[:, None] + shine[:, None]
    return points[:, :7].reshape(-1, 3, 7)


@functools.lru_cache(maxsize=16)
def ball_model(radius: float, colour: Colour = WHITE) -> Array:
    """A football: an icosahedron whose corners are cut off as the twelve dark panels."""
    golden = (1 + 5**0.5) / 2
    corners = [np.roll((0, a, b), turn) for a in (-1, 1) for b in (-golden, golden) for turn in range(3)]
    panels, colours = [], []
    for a, b, c in itertools.combinations(corners, 3):
        if max(np.linalg.norm(edge) for edge in (a - b, b - c, c - a)) < 2.1:
            rim = np.array([2 * a + b, a + 2 * b, 2 * b + c, b + 2 * c, 2 * c + a, c + 2 * a, 2 * a + b]) / 3
            panels += [*fan((a + b + c) / 3, rim), (a, rim[5], rim[0]), (b, rim[1], rim[2]), (c, rim[3], rim[4])]
            colours += [colour] * 6 + [(0.13, 0.15, 0.21)] * 3
    coarse = unit(np.array(panels))
    points = np.concatenate([coarse, unit(coarse + np.roll(coarse, -1, axis=1))], axis=1)
    fine = points[:, [(0, 3, 5), (3, 1, 4), (5, 4, 2), (3, 4, 5)]].reshape(-1, 3, 3)
    model = glowing(painted(radius * fine, np.repeat(colours, 4, axis=0)[:, None]))
    model[..., NORMAL] = fine
    return model


@functools.lru_cache(maxsize=16)
def puck_model(radius: float) -> Array:
    """Black, with a bright band and a spoke on each face, so that it shows against the ice and can be seen to turn."""
    rim, heights = circle(radius, snowday.SIDES), snowday.HALF_HEIGHT * np.array([-1, -0.3, 0.3, 1])
    rings = rim + heights[:, None, None] * UP
    faces = [fan(ring[0] * UP, ring) for ring in (rings[0], rings[-1])]
    bands = np.repeat([TRIM, BOOST, TRIM], 2 * snowday.SIDES, axis=0)
    spokes = 2 * ([WHITE] + [TRIM] * (snowday.SIDES - 1))
    return _convex(np.concatenate([sheet(rings), *faces]), np.concatenate([bands, spokes]))


def _loft(sections: Sequence[Sequence[float]]) -> Array:
    """Rings of points: up the left side, over the stripe, down the right and back underneath."""
    rings = []
    for along, *side in sections:
        half = [*zip(side[::2], side[1::2], strict=True), (STRIPE_HALF_WIDTH, side[-1] + 0.015)]
        ring = [(-y, z) for y, z in half] + half[::-1]
        rings.append([(along, y, z) for y, z in [*ring, ring[0]]])
    return np.array(rings)


def _box(along: tuple[float, float], sideways: tuple[float, float], height: tuple[float, float]) -> Array:
    ring = [(sideways[a], height[b]) for a, b in ((0, 0), (0, 1), (1, 1), (1, 0), (0, 0))]
    return _closed(np.array([[(x, y, z) for y, z in ring] for x in along]))


def _closed(rings: Array) -> Array:
    return np.concatenate([sheet(rings), *(fan(ring[0], ring[1:-1]) for ring in (rings[0], rings[-1]))])


@functools.cache
def body_model(body: CarBody, paint: Colour) -> Array:
    """Fitted to the hitbox. A white stripe runs to the headlights, and the tail has a wing and red lights."""
    length, width, height = body.nominal_size
    origin = np.array([body.box_centre[0] - length / 2, 0, SILL_Z])
    scale = np.array([length, width / 2, body.box_centre[2] + height / 2 - SILL_Z])
    dark = tuple(mix(paint, TRIM, 0.35))

    def part(corners: Array, colour: ArrayLike) -> Array:
        return _convex(origin + scale * corners, colour)

    hull_panels = [dark, paint, paint, WHITE, paint, paint, dark, dark] * (len(HULL) - 1)
    windows = [GLASS, paint, GLASS, GLASS, GLASS, paint, GLASS, TRIM]
    roof = [GLASS, paint, paint, WHITE, paint, paint, GLASS, TRIM]
    parts = [
        part(_closed(_loft(HULL)), np.repeat(hull_panels + [TRIM] * 6, 2, axis=0)),
        part(sheet(_loft(CABIN)), np.repeat(windows + roof + windows, 2, axis=0)),
        part(_box((-0.04, 0.09), (-0.86, 0.86), (0.90, 0.95)), paint),
        part(_box((-0.035, 0.01), (-0.15, 0.15), (0.24, 0.46)), STEEL),
    ]
    for side in (-1, 1):
        parts.append(part(_box((0.02, 0.07), (side * 0.38, side * 0.44), (0.55, 0.90)), TRIM))
        parts.append(part(_box((-0.05, 0.11), (side * 0.86, side * 0.90), (0.82, 1.02)), dark))
        headlight = _box((0.94, 1.006), (side * 0.24, side * 0.52), (0.12, 0.29))
        tail_light = _box((-0.006, 0.0), (side * 0.26, side * 0.56), (0.38, 0.49))
        parts += [glowing(painted(origin + scale * headlight, FLAME_CORE))]
        parts += [glowing(painted(origin + scale * tail_light, RED))]
    return np.concatenate(parts)


def exhaust(body: CarBody) -> Array:
    top = body.box_centre[2] + body.nominal_size[2] / 2
    return np.array([body.box_centre[0] - 0.535 * body.nominal_size[0], 0, SILL_Z + 0.35 * (top - SILL_Z)])


@functools.cache
def _wheel_model() -> Array:
    """Of radius 1 and width 1, about the y axis, with spokes on both sides so that it can be seen to turn."""
    rim = circle(1, 12)[:, [0, 2, 1]]
    left, right = (np.array([0, y, 0]) for y in (-0.5, 0.5))
    tyre = sheet([0.62 * rim + left, rim + 0.8 * left, rim + 0.8 * right, 0.62 * rim + right])
    hubs = [fan(1.1 * side, 0.62 * rim + side) for side in (left, right)]
    return _convex(np.concatenate([tyre, *hubs]), [TYRE] * len(tyre) + [STEEL, STEEL, TRIM] * 8)


@functools.cache
def _sized_wheel(radius: float) -> Array:
    wheel = _wheel_model().copy()
    wheel[..., XYZ] *= (radius, WHEEL_WIDTH, radius)
    return wheel


def wheel_models(body: CarBody, distance: float, steer_angle: float) -> list[Array]:
    """At the body's sides, and not at the rays, which lie under it."""
    wheels = []
    for axle, angle in ((body.front, steer_angle), (body.rear, 0.0)):
        roll = distance / axle.wheel_radius
        (cos, sin), (cos_steer, sin_steer) = ((np.cos(each), np.sin(each)) for each in (roll, angle))
        rolled = np.array([(cos, 0, -sin), (0, 1, 0), (sin, 0, cos)])
        steered = np.array([(cos_steer, sin_steer, 0), (-sin_steer, cos_steer, 0), (0, 0, 1)])
        y = body.nominal_size[1] / 2 - WHEEL_WIDTH / 2 + 1
        left = placed(_sized_wheel(axle.wheel_radius), (axle.x, -y, axle.wheel_radius - KICKOFF_Z), rolled @ steered)
        right = left.copy()
        right[..., 1] += 2 * y
        wheels += [left, right]
    return wheels
