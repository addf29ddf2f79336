"""Jumps, dodges, air control, and the two aids that put a car back on its wheels."""

import math

from carl_taichi.constants import CAR_MAX_ANG_SPEED, CAR_MAX_SPEED, PHYS_DT, handling
from carl_taichi.dynamics.drive import boosts
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import WHEELS_PER_CAR, Car, Event, Surface
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.stage import stage
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp, cross, dot, limited, sign, squared, unit, vec
from carl_taichi.runtime.tracing import Vec, func, traced

ON_ROOF_TANGENT = math.tan(math.pi - handling.AUTO_FLIP_FROM_ROLL)


@traced
def jump_pressed(car: Car) -> bool:
    return car.jump_button > car.is_holding_jump


@traced
def _stick_is_out(car: Car) -> bool:
    return abs(car.pitch) + abs(car.yaw) + abs(car.roll) >= handling.DODGE_DEAD_ZONE


@func
def _may_jump_again(car: Car) -> bool:
    unlimited = Rules(car).unlimited_flips if _stick_is_out(car) else Rules(car).unlimited_double_jumps
    in_time = not car.is_auto_flipping and car.air_ticks_since_jump < handling.SECOND_JUMP_TICKS
    return in_time and (unlimited != 0 or not (car.has_double_jumped or car.has_flipped))


@func
def _flip_turning(axis: Vec) -> Vec:
    return vec(handling.FLIP_ROLL_ACCELERATION * axis.x, handling.FLIP_PITCH_ACCELERATION * axis.y, 0)


@stage
def fly(car: Car) -> None:
    """A flip's spin, air control, and the throttle's small push."""
    car.is_flipping = car.is_flipping and car.has_flipped and not car.on_ground and car.flip_ticks < handling.FLIP_TICKS
    if not car.on_ground:
        axes, as_in_game = car.axes(), Header(car).as_in_game != 0
        in_control = car.wheels_down == 0 and not car.is_auto_flipping
        turning = vec(0, 0, 0)
        if car.is_flipping:
            axis, too_soon = car.flip_axis, as_in_game and car.flip_ticks < handling.GAME_FLIP_CANCEL_FROM_TICKS
            cancels, stalls = car.pitch * axis.y > 0.0 and not too_soon, squared(axis) == 0.0
            turning = _flip_turning(axis * vec(1, 1.0 - abs(car.pitch) if cancels else 1.0))
            in_control = in_control and (cancels or stalls or as_in_game)
        if in_control:
            dodges_now = as_in_game and jump_pressed(car) and _stick_is_out(car) and _may_jump_again(car)
            is_locked = dodges_now or (car.has_flipped and car.flip_ticks < handling.FLIP_PITCH_LOCK_TICKS)
            pitch = 0.0 if is_locked else car.pitch
            damping = vec(*handling.AIR_DAMPING) * vec(1, 1.0 - abs(pitch), 1.0 - abs(car.yaw))
            turning += vec(*handling.AIR_ACCELERATION) * vec(car.roll, pitch, car.yaw)
            turning -= damping * axes.to_local(car.spin)
        car.spin_acceleration += axes.to_world(turning)
        throttle = 0.0 if as_in_game and boosts(car) else car.throttle  # the air's boost has full throttle in it
        car.acceleration += handling.AIR_THROTTLE_ACCELERATION * throttle * axes.forward


@stage
def take_off_early(car: Car) -> None:
    """In the game the springs already feel a jump's impulse, and so give no support in its first tick."""
    if Header(car).as_in_game and jump_pressed(car) and car.moves and car.on_ground and not car.is_jumping:
        car.velocity += Rules(car).jump_immediate_force * car.up


@stage
def jump(car: Car) -> None:
    as_in_game = Header(car).as_in_game != 0
    if car.is_jumping:
        held = car.jump_button and car.jump_ticks < handling.JUMP_MAX_TICKS
        car.is_jumping = held or car.jump_ticks < handling.JUMP_MIN_TICKS
    elif car.on_ground:
        lift_off_ticks = handling.GAME_JUMP_LIFT_OFF_TICKS if as_in_game else handling.JUMP_LIFT_OFF_TICKS
        if not (car.has_jumped and car.jump_ticks < lift_off_ticks):
            if car.has_jumped and car.surfaces == Surface.BALL:
                car.events |= Event.FLIP_RESET
            car.has_jumped, car.jump_ticks = False, 0
        if jump_pressed(car):
            car.is_jumping, car.jump_ticks = True, 0
            car.velocity += (0.0 if as_in_game else Rules(car).jump_immediate_force) * car.up
            car.events |= Event.JUMP
    if car.is_jumping:
        scale = handling.JUMP_START_SCALE if car.jump_ticks < handling.JUMP_MIN_TICKS and not as_in_game else 1.0
        car.acceleration += scale * Rules(car).jump_accel * car.up
        car.has_jumped = True
    car.jump_ticks += car.has_jumped


