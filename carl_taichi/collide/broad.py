"""The broad phase, which runs in SIMD: what each body is near, and the wheels' rays against the nearest plane.

Most cars need no more than this in most ticks.
"""

from carl_taichi.collide.grid import cell_at
from carl_taichi.collide.ranks import NO_RANK, ranked, ranked_index
from carl_taichi.collide.raycast import drop_to_plane
from carl_taichi.fields.arena import Face, Header
from carl_taichi.fields.bodies import CAR, NONE, WHEELS_PER_CAR, Ball, Body, Car, Surface
from carl_taichi.fields.group import Group, small
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules, ball_contact_range
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import dot, squared, zero
from carl_taichi.runtime.tracing import func, traced

SLACK = 0.01  # uu, so that rounding never hides from the narrow phase what it would have found


@traced
def ball_reach(match: Match) -> float:
    radius = Rules(match).ball_radius
    return radius + ball_contact_range(radius)


@func
def _locate_ball(match: Match) -> None:
    match.contact_count, match.seeker_meets_wall = 0, False
    match.has_wheels_on_bodies, match.has_jump_impulses = False, False
    match.ball_planes, match.ball_point_count, Ball(match).cell = 0, 0, cell_at(Header(match), Ball(match).position)
    match.ball_on_lone_plane, match.ball_plane_normal, match.ball_plane_offset = False, zero(), 0.0


@func
def _locate_car(car: Car) -> None:
    ball = Ball(car)
    near_ball = squared(ball.position - car.box_centre) < (car.reach + ball_reach(Match(car))) ** 2
    car.near_bodies, car.world_contact = int(near_ball) << ball.index, NONE
    car.cell = cell_at(Header(car), car.box_centre)
    car.near_planes, car.plane_rank, car.plane_normal, car.plane_offset = 0, NO_RANK, zero(), 0.0


@func
def _look_up_cell(body: Body) -> None:
    """Apart from the walk, so that a CPU waits for the whole group's cache misses at once."""
    header = Header(body)
    body.first_entry, body.end_entry = header.grid(body.cell), header.grid(body.cell, 1)


@func
def _note_car(car: Car, index: int) -> None:
    other = Car(car, index)
    near = squared(other.box_centre - car.box_centre) < (car.reach + other.box_radius) ** 2
    car.near_bodies |= int(near & other.moves & (index != car.index)) << index


@func
def _note_plane(car: Car, plane: Face) -> None:
    height = dot(plane.normal, car.box_centre - plane.a)
    car.near_planes += height < car.reach
    car.plane_rank = ti.min(car.plane_rank, ranked(abs(height), plane.index))


@func
def _take_plane_if_nearest(car: Car, plane: Face) -> None:
    """By sums, since LLVM turns a choice of whether to store into a masked store, which is slow."""
    is_nearest = float(ranked_index(car.plane_rank) == plane.index)
    car.plane_normal += is_nearest * plane.normal
    car.plane_offset += is_nearest * dot(plane.normal, plane.a)


@func
def _note_plane_for_ball(match: Match, plane: Face) -> None:
    touches = dot(plane.normal, Ball(match).position - plane.a) < ball_reach(match)
    match.ball_planes |= int(touches) << plane.index
    if ti.static(not match.storage.lists_every_contact):
        match.ball_plane_normal += float(touches) * plane.normal
        match.ball_plane_offset += float(touches) * dot(plane.normal, plane.a)


@func
def _cast_at_nearest_plane(car: Car) -> None:
    height, normal = dot(car.plane_normal, car.box_centre) - car.plane_offset, car.axes().to_local(car.plane_normal)
    foot, near = car.box_offset - height * normal, car.moves & (height < car.reach)
    for corner in ti.static(range(WHEELS_PER_CAR)):
        wheel = car.wheel(corner)
        distance = drop_to_plane(wheel.mount, foot, normal)
        hits = near & (distance < wheel.ray_length)
        wheel.surface, wheel.target = ti.select(hits, Surface.ARENA, Surface.NOTHING), ranked_index(car.plane_rank)
        wheel.ray_distance = ti.select(hits, distance, wheel.ray_length)
        wheel.face_normal, wheel.face_offset = car.plane_normal, car.plane_offset
    gap = height - dot(car.half_size, abs(normal))
    car.may_touch_planes = (car.near_planes > int(near)) | (near & (gap < car.contact_range + SLACK))


@func
def survey(group: Group) -> None:
    group.every_match(_locate_ball)
    group.every_car(_locate_car)
    group.every_body(_look_up_cell)
    for nth in range(group.teams.n_present):
        other = small(group.teams.present_row(CAR, nth))
        group.every_car(_note_car, other)
    for index in range(Header(group.storage).plane_count):
        group.every_car(_note_plane, Face(group.storage, index))
    for index in range(Header(group.storage).ball_plane_count):
        group.every_match(_note_plane_for_ball, Face(group.storage, index))
    for index in range(Header(group.storage).plane_count):
        group.every_car(_take_plane_if_nearest, Face(group.storage, index))
    group.every_car(_cast_at_nearest_plane)
