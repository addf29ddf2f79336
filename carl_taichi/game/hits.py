"""What the game adds to a collision: the extra push on a hit ball, bumps and demolitions."""

from carl_taichi import constants
from carl_taichi.constants.mutators import DEMO_MODES
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import Ball, Car, Event
from carl_taichi.fields.contacts import Contact, Row
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.stage import stage
from carl_taichi.game.heatseeker import send_back
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import curve, dot, norm, unit, vec
from carl_taichi.runtime.tracing import func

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


@stage
def bump(side: Row) -> None:
    """One car of a contact as the attacker: the first for an even index, the other for an odd one."""
    rules, contact, swapped = Rules(side), side.contact(), side.index & 1
    attacker = Car(side, contact.other if swapped else contact.body)
    victim = Car(side, contact.body if swapped else contact.other)
    arm = ti.select(swapped, contact.other_arm, contact.arm)
    heading = unit(attacker.velocity)
    closing = dot(attacker.velocity, unit(victim.position - attacker.position))
    ready = not (attacker.bump_victim == victim.index and attacker.bump_cooldown_ticks > 0)
    on_bumper = dot(arm, attacker.forward) > constants.BUMPER_FROM
    in_play = not (attacker.demoed or victim.demoed)
    if in_play and ready and on_bumper and closing > ti.max(0.0, dot(victim.velocity, heading)):
        attacker.bump_victim, attacker.bump_cooldown_ticks = victim.index, rules.bump_cooldown_time
        lethal = rules.demo_mode == DEMOS_ON_CONTACT or (rules.demo_mode == NORMAL_DEMOS and attacker.is_supersonic)
        if lethal and (attacker.is_orange() != victim.is_orange() or rules.enable_team_demos):
            victim.demoed, victim.respawn_ticks = True, rules.respawn_delay
            attacker.events |= Event.DEMOLITION
            victim.events |= Event.DEMOLISHED
        else:
            shove, up = curve(constants.BUMP_IN_AIR, closing), vec(0, 0, 1)
            if victim.on_ground:
                shove, up = curve(constants.BUMP_ON_GROUND, closing), victim.up
            victim.kick += shove * heading + rules.bump_force_scale * curve(constants.BUMP_LIFT, closing) * up
            attacker.events |= Event.BUMP
            victim.events |= Event.BUMPED


@func
def cool_down(car: Car) -> None:
    car.hit_cooldown_ticks = ti.max(0, car.hit_cooldown_ticks - 1)
    car.bump_cooldown_ticks = ti.max(0, car.bump_cooldown_ticks - 1)
