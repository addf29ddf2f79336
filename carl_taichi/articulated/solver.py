"""Finds the accelerations at which the rows' forces balance: the least of a convex cost, by Newton's method.

The cost is `a'Ma/2 - f'a + sum(weight * min(slack, 0)^2) / 2`. It is quadratic while the same rows push, so a full
step that leaves them the same ones lands on the answer exactly.

A contact between two branches of the tree bridges them, and fills in the Hessian. That is rare and costly, so the step
is compiled twice, with and without those entries.
"""

from carl_taichi.articulated.equations import Equations
from carl_taichi.articulated.tables import Sparsity
from carl_taichi.articulated.world import World
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import dot
from carl_taichi.runtime.tracing import Vec, func

MOST_NEWTON_STEPS = 30
MOST_LINE_STEPS = 20
LINE_TOLERANCE = 1e-3  # of the cost's slope at the start of the line
ROUNDING_SQUARED = 1e-12  # a step this small, beside the acceleration, is float32's noise


@func
def solve(world: World, equations: Equations, rows: int, guess: Vec) -> Vec:
    acceleration = guess
    for _ in range(MOST_NEWTON_STEPS):
        step, descent = ti.Vector.zero(float, world.model.nv), 0.0
        if world.is_bridged[0] != 0.0:
            if ti.static(world.tables.has_bridges):
                step, descent = _newton_step(world, equations, world.tables.bridged, rows, acceleration)
        else:
            step, descent = _newton_step(world, equations, world.tables.branched, rows, acceleration)
        is_exact = True
        for row in range(rows):
            slope = dot(world.jacobians.read(row), step)
            world.slopes[row] = slope
            if (world.slacks[row] < 0.0) != (world.slacks[row] + slope < 0.0):
                is_exact = False
        if is_exact or dot(step, step) <= ROUNDING_SQUARED * dot(acceleration, acceleration):
            acceleration += step
            break
        acceleration += _best_share(world, rows, descent) * step
    return acceleration


@func
def _newton_step(
    world: World, equations: Equations, sparsity: Sparsity, rows: int, acceleration: Vec
) -> tuple[Vec, float]:
    """The step, and how steeply the cost falls along it. It leaves each row's slack in the world."""
    imbalance = equations.forces - equations.mass.times(acceleration)
    hessian = equations.mass.variable(sparsity.pattern)
    for row in range(rows):
        jacobian = world.jacobians.read(row)
        slack = dot(jacobian, acceleration) - world.targets[row]
        world.slacks[row] = slack
        if slack < 0.0:
            imbalance -= world.weights[row] * slack * jacobian
            hessian.add_outer(world.weights[row], jacobian)
    step = hessian.solve(imbalance)
    return step, dot(step, imbalance)


@func
def _best_share(world: World, rows: int, descent: float) -> float:
    """How much of the step to take: where the cost's slope along it, which is piecewise linear, crosses zero."""
    share, too_little, too_much = 1.0, 0.0, 1e6
    for _ in range(MOST_LINE_STEPS):
        slope, curvature = (share - 1.0) * descent, descent  # if the same rows went on pushing
        for row in range(rows):
            slack = world.slacks[row] + share * world.slopes[row]
            change = (float(slack < 0.0) - float(world.slacks[row] < 0.0)) * world.weights[row] * world.slopes[row]
            slope += change * slack
            curvature += change * world.slopes[row]
        if abs(slope) <= LINE_TOLERANCE * descent:
            break
        too_little, too_much = (share if slope < 0.0 else too_little), (too_much if slope < 0.0 else share)
        share -= slope / ti.max(curvature, 1e-6 * descent)
        if not too_little < share < too_much:
            share = (too_little + too_much) / 2
    return share