@stage
def auto_flip(car: Car) -> None:
    """A jump on the roof rolls the car over."""
    if jump_pressed(car) and car.has_world_contact and car.world_contact_normal.z > handling.AUTO_FLIP_NORMAL_Z:
        if abs(car.right.z) < ON_ROOF_TANGENT * -car.up.z:
            roll = ti.atan2(abs(car.right.z), car.up.z)
            car.velocity -= handling.AUTO_FLIP_SPEED * car.up
            car.auto_flip_timer = handling.AUTO_FLIP_SECONDS / math.pi * roll
            car.auto_flip_direction, car.is_auto_flipping = -sign(car.right.z), True
    if car.is_auto_flipping:
        if car.auto_flip_timer > 0.0:
            axis = car.auto_flip_direction * car.forward
            if Header(car).as_in_game:
                car.spin = CAR_MAX_ANG_SPEED * unit(car.spin + handling.GAME_AUTO_FLIP_SPIN_PER_TICK * axis)
            else:
                car.spin += handling.AUTO_FLIP_ACCELERATION * PHYS_DT * axis
            car.auto_flip_timer -= PHYS_DT
        else:
            car.is_auto_flipping, car.auto_flip_timer = False, 0.0


@func
def _dodge(car: Car) -> None:
    stick = vec(-car.pitch, car.yaw + car.roll)
    direction = vec(0, 0)  # a stall
    if ti.max(abs(stick.x), abs(stick.y)) >= handling.DODGE_AXIS_DEAD_ZONE:
        direction = unit(stick)
    car.flip_axis = vec(-direction.y, direction.x)
    car.has_flipped, car.is_flipping, car.flip_ticks = True, True, 0
    if Header(car).as_in_game:  # in RocketSim the spin starts a tick later
        car.spin_acceleration += car.axes().to_world(_flip_turning(car.flip_axis))

    ahead = direction.x if abs(direction.x) >= handling.DODGE_AXIS_DEAD_ZONE else 0.0
    aside = direction.y if abs(direction.y) >= handling.DODGE_AXIS_DEAD_ZONE else 0.0
    pace = abs(car.forward_speed) / CAR_MAX_SPEED
    if (ahead < 0.0) != (car.forward_speed <= -handling.DODGE_STANDSTILL_SPEED):  # against the way it is going
        ahead *= handling.DODGE_BACKWARD_SCALE * (1.0 + handling.DODGE_BACKWARD_GAIN * pace)
    aside *= 1.0 + handling.DODGE_SIDEWAYS_GAIN * pace
    heading = unit(vec(car.forward.x, car.forward.y, 0))
    car.velocity += handling.DODGE_SPEED * (ahead * heading + aside * vec(-heading.y, heading.x, 0))


@stage
def count_air_time(car: Car) -> None:
    if car.on_ground:
        if (car.has_flipped or car.has_double_jumped) and car.surfaces == Surface.BALL:
            car.events |= Event.FLIP_RESET
        car.has_double_jumped, car.has_flipped = False, False
        car.flip_ticks, car.air_ticks, car.air_ticks_since_jump = 0, 0, 0
    else:
        car.air_ticks += 1
        car.air_ticks_since_jump = car.air_ticks_since_jump + 1 if car.has_jumped and not car.is_jumping else 0


@stage
def second_jump(car: Car) -> None:
    if jump_pressed(car):
        if not car.on_ground and _may_jump_again(car):
            if _stick_is_out(car):
                _dodge(car)
                car.events |= Event.DODGE
            else:
                car.velocity += handling.JUMP_SPEED * car.up
                car.has_double_jumped = True
                car.events |= Event.DOUBLE_JUMP
        if Header(car).as_in_game:  # RocketSim lets an impulse move the car before it is capped
            car.velocity = limited(car.velocity, CAR_MAX_SPEED)


@stage
def damp_flip(car: Car) -> None:
    car.flip_ticks += car.has_flipped
    age = car.flip_ticks - Header(car).as_in_game  # the game does not count this tick yet
    if car.is_flipping and handling.FLIP_DAMPING_FROM_TICK <= age < handling.FLIP_TICKS:
        if car.velocity.z < 0.0 or age < handling.FLIP_RISE_DAMPING_TICKS:
            car.velocity *= vec(1, 1, handling.FLIP_VERTICAL_RETENTION)
    car.is_holding_jump = car.jump_button


@stage
def auto_roll(car: Car) -> None:
    """Throttle turns a car that half touches a surface until it lies flat on it."""
    if car.throttle != 0.0 and (0 < car.wheels_down < WHEELS_PER_CAR or car.has_world_contact):
        ground = car.world_contact_normal
        if car.wheels_down > 0:
            ground = car.axes().to_world(unit(car.wheel_normals))
        level_right = cross(ground, car.forward)
        level_forward = cross(level_right, ground)
        roll = -sign(dot(car.right, ground)) * (1.0 - clamp(dot(car.right, level_right), 0.0, 1.0))
        pitch = sign(dot(car.forward, ground)) * (1.0 - clamp(dot(car.forward, level_forward), 0.0, 1.0))
        car.acceleration -= handling.AUTO_ROLL_PULL * ground
        car.spin_acceleration += handling.AUTO_ROLL_ACCELERATION * (roll * car.forward + pitch * car.right)
    car.has_world_contact = False
