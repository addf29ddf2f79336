"""Writes one car's observation as RLGym 1's `DefaultObs` and `AdvancedObs` build it."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from carl_taichi.constants import BOOST_MAX, CAR_MAX_SPEED, NUM_BOOST_PADS
from carl_taichi.env.observe import Writer, has_flip, nth_car, write_zeros
from carl_taichi.env.observe_rlgym import DefaultObs, Scales, nth_pad, write_ball
from carl_taichi.fields.bodies import Ball, Car
from carl_taichi.fields.match import Match
from carl_taichi.runtime.linalg import axes_of
from carl_taichi.runtime.tracing import func

SHARED_SIZE, CAR_SIZE, OFFSETS_SIZE = 51, 19, 6
PREVIOUS_CONTROLS = slice(9, 17)


@dataclass(frozen=True)
class DefaultObsV1:
    """For `observation=`, with the arguments of RLGym 1's `DefaultObs`. As there, `ang_coef` has no effect."""

    has_offsets: ClassVar[bool] = False

    pos_coef: Any = 1 / CAR_MAX_SPEED
    ang_coef: Any = 1 / math.pi
    lin_vel_coef: Any = 1 / CAR_MAX_SPEED
    ang_vel_coef: Any = 1 / math.pi

    def scales(self) -> list[float]:
        return DefaultObs(**vars(self)).scales()

    def size(self, n_cars: int) -> int:
        return SHARED_SIZE + CAR_SIZE * n_cars + self.has_offsets * OFFSETS_SIZE * (2 * n_cars - 1)


@dataclass(frozen=True)
class AdvancedObs(DefaultObsV1):
    """RLGym 1's `AdvancedObs`, which adds each car's way to the ball, and the way to each other car."""

    has_offsets: ClassVar[bool] = True


@func
def observe_as_rlgym1(ego: Car, out: Writer, has_offsets: bool, scales: Scales) -> None:
    position, velocity, spin = scales.of_motion()
    ball = Ball(ego)
    write_ball(ball, out, scales)
    out.plain(ego.throttle, ego.steer, ego.pitch, ego.yaw, ego.roll)
    out.plain(ego.jump_button, ego.boost_button, ego.handbrake_button)
    for place in range(NUM_BOOST_PADS):
        out.plain(nth_pad(ego, place, out).cooldown_ticks == 0)

    for place in range(ego.storage.n_cars):
        car = Car(ego, nth_car(ego, place))
        if Match(ego).is_present(car.index):
            axes = axes_of(car.rotation)
            if has_offsets:
                out.vector(ball.position - car.position, position)
                out.vector(ball.velocity - car.velocity, velocity)
            out.vector(car.position, position)
            out.vector(axes.forward)
            out.vector(axes.up)
            out.vector(car.velocity, velocity)
            out.vector(car.spin, spin)
            out.plain(car.boost / BOOST_MAX, car.on_ground, has_flip(car), car.demoed)
            if has_offsets and place > 0:
                out.vector(car.position - ego.position, position)
                out.vector(car.velocity - ego.velocity, velocity)
        else:
            write_zeros(out, CAR_SIZE + (2 * OFFSETS_SIZE if has_offsets else 0))
