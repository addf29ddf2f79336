"""The built-in starts inside a kernel. They are rows of a table, so every mix of them shares one compile."""

import math
from dataclasses import dataclass, fields
from typing import Any, Self

from carl_taichi.constants import BALL_REST_GAP, BOOST_MAX, CAR_MAX_SPEED, KICKOFF_Z
from carl_taichi.fields.bodies import BODY, CAR, Ball, Body, Car
from carl_taichi.fields.in_flat import InFlat, Teams
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.schema import Table
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.linalg import FAR, axes_of, norm, unit, vec
from carl_taichi.runtime.rng import standard_normal
from carl_taichi.runtime.tracing import Floats, Ints, Reals, Static, Vec, bind, cast, func, item, traced

CLEARANCE = 250.0  # uu between two bodies' centres, and under one in the air
PLACES_TRIED = 6
FASTEST_CAR = 0.6 * CAR_MAX_SPEED
FRAME_BALL, FRAME_CAR = 9, 14  # values: position, velocity and spin; and for a car its rotation and boost too


class Kind:
    KICKOFF, RANDOM, ANY_FRAME, FRAMES_IN_ORDER = range(4)


@dataclass(frozen=True)
class Choice(Static):
    """One of the table's first rows. The frames follow them."""

    kind: int
    chance: float = 1.0  # in the table: of this choice or an earlier one
    mirrored: bool = False
    first_frame: int = 0
    frame_count: int = 0
    n_blue: int = 0  # these two are of the matches that the frames are for, or 0 if they are for any
    n_cars: int = 0
    ball_in_air: float = 0.0
    car_in_air: float = 0.0
    ball_speed: float = 0.0  # uu/s
    space_x: float = 0.0  # uu from the centre
    space_y: float = 0.0
    space_z: float = 0.0

    @classmethod
    @traced
    def at(cls, table: Floats, row: int) -> Self:
        return cls(*_read(table, row, 0, len(fields(cls))))


@traced
def _read(table: Floats, row: int, first: int, count: int) -> list[Any]:
    return [cast(item(table, row, first + place), float) for place in range(count)]


@func
def apply_start(match: Match, index: int, table: Floats) -> None:
    """To a match that is at kickoff."""
    luck, row = _uniform(match), 0
    while luck > Choice.at(table, row).chance:
        row += 1
    while row > 0 and not _is_for(match, Choice.at(table, row)):
        row -= 1
    choice = Choice.at(table, row)
    if choice.kind == Kind.RANDOM:
        _scatter(match, choice)
    elif choice.kind != Kind.KICKOFF and _is_for(match, choice):  # a snapshot may have brought other teams
        count = int(choice.frame_count)
        frame = index % count
        if choice.kind == Kind.ANY_FRAME:
            frame = match.draw(count)
        _copy_frame(match, table, int(choice.first_frame) + frame, choice.n_cars != 0.0)
    if choice.mirrored != 0.0:
        _mirror(match)


@func
def _is_for(match: Match, choice: Choice) -> bool:
    has_teams = choice.n_blue == match.blue_present and choice.n_cars == match.n_present
    return has_teams or choice.n_cars == 0.0


@func
def _uniform(match: Match) -> float:
    """Between 0 and 1, and never either."""
    return (match.draw(1 << 23) + 0.5) / (1 << 23)


