"""Suspension and tyres. Their impulses are worked out as the tick begins, and applied after jumps and dodges.

Their forces are for a car of the default mass, and scale with a mutated one, so that it handles the same.
"""

from carl_taichi.config import handling
from carl_taichi.config.constants import CAR_MASS, PHYS_DT
from carl_taichi.core.backend import ti
from carl_taichi.core.linalg import clamp, cross, curve, dot, unit
from carl_taichi.fields.bodies import WHEELS_PER_CAR, Body, Car, Surface, Wheel
from carl_taichi.fields.stage import stage


@stage
def hang(wheel: Wheel) -> None:
    wheel.push_back = 0.0


@stage
def spring(wheel: Wheel) -> None:
    car, normal, arm = wheel.car(), wheel.normal, wheel.arm
    distance = wheel.mount.z - dot(arm, car.up)
    compression = wheel.neutral_length + wheel.radius - distance
    rising = dot(normal, car.velocity_at(arm))

    # While the ray hits but the wheel is off its bump stop, the last push-back stays in force, as in the game.
    past_stop = compression - handling.SUSPENSION_SLACK
    if wheel.surface == Surface.ARENA and past_stop > 0.0:
        wanted = ti.max(0.0, handling.PUSH_BACK_RATE / PHYS_DT * past_stop - rising)
        wheel.push_back = wanted / (WHEELS_PER_CAR * car.mobility(arm, normal))

    cosine = dot(normal, car.up)
    leverage = 1.0 / ti.max(cosine, handling.STEEPEST_WHEEL_COSINE)
    stretching = rising * leverage if cosine > handling.STEEPEST_WHEEL_COSINE else 0.0
    damping = handling.COMPRESSION_DAMPING if stretching < 0.0 else handling.REBOUND_DAMPING
    travel = clamp(compression, -handling.SUSPENSION_TRAVEL, handling.SUSPENSION_TRAVEL)
    force = wheel.suspension_scale * (handling.SUSPENSION_STIFFNESS * leverage * travel - damping * stretching)
    wheel.support = force * PHYS_DT * car.force_scale + wheel.push_back if force > 0.0 else 0.0
    car.wheel_normals += normal


@stage
def tyre(wheel: Wheel) -> None:
    car, normal, arm = wheel.car(), wheel.normal, wheel.arm
    axle = car.right
    if wheel.is_front():
        axle = car.steered_axle
    sideways = unit(axle - dot(axle, normal) * normal)
    rolling = cross(sideways, normal)

    velocity = car.velocity_at(arm)
    side_speed, roll_speed, mobility = dot(velocity, sideways), dot(velocity, rolling), car.mobility(arm, sideways)
    if wheel.surface != Surface.ARENA:  # the body underneath feels nothing
        other = Body(wheel, wheel.target)
        other_arm = car.position - other.position + arm
        side_speed -= dot(other.velocity_at(other_arm), sideways)
        roll_speed -= dot(other.velocity_at(arm), rolling)  # at the car's arm, as in the game
        mobility += other.mobility(other_arm, sideways)
    side_force = -CAR_MASS / 3 * handling.SIDEWAYS_DAMPING * side_speed / mobility
    roll_force = car.engine_force
    if roll_force == 0.0:
        roll_force -= clamp(handling.BRAKE_FORCE_PER_SPEED * roll_speed, -car.brake_force, car.brake_force)
    roll_force *= car.force_scale
    impulse = PHYS_DT * (wheel.roll_grip * roll_force * rolling + wheel.side_grip * side_force * sideways)
    level_arm = arm - dot(arm, car.up) * car.up  # so that cornering does not roll the car
    car.wheel_impulse += impulse + wheel.support * normal
    car.wheel_moment += cross(level_arm, impulse) + wheel.support * cross(arm, normal)

    # The next tick's grip
    at_mount = car.velocity_at(wheel.mount_arm)
    across, along = abs(dot(at_mount, axle)), abs(dot(at_mount, cross(axle, normal)))
    slip = across / (across + along) if across > handling.SLIP_FROM_SPEED else 0.0
    hold = 1.0 if car.drive_throttle != 0.0 else curve(handling.COASTING_GRIP_BY_NORMAL_Z, normal.z)
    slide = car.handbrake
    wheel.side_grip = hold * curve(handling.SIDE_GRIP_BY_SLIP, slip) * (1 + slide * (handling.POWERSLIDE_SIDE_GRIP - 1))
    wheel.roll_grip = hold * (1 + slide * (curve(handling.POWERSLIDE_ROLL_GRIP_BY_SLIP, slip) - 1))


@stage
def apply_wheels(car: Car) -> None:
    car.velocity += car.wheel_impulse * car.inverse_mass
    car.spin += car.spin_from(car.wheel_moment)
