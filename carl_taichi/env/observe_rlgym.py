"""Writes one car's observation as RLGym's `DefaultObs` builds it."""

import math

from carl_taichi.config.constants import BOOST_MAX, CAR_MAX_SPEED, NUM_BOOST_PADS, PHYS_DT
from carl_taichi.config.handling import FLIP_TICKS
from carl_taichi.core.linalg import axes_of
from carl_taichi.core.tracing import func
from carl_taichi.env.layout import RLGYM_CAR_SIZE, RLGYM_PAD_SECONDS
from carl_taichi.env.observe import Writer, has_flip, nth_car
from carl_taichi.fields.bodies import Ball, Car
from carl_taichi.fields.match import Pad


@func
def _empty_slots(out: Writer, count: int) -> None:
    for _ in range(count * RLGYM_CAR_SIZE):
        out.plain(0.0)


@func
def observe_as_rlgym(ego: Car, out: Writer, team_slots: int) -> None:
    """Each team is padded with zeros to `team_slots` cars. `out` must normalise."""
    ball = Ball(ego)
    out.vector(ball.position, CAR_MAX_SPEED)
    out.vector(ball.velocity, CAR_MAX_SPEED)
    out.vector(ball.spin, math.pi)
    for place in range(NUM_BOOST_PADS):
        pad = Pad(ego, Pad(ego, NUM_BOOST_PADS - 1 - place if out.mirrored else place).nth_by_y)
        out.scaled(pad.cooldown_ticks * PHYS_DT, RLGYM_PAD_SECONDS)
    out.plain(ego.is_holding_jump, ego.handbrake, ego.has_jumped, ego.is_jumping, ego.has_flipped)
    out.plain(ego.has_flipped and ego.flip_ticks < FLIP_TICKS, ego.has_double_jumped)
    out.plain(has_flip(ego) and not (ego.on_ground or ego.is_holding_jump), ego.air_ticks_since_jump * PHYS_DT)

    n_cars = ego.storage.n_cars
    team_size = n_cars - ego.storage.n_blue if ego.is_orange() else ego.storage.n_blue
    for place in range(n_cars):
        car = Car(ego, nth_car(ego, place))
        axes = axes_of(car.rotation)
        out.vector(car.position, CAR_MAX_SPEED)
        out.vector(axes.forward)
        out.vector(axes.up)
        out.vector(car.velocity, CAR_MAX_SPEED)
        out.vector(car.spin, math.pi)
        out.scaled(car.boost, BOOST_MAX)
        out.plain(car.respawn_ticks * PHYS_DT, car.on_ground, car.boosting_ticks > 0, car.supersonic_ticks > 0)
        if place == team_size - 1:
            _empty_slots(out, team_slots - team_size)
    _empty_slots(out, team_slots - (n_cars - team_size))
