"""Suspension and tyres. Their impulses are worked out as the tick begins, and applied after jumps and dodges.

Their forces are for a car of the default mass, and scale with a mutated one, so that it handles the same.
"""

from carl_taichi.constants import CAR_MASS, PHYS_DT, handling
from carl_taichi.fields.bodies import WHEELS_PER_CAR, Body, Car, Surface, Wheel
from carl_taichi.fields.stage import stage
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp, cross, curve, dot, unit, vec
from carl_taichi.runtime.tracing import Vec, bind, traced


@stage
def hang(wheel: Wheel) -> None:
    """In place of `spring` and `tyre`, for a wheel that touches nothing."""
    wheel.push_back = 0.0


@traced
def _tyre_axes(wheel: Wheel) -> tuple[Vec, Vec, Vec]:
    """The axle, and the directions across and along the tyre on the surface."""
    car, normal = wheel.car(), bind(wheel.normal)
    axle = bind(ti.select(wheel.is_front(), car.steered_axle, car.right))
    sideways = bind(unit(axle - dot(axle, normal) * normal))
    return axle, sideways, bind(cross(sideways, normal))


@stage
def stand_on_body(wheel: Wheel) -> None:
    """The tyre meets the body's motion, though the body feels nothing."""
    other, arm = Body(wheel, wheel.target), wheel.arm
    _axle, sideways, rolling = _tyre_axes(wheel)
    other_arm = wheel.car().position - other.position + arm
    roll_speed = dot(other.velocity_at(arm), rolling)  # at the car's arm, as in the game
    wheel.ground = vec(
        dot(other.velocity_at(other_arm), sideways), roll_speed, other.inverse_effective_mass(other_arm, sideways)
    )


@stage
def spring(wheel: Wheel) -> None:
    car, normal, arm = wheel.car(), wheel.normal, wheel.arm
    distance = wheel.mount.z - dot(arm, car.up)
    compression = wheel.neutral_length + wheel.radius - distance
    rising = dot(normal, car.velocity_at(arm))

    # While the ray hits but the wheel is off its bump stop, the last push-back stays in force, as in the game.
    past_stop = compression - handling.SUSPENSION_SLACK
    wanted = ti.max(0.0, handling.PUSH_BACK_RATE / PHYS_DT * past_stop - rising)
    on_stop = (wheel.surface == Surface.ARENA) & (past_stop > 0.0)
    push_back = ti.select(on_stop, wanted / (WHEELS_PER_CAR * car.inverse_effective_mass(arm, normal)), wheel.push_back)

    cosine = dot(normal, car.up)
    leverage = 1.0 / ti.max(cosine, handling.STEEPEST_WHEEL_COSINE)
    stretching = ti.select(cosine > handling.STEEPEST_WHEEL_COSINE, rising * leverage, 0.0)
    damping = ti.select(stretching < 0.0, handling.COMPRESSION_DAMPING, handling.REBOUND_DAMPING)
    travel = clamp(compression, -handling.SUSPENSION_TRAVEL, handling.SUSPENSION_TRAVEL)
    force = wheel.suspension_scale * (handling.SUSPENSION_STIFFNESS * leverage * travel - damping * stretching)
    wheel.support = ti.select(force > 0.0, force * PHYS_DT * car.force_scale + push_back, 0.0)
    wheel.push_back = push_back
    car.wheel_normals += normal


@stage
def tyre(wheel: Wheel) -> None:
    car, normal, arm = wheel.car(), wheel.normal, wheel.arm
    axle, sideways, rolling = _tyre_axes(wheel)
    velocity, ground = car.velocity_at(arm), wheel.ground
    side_speed, roll_speed = dot(velocity, sideways) - ground.x, dot(velocity, rolling) - ground.y
    side_force = (
        -CAR_MASS / 3 * handling.SIDEWAYS_DAMPING * side_speed / (car.inverse_effective_mass(arm, sideways) + ground.z)
    )
    braking = clamp(handling.BRAKE_FORCE_PER_SPEED * roll_speed, -car.brake_force, car.brake_force)
    roll_force = (car.engine_force - ti.select(car.engine_force == 0.0, braking, 0.0)) * car.force_scale
    impulse = (PHYS_DT * wheel.roll_grip * roll_force) * rolling + (PHYS_DT * wheel.side_grip * side_force) * sideways
    level_arm = arm - dot(arm, car.up) * car.up  # so that cornering does not roll the car
    car.wheel_impulse += impulse + wheel.support * normal
    car.wheel_moment += cross(level_arm, impulse) + wheel.support * cross(arm, normal)

    # The next tick's grip
    at_mount = car.velocity_at(wheel.mount_arm)
    across, along = abs(dot(at_mount, axle)), abs(dot(at_mount, cross(axle, normal)))
    slip = ti.select(across > handling.SLIP_FROM_SPEED, across, 0.0) / ti.max(across + along, handling.SLIP_FROM_SPEED)
    hold = ti.select(car.drive_throttle != 0.0, 1.0, curve(handling.COASTING_GRIP_BY_NORMAL_Z, normal.z))
    slide = car.handbrake
    wheel.side_grip = hold * curve(handling.SIDE_GRIP_BY_SLIP, slip) * (1 + slide * (handling.POWERSLIDE_SIDE_GRIP - 1))
    wheel.roll_grip = hold * (1 + slide * (curve(handling.POWERSLIDE_ROLL_GRIP_BY_SLIP, slip) - 1))


@stage
def apply_wheels(car: Car) -> None:
    car.velocity += car.wheel_impulse * car.inverse_mass
    car.spin += car.spin_from(car.wheel_moment)
