"""Where two shapes come nearest. Each pair has up to two contacts."""

from carl_taichi.articulated.tables import Pair
from carl_taichi.articulated.world import World
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp, cross, dot, norm, squared, unit, vec
from carl_taichi.runtime.tracing import Vec, func

TINY_SQUARED_LENGTH = 1e-20  # m²
PARALLEL_SINE_SQUARED = 1e-12


@func
def plane_contact(world: World, pair: Pair, end: int) -> tuple[float, Vec, Vec]:
    """The distance, the normal, and the centre of the ball at that end of the capsule."""
    normal, axis = world.axes.read(int(pair.first)), world.axes.read(int(pair.second))
    ball = world.centres.read(int(pair.second)) + (1 - 2 * end) * axis
    return dot(ball - world.centres.read(int(pair.first)), normal) - pair.second_radius, normal, ball


@func
def are_within_reach(world: World, pair: Pair) -> bool:
    """The broad phase for two capsules: whether their bounding spheres meet."""
    return squared(world.centres.read(int(pair.second)) - world.centres.read(int(pair.first))) < pair.squared_reach


@func
def capsule_contact(world: World, pair: Pair, which: int) -> tuple[float, Vec, Vec, bool]:
    """As `plane_contact`, for the nearest balls of two capsules, and whether the pair has a second contact.

    Parallel capsules touch along a line, and have a contact at each end of it.
    """
    centre, a, b = (
        world.centres.read(int(pair.second)),
        world.axes.read(int(pair.first)),
        world.axes.read(int(pair.second)),
    )
    apart, across = centre - world.centres.read(int(pair.first)), cross(a, b)
    aa, bb = ti.max(squared(a), TINY_SQUARED_LENGTH), ti.max(squared(b), TINY_SQUARED_LENGTH)
    are_parallel = squared(across) <= PARALLEL_SINE_SQUARED * aa * bb
    along_a = 1.0 - 2.0 * which  # each from -1 to 1
    if not are_parallel:
        along_a = clamp(dot(cross(apart, b), across) / squared(across), -1.0, 1.0)
    along_b = clamp(dot(along_a * a - apart, b) / bb, -1.0, 1.0)
    along_a = clamp(dot(apart + along_b * b, a) / aa, -1.0, 1.0)
    gap = apart + along_b * b - along_a * a
    normal = unit(gap) if squared(gap) > TINY_SQUARED_LENGTH else vec(1, 0, 0)
    distance = norm(gap) - pair.first_radius - pair.second_radius
    return distance, normal, centre + along_b * b, are_parallel and ti.min(aa, bb) > TINY_SQUARED_LENGTH


@func
def tangents(normal: Vec, hint: Vec) -> tuple[Vec, Vec]:
    """The axes of the friction pyramid. The first follows the hint, if there is one."""
    if squared(hint) == 0.0:
        hint = vec(0, 1, 0) if abs(normal[1]) < 0.5 else vec(0, 0, 1)
    flat = hint - dot(hint, normal) * normal
    first = unit(flat) if squared(flat) > 1e-10 * squared(hint) else _any_tangent(normal)
    return first, cross(normal, first)


@func
def _any_tangent(normal: Vec) -> Vec:
    return unit(cross(vec(0, 1, 0) if abs(normal[1]) < 0.9 else vec(0, 0, 1), normal))
