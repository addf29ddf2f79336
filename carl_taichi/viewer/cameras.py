"""The cameras. Each is a function of the match and the time, so that scrubbing and export show what playing does."""

import math
from dataclasses import dataclass, field

import numpy as np

from carl_taichi.meshes.mesh import unit
from carl_taichi.viewer.lens import Lens
from carl_taichi.viewer.shapes import UP, Array
from carl_taichi.viewer.track import Instant, Track

GANTRY_X, GANTRY_Z = -7400.0, 2900.0  # uu; from this side blue's goal is on the left
NARROWEST_VIEW, WIDEST_VIEW = math.radians(19), math.radians(60)
ORBIT_VIEW, CAR_VIEW, WIDEST_CAR_VIEW = math.radians(42), math.radians(64), math.radians(105)
CAR_DISTANCE, CAR_HEIGHT = 290.0, 115.0  # uu behind and above
CAR_LAG_SECONDS = 0.45
LOWEST_EYE_Z = 28.0
FRAMING_MARGIN = np.array([750.0, 420.0])  # uu beside and above whatever the broadcast keeps in view

_LEVEL = np.array([1.0, 1.0, 0.0])
_AGES = np.linspace(0, 1, 24)
_WEIGHTS = (1 - _AGES) / (1 - _AGES).sum()


@dataclass
class Orbit:
    """The free camera, which circles a point."""

    yaw: float = math.radians(28)
    pitch: float = math.radians(33)
    distance: float = 12_600.0
    centre: Array = field(default_factory=lambda: np.array([-450.0, -450.0, 0.0]))

    def turn(self, yaw: float, pitch: float) -> None:
        self.yaw, self.pitch = self.yaw + yaw, min(max(self.pitch + pitch, 0.03), math.pi / 2 - 0.01)

    def zoom(self, factor: float) -> None:
        self.distance = min(max(self.distance * factor, 150.0), 100_000.0)

    def slide(self, right: float, ahead: float) -> None:
        """By shares of the distance."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        self.centre = self.centre + self.distance * np.array([ahead * cos - right * sin, ahead * sin + right * cos, 0])

    def lens(self, size: tuple[int, int]) -> Lens:
        return Lens(self.centre - self.distance * _direction(self.yaw, -self.pitch), self.centre, ORBIT_VIEW, size)


def _direction(yaw: float, pitch: float) -> Array:
    return np.array([math.cos(yaw) * math.cos(pitch), math.sin(yaw) * math.cos(pitch), math.sin(pitch)])


def _smoothed(samples: Array) -> Array:
    return np.tensordot(_WEIGHTS, samples, 1)


def broadcast(track: Track, now: Instant, size: tuple[int, int]) -> Lens:
    """From a gantry at the side. It follows the ball, and zooms to hold the cars too."""
    ball = _smoothed(track.past("ball_position", now.time, 1.2 * _AGES))
    cars = _smoothed(track.past("car_position", now.time, 1.6 * _AGES))
    everyone = np.vstack([cars, ball])
    focus = 0.35 * ball + 0.65 * (everyone.min(axis=0) + everyone.max(axis=0)) / 2
    focus[2] = 0.5 * focus[2] + 120
    eye = np.array([GANTRY_X + 0.25 * focus[0], 0.45 * focus[1], GANTRY_Z])
    seen = Lens(eye, focus, 1.0, size).seen(np.vstack([everyone, now["ball_position"]]))
    slopes = (np.abs(seen[:, :2]) + FRAMING_MARGIN) / np.maximum(seen[:, 2:], 1) * (size[1] / size[0], 1.15)
    # A soft maximum, so that the zoom does not jerk when another car becomes the outermost
    needed = 2 * math.atan(float((slopes**12).sum() ** (1 / 12)))
    return Lens(eye, focus, min(max(needed, NARROWEST_VIEW), WIDEST_VIEW), size)


def chase(track: Track, now: Instant, car: int, size: tuple[int, int]) -> Lens:
    """Behind the car. In the air it follows the velocity, as the game does, so that a flip does not spin the view."""
    forward, velocity, grounded = (
        track.past(f"car_{name}", now.time, CAR_LAG_SECONDS * _AGES)[:, car]
        for name in ("forward", "velocity", "on_ground")
    )
    grounded, surface = grounded[:, None], _surface(track, now, car)
    flying = unit((velocity + 150 * forward) * _LEVEL)
    heading = unit(_smoothed(grounded * forward + (1 - grounded) * flying) + 1e-4 * _LEVEL)
    position = now["car_position"][car]
    eye = _above_floor(position - CAR_DISTANCE * heading + CAR_HEIGHT * surface)
    return Lens(eye, position + 260 * heading + 55 * surface, CAR_VIEW, size, unit(UP + 0.7 * surface))


def ball_cam(track: Track, now: Instant, car: int, size: tuple[int, int]) -> Lens:
    """Behind the car as seen from the ball. It widens to hold both when the ball is overhead."""
    cars, balls = (track.past(f"{body}_position", now.time, 0.3 * _AGES) for body in ("car", "ball"))
    way = _smoothed(unit(balls - cars[:, car]))
    yaw, climb = math.atan2(way[1], way[0]), math.atan2(way[2], math.hypot(way[0], way[1]))
    position = now["car_position"][car]
    tilt = min(climb, 0.55 * climb)  # looking up, it sinks less, or it would soon be on the floor
    # It stands off the line from car to ball, and off a wall, so that the one does not hide the other.
    aside = _direction(yaw, min(tilt, 0) + math.pi / 2) + 0.8 * _surface(track, now, car) * _LEVEL
    eye = _above_floor(position - CAR_DISTANCE * _direction(yaw, tilt) + CAR_HEIGHT * aside)
    to_ball, to_car = unit(now["ball_position"] - eye), unit(position - eye)
    apart = math.acos(min(float(to_ball @ to_car), 1))
    view = min(max(1.55 * apart, CAR_VIEW), WIDEST_CAR_VIEW)
    # From the car towards the ball, as far as leaves the car in view
    turn = min(0.85 * apart, 0.3 * view)
    ahead = math.cos(turn) * to_car + math.sin(turn) * unit(to_ball - (to_ball @ to_car) * to_car)
    return Lens(eye, eye + ahead, view, size, _direction(yaw, min(tilt, 0) + math.pi / 2))


def _surface(track: Track, now: Instant, car: int) -> Array:
    """The normal of what the car has lately driven on, and straight up for a flight."""
    up, grounded = (track.past(name, now.time, CAR_LAG_SECONDS * _AGES)[:, car] for name in ("car_up", "car_on_ground"))
    return unit(_smoothed(grounded[:, None] * (up - UP) + UP))


def _above_floor(eye: Array) -> Array:
    return np.array([eye[0], eye[1], max(eye[2], LOWEST_EYE_Z)])
