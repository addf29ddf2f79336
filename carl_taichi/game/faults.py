"""Finds a match that has broken, so that it can be restarted before a learner sees it."""

from carl_taichi.collide.grid import cell_at
from carl_taichi.core.linalg import dot, is_finite, least, squared, vec
from carl_taichi.core.tracing import func
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import Body, Car
from carl_taichi.fields.match import Match
from carl_taichi.meshes.mesh import MAX_COORDINATE


@func
def is_broken(match: Match) -> bool:
    """Whether some body is not finite, or has left the arena."""
    header, broken = Header(match), False
    for index in range(match.n_cars + 1):
        body = Body(match, index)
        position, in_play = body.position, True
        size = dot(abs(position) + abs(body.velocity) + abs(body.spin), vec(1, 1, 1))
        if index < match.n_cars:
            car = Car(match, index)
            size, in_play = size + squared(car.rotation) + car.boost, not car.demoed
        escaped = (
            header.grid(header.outside_map + cell_at(header, position)) != 0
            or least(-abs(position)) < -2 * MAX_COORDINATE
        )
        broken = broken or not is_finite(size) or (in_play and escaped)
    return broken
