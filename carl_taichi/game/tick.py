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
from carl_taichi.dynamics.wheels import apply_wheels, hang, spring, stand_on_body, tyre
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import NONE, WHEELS_PER_CAR, Ball, Car, Surface, Wheel
from carl_taichi.fields.contacts import Contact, Kind, Row
from carl_taichi.fields.group import Group, Part
from carl_taichi.fields.match import Match
from carl_taichi.fields.registers import in_registers, run_where
from carl_taichi.game.heatseeker import rebound, seek
from carl_taichi.game.hits import bump, cool_down
from carl_taichi.game.modes import mode_of
from carl_taichi.game.pads import claim_pad, locate_on_pad_map, look_up_pads, refuel
from carl_taichi.game.spawning import await_respawn
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import func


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
    group.every_match(_count_tick)
    group.every_car(_take_inputs)
    group.one_by_one(_take_off_and_stand_on_bodies)
    group.every_wheel(_run_wheel)

    group.enter(Part.DRIVING_AND_FLYING)
    group.every_car(_control)
    group.one_by_one(_flip)
    group.every_car(_apply_forces)
    group.one_by_one(_apply_game_rules)
    group.every_ball(drag)

    group.enter(Part.CONTACTS_AND_SOLVER)
    group.every_body(predict)
    group.one_by_one(_collide)
    if ti.static(not group.storage.lists_every_contact):
        group.every_ball(solve_ball_on_lone_plane)

    group.enter(Part.MOTION)
    group.every_car(_move_car)
    group.every_ball(move_ball)
    group.each_ball_in_turn(mode_of(group).after_move_ball)

    group.enter(Part.GOALS_PADS_AND_RESPAWNS)
    group.every_match(_judge_goal)
    group.every_car(look_up_pads)
    group.one_by_one(_refuel_and_respawn)


@func
def _begin_car(car: Car) -> None:
    car.moves = Match(car).is_present(car.index) & (car.demoed == 0)
    begin_car(car)


@func
def _take_inputs(car: Car) -> None:
    work_pedals(car)
    Match(car).has_jump_impulses |= jump_pressed(car) | car.is_auto_flipping


@func
def _take_off_and_stand_on_bodies(match: Match) -> None:
    for nth in range(match.n_present if match.has_jump_impulses else 0):
        take_off_early(match.present_car(nth))
    for nth in range(match.n_present if match.has_wheels_on_bodies else 0):
        car = match.present_car(nth)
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


@func
def _flip(match: Match) -> None:
    """Few ticks have any of this, so it is kept out of SIMD."""
    for nth in range(match.n_present if match.has_jump_impulses else 0):
        if match.present_car(nth).moves:
            auto_flip(match.present_car(nth))
            second_jump(match.present_car(nth))


@in_registers
def _apply_forces(car: Car) -> None:
    run_where(car.moves, damp_flip, car)
    run_where(car.moves, auto_roll, car)
    run_where(car.moves, apply_wheels, car)
    run_where(car.moves, burn_boost, car)


@func
def _apply_game_rules(match: Match) -> None:
    mode = mode_of(match)
    for nth in range(match.n_present):
        if match.present_car(nth).moves:
            mode.after_boost(match.present_car(nth))
    if match.seeker_side:
        seek(Ball(match))
    mode.before_drag(Ball(match))


@func
def _count_tick(match: Match) -> None:
    match.step_ticks += 1
    match.episode_ticks += 1
    match.ticks_since_touch += 1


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


@func
def _refuel_and_respawn(match: Match) -> None:
    for nth in range(match.n_present):
        car = match.present_car(nth)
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
    Match(car).has_wheels_on_bodies |= surfaces > Surface.ARENA


@func
def _judge_goal(match: Match) -> None:
    """A goal counts once for each unbroken stay of the ball in it."""
    y, in_goal = Ball(match).position.y, mode_of(match).is_in_goal(Ball(match))
    scores = (in_goal != 0) & (match.ball_in_goal == 0)
    match.goal = ti.select(scores, ti.select(y > 0.0, 1, -1), match.goal)
    match.blue_score += scores & (y > 0.0)
    match.orange_score += scores & (y < 0.0)
    match.ball_in_goal = in_goal
