"""Suspension and tyres. Their impulses are worked out as the tick begins, and applied after jumps and dodges.

Their forces are for a car of the default mass, and scale with a mutated one, so that it handles the same.
Vectors are in the car's axes, where its inertia is diagonal and a ray runs down z.
"""

from carl_taichi.constants import CAR_MASS, PHYS_DT, handling
from carl_taichi.fields.bodies import WHEELS_PER_CAR, Body, Car, Surface, Wheel
from carl_taichi.fields.stage import stage
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp, cross, curve, dot, sine_and_cosine, unit, vec
from carl_taichi.runtime.tracing import Vec, bind, components, traced


@stage
def set_axles(car: Car) -> None:
    """What the car's four wheels share."""
    axes, angle = car.axes(), car.steer_angle
    sine_over_angle, cosine = sine_and_cosine(angle * angle)
    car.own_velocity, car.own_spin = axes.to_local(car.velocity), axes.to_local(car.spin)
    car.steered_axle = vec(-angle * sine_over_angle, cosine)


@traced
def _velocity_at(car: Car, arm: Vec) -> Vec:
    return car.own_velocity + cross(car.own_spin, arm)


@traced
def _inverse_effective_mass(car: Car, arm: Vec, direction: Vec) -> float:
    moment = bind(cross(arm, direction))
    return car.inverse_mass * (1.0 + CAR_MASS * dot(car.own_inverse_inertia, moment * moment))


@stage
def hang(wheel: Wheel) -> None:
    """In place of `spring` and `tyre`, for a wheel that touches nothing."""
    wheel.push_back = 0.0


@traced
def _tyre_axes(wheel: Wheel) -> tuple[Vec, Vec, Vec]:
    """The axle, and the directions across and along the tyre on the surface."""
    normal = bind(wheel.normal)
    axle = bind(vec(*components(ti.select(wheel.is_front(), wheel.car().steered_axle, vec(0, 1))), 0))
    sideways = bind(unit(axle - dot(axle, normal) * normal))
    return axle, sideways, bind(cross(sideways, normal))


@stage
def stand_on_body(wheel: Wheel) -> None:
    """The tyre meets the body's motion, though the body feels nothing."""
    other, axes = Body(wheel, wheel.target), wheel.car().axes()
    _axle, across, along = _tyre_axes(wheel)
    arm, sideways, rolling = axes.to_world(wheel.arm()), axes.to_world(across), axes.to_world(along)
    other_arm = wheel.car().position - other.position + arm
    roll_speed = dot(other.velocity_at(arm), rolling)  # at the car's arm, as in the game
    wheel.ground = vec(
        dot(other.velocity_at(other_arm), sideways), roll_speed, other.inverse_effective_mass(other_arm, sideways)
    )


@stage
def spring(wheel: Wheel) -> None:
    car, normal, arm = wheel.car(), wheel.normal, wheel.arm()
    compression = wheel.neutral_length + wheel.radius - wheel.drop
    rising = dot(normal, _velocity_at(car, arm))

    # While the ray hits but the wheel is off its bump stop, the last push-back stays in force, as in the game.
    past_stop = compression - handling.SUSPENSION_SLACK
    wanted = ti.max(0.0, handling.PUSH_BACK_RATE / PHYS_DT * past_stop - rising)
    on_stop = (wheel.surface == Surface.ARENA) & (past_stop > 0.0)
    push_back = ti.select(
        on_stop, wanted / (WHEELS_PER_CAR * _inverse_effective_mass(car, arm, normal)), wheel.push_back
    )

    cosine = normal.z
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
    car, normal, arm = wheel.car(), wheel.normal, wheel.arm()
    axle, sideways, rolling = _tyre_axes(wheel)
    velocity, ground = _velocity_at(car, arm), wheel.ground
    side_speed, roll_speed = dot(velocity, sideways) - ground.x, dot(velocity, rolling) - ground.y
    side_force = (
        -CAR_MASS
        / 3
        * handling.SIDEWAYS_DAMPING
        * side_speed
        / (_inverse_effective_mass(car, arm, sideways) + ground.z)
    )
    braking = clamp(handling.BRAKE_FORCE_PER_SPEED * roll_speed, -car.brake_force, car.brake_force)
    roll_force = (car.engine_force - ti.select(car.engine_force == 0.0, braking, 0.0)) * car.force_scale
    impulse = (PHYS_DT * wheel.roll_grip * roll_force) * rolling + (PHYS_DT * wheel.side_grip * side_force) * sideways
    level_arm = vec(arm.x, arm.y, 0)  # so that cornering does not roll the car
    car.wheel_impulse += impulse + wheel.support * normal
    car.wheel_moment += cross(level_arm, impulse) + wheel.support * cross(arm, normal)

    # The next tick's grip
    at_mount = _velocity_at(car, wheel.mount)
    across, along = abs(dot(at_mount, axle)), abs(dot(at_mount, cross(axle, normal)))
    slip = ti.select(across > handling.SLIP_FROM_SPEED, across, 0.0) / ti.max(across + along, handling.SLIP_FROM_SPEED)
    upward = car.axes().to_world(normal).z
    hold = ti.select(car.drive_throttle != 0.0, 1.0, curve(handling.COASTING_GRIP_BY_NORMAL_Z, upward))
    slide = car.handbrake
    wheel.side_grip = hold * curve(handling.SIDE_GRIP_BY_SLIP, slip) * (1 + slide * (handling.POWERSLIDE_SIDE_GRIP - 1))
    wheel.roll_grip = hold * (1 + slide * (curve(handling.POWERSLIDE_ROLL_GRIP_BY_SLIP, slip) - 1))


@stage
def apply_wheels(car: Car) -> None:
    axes = car.axes()
    car.velocity += axes.to_world(car.wheel_impulse * car.inverse_mass)
    car.spin += axes.to_world(car.wheel_moment * car.own_inverse_inertia * (CAR_MASS * car.inverse_mass))
