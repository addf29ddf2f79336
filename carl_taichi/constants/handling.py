"""How a car drives, jumps and flies. Speeds are in uu/s, accelerations in uu/s^2 or rad/s^2.

Curves are (x, y) points, joined by straight lines. Forces use the game's unit of mass, in which a car is 180.
"""

import math

# Suspension
SUSPENSION_TRAVEL = 12.0  # uu, either way from neutral
SUSPENSION_SLACK = 2.5  # uu by which a wheel's bump stop falls short, and in RocketSim its ray too
SUSPENSION_STIFFNESS = 500.0
COMPRESSION_DAMPING = 25.0
REBOUND_DAMPING = 40.0
SUSPENSION_SCALE_FRONT = 35.75
SUSPENSION_SCALE_REAR = 54.265
STEEPEST_WHEEL_COSINE = 0.1  # between the surface's normal and the car's up
PUSH_BACK_RATE = 0.2  # share of a wheel's excess compression undone in a tick

# Tyres
SIDEWAYS_DAMPING = 0.2
BRAKE_FORCE_PER_SPEED = 6824.378
SLIP_FROM_SPEED = 5.0
SIDE_GRIP_BY_SLIP = ((0, 1.0), (1, 0.2))
POWERSLIDE_SIDE_GRIP = 0.1
POWERSLIDE_ROLL_GRIP_BY_SLIP = ((0, 0.5), (1, 0.9))
COASTING_GRIP_BY_NORMAL_Z = ((0, 0.1), (0.7075, 0.5), (1, 1.0))

# Driving
WHEELS_FOR_GROUND = 3
POWERSLIDE_RISE = 5.0  # per second
POWERSLIDE_FALL = 2.0
THROTTLE_DEAD_ZONE = 0.001
STOPPING_SPEED = 25.0
COASTING_BRAKE = 0.15
ENGINE_FORCE = 72000.0  # a wheel: 1600 uu/s^2 in all
ENGINE_BY_SPEED = ((0, 1.0), (1400, 0.1), (1410, 0.0))
ENGINE_OFF_GROUND = 0.25
BRAKE_FORCE = 157500.0  # a wheel: 3500 uu/s^2 in all
STEER_BY_SPEED = ((0, 0.53356), (500, 0.31930), (1000, 0.18203), (1500, 0.10570), (1750, 0.08507), (3000, 0.03454))
POWERSLIDE_STEER_BY_SPEED = ((0, 0.39235), (2500, 0.12610))
STICKY_ACCELERATION = 650.0
STICKY_ON_FLAT = 0.5

# Boost
BOOST_PER_SECOND = 100 / 3
BOOST_MIN_TICKS = 12
BOOST_ACCELERATION_GROUND = 2975 / 3
BOOST_ACCELERATION_AIR = 3175 / 3
SUPERSONIC_SPEED = 2200.0
SUPERSONIC_KEEP_SPEED = 2100.0
SUPERSONIC_KEEP_TICKS = 121

# Jumps
JUMP_SPEED = 875 / 3
JUMP_ACCELERATION = 4375 / 3
JUMP_START_SCALE = 0.62
JUMP_MIN_TICKS = 3
JUMP_MAX_TICKS = 24
JUMP_LIFT_OFF_TICKS = 6  # wheels that still touch this early in a jump are not a landing
GAME_JUMP_LIFT_OFF_TICKS = 15
SECOND_JUMP_SECONDS = 1.25
SECOND_JUMP_TICKS = 151

# Dodges
DODGE_DEAD_ZONE = 0.5
DODGE_AXIS_DEAD_ZONE = 0.1
DODGE_SPEED = 500.0
DODGE_STANDSTILL_SPEED = 100.0
DODGE_BACKWARD_SCALE = 16 / 15
DODGE_BACKWARD_GAIN = 1.5  # extra share at top speed
DODGE_SIDEWAYS_GAIN = 0.9
FLIP_ROLL_ACCELERATION = 260.0
FLIP_PITCH_ACCELERATION = 224.0
FLIP_TICKS = 79
FLIP_PITCH_LOCK_TICKS = 115
GAME_FLIP_CANCEL_FROM_TICKS = 5
FLIP_DAMPING_FROM_TICK = 18
FLIP_RISE_DAMPING_TICKS = 26
FLIP_VERTICAL_RETENTION = 0.65  # per tick

# Air control, about the car's (forward, right, up) axes: roll, pitch, yaw
_AIR_CONTROL_UNIT = 2000 * math.pi / 65536
AIR_ACCELERATION = tuple(_AIR_CONTROL_UNIT * torque for torque in (-400, -130, 95))
AIR_DAMPING = tuple(_AIR_CONTROL_UNIT * damping for damping in (50, 30, 20))  # per second
AIR_THROTTLE_ACCELERATION = 200 / 3

# Getting back on the wheels
AUTO_FLIP_NORMAL_Z = math.sqrt(0.5)
AUTO_FLIP_FROM_ROLL = 2.8  # rad
AUTO_FLIP_SPEED = 200.0
AUTO_FLIP_SECONDS = 0.4  # for half a turn
AUTO_FLIP_ACCELERATION = 50.0
GAME_AUTO_FLIP_SPIN_PER_TICK = 1000.0  # rad/s, so the limit on spin is reached at once
AUTO_ROLL_PULL = 100.0
AUTO_ROLL_ACCELERATION = 80.0
