"""Throttle, brakes, steering, the force that holds a car to a wall, and boost."""

from carl_taichi.constants import PHYS_DT, handling
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import Car
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.stage import stage
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp, curve, squared, unit, vec
from carl_taichi.runtime.tracing import traced


@traced
def boosts(car: Car) -> bool:
    """In this tick, as asked before `burn_boost`."""
    in_shortest_burst = (car.is_boosting != 0) & (car.boosting_ticks < handling.BOOST_MIN_TICKS)
    return (car.boost > 0.0) & ((car.boost_button != 0) | in_shortest_burst)


@stage
def work_pedals(car: Car) -> None:
    """What the tyres need to know of the controls."""
    ramp = ti.select(car.handbrake_button, handling.POWERSLIDE_RISE, -handling.POWERSLIDE_FALL)
    car.handbrake = clamp(car.handbrake + ramp * PHYS_DT * float(car.moves), 0.0, 1.0)
    is_floored = boosts(car) & (car.boost_button | Header(car).as_in_game != 0)
    car.drive_throttle = ti.select(is_floored, 1.0, car.throttle)


@stage
def drive(car: Car) -> None:
    """Sets the next tick's engine, brakes and steering."""
    throttle, speed = car.drive_throttle, abs(car.forward_speed)
    engine, brake = throttle, 0.0
    if not car.handbrake_button:
        if abs(throttle) < handling.THROTTLE_DEAD_ZONE:
            engine = 0.0
            brake = 1.0 if speed < handling.STOPPING_SPEED else handling.COASTING_BRAKE
        elif speed > handling.STOPPING_SPEED and throttle * car.forward_speed < 0.0:
            engine, brake = 0.0, 1.0
    traction = 1.0 if car.on_ground else handling.ENGINE_OFF_GROUND
    car.engine_force = handling.ENGINE_FORCE * engine * traction * curve(handling.ENGINE_BY_SPEED, speed)
    car.brake_force = handling.BRAKE_FORCE * brake
    gripping, sliding = curve(handling.STEER_BY_SPEED, speed), curve(handling.POWERSLIDE_STEER_BY_SPEED, speed)
    car.steer_angle = car.steer * (gripping + car.handbrake * (sliding - gripping))

    if car.sticks:
        normal = car.axes().to_world(unit(car.wheel_normals + vec(0, 0, float(car.wheels_down == 0))))
        stickiness = handling.STICKY_ON_FLAT
        if throttle != 0.0 or speed > handling.STOPPING_SPEED:
            stickiness += 1.0 - abs(normal.z)
        car.acceleration -= handling.STICKY_ACCELERATION * stickiness * normal


@stage
def burn_boost(car: Car) -> None:
    if boosts(car):
        rules = Rules(car)
        thrust = rules.boost_accel_ground if car.on_ground else rules.boost_accel_air
        car.acceleration += thrust * car.forward
        car.boost = ti.max(0.0, car.boost - rules.boost_used_per_tick)
        car.is_boosting = True
        car.boosting_ticks += 1
    else:
        car.is_boosting, car.boosting_ticks = False, 0


@stage
def judge_supersonic(car: Car) -> None:
    """The game's second of grace starts when the car slows down, and RocketSim's when it turns supersonic."""
    speed_squared = squared(car.solved_velocity)
    grace_used = ti.select(Header(car).as_in_game, car.supersonic_grace_ticks, car.supersonic_ticks)
    has_grace = (car.is_supersonic != 0) & (grace_used < handling.SUPERSONIC_KEEP_TICKS)
    is_fast = speed_squared >= handling.SUPERSONIC_SPEED**2
    is_in_grace = has_grace & (speed_squared >= handling.SUPERSONIC_KEEP_SPEED**2) & (is_fast == 0)
    car.is_supersonic = is_fast | is_in_grace
    car.supersonic_ticks = ti.select(is_fast | is_in_grace, car.supersonic_ticks + 1, 0)
    car.supersonic_grace_ticks = ti.select(is_in_grace, car.supersonic_grace_ticks + 1, 0)
