"""Detection: what each wheel stands on and which contacts exist, as integers.

Contacts are listed in the order in which the solver takes them, the reverse of RocketSim's order of creation:
the last car first and the ball last; for each, other bodies, then planes, then meshes.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

from carl_taichi.collide.box_box import Box, FaceOnFace, box_at_origin, clip_faces, spread_vertices
from carl_taichi.collide.broad import SLACK, ball_reach, survey
from carl_taichi.collide.manifold import add_contact
from carl_taichi.collide.mesh import find_ball_on_mesh, find_car_on_mesh, offer_face, offer_hit
from carl_taichi.collide.raycast import CAST_TOLERANCE, drop_to_plane, drop_to_sphere, pack_point, ray_to_box
from carl_taichi.collide.sat import FIRST_EDGE_AXIS, best_box_axis
from carl_taichi.collide.sphere import box_to_point
from carl_taichi.fields.arena import Face, Header
from carl_taichi.fields.bodies import NONE, WHEELS_PER_CAR, Ball, Car, Surface
from carl_taichi.fields.contacts import MANIFOLD_SIZE, Kind
from carl_taichi.fields.group import Group, Part
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules, ball_contact_range
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import Axes, dot, least, vec
from carl_taichi.runtime.tracing import Static, func, traced


@traced
def box_seen_from(car: Car, other: Car) -> Box:
    """The other car's box, in the axes of this car's."""
    axes = car.axes()
    turned = Axes(axes.to_local(other.forward), axes.to_local(other.right), axes.to_local(other.up))
    return Box(axes.to_local(other.box_centre - car.box_centre), turned, other.half_size)


@traced
def pack_box_feature(axis: int, line_in: int, line_out: int) -> int:
    return axis | line_in << 4 | line_out << 7


@traced
def unpack_box_feature(feature: int) -> tuple[int, int, int]:
    return feature & 15, feature >> 4 & 7, feature >> 7


@func
def find_car_on_car(car: Car, later: Car) -> None:
    first, second = box_at_origin(later.half_size), box_seen_from(later, car)
    axis, normal, separation = best_box_axis(first.half_size, second.centre, second.axes, second.half_size)
    if separation <= 0.0:
        if axis >= FIRST_EDGE_AXIS:
            add_contact(later, Kind.CAR_CAR, car.index, NONE, axis)
        else:
            faces = FaceOnFace(axis, normal, first, second)
            polygon, count = clip_faces(faces)
            chosen = spread_vertices(faces, polygon, count)
            for slot in range(ti.min(count, MANIFOLD_SIZE)):
                feature = pack_box_feature(axis, int(polygon[chosen[slot], 2]), int(polygon[chosen[slot], 3]))
                add_contact(later, Kind.CAR_CAR, car.index, NONE, feature)


@func
def find_wheels_on_ball(car: Car) -> None:
    ball, radius = Ball(car), Rules(car).ball_radius
    if car.near_bodies >> ball.index:
        axes = car.axes()
        for corner in range(WHEELS_PER_CAR):
            wheel = car.wheel(corner)
            origin = axes.to_local(car.position - ball.position) + wheel.mount
            if origin.x * origin.x + origin.y * origin.y < (radius + CAST_TOLERANCE) ** 2 and origin.z > 0.0:
                distance, normal = drop_to_sphere(origin, radius, wheel.ray_length)
                wheel.feature = pack_point(radius * normal - origin)
                offer_hit(wheel, distance, Surface.BALL, ball.index)


@func
def _hull_may_meet(car: Car, other: Car) -> bool:
    """Whether no face of this car's hull or of the other's box separates them."""
    box = box_seen_from(car, other)
    centre, half_size = car.hull()
    apart = box.centre - car.axes().to_local(centre - car.box_centre)
    overlap = half_size + box.axes.extent(box.half_size) - abs(apart)
    reaches = [dot(half_size, abs(axis)) for axis in ti.static([box.axes.forward, box.axes.right, box.axes.up])]
    return least(ti.min(overlap, box.half_size + vec(*reaches) - abs(box.axes.to_local(apart)))) > -SLACK


@func
def find_car_on_cars(car: Car) -> None:
    """Wheels on any car; the chassis on later cars."""
    match = Match(car)
    for count in range(match.n_present):
        other = match.present_car(match.n_present - 1 - count)
        if car.near_bodies >> other.index & 1 and _hull_may_meet(car, other):
            axes, other_axes = car.axes(), other.axes()
            for corner in range(WHEELS_PER_CAR):
                wheel = car.wheel(corner)
                origin = other_axes.to_local(car.position - other.box_centre + axes.to_world(wheel.mount))
                distance, _normal = ray_to_box(origin, other_axes.to_local(-axes.up), other.half_size)
                offer_hit(wheel, distance, Surface.CAR, other.index)
            if other.index > car.index and Rules(car).enable_car_car_collision:
                find_car_on_car(car, other)


@func
def find_car_on_planes(car: Car) -> None:
    for index in range(Header(car).plane_count):
        plane = Face(car, index)
        height = dot(plane.normal, car.box_centre - plane.a)
        if height < car.reach:
            normal = car.axes().to_local(plane.normal)
            foot = car.box_offset - height * normal
            for corner in range(WHEELS_PER_CAR):
                wheel = car.wheel(corner)
                offer_face(wheel, drop_to_plane(wheel.mount, foot, normal), plane.normal, plane.a)
            if height - dot(car.half_size, abs(normal)) < car.contact_range:
                added = add_contact(car, Kind.CAR_PLANE, NONE, index, 0)
                if car.world_contact == NONE:
                    car.world_contact = added


@func
def find_ball_on_cars(ball: Ball) -> None:
    match, rules = Match(ball), Rules(ball)
    radius = rules.ball_radius
    contact_range = ball_contact_range(radius)
    for count in range(match.n_present if rules.enable_car_ball_collision else 0):
        car = match.present_car(match.n_present - 1 - count)
        if car.moves & car.near_bodies >> ball.index:
            _outward, distance = box_to_point(car.core(), car.axes().to_local(ball.position - car.box_centre))
            if distance - car.margin - radius < ti.min(contact_range, car.contact_range):
                add_contact(car, Kind.CAR_BALL, ball.index, NONE, 0)


@func
def find_ball_on_arena(ball: Ball) -> None:
    match = Match(ball)
    before, radius, reach = match.contact_count, Rules(ball).ball_radius, ball_reach(match)
    planes, is_near_mesh, is_lone = match.ball_planes, ball.entry_count > 0, False
    if ti.static(not ball.storage.lists_every_contact):
        is_lone = (ti.math.popcnt(planes) == 1) & (before == match.first_ball_contact)
    if is_near_mesh | ((planes != 0) & (is_lone == 0)):
        for index in range(Header(ball).ball_plane_count):
            if planes >> index & 1:
                add_contact(ball, Kind.BALL_PLANE, NONE, index, 0)
        if is_near_mesh:
            find_ball_on_mesh(ball, radius, reach)
        is_lone &= match.contact_count <= before + 1
        match.contact_count = ti.select(is_lone, before, match.contact_count)
    match.ball_on_lone_plane, match.ball_point_count = is_lone, match.contact_count - before
    if match.contact_count > before:
        add_contact(ball, Kind.BALL_ARENA, NONE, NONE, 0)


@dataclass(frozen=True, kw_only=True)
class BallShape(Static):
    """How the ball is found: by default, as a sphere."""

    find_wheels_on_ball: Callable[[Car], None] = find_wheels_on_ball
    find_ball_on_cars: Callable[[Ball], None] = find_ball_on_cars
    find_ball_on_arena: Callable[[Ball], None] = find_ball_on_arena

    @property
    def is_surveyed(self) -> bool:
        """Whether the broad phase knows all that the ball can meet."""
        return all(getattr(self, field.name) is field.default for field in fields(BallShape))


@traced
def _car_is_near_anything(car: Car, shape: BallShape) -> bool:
    is_near = (car.near_bodies != 0) | car.may_touch_planes | (car.entry_count > 0)
    return car.moves & is_near if shape.is_surveyed else car.moves


@func
def _find_car(car: Car, shape: BallShape) -> None:
    shape.find_wheels_on_ball(car)
    if car.near_bodies & ~(1 << Ball(car).index):
        find_car_on_cars(car)
    if car.may_touch_planes:
        find_car_on_planes(car)
    find_car_on_mesh(car)


@traced
def _ball_is_near_anything(match: Match, shape: BallShape) -> bool:
    """But for a lone plane."""
    ball = Ball(match)
    on_planes = (match.ball_planes != 0) & (match.ball_on_lone_plane == 0)
    return match.ball_near_cars | on_planes | (ball.entry_count > 0) if shape.is_surveyed else True


@func
def _find_ball(match: Match, shape: BallShape) -> None:
    ball = Ball(match)
    match.first_ball_contact, match.ball_on_lone_plane = match.contact_count, False
    shape.find_ball_on_cars(ball)
    if ball.moves:
        shape.find_ball_on_arena(ball)


@func
def detect(group: Group, shape: BallShape) -> None:
    group.enter(Part.BROAD_PHASE)
    survey(group)
    group.enter(Part.NARROW_PHASE)
    group.cars_where(_car_is_near_anything, _find_car, shape, last_first=True)
    group.matches_where(_ball_is_near_anything, _find_ball, shape)
