"""Starts that set up what self-play seldom comes upon by itself: aerials, saves and balls on the wall.

Each is a table of random frames that is made once, so the step's kernel draws from it. The first blue car has the ball
to play, and `MirroredStart` gives orange its turn. Every other car waits on the floor, in its own half.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.constants import BALL_REST_Z, BOOST_MAX, END_WALL_Y, GRAVITY_Z, KICKOFF_Z, SIDE_WALL_X
from carl_taichi.env.terms.placing import CLEARANCE
from carl_taichi.env.terms.starts import FrameStart, Scene

FRAMES = 1 << 16
UP = np.array([0.0, 0.0, 1.0])
GRAVITY = GRAVITY_Z * UP

Rows = NDArray[np.float64]  # one for each frame


@dataclass
class _Setup:
    """Each is (frames, 3)."""

    ball_position: Rows
    ball_velocity: Rows
    car_position: Rows
    car_velocity: Rows
    car_forward: Rows
    car_up: Rows


class _Draws:
    """Uniform, with a row for each frame."""

    def __init__(self) -> None:
        self._generator = np.random.default_rng(0)

    def number(self, low: Any, high: Any) -> Rows:
        return self._generator.uniform(low, high, (FRAMES, 1))

    def vector(self, *ranges: tuple[float, float]) -> Rows:
        return np.hstack([self.number(*each) for each in ranges])

    def sign(self) -> Rows:
        return np.sign(self.number(-1, 1))


class _Drill(FrameStart):
    """A subclass writes `_set_up`, with lengths in uu."""

    LEAST_BOOST = 0.0

    def __init__(self) -> None:
        """It has no frames until it knows the teams."""

    def _set_up(self, draw: _Draws, open_space: Rows) -> _Setup:
        raise NotImplementedError

    def frames_for(self, scene: Scene) -> Mapping[str, Any]:
        open_space, name = np.array(scene.arena.open_space), type(self).__name__
        if scene.arena.name is None or scene.arena.goal_centre[1] != END_WALL_Y:
            raise ValueError(f"{name} is for soccar's standard arenas, and this game of {scene.game_mode} has another")
        if scene.n_blue == 0:
            raise ValueError(f"{name} needs a blue car")
        draw, (width, length, _) = _Draws(), open_space
        setup = self._set_up(draw, open_space)
        cars = [(setup.car_position, setup.car_velocity, setup.car_forward, setup.car_up)]
        for side in [-1] * (scene.n_blue - 1) + [1] * scene.n_orange:
            position = draw.vector((-width, width), (0, length), (KICKOFF_Z, KICKOFF_Z)) * (1, side, 1)
            forward = _heading(setup.ball_position - position, draw.number(-math.pi / 2, math.pi / 2))
            cars.append((position, forward * draw.number(0, 1000), forward, UP + 0 * forward))
        position, velocity, forward, up = (np.stack(each, axis=1) for each in zip(*cars, strict=True))
        boost = np.hstack([draw.number(self.LEAST_BOOST * (car == 0), BOOST_MAX) for car in range(len(cars))])
        frames = {
            "ball_position": setup.ball_position,
            "ball_velocity": setup.ball_velocity,
            "ball_angular_velocity": draw.vector(*[(-2, 2)] * 3),
            "car_position": position,
            "car_velocity": velocity,
            "car_angular_velocity": 0 * velocity,
            "car_forward": forward,
            "car_up": up,
            "car_boost": boost,
        }
        is_clear = _are_apart(np.concatenate([setup.ball_position[:, None], position], axis=1))
        return {name: each[is_clear] for name, each in frames.items()}


class AerialStart(_Drill):
    """A ball on its way to a point in the air that the car can reach as it does.

    Half of the cars have already flown part of the way: a policy that can finish an aerial then learns to begin one.
    """

    LEAST_BOOST = 40.0

    def _set_up(self, draw: _Draws, open_space: Rows) -> _Setup:
        width, length, height = open_space
        meeting = draw.vector((-0.8 * width, 0.8 * width), (-0.6 * length, length), (350, 0.85 * height))
        seconds = 0.6 + meeting[:, 2:] / 1000 + draw.number(0, 1.2)
        ball = _within(meeting + seconds * draw.vector((-900, 900), (-900, 900), (0, 0)), open_space)
        ball[:, 2:] = draw.number(BALL_REST_Z, np.minimum(meeting[:, 2:] + 200, height))
        ball_velocity = (meeting - ball) / seconds - GRAVITY * seconds / 2

        approach = _heading((0, END_WALL_Y, 0) - meeting, draw.number(-1.3, 1.3))
        take_off = _on_floor(meeting - approach * seconds * draw.number(300, 1100), open_space)
        forward = _heading(meeting - take_off, draw.number(-0.3, 0.3))
        mean_velocity = (meeting - take_off) / seconds
        velocity = forward * np.linalg.norm(mean_velocity[:, :2], axis=1, keepdims=True) * draw.number(0, 1.1)

        flown = draw.number(0.15, 0.7) * (draw.sign() > 0)  # a share of the way
        gone, is_flying = flown * seconds, flown > 0
        nose = _unit(0.5 * forward + UP + draw.vector(*[(-0.4, 0.4)] * 3))
        return _Setup(
            ball + ball_velocity * gone + GRAVITY * gone**2 / 2,
            ball_velocity + GRAVITY * gone,
            take_off + mean_velocity * gone,
            np.where(is_flying, mean_velocity + draw.vector(*[(-100, 100)] * 3), velocity),
            np.where(is_flying, nose, forward),
            np.where(is_flying, UP - 2 * forward, UP),
        )


class SaveStart(_Drill):
    """A shot at the blue net. The car is in front of that net, or in a third of the frames on its way back."""

    def _set_up(self, draw: _Draws, open_space: Rows) -> _Setup:
        width, length, _ = open_space
        ball = draw.vector((-width, width), (-0.7 * length, 0), (-400, 800))
        target = draw.vector((-750, 750), (-END_WALL_Y, -END_WALL_Y), (-200, 520))
        ball[:, 2], target[:, 2] = (each[:, 2].clip(BALL_REST_Z) for each in (ball, target))
        seconds = np.linalg.norm(target - ball, axis=1, keepdims=True) / draw.number(1100, 3000)
        is_flying = (target[:, 2:] > BALL_REST_Z) & (seconds < 2.5)  # a slower one would meet the ceiling
        velocity = (target - ball) / seconds - is_flying * GRAVITY * seconds / 2

        is_behind = draw.number(0, 3) < 1
        in_front = draw.vector((-700, 700), (-END_WALL_Y - 200, -length), (KICKOFF_Z, KICKOFF_Z))
        beside = _on_floor(ball + draw.vector((-1600, 1600), (-1600, -300), (0, 0)), open_space)
        car = np.where(is_behind, beside, in_front)
        forward = _heading(np.where(is_behind, target, ball) - car, draw.number(-1, 1) * np.where(is_behind, 0.5, 1.5))
        speed = np.where(is_behind, draw.number(600, 1800), draw.number(0, 400))
        return _Setup(ball, velocity, car, forward * speed, forward, UP + 0 * forward)


class WallStart(_Drill):
    """A ball that rolls or flies at a side wall, with the car following it. Half of the cars are on that wall."""

    def _set_up(self, draw: _Draws, open_space: Rows) -> _Setup:
        width, length, _ = open_space
        ball = draw.vector((0.8 * width, width), (-0.5 * length, 0.6 * length), (-500, 700))
        ball[:, 2] = ball[:, 2].clip(BALL_REST_Z)
        velocity = draw.vector((800, 1900), (-200, 1000), (0, 600)) * np.where(ball[:, 2:] > BALL_REST_Z, 1, 1 - UP)

        is_on_wall = draw.sign() > 0
        following = _on_floor(ball - _heading(velocity, draw.number(-0.6, 0.6)) * draw.number(500, 1500), open_space)
        climbing = ball * (0, 1, 0) + draw.vector((SIDE_WALL_X - KICKOFF_Z,) * 2, (-1400, -500), (350, 800))
        along_wall = _unit(draw.vector((0, 0), (1, 1), (-0.2, 0.6)))
        forward = np.where(is_on_wall, along_wall, _heading(ball - following, draw.number(-0.3, 0.3)))
        car, up = np.where(is_on_wall, climbing, following), np.where(is_on_wall, (-1, 0, 0), UP)
        side = np.where((1, 0, 0), draw.sign(), 1)
        return _Setup(*(side * each for each in (ball, velocity, car, forward * draw.number(500, 1400), forward, up)))


def _unit(vectors: Rows) -> Rows:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _heading(way: Rows, turn_radians: Rows) -> Rows:
    """A level unit vector."""
    angle = np.arctan2(way[:, 1:2], way[:, :1]) + turn_radians
    return np.hstack([np.cos(angle), np.sin(angle), 0 * angle])


def _within(position: Rows, open_space: Rows) -> Rows:
    return position.clip(-open_space, open_space)


def _on_floor(position: Rows, open_space: Rows) -> Rows:
    return _within(position, open_space) * (1 - UP) + KICKOFF_Z * UP


def _are_apart(positions: Rows) -> NDArray[np.bool_]:
    """Of each frame's bodies."""
    first, second = np.triu_indices(positions.shape[1], 1)
    return np.all(np.linalg.norm(positions[:, first] - positions[:, second], axis=-1) >= CLEARANCE, axis=1)
