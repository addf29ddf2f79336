"""Writes one car's observation as RLGym's `DefaultObs` builds it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from carl_taichi.constants import BOOST_MAX, CAR_MAX_SPEED, NUM_BOOST_PADS, PHYS_DT
from carl_taichi.constants.handling import FLIP_TICKS
from carl_taichi.env.layout import RLGYM_CAR_SIZE
from carl_taichi.env.observe import Writer, has_flip, nth_car, write_zeros
from carl_taichi.fields.bodies import Ball, Car
from carl_taichi.fields.match import Match, Pad
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import axes_of, vec
from carl_taichi.runtime.records import Record
from carl_taichi.runtime.tracing import Vec, func, traced
from carl_taichi.state.tensors import as_tensor, check_finite, check_shape


@dataclass(frozen=True)
class DefaultObs:
    """For `observation=`, with the arguments of RLGym's class. As there, `ang_coef` has no effect."""

    zero_padding: int | None = 3
    pos_coef: Any = 1 / CAR_MAX_SPEED  # these four may have a value for each axis
    ang_coef: Any = 1 / math.pi
    lin_vel_coef: Any = 1 / CAR_MAX_SPEED
    ang_vel_coef: Any = 1 / math.pi
    pad_timer_coef: float = 1 / 10
    boost_coef: float = 1 / BOOST_MAX

    def scales(self) -> list[float]:
        """In the order of `Scales`."""
        numbers = []
        for name, size in {"pos": 3, "lin_vel": 3, "ang_vel": 3, "pad_timer": 1, "boost": 1}.items():
            value = as_tensor(f"{name}_coef", getattr(self, f"{name}_coef"))
            check_shape(f"{name}_coef", value, (), (size,))
            check_finite(f"{name}_coef", value)
            numbers += np.broadcast_to(value.cpu(), size).tolist()
        return numbers


@dataclass
class Scales(Record):
    x: float
    y: float
    z: float
    velocity_x: float
    velocity_y: float
    velocity_z: float
    spin_x: float
    spin_y: float
    spin_z: float
    pad_timer: float
    boost: float

    @traced
    def of_motion(self) -> tuple[Vec, Vec, Vec]:
        """For a position, a velocity and a spin."""
        velocity = vec(self.velocity_x, self.velocity_y, self.velocity_z)
        return vec(self.x, self.y, self.z), velocity, vec(self.spin_x, self.spin_y, self.spin_z)


@traced
def write_ball(ball: Ball, out: Writer, scales: Scales) -> None:
    for value, scale in zip((ball.position, ball.velocity, ball.spin), scales.of_motion(), strict=True):
        out.vector(value, scale)


@traced
def nth_pad(ego: Car, place: int, out: Writer) -> Pad:
    """In RLGym's order, which a mirrored car sees in reverse."""
    return Pad(ego, Pad(ego, ti.select(out.mirrored, NUM_BOOST_PADS - 1 - place, place)).nth_by_y)


@func
def observe_as_rlgym(ego: Car, out: Writer, team_slots: int, scales: Scales) -> None:
    """Each team is padded with zeros to `team_slots` cars."""
    position, velocity, spin = scales.of_motion()
    write_ball(Ball(ego), out, scales)
    for place in range(NUM_BOOST_PADS):
        out.plain(nth_pad(ego, place, out).cooldown_ticks * PHYS_DT * scales.pad_timer)
    out.plain(ego.is_holding_jump, ego.handbrake, ego.has_jumped, ego.is_jumping, ego.has_flipped)
    out.plain(ego.has_flipped and ego.flip_ticks < FLIP_TICKS, ego.has_double_jumped)
    out.plain(has_flip(ego) and not (ego.on_ground or ego.is_holding_jump), ego.air_ticks_since_jump * PHYS_DT)

    n_cars = ego.storage.n_cars
    team_size = n_cars - ego.storage.n_blue if ego.is_orange() else ego.storage.n_blue
    for place in range(n_cars):
        car, empty_slots = Car(ego, nth_car(ego, place)), 1
        if Match(ego).is_present(car.index):
            axes = axes_of(car.rotation)
            empty_slots = 0
            out.vector(car.position, position)
            out.vector(axes.forward)
            out.vector(axes.up)
            out.vector(car.velocity, velocity)
            out.vector(car.spin, spin)
            out.plain(car.boost * scales.boost, car.respawn_ticks * PHYS_DT, car.on_ground)
            out.plain(car.boosting_ticks > 0, car.supersonic_ticks > 0)
        if place == team_size - 1:
            empty_slots += ti.max(0, team_slots - team_size)
        write_zeros(out, empty_slots * RLGYM_CAR_SIZE)
    write_zeros(out, (team_slots - (n_cars - team_size)) * RLGYM_CAR_SIZE)
