"""Writes one car's observation as CARL builds it."""

from collections.abc import Sequence
from typing import Any

from carl_taichi.config import constants
from carl_taichi.config.constants import NUM_BOOST_PADS, PHYS_DT
from carl_taichi.config.handling import SECOND_JUMP_SECONDS, SECOND_JUMP_TICKS
from carl_taichi.config.modes import GAME_MODES
from carl_taichi.core.backend import ti
from carl_taichi.core.linalg import axes_of, norm, vec
from carl_taichi.core.tracing import Floats, Static, Vec, assign, bind, components, func, item, traced
from carl_taichi.env.layout import ARENA_DIAGONAL, ARENA_EXTENT, CAR_SIZE, RELATIVE_SIZE
from carl_taichi.fields.bodies import Ball, Body, Car
from carl_taichi.fields.match import Match, Pad


class Writer(Static):
    """Fills a row of observations from left to right."""

    def __init__(self, observations: Floats, row: int, normalize: bool, mirrored: bool) -> None:
        self._observations, self._row, self._next = observations, bind(row), bind(0)
        self._normalize, self.mirrored = bind(normalize), bind(mirrored)
        flip = ti.select(self.mirrored, -1.0, 1.0)
        self._mirror = bind(vec(flip, flip, 1))

    @traced
    def skip(self, count: int) -> None:
        assign(self._next, self._next + count)

    @traced
    def _store(self, stride: int, values: Sequence[Any]) -> None:
        """All are worked out first, since after a store LLVM loads everything again."""
        for place, value in enumerate([bind(ti.cast(value, ti.f32)) for value in values]):
            assign(item(self._observations, self._row, self._next + place * stride), value)

    @traced
    def plain(self, *values: Any) -> None:
        self._store(1, values)
        self.skip(len(values))

    @traced
    def across(self, block_size: int, *values: Any) -> None:
        """The next entry of each of some blocks that follow one another."""
        self._store(block_size, values)
        self.skip(1)

    @traced
    def scale(self, divisor: Any) -> Any:
        return ti.select(self._normalize, 1.0 / divisor, 1.0)

    @traced
    def vector(self, value: Vec, scale: Vec = 1.0) -> None:
        self.plain(*components(value * self._mirror * scale))

    @traced
    def motion(self, body: Body, top_speed: float, top_spin: float) -> None:
        self.vector(body.position, self.scale(vec(*ARENA_EXTENT)))
        self.vector(body.velocity, self.scale(top_speed))
        self.vector(body.spin, self.scale(top_spin))

    @traced
    def offset(self, value: Vec) -> None:
        self.vector(value, self.scale(2.0 * vec(*ARENA_EXTENT)))

    @traced
    def relative(self, body: Body, ego: Body, top_speed: float) -> None:
        self.offset(body.position - ego.position)
        self.vector(body.velocity - ego.velocity, self.scale(top_speed + constants.CAR_MAX_SPEED))


@func
def write_zeros(out: Writer, count: int) -> None:
    for _ in range(count):
        out.plain(0.0)


@func
def nth_car(ego: Car, place: int) -> int:
    """A car sees itself first, then its team-mates, then its opponents."""
    n_blue, n_cars = ego.storage.n_blue, ego.storage.n_cars
    first, team_size = 0, n_blue
    if ego.is_orange():
        first, team_size = n_blue, n_cars - n_blue
    index = ego.index
    if place >= team_size:
        index = place - team_size + n_blue - first
    elif place > 0:
        index = first + place - int(first + place <= ego.index)
    return index


@func
def has_flip(car: Car) -> bool:
    return not (car.has_flipped or car.has_double_jumped) and car.air_ticks_since_jump < SECOND_JUMP_TICKS


@traced
def _nth_pad(ego: Car, place: int, mirrored: bool) -> Pad:
    return Pad(ego, ti.select(mirrored, Pad(ego, place).opposite, place))


@traced
def _goal(ego: Car) -> Vec:
    return vec(*GAME_MODES[ego.storage.variant].goal)


@func
def observe(ego: Car, out: Writer, previous_controls: bool) -> None:
    ball = Ball(ego)
    out.motion(ball, constants.BALL_MAX_SPEED, constants.BALL_MAX_ANG_SPEED)
    for place in range(ego.storage.n_cars):
        car = Car(ego, nth_car(ego, place))
        if Match(ego).is_present(car.index):
            axes = axes_of(car.rotation)
            out.motion(car, constants.CAR_MAX_SPEED, constants.CAR_MAX_ANG_SPEED)
            out.vector(axes.forward)
            out.vector(axes.up)
            out.plain(car.boost * out.scale(constants.BOOST_MAX), car.on_ground, car.demoed)
            out.plain(car.has_flipped, car.has_double_jumped, car.is_boosting)
        else:
            write_zeros(out, CAR_SIZE)
    position, scale = ego.position, out.scale(ARENA_DIAGONAL)
    for place in range(NUM_BOOST_PADS):
        pad = _nth_pad(ego, place, out.mirrored)
        out.across(NUM_BOOST_PADS, pad.cooldown_ticks == 0, scale * norm(pad.position - position))
    out.skip(NUM_BOOST_PADS)
    out.relative(ball, ego, constants.BALL_MAX_SPEED)
    for place in range(1, ego.storage.n_cars):
        other = Car(ego, nth_car(ego, place))
        if Match(ego).is_present(other.index):
            out.relative(other, ego, constants.CAR_MAX_SPEED)
        else:
            write_zeros(out, RELATIVE_SIZE)
    goal = _goal(ego)
    own_goal_y = goal.y if ego.is_orange() else -goal.y
    out.offset(vec(0, own_goal_y, goal.z) - ball.position)
    out.offset(vec(0, -own_goal_y, goal.z) - ball.position)

    can_flip = has_flip(ego)
    window = ti.max(0.0, SECOND_JUMP_SECONDS - ego.air_ticks_since_jump * PHYS_DT)
    out.plain(can_flip, window if can_flip else 0.0, ego.has_jumped, ego.is_jumping, ego.is_flipping)
    out.plain(ego.flip_ticks * PHYS_DT, ego.respawn_ticks * PHYS_DT)
    if previous_controls:
        out.plain(ego.throttle, ego.steer, ego.yaw, ego.pitch, ego.roll)
        out.plain(ego.jump_button, ego.boost_button, ego.handbrake_button)
