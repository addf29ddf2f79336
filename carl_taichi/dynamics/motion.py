"""The start and the end of a body's tick: its frame and gravity, then its move and its speed limits."""

import math

from carl_taichi.constants import (
    BALL_INERTIA_SHARE,
    BALL_MAX_ANG_SPEED,
    CAR_MASS,
    CAR_MAX_ANG_SPEED,
    CAR_MAX_SPEED,
    PHYS_DT,
)
from carl_taichi.fields.bodies import Ball, Body, Car
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.stage import stage
from carl_taichi.runtime.linalg import Axes, axes_of, dot, limited, renormalized, squared, turned, vec, zero
from carl_taichi.runtime.tracing import Vec, func, traced

PUSH_TURN_SHARE = 0.1  # of the positional correction's spin that turns a car
MAX_TURN_PER_TICK = math.pi / 4


@func
def turn_inertia(body: Body, axes: Axes, own: Vec) -> None:
    """Sets the inverse inertia in world axes, from that about the body's own."""
    forward, right, up = axes.forward, axes.right, axes.up
    body.inverse_inertia_diagonal = own.x * forward * forward + own.y * right * right + own.z * up * up
    body.inverse_inertia_across = (
        own.x * forward.yzx * forward.zxy + own.y * right.yzx * right.zxy + own.z * up.yzx * up.zxy
    )


@stage
def begin_car(car: Car) -> None:
    axes, inverse_mass = axes_of(car.rotation), 1.0 / Rules(car).car_mass
    own = car.own_inverse_inertia * (CAR_MASS * inverse_mass)
    car.forward, car.right, car.up = axes.forward, axes.right, axes.up
    car.box_centre = car.position + axes.to_world(car.box_offset)
    car.forward_speed = dot(car.velocity, axes.forward)
    car.inverse_mass, car.force_scale = inverse_mass, Rules(car).car_mass * (1 / CAR_MASS)
    turn_inertia(car, axes, own)
    car.acceleration, car.spin_acceleration, car.kick = Rules(car).gravity(), zero(), zero()
    car.wheel_normals, car.wheel_impulse, car.wheel_moment = zero(), zero(), zero()


@stage
def begin_ball(ball: Ball) -> None:
    """A ball at exact rest sleeps, even in mid-air: it feels no gravity and no arena until it is hit."""
    match, rules = Match(ball), Rules(ball)
    ball.moves = squared(ball.velocity) + squared(ball.spin) > 0.0
    ball.inverse_mass = 1.0 / rules.ball_mass
    inertia = BALL_INERTIA_SHARE * rules.ball_mass * rules.ball_radius * rules.ball_radius
    ball.inverse_inertia_diagonal, ball.inverse_inertia_across = vec(1, 1, 1) / inertia, zero()
    ball.acceleration = rules.gravity() * float(ball.moves)
    ball.spin_acceleration, ball.kick, match.ball_normals = zero(), zero(), zero()


@stage
def drag(ball: Ball) -> None:
    ball.velocity *= Rules(ball).ball_speed_retention


@traced
def _advance(body: Body, top_speed: float, top_spin: float) -> None:
    """The limits come after the move, so a flipping car turns faster than the spin that it reports."""
    body.position = body.position + PHYS_DT * (body.solved_velocity + body.push_velocity)
    body.velocity = limited(body.solved_velocity + body.kick, top_speed)
    body.spin = limited(body.solved_spin, top_spin)


@func
def rotated(body: Body, rotation: Vec) -> Vec:
    """The body's rotation after this tick."""
    if Match(body).contact_count > 0:
        rotation = turned(rotation, limited(PUSH_TURN_SHARE * PHYS_DT * body.push_spin, MAX_TURN_PER_TICK))
    return renormalized(turned(rotation, limited(PHYS_DT * body.solved_spin, MAX_TURN_PER_TICK)))


@stage
def move_car(car: Car) -> None:
    _advance(car, CAR_MAX_SPEED, CAR_MAX_ANG_SPEED)
    car.rotation = rotated(car, car.rotation)


@stage
def move_ball(ball: Ball) -> None:
    _advance(ball, Rules(ball).ball_max_speed, BALL_MAX_ANG_SPEED)
