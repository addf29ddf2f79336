"""Lists the limits and contacts that are within their margins, as rows.

A row has a Jacobian J, a target acceleration and a weight. At the dofs' acceleration a, its slack is
`J a - target`, and where that is negative it pushes with the force `-weight * slack`.
"""

from carl_taichi.articulated.contacts import are_within_reach, capsule_contact, plane_contact, tangents
from carl_taichi.articulated.equations import Equations
from carl_taichi.articulated.tables import Constraint
from carl_taichi.articulated.world import World
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import cross, dot, squared, vec, zero
from carl_taichi.runtime.tracing import Vec, func


@func
def impedance(constraint: Constraint, depth: float) -> float:
    """How much of its target a constraint gets, from 0 to 1. It rises with depth along two power curves."""
    rise = ti.min(depth * constraint.inverse_width, 1.0)
    if rise < 1.0:
        is_early = rise <= constraint.midpoint
        span = constraint.midpoint if is_early else 1.0 - constraint.midpoint
        curved = span * ((rise if is_early else 1.0 - rise) / span) ** constraint.power
        rise = curved if is_early else 1.0 - curved
    return constraint.near_impedance + rise * (constraint.far_impedance - constraint.near_impedance)


@func
def put_row(
    world: World, equations: Equations, row: int, constraint: Constraint, jacobian: Vec, depth: float, firmness: float
) -> None:
    world.jacobians.write(row, jacobian)
    world.targets[row] = constraint.stiffness * firmness * depth - constraint.damping * dot(jacobian, equations.qvel)
    world.weights[row] = firmness / ((1.0 - firmness) * constraint.inverse_weight)


@func
def list_limits(world: World, equations: Equations) -> int:
    rows = 0
    for index in range(world.tables.limit_count):
        limit = world.limit(index)
        for side in range(2):
            depth = limit.margin - (limit.high - world.extents[index] if side else world.extents[index] - limit.low)
            if depth > 0.0:
                inward = (1 - 2 * side) * _limit_gradient(world, index)
                put_row(world, equations, rows, limit, inward, depth, impedance(limit, depth))
                rows += 1
    return rows


@func
def _limit_gradient(world: World, index: int) -> Vec:
    gradient = ti.Vector.zero(float, world.model.nv)
    if index < world.tables.linear_limit_count:
        gradient = world.linear_gradient(index)
    elif ti.static(world.tables.linear_limit_count < world.tables.limit_count):
        gradient = world.gradients.read(index - world.tables.linear_limit_count)
    return gradient


@func
def list_contacts(world: World, equations: Equations, rows: int) -> int:
    world.is_bridged[0] = 0.0
    for index in range(world.tables.pair_count):
        pair, is_on_plane = world.pair(index), index < world.tables.plane_pair_count
        if ti.static(world.tables.plane_pair_count < world.tables.pair_count):
            if not is_on_plane and not are_within_reach(world, pair):
                continue
        for which in range(2):
            distance, normal, ball, has_another, hint = 0.0, zero(), zero(), False, zero()
            if is_on_plane:
                distance, normal, ball = plane_contact(world, pair, which)
                hint = world.axes.read(int(pair.second))
                has_another = squared(hint) > 0.0
            elif ti.static(world.tables.plane_pair_count < world.tables.pair_count):
                distance, normal, ball, has_another = capsule_contact(world, pair, which)
            if distance < pair.margin:
                midway = ball - (pair.second_radius + distance / 2) * normal
                rows = _put_contact(world, equations, rows, index, midway, normal, hint, pair.margin - distance)
            if not has_another:
                break
    return rows


@func
def _put_contact(
    world: World, equations: Equations, rows: int, index: int, at: Vec, normal: Vec, hint: Vec, depth: float
) -> int:
    """One row for each edge of the friction pyramid, or one along the normal if there is no friction."""
    pair, signs = world.pair(index), world.signs(index)
    first, second = tangents(normal, hint)
    firmness = impedance(pair, depth)
    world.is_bridged[0] = ti.max(world.is_bridged[0], pair.is_bridge)
    for edge in range(4 if pair.friction > 0.0 else 1):
        direction = normal + pair.friction * (1 - 2 * (edge & 1)) * (first if edge < 2 else second)
        put_row(world, equations, rows, pair, signs * equations.speeds_along(at, direction), depth, firmness)
        if ti.static(world.has_sensors):
            torque = cross(at, direction)
            world.row_pairs[rows] = index
            world.row_wrenches.write(rows, vec(*torque, *direction))
        rows += 1
    return rows
