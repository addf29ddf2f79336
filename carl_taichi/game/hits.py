"""What the game adds to a collision: the extra push on a hit ball, bumps and demolitions."""

from carl_taichi import constants
from carl_taichi.constants.handling import SUPERSONIC_KEEP_SPEED
from carl_taichi.constants.mutators import DEMO_MODES
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import Ball, Car, Event
from carl_taichi.fields.contacts import Contact, Row
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.stage import stage
from carl_taichi.game.heatseeker import send_back
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import curve, dot, norm, sign, unit, vec
from carl_taichi.runtime.tracing import Vec, func

NORMAL_DEMOS, DEMOS_ON_CONTACT = DEMO_MODES.index("normal"), DEMO_MODES.index("on_contact")


@func
def push_ball(contact: Contact, vertical_scale: float) -> None:
    match, car, ball = Match(contact), Car(contact, contact.body), Ball(contact)
    car.events |= Event.TOUCH
    match.ticks_since_touch, match.last_toucher = 0, car.index
    if car.hit_cooldown_ticks == 0:
        car.hit_cooldown_ticks = constants.HIT_INTERVAL_TICKS
        speed = ti.min(norm(ball.velocity - car.velocity), constants.HIT_MAX_SPEED)
        away = unit((ball.position - car.position) * vec(1, 1, vertical_scale))
        away = unit(away - (1 - constants.HIT_FORWARD_SCALE) * dot(away, car.forward) * car.forward)
        ball.kick += Rules(ball).ball_hit_extra_force_scale * speed * curve(constants.HIT_SHARE_BY_SPEED, speed) * away
        if Header(ball).ball_seeks:
            send_back(car)


@stage
def hit_ball(contact: Contact) -> None:
    push_ball(contact, constants.HIT_VERTICAL_SCALE)


@func
def _is_ahead(offset: Vec, yaw_tangent: float) -> bool:
    """Of a car's nose, for an offset in its axes."""
    return abs(offset.y) < yaw_tangent * offset.x and abs(offset.z) < constants.GAME_STRIKE_PITCH_TANGENT * offset.x


@stage
def bump(side: Row) -> None:
    """One car of a contact as the attacker: the first for an even index, the other for an odd one."""
    rules, contact, swapped, as_in_game = Rules(side), side.contact(), side.index & 1, Header(side).as_in_game != 0
    attacker = Car(side, contact.other if swapped else contact.body)
    victim = Car(side, contact.body if swapped else contact.other)
    heading = unit(attacker.velocity)
    closing = dot(attacker.velocity, unit(victim.position - attacker.position))
    ready = not (attacker.demoed or (attacker.bump_victim == victim.index and attacker.bump_cooldown_ticks > 0))
    arm = ti.select(swapped, contact.other_arm, contact.arm)
    bumps = ready and dot(arm, attacker.forward) > constants.BUMPER_FROM
    wrecks, speed = bumps and attacker.is_supersonic != 0, closing
    if as_in_game:  # a car may also demolish in reverse, or the one that has just demolished it
        offset, speed = attacker.axes().to_local(victim.box_centre - attacker.box_centre), norm(attacker.velocity)
        bumps = ready and _is_ahead(offset, constants.GAME_BUMP_YAW_TANGENT)
        is_fast = attacker.is_supersonic != 0 and abs(attacker.forward_speed) >= SUPERSONIC_KEEP_SPEED
        wrecks = is_fast and _is_ahead(offset * sign(attacker.forward_speed), constants.GAME_DEMOLITION_YAW_TANGENT)
    lethal = (rules.demo_mode == DEMOS_ON_CONTACT and bumps) or (rules.demo_mode == NORMAL_DEMOS and wrecks)
    lethal = lethal and (attacker.is_orange() != victim.is_orange() or rules.enable_team_demos != 0)
    if (bumps or lethal) and not victim.demoed and closing > ti.max(0.0, dot(victim.velocity, heading)):
        attacker.bump_victim, attacker.bump_cooldown_ticks = victim.index, rules.bump_cooldown_time
        if lethal:
            victim.demoed, victim.respawn_ticks = True, rules.respawn_delay
            attacker.events |= Event.DEMOLITION
            victim.events |= Event.DEMOLISHED
        else:
            shove, up = curve(constants.BUMP_IN_AIR, speed), vec(0, 0, 0.0 if as_in_game else 1.0)
            if victim.on_ground:
                shove, up = curve(constants.BUMP_ON_GROUND, speed), victim.up
            victim.kick += shove * heading + rules.bump_force_scale * curve(constants.BUMP_LIFT, speed) * up
            attacker.events |= Event.BUMP
            victim.events |= Event.BUMPED


@func
def cool_down(car: Car) -> None:
    car.hit_cooldown_ticks = ti.max(0, car.hit_cooldown_ticks - 1)
    car.bump_cooldown_ticks = ti.max(0, car.bump_cooldown_ticks - 1)
