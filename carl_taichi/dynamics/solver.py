"""Projected Gauss-Seidel with split impulses: bounce and friction, then a separate push out of penetration."""

import math

from carl_taichi.collide.persistent import is_kept
from carl_taichi.constants import CAR_ON_BALL, CAR_ON_CAR, PHYS_DT
from carl_taichi.fields.bodies import NONE, Ball, Body
from carl_taichi.fields.contacts import Contact, KeptPoint, Kind, Row
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.stage import repeated_stage, stage
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import FAR, clamp, cross, dot, squared, unit, vec, zero
from carl_taichi.runtime.tracing import Vec, func, in_double_precision, traced

SWEEPS = 10
BOUNCE_FROM_SPEED = 10.0  # uu/s
SLIDING_FROM_SPEED = 0.01726  # uu/s; below it, friction takes a fixed direction
MOSTLY_UP = math.sqrt(0.5)
PUSH_RATE = 0.8  # share of a penetration undone in a tick
WARM_START_SHARE = 0.85  # of a kept point's last impulse


@traced
def _settled_speed() -> float:
    """The sweeps stop once none changes a speed by this much, in uu/s: a few roundings at the top speeds."""
    return 1e-11 if in_double_precision() else 1e-3


@stage
def predict(body: Body) -> None:
    """The velocities that the body would have with no contacts."""
    body.solved_velocity = body.velocity + PHYS_DT * body.acceleration
    body.solved_spin = body.spin + PHYS_DT * body.spin_acceleration
    body.push_velocity, body.push_spin = zero(), zero()


@func
def _aim_row(row: Row, direction: Vec, target_speed: float) -> None:
    contact = row.contact()
    inverse_effective_mass = Body(row, contact.body).inverse_effective_mass(contact.arm, direction)
    if contact.other != NONE:
        inverse_effective_mass += Body(row, contact.other).inverse_effective_mass(contact.other_arm, direction)
    row.direction, row.mass, row.target_speed, row.impulse = direction, 1.0 / inverse_effective_mass, target_speed, 0.0


@func
def _friction_and_restitution(contact: Contact) -> tuple[float, float]:
    rules, kind = Rules(contact), contact.kind
    friction, restitution = rules.ball_world_friction, rules.ball_world_restitution
    if kind == Kind.CAR_BALL:
        friction, restitution = CAR_ON_BALL
    elif kind == Kind.CAR_CAR:
        friction, restitution = CAR_ON_CAR
    elif kind > Kind.BALL_ARENA:
        friction, restitution = rules.car_world_friction, rules.car_world_restitution
    return friction, restitution


@stage
def prepare_bounce(contact: Contact) -> None:
    """The gap plays no part: a contact that does not yet touch bounces at full strength, as in the game."""
    row, restitution = contact.normal_row(), _friction_and_restitution(contact)[1]
    velocity = Body(contact, contact.body).velocity_at(contact.arm)
    if contact.other != NONE:
        velocity -= Body(contact, contact.other).velocity_at(contact.other_arm)
    approach = -dot(row.direction, velocity)
    _aim_row(row, row.direction, restitution * approach if approach >= BOUNCE_FROM_SPEED else 0.0)
    contact.push_impulse = 0.0


@func
def _friction_direction(normal: Vec, velocity: Vec) -> Vec:
    sliding = velocity - dot(normal, velocity) * normal
    if squared(sliding) < SLIDING_FROM_SPEED**2:
        sliding = ti.select(abs(normal.z) > MOSTLY_UP, vec(0, -normal.z, normal.y), vec(-normal.y, normal.x, 0))
    return unit(sliding)


@stage
def prepare_friction(contact: Contact) -> None:
    body, normal = Body(contact, contact.body), contact.normal_row().direction
    velocity = body.solved_velocity + cross(body.solved_spin, contact.arm)
    from_torque = cross(body.spin_acceleration, contact.arm)  # which friction leaves alone
    if contact.other != NONE:
        other = Body(contact, contact.other)
        velocity -= other.solved_velocity + cross(other.solved_spin, contact.other_arm)
        from_torque -= cross(other.spin_acceleration, contact.other_arm)
    direction = _friction_direction(normal, velocity)
    _aim_row(contact.friction_row(), direction, PHYS_DT * dot(direction, from_torque))


@traced
def _apply_impulse(body: Body, impulse: float, direction: Vec, moment: Vec) -> None:
    body.solved_velocity = body.solved_velocity + impulse * body.inverse_mass * direction
    body.solved_spin = body.solved_spin + impulse * body.spin_from(moment)


@func
def _warm_start(contact: Contact) -> None:
    """A kept point starts from its last impulse. Across a gap it lets a slow body settle, and not hover."""
    bounce, last = contact.normal_row(), WARM_START_SHARE * KeptPoint(contact, contact.feature).impulse
    if bounce.target_speed == 0.0:
        bounce.target_speed = -ti.max(0.0, contact.gap) / PHYS_DT
    for is_friction in range(2):
        row = Row(contact, bounce.index + is_friction)
        row.impulse = ti.max(dot(last, row.direction), -FAR if is_friction else 0.0)
        _apply_impulse(Body(row, contact.body), row.impulse, row.direction, cross(contact.arm, row.direction))
        if contact.other != NONE:
            _apply_impulse(
                Body(row, contact.other), -row.impulse, row.direction, cross(contact.other_arm, row.direction)
            )


