"""Writes one car's observation as CARL builds it."""

from typing import Any

from carl_taichi import constants
from carl_taichi.constants import NUM_BOOST_PADS, PHYS_DT
from carl_taichi.constants.handling import SECOND_JUMP_SECONDS, SECOND_JUMP_TICKS
from carl_taichi.env.layout import ARENA_DIAGONAL, ARENA_EXTENT, CAR_SIZE, RELATIVE_SIZE
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import Ball, Body, Car
from carl_taichi.fields.match import Match, Pad
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import axes_of, norm, vec
from carl_taichi.runtime.tracing import Floats, Static, Vec, assign, bind, components, func, run_of, traced


class Writer(Static):
    """Fills a row of observations from left to right."""

    def __init__(self, observations: Floats, row: int, normalize: bool, mirrored: bool) -> None:
        self._observations, self._next = observations, bind(row * observations.shape[1])
        self._normalize, self.mirrored = bind(normalize), bind(mirrored)
        flip = ti.select(self.mirrored, -1.0, 1.0)
        self._mirror = bind(vec(flip, flip, 1))

    @traced
    def plain(self, *values: Any) -> None:
        """All are worked out first, since after a store LLVM loads everything again."""
        values = tuple(bind(ti.cast(value, ti.f32)) for value in values)
        for place, value in zip(run_of(self._observations, self._next, len(values)), values, strict=True):
            assign(place, value)
        assign(self._next, self._next + len(values))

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


@func
def _observe_pads(ego: Car, out: Writer) -> None:
    """The cooldowns lie far apart, so they are gathered into bits first. The rest then runs in SIMD."""
    ready_bits, scale = ti.i64(0), out.scale(ARENA_DIAGONAL)
    for index in range(NUM_BOOST_PADS):
        ready_bits |= ti.i64(Pad(ego, index).cooldown_ticks == 0) << index
    ready, distances = ti.Vector([0] * NUM_BOOST_PADS), ti.Vector([0.0] * NUM_BOOST_PADS)
    for place in range(NUM_BOOST_PADS):
        pad = Pad(ego, place)
        ready[place] = ti.i32(ready_bits >> ti.select(out.mirrored, pad.opposite, place)) & 1
        distances[place] = scale * norm(ti.select(out.mirrored, pad.opposite_position, pad.position) - ego.position)
    out.plain(*components(ready), *components(distances))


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
    _observe_pads(ego, out)
    out.relative(ball, ego, constants.BALL_MAX_SPEED)
    for place in range(1, ego.storage.n_cars):
        other = Car(ego, nth_car(ego, place))
        if Match(ego).is_present(other.index):
            out.relative(other, ego, constants.CAR_MAX_SPEED)
        else:
            write_zeros(out, RELATIVE_SIZE)
    goal, side = Header(ego).goal_centre, -1.0 if ego.is_orange() else 1.0
    out.offset(goal * vec(-side, -side, 1) - ball.position)
    out.offset(goal * vec(side, side, 1) - ball.position)

    can_flip = has_flip(ego)
    window = ti.max(0.0, SECOND_JUMP_SECONDS - ego.air_ticks_since_jump * PHYS_DT)
    out.plain(can_flip, window if can_flip else 0.0, ego.has_jumped, ego.is_jumping, ego.is_flipping)
    out.plain(ego.flip_ticks * PHYS_DT, ego.respawn_ticks * PHYS_DT)
    if previous_controls:
        out.plain(ego.throttle, ego.steer, ego.yaw, ego.pitch, ego.roll)
        out.plain(ego.jump_button, ego.boost_button, ego.handbrake_button)
