"""One tick, as a table of contents. docs/design.md says why the order is what it is."""

from carl_taichi.collide.detect import detect
from carl_taichi.collide.persistent import keep_contacts
from carl_taichi.collide.place import place_wheel
from carl_taichi.constants.handling import WHEELS_FOR_GROUND
from carl_taichi.dynamics.aerial import (
    auto_flip,
    auto_roll,
    count_air_time,
    damp_flip,
    fly,
    jump,
    jump_pressed,
    second_jump,
    take_off_early,
)
from carl_taichi.dynamics.drive import burn_boost, drive, judge_supersonic, work_pedals
from carl_taichi.dynamics.motion import begin_ball, begin_car, drag, move_ball, move_car
from carl_taichi.dynamics.solver import predict, solve, solve_ball_on_lone_plane
from carl_taichi.dynamics.wheels import apply_wheels, hang, set_axles, spring, stand_on_body, tyre
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import NONE, WHEELS_PER_CAR, Ball, Car, Surface, Wheel
from carl_taichi.fields.contacts import Contact, Kind, Row
from carl_taichi.fields.group import Group, Part
from carl_taichi.fields.match import Match
from carl_taichi.fields.registers import in_registers, run_where
from carl_taichi.game.heatseeker import rebound, seek
from carl_taichi.game.hits import bump, cool_down
from carl_taichi.game.modes import mode_of
from carl_taichi.game.pads import claim_pad, locate_on_pad_map, look_up_pads, may_claim_pad, refuel
from carl_taichi.game.spawning import await_respawn
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import func, traced


@func
def detect_contacts(group: Group) -> None:
    """The first half of a tick: all that follows from the poses alone."""
    mode = mode_of(group)

    group.enter(Part.FRAMES_AND_INERTIA)
    group.every_ball(begin_ball)
    group.each_ball_in_turn(mode.after_begin_ball)
    group.every_car(_begin_car)
    detect(group, mode)

    group.enter(Part.WHEELS)
    group.every_car(_count_wheels)


@func
def advance(group: Group) -> None:
    """The second half: forces, contacts and motion."""
    mode = mode_of(group)
    group.every_match(_count_tick)
    group.every_car(work_pedals)
    group.cars_where(jump_pressed, take_off_early)
    group.every_car(set_axles)
    group.cars_where(_is_on_a_body, _stand_on_bodies)
    group.every_wheel(_run_wheel)

    group.enter(Part.DRIVING_AND_FLYING)
    group.every_car(_control)
    group.cars_where(_may_flip, _flip)
    group.every_car(_apply_forces)
    group.cars_where(_moves, mode.after_boost)
    group.matches_where(_is_seeking, _seek)
    group.each_ball_in_turn(mode.before_drag)
    group.every_ball(drag)

    group.enter(Part.CONTACTS_AND_SOLVER)
    group.every_body(predict)
    group.matches_where(_has_contacts, _collide)
    if ti.static(not group.storage.lists_every_contact):
        group.every_ball(solve_ball_on_lone_plane)

    group.enter(Part.MOTION)
    group.every_car(_move_car)
    group.every_ball(move_ball)
    group.each_ball_in_turn(mode.after_move_ball)

    group.enter(Part.GOALS_PADS_AND_RESPAWNS)
    group.every_match(_judge_goal)
    group.every_car(look_up_pads)
    group.cars_where(_needs_tending, _refuel_and_respawn)


@func
def _begin_car(car: Car) -> None:
    car.moves = Match(car).is_present(car.index) & (car.demoed == 0)
    begin_car(car)


@traced
def _moves(car: Car) -> bool:
    return car.moves


@traced
def _is_on_a_body(car: Car) -> bool:
    return car.surfaces > Surface.ARENA


@func
def _stand_on_bodies(car: Car) -> None:
    for corner in range(WHEELS_PER_CAR):
        if car.wheel(corner).surface > Surface.ARENA:
            mode_of(car).place_wheel_on_body(car.wheel(corner))
            stand_on_body(car.wheel(corner))


