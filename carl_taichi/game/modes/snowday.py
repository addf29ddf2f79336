"""Snowday: soccar with a puck, which has a rotation, and whose points on the arena are each solved on their own."""

from carl_taichi.collide.place import correct_edge, place_contact, place_wheel_on_body
from carl_taichi.collide.puck import (
    Puck,
    cast_wheel_at_puck,
    find_puck_on_arena,
    find_puck_on_cars,
    find_wheels_on_puck,
)
from carl_taichi.constants import BALL_REST_Z, snowday
from carl_taichi.dynamics.motion import rotated, turn_inertia
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import Ball, Surface, Wheel
from carl_taichi.fields.contacts import Contact, Kind
from carl_taichi.fields.modes import ModeState
from carl_taichi.game.modes.soccar import Mode
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import vec
from carl_taichi.runtime.tracing import func


@func
def _lay_puck(ball: Ball) -> None:
    ball.position, ball.velocity = vec(0, 0, BALL_REST_Z), vec(0, 0, snowday.WAKING_SPEED)


@func
def _set_inertia(ball: Ball) -> None:
    """It is that of a box."""
    puck = Puck(ball)
    squares = (puck.half_size + snowday.INERTIA_PADDING) ** 2
    turn_inertia(ball, puck.axes, 3.0 * ball.inverse_mass / (squares.yzx + squares.zxy))


@func
def _place_wheel(wheel: Wheel) -> None:
    if wheel.surface == Surface.BALL:
        distance, normal = cast_wheel_at_puck(wheel)
        wheel.normal, wheel.drop = wheel.car().axes().to_local(normal), ti.min(distance, wheel.ray_length)
    else:
        place_wheel_on_body(wheel)


@func
def _place_contact(contact: Contact) -> None:
    if contact.kind == Kind.BALL_ARENA:
        if contact.face >= Header(contact).plane_count:
            correct_edge(contact)
    elif contact.kind != Kind.CAR_BALL:
        place_contact(contact)


@func
def _turn_puck(ball: Ball) -> None:
    state = ModeState(ball)
    state.ball_rotation = rotated(ball, state.ball_rotation)


SNOWDAY = Mode(
    lay_ball=_lay_puck,
    after_begin_ball=_set_inertia,
    find_wheels_on_ball=find_wheels_on_puck,
    find_ball_on_cars=find_puck_on_cars,
    find_ball_on_arena=find_puck_on_arena,
    place_wheel_on_body=_place_wheel,
    place_contact=_place_contact,
    after_move_ball=_turn_puck,
)