@func
def _scatter(match: Match, choice: Choice) -> None:
    for nth in range(match.n_present + 1):
        body, is_ball = match.present_body(nth), nth == match.n_present
        luck, normal = ti.Vector([0.0] * 5), ti.Vector([0.0] * 10)
        for place in range(luck.n):
            luck[place] = _uniform(match)
        for place in range(normal.n):
            normal[place] = standard_normal(_uniform(match), _uniform(match))

        flying = luck[0] < (choice.ball_in_air if is_ball else choice.car_in_air)
        height = Rules(match).ball_radius + BALL_REST_GAP if is_ball else KICKOFF_Z
        rotation = vec(0, 0, ti.sin(math.pi * luck[1]), ti.cos(math.pi * luck[1]))
        heading, spin = axes_of(rotation).forward, vec(0, 0, 0)
        if flying:
            height = CLEARANCE + luck[2] * (choice.space_z - CLEARANCE)
            rotation, heading, spin = unit(normal[0:4]), unit(normal[4:7]), normal[7:10]
        place = _clear_place(match, nth, choice)
        body.position, body.spin = vec(place.x, place.y, height), spin
        body.velocity = heading * luck[3] * (choice.ball_speed if is_ball else FASTEST_CAR)
        if not is_ball:
            car = Car(match, body.index)
            car.rotation, car.boost = rotation, BOOST_MAX * luck[4]
            if flying:
                car.on_ground, car.wheel_contacts, car.wheels_on_arena = False, 0, False


@func
def _clear_place(match: Match, placed: int, choice: Choice) -> Vec:
    """The first try that is clear of the bodies already placed, or else the clearest."""
    best, most_room = vec(0, 0), -1.0
    for _ in range(PLACES_TRIED):
        place, room = vec(choice.space_x * (2 * _uniform(match) - 1), choice.space_y * (2 * _uniform(match) - 1)), FAR
        for nth in range(placed):
            other = match.present_body(nth).position
            room = ti.min(room, norm(place - vec(other.x, other.y)))
        if room > most_room:
            best, most_room = place, room
        if room >= CLEARANCE:
            break
    return best


@traced
def _set_motion(body: Body, table: Floats, row: int, first: int) -> None:
    body.position, body.velocity, body.spin = (vec(*_read(table, row, first + part, 3)) for part in (0, 3, 6))


@func
def _copy_frame(match: Match, table: Floats, row: int, only_present_cars: bool) -> None:
    _set_motion(Ball(match), table, row, 0)
    for nth in range(match.n_present):
        car = match.present_car(nth)
        first = FRAME_BALL + FRAME_CAR * (nth if only_present_cars else car.index)
        _set_motion(car, table, row, first)
        car.rotation, car.boost = vec(*_read(table, row, first + 9, 4)), table[row, first + 13]
    match.pose_was_set = True


@traced
def _swap_rows(first: Car, second: Car, table: Table) -> None:
    for column in table.columns:
        one, other = (bind(getattr(car, column.name)) for car in (first, second))
        setattr(first, column.name, other)
        setattr(second, column.name, one)


@func
def _mirror(match: Match) -> None:
    """Left and right change places in half the matches. If the teams are equal, they and the ends do in half."""
    reflects, turns = match.draw(2) == 1, match.draw(2) == 1 and 2 * match.blue_present == match.n_present
    reflection, turn = (-1.0 if reflects else 1.0), (-1.0 if turns else 1.0)
    for nth in range(match.n_present + 1):
        body, signs = match.present_body(nth), vec(reflection * turn, turn, 1)
        body.position, body.velocity, body.spin = (
            body.position * signs,
            body.velocity * signs,
            body.spin * signs * reflection,
        )
    for nth in range(match.n_present):
        car = match.present_car(nth)
        rotation = car.rotation
        if reflects:
            rotation = vec(-rotation.y, -rotation.x, rotation.w, rotation.z)
        if turns:
            rotation = vec(-rotation.y, rotation.x, rotation.w, -rotation.z)
        car.rotation = rotation
    if turns:
        for index in range(match.blue_present):
            for table in ti.static((BODY, CAR)):
                _swap_rows(Car(match, index), Car(match, match.n_blue + index), table)


@kernel
def apply_starts_to_flat(n_cars: int, n_blue: int, table: Floats, matches: Ints, ints: Ints, reals: Reals) -> None:
    for row in range(ints.shape[0]):
        apply_start(Match(InFlat(Teams(n_cars, n_blue), ints, reals, row)), matches[row], table)
