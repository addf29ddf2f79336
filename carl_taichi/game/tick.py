"""One tick, as a table of contents. docs/design.md says why the order is what it is."""

from carl_taichi.collide.detect import detect
from carl_taichi.collide.persistent import keep_contacts
from carl_taichi.collide.place import place_wheel
from carl_taichi.config.handling import WHEELS_FOR_GROUND
from carl_taichi.core.backend import ti
from carl_taichi.core.tracing import func
from carl_taichi.dynamics.aerial import auto_flip, auto_roll, fly, jump, second_jump
from carl_taichi.dynamics.drive import burn_boost, drive, judge_supersonic, work_pedals
from carl_taichi.dynamics.motion import begin_ball, begin_car, drag, move_ball, move_car
from carl_taichi.dynamics.solver import solve
from carl_taichi.dynamics.wheels import apply_wheels, hang, spring, stand_on_body, tyre
from carl_taichi.fields.bodies import NONE, WHEELS_PER_CAR, Ball, Car, Surface
from carl_taichi.fields.contacts import Contact, Kind, Row
from carl_taichi.fields.match import Match
from carl_taichi.game.heatseeker import rebound, seek
from carl_taichi.game.hits import bump, cool_down
from carl_taichi.game.modes import mode_of
from carl_taichi.game.pads import claim_pad, refuel
from carl_taichi.game.spawning import await_respawn


@func
def detect_contacts(match: Match) -> None:
    """The first half of a tick: all that follows from the poses alone."""
    mode = mode_of(match)
    begin_ball(Ball(match))
    mode.after_begin_ball(Ball(match))
    for nth in range(match.n_present):
        car = match.present_car(nth)
        car.moves = not car.demoed
        begin_car(car)
    detect(match, mode)
    for nth in range(match.n_present):
        _count_wheels(match.present_car(nth))


@func
def advance(match: Match) -> None:
    """The second half: forces, contacts and motion."""
    mode = mode_of(match)
    match.step_ticks += 1
    match.episode_ticks += 1
    match.ticks_since_touch += 1
    for nth in range(match.n_present):
        car = match.present_car(nth)
        if car.moves:
            work_pedals(car)
            _run_wheels(car)
    for nth in range(match.n_present):
        car = match.present_car(nth)
        if car.moves:
            drive(car)
            fly(car)
            jump(car)
            auto_flip(car)
            second_jump(car)
            auto_roll(car)
            apply_wheels(car)
            burn_boost(car)
            mode.after_boost(car)
    ball = Ball(match)
    if match.seeker_side:
        seek(ball)
    mode.before_drag(ball)
    drag(ball)
    if match.seeker_meets_wall:
        rebound(ball)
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
    solve(match)
    for nth in range(match.n_present):
        car = match.present_car(nth)
        if not car.demoed:
            judge_supersonic(car)
            move_car(car)
            cool_down(car)
        claim_pad(car)
        if car.held_pad != NONE:
            refuel(car)
        if not car.moves:
            await_respawn(car)
    move_ball(ball)
    mode.after_move_ball(ball)
    _judge_goal(match)


@func
def _run_wheels(car: Car) -> None:
    if car.wheels_down == 0:
        for corner in range(WHEELS_PER_CAR):
            hang(car.wheel(corner))
    else:
        for corner in range(WHEELS_PER_CAR):
            place_wheel(car.wheel(corner))
        if car.surfaces != Surface.ARENA:
            for corner in range(WHEELS_PER_CAR):
                if car.wheel(corner).surface > Surface.ARENA:
                    mode_of(car).place_wheel_on_body(car.wheel(corner))
                    stand_on_body(car.wheel(corner))
        for corner in range(WHEELS_PER_CAR):
            spring(car.wheel(corner))
            tyre(car.wheel(corner))


@func
def _count_wheels(car: Car) -> None:
    down, contacts, surfaces = 0, 0, Surface.NOTHING
    for corner in range(WHEELS_PER_CAR):
        surface = car.wheel(corner).surface
        down += int(surface != Surface.NOTHING)
        contacts |= int(surface != Surface.NOTHING) << corner
        surfaces |= surface
    car.wheels_down, car.surfaces, car.wheel_contacts = down, surfaces, contacts
    if car.moves:
        car.on_ground = down >= WHEELS_FOR_GROUND


@func
def _judge_goal(match: Match) -> None:
    """A goal counts once for each unbroken stay of the ball in it."""
    y, in_goal = Ball(match).position.y, mode_of(match).is_in_goal(Ball(match))
    if in_goal and not match.ball_in_goal:
        match.goal = 1 if y > 0.0 else -1
        match.blue_score += y > 0.0
        match.orange_score += y < 0.0
    match.ball_in_goal = in_goal
