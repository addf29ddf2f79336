"""Heatseeker: the ball steers for the goal of whoever did not touch it last."""

import math

from carl_taichi.constants import END_WALL_Y, PHYS_DT, modes
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import Ball, Car
from carl_taichi.fields.match import Match
from carl_taichi.fields.stage import stage
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp, norm, unit, vec
from carl_taichi.runtime.tracing import Vec, bind, func, traced


@traced
def _to_target(ball: Ball) -> Vec:
    goal, side = Header(ball).goal_centre, Match(ball).seeker_side
    return vec(goal.x * side, goal.y * side, goal.z - modes.SEEKER_AIM_BELOW_CENTRE) - ball.position


@traced
def _wrapped(angle: float, bound: float) -> float:
    angle = bind(angle)
    return angle - 2 * bound * ti.floor(angle / (2 * bound) + 0.5)


@func
def _heading_and_elevation(direction: Vec) -> tuple[float, float]:
    level = norm(vec(direction.x, direction.y))
    return ti.atan2(direction.y, direction.x + 1e-9), ti.atan2(direction.z, level)


@traced
def _as_the_game_stores_it(angle: float) -> float:
    return (ti.cast(angle / modes.SEEKER_ANGLE_STEP, ti.i32) & ~3) * modes.SEEKER_ANGLE_STEP


@stage
def seek(ball: Ball) -> None:
    match, speed = Match(ball), norm(ball.velocity)
    heading, elevation = _heading_and_elevation(ball.velocity)
    wanted_heading, wanted_elevation = _heading_and_elevation(_to_target(ball))
    pace = PHYS_DT * speed / modes.SEEKER_TOP_SPEED
    heading += modes.SEEKER_HEADING_RATE * pace * _wrapped(wanted_heading - heading, math.pi)
    elevation += modes.SEEKER_ELEVATION_RATE * pace * _wrapped(wanted_elevation - elevation, math.pi / 2)
    heading = _as_the_game_stores_it(_wrapped(heading, math.pi))
    elevation = _as_the_game_stores_it(
        clamp(_wrapped(elevation, math.pi / 2), -modes.SEEKER_STEEPEST, modes.SEEKER_STEEPEST)
    )
    direction = vec(ti.cos(elevation) * ti.cos(heading), ti.cos(elevation) * ti.sin(heading), ti.sin(elevation))
    ball.velocity = direction * (speed + modes.SEEKER_SPEED_BLEND * (match.seeker_speed - speed))
    match.seeker_ticks += 1


@stage
def rebound(ball: Ball) -> None:
    """A shot that misses comes back off the wall, and seeks the other goal."""
    Match(ball).seeker_side *= -1
    away = (1 - modes.SEEKER_REBOUND_LIFT) * unit(_to_target(ball)) + vec(0, 0, modes.SEEKER_REBOUND_LIFT)
    ball.kick += modes.SEEKER_REBOUND_SHARE * norm(ball.velocity) * away


@func
def send_back(car: Car) -> None:
    match, side = Match(car), -1 if car.is_orange() else 1
    if match.seeker_side != side and (match.seeker_side == 0 or match.seeker_ticks >= modes.SEEKER_SPEED_STEP_TICKS):
        match.seeker_speed = ti.min(modes.SEEKER_TOP_SPEED, match.seeker_speed + modes.SEEKER_SPEED_STEP)
        match.seeker_ticks = 0
    match.seeker_side = side


@func
def serve(ball: Ball) -> None:
    toward = vec(1, 2 * Match(ball).draw(2) - 1, 1)
    size = ti.min(Header(ball).goal_centre.y / END_WALL_Y, 1.0)
    ball.position = toward * vec(size, size, 1) * vec(*modes.SEEKER_START)
    ball.velocity = toward * vec(*modes.SEEKER_START_VELOCITY)
