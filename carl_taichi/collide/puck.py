"""Detection for Snowday's puck. It places its contacts as it finds them, so they have no gradients."""

from carl_taichi.collide.boxes import PackedBox, box_words
from carl_taichi.collide.grid import cell_at, overlaps
from carl_taichi.collide.manifold import add_contact, keep_mesh_point
from carl_taichi.collide.mesh import offer_hit
from carl_taichi.collide.prism import Cuboid, Triangle, find_prism_on, furthest_corner, ray_to_prism
from carl_taichi.collide.walk import Walk, enter_group, goes_on, list_of
from carl_taichi.constants import CONTACT_RANGE_SHARE
from carl_taichi.constants.snowday import BOUNDS_PADDING, HALF_HEIGHT, MARGIN, REACH_PADDING, STICKING_FORCE
from carl_taichi.fields.arena import Face, Header
from carl_taichi.fields.bodies import NONE, WHEELS_PER_CAR, Ball, Car, Surface, Wheel
from carl_taichi.fields.contacts import Contact, Kind
from carl_taichi.fields.match import Match
from carl_taichi.fields.modes import ModeState
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.schema import View
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import Axes, axes_of, dot, norm, squared, vec, zero
from carl_taichi.runtime.tracing import Static, Vec, bind, func, traced


class Puck(Static):
    def __init__(self, within: View) -> None:
        self.centre, self.radius = bind(Ball(within).position), bind(Rules(within).ball_radius)
        self.axes = axes_of(ModeState(within).ball_rotation)
        self.half_size = bind(vec(self.radius, self.radius, HALF_HEIGHT))
        self.contact_range = bind(CONTACT_RANGE_SHARE * norm(self.half_size + BOUNDS_PADDING))

    @traced
    def seen(self, point: Vec) -> Vec:
        return self.axes.to_local(point - self.centre)


@traced
def _is_near(car: Car) -> bool:
    reach = car.reach + Rules(car).ball_radius + REACH_PADDING
    return squared(Ball(car).position - car.box_centre) < reach * reach


@func
def cast_wheel_at_puck(wheel: Wheel) -> tuple[float, Vec]:
    car, puck = wheel.car(), Puck(wheel)
    origin = puck.seen(car.position + car.axes().to_world(wheel.mount))
    distance, normal = ray_to_prism(origin, puck.axes.to_local(-car.up), puck.radius, MARGIN)
    return distance, puck.axes.to_world(normal)


@func
def find_wheels_on_puck(car: Car) -> None:
    if _is_near(car):
        for corner in range(WHEELS_PER_CAR):
            distance, _normal = cast_wheel_at_puck(car.wheel(corner))
            offer_hit(car.wheel(corner), distance, Surface.BALL, Ball(car).index)


@func
def find_puck_on_cars(ball: Ball) -> None:
    match = Match(ball)
    for count in range(match.n_present if Rules(ball).enable_car_ball_collision else 0):
        car = match.present_car(match.n_present - 1 - count)
        if car.moves and _is_near(car):
            puck = Puck(ball)
            turned = Axes(puck.axes.to_local(car.forward), puck.axes.to_local(car.right), puck.axes.to_local(car.up))
            margins, contact_range = MARGIN + car.margin, ti.min(puck.contact_range, car.contact_range)
            core = Cuboid(puck.seen(car.box_centre), turned, car.core())
            point, normal, distance = find_prism_on(puck.radius, core, margins + contact_range)
            if distance < margins + contact_range:
                index = add_contact(car, Kind.CAR_BALL, ball.index, NONE, 0)
                if index != NONE:
                    contact, toward_car = Contact(ball, index), -puck.axes.to_world(normal)
                    contact.normal_row().direction, contact.gap = toward_car, distance - margins
                    contact.other_arm = puck.axes.to_world(point) + MARGIN * toward_car
                    contact.arm = puck.centre - car.position + contact.other_arm + contact.gap * toward_car


@func
def _find_on_planes(ball: Ball, puck: Puck) -> Vec:
    """One point each, the lowest corner, so a flat puck rocks. It gives the last one's normal, or zero."""
    last_normal = zero()
    for index in range(Header(ball).ball_plane_count):
        plane = Face(ball, index)
        height = dot(plane.normal, puck.centre - plane.a)
        if height < puck.radius + REACH_PADDING + puck.contact_range:
            corner = furthest_corner(puck.axes.to_local(-plane.normal), puck.radius)
            arm = puck.axes.to_world(corner) - MARGIN * plane.normal
            if height + dot(plane.normal, arm) < puck.contact_range:
                added, last_normal = add_contact(ball, Kind.BALL_ARENA, NONE, index, 0), plane.normal
                if added != NONE:
                    contact = Contact(ball, added)
                    contact.normal_row().direction, contact.arm = plane.normal, arm
                    contact.gap = height + dot(plane.normal, arm)
    return last_normal


@func
def _meet_triangle(puck: Puck, face: Face) -> tuple[Vec, Vec, float]:
    """The arm, the normal and the core's distance."""
    triangle = Triangle(puck.seen(face.a), puck.seen(face.b), puck.seen(face.c), puck.axes.to_local(face.normal))
    point, normal, distance = find_prism_on(puck.radius, triangle, MARGIN + puck.contact_range)
    return puck.axes.to_world(point - MARGIN * normal), puck.axes.to_world(normal), distance


@func
def find_puck_on_arena(ball: Ball) -> None:
    """The puck sticks to the first point that the game makes, which is the first of the last mesh here."""
    puck, header = Puck(ball), Header(ball)
    stuck_to, part, manifold = _find_on_planes(ball, puck), -1.0, 0
    extent = puck.axes.extent(puck.half_size + BOUNDS_PADDING)
    cell = cell_at(header, puck.centre)
    walk = Walk(PackedBox(header, box_words(header, puck.centre, extent)), *list_of(header, cell))
    while goes_on(walk):
        face = Face(ball, walk.face)
        if overlaps(face, puck.centre, extent):
            enter_group(walk)
            if face.members == 0.0:
                arm, normal, distance = _meet_triangle(puck, face)
                if distance < MARGIN + puck.contact_range:
                    if face.part != part:
                        stuck_to, part, manifold = normal, face.part, Match(ball).contact_count
                    kept = keep_mesh_point(ball, manifold, Kind.BALL_ARENA, face.index, 0, arm, distance - MARGIN)
                    if kept != NONE:
                        Contact(ball, kept).normal_row().direction = normal
    ball.acceleration -= STICKING_FORCE * ball.inverse_mass * stuck_to
