"""The broad phase, which runs in SIMD: what each body is near, and the wheels' rays against the nearest plane.

Most cars need no more than this in most ticks.
"""

from carl_taichi.collide.boxes import box_words
from carl_taichi.collide.grid import cell_at
from carl_taichi.collide.raycast import drop_to_plane
from carl_taichi.collide.walk import list_of
from carl_taichi.fields.arena import Face, Header
from carl_taichi.fields.bodies import CAR, NONE, WHEELS_PER_CAR, Ball, Body, Car, Surface
from carl_taichi.fields.group import Group, small
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules, ball_contact_range
from carl_taichi.fields.schema import View
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import FAR, dot, squared, vec, zero
from carl_taichi.runtime.tracing import bind, func, traced

PLANES_AT_A_TIME = 4  # as many as soccar has
SLACK = 0.01  # uu, so that rounding never hides from the narrow phase what it would have found


@traced
def ball_reach(match: Match) -> float:
    radius = Rules(match).ball_radius
    return radius + ball_contact_range(radius)


@func
def _locate_ball(match: Match) -> None:
    match.contact_count, match.seeker_meets_wall, match.ball_near_cars = 0, False, False
    match.ball_planes, match.ball_point_count, Ball(match).cell = 0, 0, cell_at(Header(match), Ball(match).position)
    match.ball_on_lone_plane, match.ball_plane_normal, match.ball_plane_offset = False, zero(), 0.0


@func
def _locate_car(car: Car) -> None:
    ball = Ball(car)
    centre, half_size = car.hull()
    near_ball = squared(ball.position - car.box_centre) < (car.reach + ball_reach(Match(car))) ** 2
    cell, words = cell_at(Header(car), car.box_centre), box_words(Header(car), centre, car.axes().extent(half_size))
    Match(car).ball_near_cars |= near_ball & car.moves
    car.near_bodies, car.world_contact, car.cell = int(near_ball) << ball.index, NONE, cell
    car.hull_x, car.hull_y, car.hull_z = words.x, words.y, words.z
    car.near_planes, car.plane_distance, car.plane_normal, car.plane_offset = 0, FAR, zero(), 0.0


@func
def _look_up_cell(body: Body) -> None:
    """Apart from the walk, so that a CPU waits for the whole group's cache misses at once."""
    body.cell_list, body.entry_count = list_of(Header(body), body.cell)


@func
def _note_car(car: Car, index: int) -> None:
    other = Car(car, index)
    near = squared(other.box_centre - car.box_centre) < (car.reach + other.box_radius) ** 2
    car.near_bodies |= int(near & other.moves & (index != car.index)) << index


@traced
def _planes_from(view: View, first: int, count: int) -> list[tuple[Face, bool]]:
    """Each with whether it exists."""
    return [
        (Face(view, ti.max(0, ti.min(first + nth, count - 1))), bind(first + nth < count))
        for nth in range(PLANES_AT_A_TIME)
    ]


@func
def _note_planes(car: Car, first: int) -> None:
    near, distance, normal, offset = car.near_planes, car.plane_distance, car.plane_normal, car.plane_offset
    for plane, exists in ti.static(_planes_from(car, first, Header(car).plane_count)):
        height = dot(plane.normal, car.box_centre - plane.a)
        near += (height < car.reach) & exists
        is_nearer = abs(height) < distance
        distance, normal = ti.min(distance, abs(height)), ti.select(is_nearer, plane.normal, normal)
        offset = ti.select(is_nearer, dot(plane.normal, plane.a), offset)
    car.near_planes, car.plane_distance, car.plane_normal, car.plane_offset = near, distance, normal, offset


@func
def _note_planes_for_ball(match: Match, first: int) -> None:
    touched, normal, offset = match.ball_planes, match.ball_plane_normal, match.ball_plane_offset
    for plane, exists in ti.static(_planes_from(match, first, Header(match).ball_plane_count)):
        touches = (dot(plane.normal, Ball(match).position - plane.a) < ball_reach(match)) & exists
        touched |= int(touches) << plane.index
        normal += float(touches) * plane.normal
        offset += float(touches) * dot(plane.normal, plane.a)
    match.ball_planes = touched
    if ti.static(not match.storage.lists_every_contact):
        match.ball_plane_normal, match.ball_plane_offset = normal, offset
        match.ball_on_lone_plane = Ball(match).moves & (touched != 0) & (touched & touched - 1 == 0)


@func
def _cast_at_nearest_plane(car: Car) -> None:
    height, normal = dot(car.plane_normal, car.box_centre) - car.plane_offset, car.axes().to_local(car.plane_normal)
    foot, near = car.box_offset - height * normal, car.moves & (height < car.reach)
    gap = height - dot(car.half_size, abs(normal))
    world_normal, offset = car.plane_normal, car.plane_offset
    wheels = [car.wheel(corner) for corner in ti.static(range(WHEELS_PER_CAR))]
    rays = [vec(drop_to_plane(wheel.mount, foot, normal), wheel.ray_length) for wheel in ti.static(wheels)]
    car.may_touch_planes = (car.near_planes > int(near)) | (near & (gap < car.contact_range + SLACK))
    for wheel, ray in ti.static(zip(wheels, rays)):  # noqa: B905 (Taichi has no keywords here)
        hits = near & (ray.x < ray.y)
        wheel.surface, wheel.ray_distance = (
            ti.select(hits, Surface.ARENA, Surface.NOTHING),
            ti.select(hits, ray.x, ray.y),
        )
        wheel.face_normal, wheel.face_offset = world_normal, offset


@func
def survey(group: Group) -> None:
    group.every_match(_locate_ball)
    group.every_car(_locate_car)
    group.every_body(_look_up_cell)
    for nth in range(group.teams.n_present):
        other = small(group.teams.present_row(CAR, nth))
        group.every_car(_note_car, other)
    first = 0
    while first < Header(group.storage).plane_count:
        group.every_car(_note_planes, first)
        group.every_match(_note_planes_for_ball, first)
        first += PLANES_AT_A_TIME
    group.every_car(_cast_at_nearest_plane)
