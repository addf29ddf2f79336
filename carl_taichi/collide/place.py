"""Smooth stages that turn detection's integers back into points, normals and gaps."""

from carl_taichi.collide.box_box import FaceOnFace, box_at_origin, edge_point, face_point
from carl_taichi.collide.box_triangle import rebuild_box_triangle
from carl_taichi.collide.detect import box_seen_from, unpack_box_feature
from carl_taichi.collide.edges import corrected_normal
from carl_taichi.collide.raycast import GRAZING, ray_to_box, unpack_point
from carl_taichi.collide.sat import FIRST_EDGE_AXIS, box_separation
from carl_taichi.collide.sphere import box_to_point, closest_on_triangle
from carl_taichi.fields.arena import Face
from carl_taichi.fields.bodies import Ball, Body, Car, Surface, Wheel
from carl_taichi.fields.contacts import Contact, Kind
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.stage import stage
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import dot, norm, sign, unit, zero
from carl_taichi.runtime.tracing import func


@stage
def place_wheel(wheel: Wheel) -> None:
    """On the arena."""
    car = wheel.car()
    normal = car.axes().to_local(wheel.face_normal)
    height = dot(wheel.face_normal, car.position) - wheel.face_offset + dot(normal, wheel.mount)
    wheel.normal, wheel.drop, wheel.ground = normal * sign(normal.z), height / normal.z, zero()


@stage
def place_wheel_on_body(wheel: Wheel) -> None:
    car = wheel.car()
    axes, normal, distance = car.axes(), zero(), 0.0
    if wheel.surface == Surface.BALL:
        origin, radius = axes.to_local(car.position - Ball(wheel).position) + wheel.mount, Rules(wheel).ball_radius
        normal = unit(origin + unpack_point(wheel.feature))
        distance = ti.max(0.0, (dot(normal, origin) - radius) / ti.max(normal.z, GRAZING))
    else:
        other = Car(wheel, wheel.target)
        other_axes = other.axes()
        origin = other_axes.to_local(car.position - other.box_centre + axes.to_world(wheel.mount))
        distance, normal = ray_to_box(origin, other_axes.to_local(-axes.up), other.half_size)
        normal = axes.to_local(other_axes.to_world(normal))
    wheel.normal, wheel.drop = normal, ti.min(distance, wheel.ray_length)


@stage
def place_ball_on_face(contact: Contact) -> None:
    radius, centre, face = Rules(contact).ball_radius, Ball(contact).position, Face(contact, contact.face)
    normal, distance = face.normal, dot(face.normal, centre - face.a)
    if contact.kind == Kind.BALL_TRIANGLE:
        closest = closest_on_triangle(face.a - centre, face.b - centre, face.c - centre, face.normal)
        distance = norm(closest)
        normal = -closest / distance
    contact.normal_row().direction, contact.arm, contact.gap = normal, -radius * normal, distance - radius


@stage
def place_car_on_plane(contact: Contact) -> None:
    """One point only, the lowest corner. A car on its roof rocks from corner to corner, as in the game."""
    car, plane = Car(contact, contact.body), Face(contact, contact.face)
    axes = car.axes()
    arm = axes.to_world(car.box_offset + car.half_size * sign(axes.to_local(-plane.normal)))
    contact.normal_row().direction, contact.arm = plane.normal, arm
    contact.gap = dot(plane.normal, car.position - plane.a + arm)


@stage
def place_car_on_triangle(contact: Contact) -> None:
    car, face = Car(contact, contact.body), Face(contact, contact.face)
    axes, centre = car.axes(), car.box_centre
    a, b, c = axes.to_local(face.a - centre), axes.to_local(face.b - centre), axes.to_local(face.c - centre)
    on_core, normal, distance = rebuild_box_triangle(contact.feature, car.core(), a, b, c, axes.to_local(face.normal))
    contact.normal_row().direction = axes.to_world(normal)
    contact.arm = axes.to_world(car.box_offset + on_core - car.margin * normal)
    contact.gap = distance - car.margin


@stage
def place_car_on_ball(contact: Contact) -> None:
    car, ball, radius = Car(contact, contact.body), Ball(contact), Rules(contact).ball_radius
    axes = car.axes()
    outward, distance = box_to_point(car.core(), axes.to_local(ball.position - car.box_centre))
    normal = -axes.to_world(outward)
    contact.normal_row().direction, contact.gap = normal, distance - car.margin - radius
    contact.arm = ball.position - car.position + (distance - car.margin) * normal
    contact.other_arm = radius * normal


@stage
def place_car_on_car(contact: Contact) -> None:
    car, other = Car(contact, contact.body), Car(contact, contact.other)
    first, second = box_at_origin(car.half_size), box_seen_from(car, other)
    axis, line_in, line_out = unpack_box_feature(contact.feature)
    normal, gap = box_separation(axis, first.half_size, second.centre, second.axes, second.half_size)
    point = zero()
    if axis >= FIRST_EDGE_AXIS:
        point = edge_point(axis, normal, first, second)
    else:
        point, gap = face_point(FaceOnFace(axis, normal, first, second), line_in, line_out)
    if axis < 3 or axis >= FIRST_EDGE_AXIS:  # the point is on the other car
        point += gap * normal
    axes = car.axes()
    arm, direction = axes.to_world(car.box_offset + point), axes.to_world(normal)
    contact.normal_row().direction, contact.gap = direction, gap
    contact.arm, contact.other_arm = arm, car.position - other.position + arm - gap * direction


@stage
def note_world_contact(contact: Contact) -> None:
    car = Car(contact, contact.body)
    if car.world_contact == contact.index:
        car.has_world_contact, car.world_contact_normal = True, contact.normal_row().direction


@stage
def correct_edge(contact: Contact) -> None:
    row = contact.normal_row()
    on_triangle = contact.arm - contact.gap * row.direction
    origin = Body(contact, contact.body).position
    row.direction = corrected_normal(Face(contact, contact.face), row.direction, origin, on_triangle)


@stage
def merge_ball_points(contact: Contact) -> None:
    """The ball bounces once, off the mean of its points' normals. The mean is left short, as in the game."""
    match, row = Match(contact), contact.normal_row()
    if contact.kind == Kind.BALL_ARENA:
        normal = match.ball_normals / float(match.ball_point_count)
        row.direction, contact.arm, contact.gap = normal, -Rules(contact).ball_radius * normal, 0.0
    else:
        match.ball_normals += row.direction


@func
def place_contact(contact: Contact) -> None:
    kind = contact.kind
    if kind == Kind.BALL_PLANE or kind == Kind.BALL_TRIANGLE:
        place_ball_on_face(contact)
    elif kind == Kind.CAR_PLANE:
        place_car_on_plane(contact)
    elif kind == Kind.CAR_TRIANGLE:
        place_car_on_triangle(contact)
    elif kind == Kind.CAR_BALL:
        place_car_on_ball(contact)
    elif kind == Kind.CAR_CAR:
        place_car_on_car(contact)
    if kind == Kind.CAR_PLANE or kind == Kind.CAR_TRIANGLE:
        note_world_contact(contact)
    if kind == Kind.BALL_TRIANGLE or kind == Kind.CAR_TRIANGLE:
        correct_edge(contact)
    if kind <= Kind.BALL_ARENA:
        merge_ball_points(contact)
