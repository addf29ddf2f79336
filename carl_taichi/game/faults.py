"""Finds a match that has broken, so that it can be reset before a learner sees it."""

from carl_taichi.collide.containment import is_inside
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import Ball, Car
from carl_taichi.fields.match import Match
from carl_taichi.game.modes import mode_of
from carl_taichi.meshes.mesh import MAX_COORDINATE
from carl_taichi.runtime.linalg import axes_of, dot, is_finite, least, vec
from carl_taichi.runtime.tracing import func

FURTHEST = 2 * MAX_COORDINATE  # uu; the only bound, planes apart, of an arena that is not sealed


@func
def is_broken(match: Match) -> bool:
    """Whether some body is not finite, or has left the arena."""
    broken = False
    for nth in range(match.n_present + 1):
        body = match.present_body(nth)
        centre, in_play, boost = body.position, not mode_of(match).may_leave_arena(Ball(match)), 0.0
        if nth < match.n_present:
            car = Car(match, body.index)
            centre += axes_of(car.rotation).to_world(car.box_offset)
            in_play, boost = not car.demoed, car.boost
        if not is_finite(dot(abs(centre) + abs(body.velocity) + abs(body.spin), vec(1, 1, 1)) + boost):
            broken = True
        elif in_play and not broken:
            broken = not is_inside(Header(match), centre) or least(-abs(centre)) < -FURTHEST
    return broken
