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
from carl_taichi.runtime.tracing import func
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


@func
def observe_as_rlgym(ego: Car, out: Writer, team_slots: int, scales: Scales) -> None:
    """Each team is padded with zeros to `team_slots` cars."""
    position = vec(scales.x, scales.y, scales.z)
    velocity = vec(scales.velocity_x, scales.velocity_y, scales.velocity_z)
    spin = vec(scales.spin_x, scales.spin_y, scales.spin_z)
    ball = Ball(ego)
    out.vector(ball.position, position)
    out.vector(ball.velocity, velocity)
    out.vector(ball.spin, spin)
    for place in range(NUM_BOOST_PADS):
        pad = Pad(ego, Pad(ego, NUM_BOOST_PADS - 1 - place if out.mirrored else place).nth_by_y)
        out.plain(pad.cooldown_ticks * PHYS_DT * scales.pad_timer)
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
