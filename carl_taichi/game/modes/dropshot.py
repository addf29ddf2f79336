"""Dropshot: hits charge the ball, its landings break the floor, and a goal is a ball that falls through."""

from carl_taichi.collide.place import place_contact
from carl_taichi.collide.tiles import Tile, find_ball_on_tiles_and_arena, place_ball_on_tile, tiles_in
from carl_taichi.constants import BOOST_MAX, PHYS_DT, dropshot
from carl_taichi.fields.bodies import NONE, Ball, Car
from carl_taichi.fields.contacts import Contact, Kind
from carl_taichi.fields.modes import BITS_PER_TILE, ModeState, TileRow
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.stage import stage
from carl_taichi.game.hits import hit_ball
from carl_taichi.game.modes.soccar import Mode, lay_on_centre_spot
from carl_taichi.game.modes.toss import toss, wake_for_toss
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import dot, norm, unit
from carl_taichi.runtime.tracing import func, traced


@func
def _lay_ball_and_tiles(ball: Ball) -> None:
    lay_on_centre_spot(ball, dropshot.BALL_RADIUS)
    for row in range(2 * dropshot.ROWS):
        TileRow(ball, row).damage = dropshot.WHOLE


@stage
def _recharge(car: Car) -> None:
    car.ticks_since_boost = 0 if car.is_boosting else ti.min(car.ticks_since_boost, dropshot.RECHARGE_DELAY_TICKS) + 1
    if car.ticks_since_boost > dropshot.RECHARGE_DELAY_TICKS:
        car.boost = ti.min(BOOST_MAX, car.boost + dropshot.RECHARGE_PER_SECOND * PHYS_DT)


@stage
def _toss_and_cool_down(ball: Ball) -> None:
    toss(ball, dropshot.TOSS_SPEED)
    state = ModeState(ball)
    state.damage_cooldown_ticks = ti.max(0, state.damage_cooldown_ticks - 1)


@traced
def _levels_gained(charge: float) -> int:
    return sum(ti.cast(charge >= threshold, ti.i32) for threshold in dropshot.CHARGE_LEVELS)


@stage
def _charge(contact: Contact) -> None:
    car, ball, state = Car(contact, contact.body), Ball(contact), ModeState(contact)
    speed = dot(unit(ball.position - car.position), car.velocity - ball.velocity)
    if speed >= dropshot.CHARGING_SPEED:
        state.charge += speed
    if _levels_gained(state.charge) > 0:
        state.target_side = -1 if car.is_orange() else 1


@func
def _charge_and_hit(contact: Contact) -> None:
    if Car(contact, contact.body).hit_cooldown_ticks == 0:
        _charge(contact)
    hit_ball(contact)


@stage
def _discharge(ball: Ball) -> None:
    state = ModeState(ball)
    state.charge, state.target_side, state.damage_cooldown_ticks = 0.0, 0, dropshot.DAMAGE_INTERVAL_TICKS


@func
def _land_on(ball: Ball, struck: Tile) -> None:
    state = ModeState(ball)
    is_hard = ball.velocity.z <= -dropshot.DAMAGING_SPEED
    if is_hard and state.damage_cooldown_ticks == 0 and state.target_side != -struck.side:
        reach, first_row = _levels_gained(state.charge) * dropshot.DAMAGE_REACH, struck.row - struck.row % dropshot.ROWS
        for row in range(first_row, first_row + dropshot.ROWS):
            tiles = TileRow(ball, row)
            for place in range(tiles_in(row)):
                apart = norm(Tile(row * dropshot.LONGEST_ROW + place).centre - struck.centre)
                if apart < reach + 1.0 and tiles.damage_at(place) < dropshot.OPEN:
                    tiles.damage += 1 << BITS_PER_TILE * place
        _discharge(ball)


@func
def _place_contact(contact: Contact) -> None:
    if contact.kind == Kind.BALL_ARENA and contact.face != NONE:
        place_ball_on_tile(contact)
        if contact.feature:
            _land_on(Ball(contact), Tile(contact.face))
    else:
        place_contact(contact)


@func
def _has_dropped(ball: Ball) -> bool:
    return ball.position.z < -dropshot.GOAL_DEPTH * Rules(ball).ball_radius


@func
def _is_in_a_hole(ball: Ball) -> bool:
    return ball.position.z < 0.5 * Rules(ball).ball_radius


DROPSHOT = Mode(
    lay_ball=_lay_ball_and_tiles,
    after_begin_ball=wake_for_toss,
    find_ball_on_arena=find_ball_on_tiles_and_arena,
    after_boost=_recharge,
    before_drag=_toss_and_cool_down,
    place_contact=_place_contact,
    hit_ball=_charge_and_hit,
    is_in_goal=_has_dropped,
    may_leave_arena=_is_in_a_hole,
)