@in_registers
def _run_wheel(wheel: Wheel) -> None:
    touches = wheel.surface != Surface.NOTHING
    run_where(not touches, hang, wheel)
    run_where(wheel.surface == Surface.ARENA, place_wheel, wheel)
    run_where(touches, spring, wheel)
    run_where(touches, tyre, wheel)


@in_registers
def _control(car: Car) -> None:
    if car.moves:
        drive(car)
        fly(car)
        jump(car)
        count_air_time(car)


@traced
def _may_flip(car: Car) -> bool:
    return car.moves & (jump_pressed(car) | car.is_auto_flipping)


@func
def _flip(car: Car) -> None:
    auto_flip(car)
    second_jump(car)


@in_registers
def _apply_forces(car: Car) -> None:
    run_where(car.moves, damp_flip, car)
    run_where(car.moves, auto_roll, car)
    run_where(car.moves, apply_wheels, car)
    run_where(car.moves, burn_boost, car)


@traced
def _is_seeking(match: Match) -> bool:
    return match.seeker_side != 0


@func
def _seek(match: Match) -> None:
    seek(Ball(match))


@func
def _count_tick(match: Match) -> None:
    match.step_ticks += 1
    match.episode_ticks += 1
    match.ticks_since_touch += 1


@traced
def _has_contacts(match: Match) -> bool:
    """Kept points must be dropped even when there are none."""
    return match.storage.persistent or (match.contact_count > 0) | match.seeker_meets_wall


@func
def _collide(match: Match) -> None:
    mode = mode_of(match)
    if match.seeker_meets_wall:
        rebound(Ball(match))
    for index in range(match.contact_count):
        contact = Contact(match, index)
        mode.place_contact(contact)
        if contact.kind == Kind.CAR_BALL:
            mode.hit_ball(contact)
        elif contact.kind == Kind.CAR_CAR:
            for side in range(2):
                bump(Row(match, 2 * index + side))
    if ti.static(match.storage.persistent):
        keep_contacts(match)
    if match.contact_count > 0:
        solve(match)


@in_registers
def _move_car(car: Car) -> None:
    if not car.demoed:
        judge_supersonic(car)
        move_car(car)
        cool_down(car)
    locate_on_pad_map(car)


@traced
def _needs_tending(car: Car) -> bool:
    return may_claim_pad(car) | (car.held_pad != NONE) | (car.moves == 0)


@func
def _refuel_and_respawn(car: Car) -> None:
    claim_pad(car)
    if car.held_pad != NONE:
        refuel(car)
    if not car.moves:
        await_respawn(car)


@func
def _count_wheels(car: Car) -> None:
    down, contacts, surfaces = 0, 0, Surface.NOTHING
    for corner in ti.static(range(WHEELS_PER_CAR)):
        surface = car.wheel(corner).surface
        down += int(surface != Surface.NOTHING)
        contacts |= int(surface != Surface.NOTHING) << corner
        surfaces |= surface
    car.wheels_down, car.surfaces, car.wheel_contacts = down, surfaces, contacts
    on_arena = surfaces & Surface.ARENA != 0
    car.sticks = ti.select(Header(car).as_in_game, car.wheels_on_arena, on_arena)  # the game goes by the last tick
    car.wheels_on_arena = on_arena
    car.on_ground = ti.select(car.moves, down >= WHEELS_FOR_GROUND, car.on_ground)


@func
def _judge_goal(match: Match) -> None:
    """A goal counts once for each unbroken stay of the ball in it."""
    y, in_goal = Ball(match).position.y, mode_of(match).is_in_goal(Ball(match))
    scores = (in_goal != 0) & (match.ball_in_goal == 0)
    match.goal = ti.select(scores, ti.select(y > 0.0, 1, -1), match.goal)
    match.blue_score += scores & (y > 0.0)
    match.orange_score += scores & (y < 0.0)
    match.ball_in_goal = in_goal
