"""Two skills of one car, as episodes of a `DifferentiableEnv`. PPO and SHAC get the same ones."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from carl_taichi.autograd import Outcome, Skill
from carl_taichi.constants import BOOST_MAX
from carl_taichi.state.rotations import rotation_axes
from carl_taichi.state.view import State

LENGTH_UNIT = 1000.0  # uu of progress for a reward of 1


class _Draws:
    """Random columns, with a row for each match."""

    def __init__(self, count: int, generator: torch.Generator) -> None:
        self._count, self._generator = count, generator

    def uniform(self, low: float, high: float) -> Tensor:
        column = torch.empty(self._count, 1, device=self._generator.device)
        return column.uniform_(low, high, generator=self._generator)

    def angle(self, low_degrees: float, high_degrees: float) -> Tensor:
        return self.uniform(math.radians(low_degrees), math.radians(high_degrees))

    def box(self, *ranges: tuple[float, float]) -> Tensor:
        return torch.cat([self.uniform(*each) for each in ranges], dim=1)


def _direction(yaw: Tensor, pitch: Tensor) -> Tensor:
    return torch.cat([yaw.cos() * pitch.cos(), yaw.sin() * pitch.cos(), pitch.sin()], dim=1)


def _in_car_axes(state: State, *vectors: Tensor) -> Tensor:
    """Each vector along the car's forward, right and up, and then the world's up likewise."""
    axes = rotation_axes(state.car_rotation[:, 0])
    seen = (torch.stack(vectors, dim=1)[:, :, None] * axes[:, None]).sum(-1)
    return torch.cat([seen.flatten(1), axes[:, :, 2]], dim=1)


def _to_ball(state: State) -> Tensor:
    return state.ball_position - state.car_position[:, 0]


class Aerial:
    """A car in the air must touch a flying ball. It has missed once it stops closing in, or comes down."""

    controls: Sequence[str] = ("pitch", "yaw", "roll", "boost")
    max_steps = 45
    FLOOR = 100.0  # uu

    def start(self, count: int, generator: torch.Generator) -> dict[str, Any]:
        """Both fall alike, so an idle car passes the ball in a straight line: at `miss` from it, after `seconds`."""
        draw = _Draws(count, generator)
        heading, level = draw.angle(-180, 180), draw.uniform(0, 0)
        position = draw.box((-500, 500), (-1500, 1500), (500, 700))
        velocity = draw.uniform(300, 700) * _direction(heading, level) + draw.box((0, 0), (0, 0), (400, 600))

        bearing, slope, side = heading + draw.angle(-45, 45), draw.angle(-10, 10), draw.angle(-110, 110)
        closing = draw.uniform(500, 900) * _direction(bearing, slope)
        across, above = _direction(bearing + math.pi / 2, level), _direction(bearing, slope + math.pi / 2)
        miss, seconds = draw.uniform(400, 650) * (side.sin() * across + side.cos() * above), draw.uniform(1.4, 1.9)
        return {
            "car_position": position[:, None],
            "car_velocity": velocity[:, None],
            "car_forward": _direction(heading + draw.angle(-60, 60), draw.angle(0, 60))[:, None],
            "car_up": _direction(level, level + math.pi / 2)[:, None],
            "car_angular_velocity": draw.box((-1, 1), (-1, 1), (-1, 1))[:, None],
            "car_boost": level + BOOST_MAX,
            "ball_position": position + miss + closing * seconds,
            "ball_velocity": velocity - closing,
        }

    def observe(self, state: State) -> Tensor:
        velocity, spin = state.car_velocity[:, 0], state.car_angular_velocity[:, 0]
        seen = _in_car_axes(state, _to_ball(state), state.ball_velocity - velocity, velocity, spin)
        return torch.cat([seen, state.car_position[:, :, 2]], dim=1)

    def judge(self, previous: State, state: State) -> Outcome:
        progress = _to_ball(previous).norm(dim=1) - _to_ball(state).norm(dim=1)
        touched = state.car_ball_touches[:, 0]
        missed = (progress < 0) | (state.car_position[:, 0, 2] < self.FLOOR)
        return Outcome(progress / LENGTH_UNIT + touched, touched | missed, touched)


class Dribble:
    """A car must carry the ball on its roof to the centre spot, from 3,500 uu or more, and not drop it."""

    controls: Sequence[str] = ("throttle", "steer", "boost")
    max_steps = 120
    CARRIED_HEIGHT, DROPPED_HEIGHT = 150.0, 120.0  # uu, of the ball's centre
    TARGET_RADIUS = 300.0  # uu
    BALANCE_RADIUS, BALANCE_WEIGHT = 100.0, 0.1  # a ball this far off the car's origin costs this much a step

    def start(self, count: int, generator: torch.Generator) -> dict[str, Any]:
        draw = _Draws(count, generator)
        level = draw.uniform(0, 0)
        bearing = draw.angle(60, 120) + math.pi * draw.uniform(0, 2).floor()  # of the spot, from either half
        position = -draw.uniform(3500, 4200) * _direction(bearing, level)
        forward = _direction(bearing + draw.angle(-25, 25), level)
        velocity = draw.uniform(500, 900) * forward
        return {
            "car_position": (position + draw.box((0, 0), (0, 0), (17, 17)))[:, None],
            "car_velocity": velocity[:, None],
            "car_forward": forward[:, None],
            "car_boost": level + BOOST_MAX,
            "ball_position": position + draw.box((-25, 25), (-25, 25), (self.CARRIED_HEIGHT,) * 2),
            "ball_velocity": velocity + draw.box((-30, 30), (-30, 30), (0, 0)),
        }

    def observe(self, state: State) -> Tensor:
        velocity, to_spot = state.car_velocity[:, 0], -state.car_position[:, 0]
        distance = to_spot.norm(dim=1, keepdim=True)
        of_ball = _to_ball(state), state.ball_velocity - velocity, state.ball_angular_velocity
        seen = _in_car_axes(state, *of_ball, velocity, state.car_angular_velocity[:, 0], to_spot / distance)
        return torch.cat([seen, distance, state.car_boost], dim=1)

    def judge(self, previous: State, state: State) -> Outcome:
        before, distance = (each.ball_position[:, :2].norm(dim=1) for each in (previous, state))
        imbalance = _to_ball(state)[:, :2].square().sum(1) / self.BALANCE_RADIUS**2
        dropped = state.ball_position[:, 2] < self.DROPPED_HEIGHT
        arrived = (distance < self.TARGET_RADIUS) & ~dropped
        reward = (before - distance) / LENGTH_UNIT - self.BALANCE_WEIGHT * imbalance + arrived
        return Outcome(reward, arrived | dropped, arrived)


SKILLS: dict[str, Skill] = {"aerial": Aerial(), "dribble": Dribble()}