@func
def _remember_impulse(contact: Contact) -> None:
    bounce, friction = contact.normal_row(), contact.friction_row()
    KeptPoint(contact, contact.feature).impulse = (
        bounce.impulse * bounce.direction + friction.impulse * friction.direction
    )


@func
def _takes_friction(contact: Contact) -> bool:
    """Without pressure, friction keeps what it has applied, as in the game; but a warm start must be undone."""
    takes = contact.normal_row().impulse > 0.0
    if ti.static(contact.storage.persistent):
        takes = takes or is_kept(contact)
    return takes


@repeated_stage(SWEEPS)
def relax(row: Row) -> None:
    contact = row.contact()
    body, direction = Body(row, contact.body), row.direction
    moment, other_moment = cross(contact.arm, direction), zero()
    speed = dot(direction, body.solved_velocity) + dot(moment, body.solved_spin)
    if contact.other != NONE:
        other = Body(row, contact.other)
        other_moment = cross(contact.other_arm, direction)
        speed -= dot(direction, other.solved_velocity) + dot(other_moment, other.solved_spin)
    low, high = 0.0, FAR
    if row.index & 1:
        high = _friction_and_restitution(contact)[0] * contact.normal_row().impulse
        low = -high
    impulse = clamp(row.impulse + (row.target_speed - speed) * row.mass, low, high)
    change = impulse - row.impulse
    row.impulse = impulse
    _apply_impulse(body, change, direction, moment)
    if contact.other != NONE:
        _apply_impulse(Body(row, contact.other), -change, direction, other_moment)
    Match(row).unsettled |= abs(change) > _settled_speed() * row.mass


@repeated_stage(SWEEPS)
def push_apart(contact: Contact) -> None:
    body, row = Body(contact, contact.body), contact.normal_row()
    normal = row.direction
    moment, other_moment = cross(contact.arm, normal), zero()
    speed = dot(normal, body.push_velocity) + dot(moment, body.push_spin)
    if contact.other != NONE:
        other = Body(contact, contact.other)
        other_moment = cross(contact.other_arm, normal)
        speed -= dot(normal, other.push_velocity) + dot(other_moment, other.push_spin)
    change = ti.max((-PUSH_RATE / PHYS_DT * contact.gap - speed) * row.mass, -contact.push_impulse)
    contact.push_impulse += change
    body.push_velocity += change * body.inverse_mass * normal
    body.push_spin += change * body.spin_from(moment)
    if contact.other != NONE:
        other = Body(contact, contact.other)
        other.push_velocity -= change * other.inverse_mass * normal
        other.push_spin -= change * other.spin_from(other_moment)
    Match(contact).unsettled |= abs(change) > _settled_speed() * row.mass


@func
def solve_ball_on_lone_plane(ball: Ball) -> None:
    """What `solve` would come to. On a sphere, bounce and friction need no sweeps.

    With no such plane the normal is zero, and so is every impulse.
    """
    rules, match = Rules(ball), Match(ball)
    normal = match.ball_plane_normal * float(match.ball_on_lone_plane)
    arm, approach = -rules.ball_radius * normal, -dot(normal, ball.velocity)
    rebound = ti.select(approach >= BOUNCE_FROM_SPEED, rules.ball_world_restitution * approach, 0.0)
    bounce = ti.max(0.0, rebound - dot(normal, ball.solved_velocity)) * rules.ball_mass
    velocity = ball.solved_velocity + cross(ball.solved_spin, arm)
    direction = _friction_direction(normal, velocity)
    most = rules.ball_world_friction * bounce
    friction = clamp(-dot(direction, velocity) / ball.inverse_effective_mass(arm, direction), -most, most)
    _apply_impulse(ball, 1.0, bounce * normal + friction * direction, friction * cross(arm, direction))
    gap = dot(normal, ball.position) - match.ball_plane_offset - rules.ball_radius
    ball.push_velocity += ti.max(0.0, -PUSH_RATE / PHYS_DT * gap) * normal


@func
def solve(match: Match) -> None:
    count = match.contact_count
    for index in range(count):
        contact = Contact(match, index)
        if contact.kind >= Kind.BALL_ARENA or contact.gap < 0.0:
            prepare_bounce(contact)
        if contact.kind >= Kind.BALL_ARENA:
            prepare_friction(contact)
    if ti.static(match.storage.persistent):
        for index in range(count):
            if is_kept(Contact(match, index)):
                _warm_start(Contact(match, index))
    for _sweep in range(SWEEPS):
        match.unsettled = False
        for is_friction in range(2):
            for index in range(count):
                contact = Contact(match, index)
                if contact.kind >= Kind.BALL_ARENA and (not is_friction or _takes_friction(contact)):
                    relax(Row(match, 2 * index + is_friction))
        if not match.unsettled:
            break
    for _sweep in range(SWEEPS):
        match.unsettled = False
        for index in range(count):
            if Contact(match, index).gap < 0.0:
                push_apart(Contact(match, index))
        if not match.unsettled:
            break
    if ti.static(match.storage.persistent):
        for index in range(count):
            if is_kept(Contact(match, index)):
                _remember_impulse(Contact(match, index))
