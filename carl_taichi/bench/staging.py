"""The means of staging a batch of 1v1 situations: start states, and controls that do not depend on the play."""

from typing import Any

import numpy as np

from carl_taichi.constants import BALL_REST_Z, PHYS_TICKS_PER_SECOND
from carl_taichi.constants.actions import CONTROL_COUNT, CONTROLS, FIRST_BUTTON
from carl_taichi.meshes.mesh import Points, unit

TICKS_PER_STEP = 4
UP = np.array([0.0, 0.0, 1.0])
CAR_REST_Z = 17.0


class Stage:
    """Whatever a situation does not place waits at the blue goal. An argument is one value, or one a match."""

    def __init__(self, count: int, seconds: float, seed: Any) -> None:
        self.count, self.rng = count, np.random.default_rng(seed)
        self.controls = np.zeros(
            (round(seconds * PHYS_TICKS_PER_SECOND / TICKS_PER_STEP), count, 2, CONTROL_COUNT), np.float32
        )
        self.start: dict[str, Points] = {"car_boost": np.zeros((count, 2))}
        for name in ("position", "velocity", "angular_velocity"):
            self.start[f"ball_{name}"], self.start[f"car_{name}"] = np.zeros((count, 3)), np.zeros((count, 2, 3))
        self.start["car_forward"], self.start["car_up"] = np.zeros((2, count, 2, 3))
        self.ball((0, -5000, BALL_REST_Z))
        self.car(0, (-500, -5300, CAR_REST_Z), (1, 0, 0))
        self.car(1, (500, -5300, CAR_REST_Z), (1, 0, 0))

    def between(self, low: Any, high: Any) -> Points:
        """(count, 1) for numbers, or (count, 3) for two corners."""
        return self.rng.uniform(low, high, (self.count, np.size(low)))

    def ball_of(self, radius: float) -> Points:
        """Vectors in any direction, up to this long."""
        return unit(self.rng.normal(size=(self.count, 3))) * self.between(0, radius)

    def heading(self, low: float = -np.pi, high: float = np.pi) -> Points:
        angle = self.between(low, high)
        return np.hstack([np.cos(angle), np.sin(angle), 0 * angle])

    def ball(self, position: Any, velocity: Any = 0, spin: Any = 0) -> None:
        for name, value in (("position", position), ("velocity", velocity), ("angular_velocity", spin)):
            self.start[f"ball_{name}"][:] = value

    def car(
        self, index: int, position: Any, forward: Any, velocity: Any = 0, up: Any = UP, spin: Any = 0, boost: Any = 50
    ) -> None:
        """`up` is kept, and `forward` made square to it."""
        up = unit(np.broadcast_to(up, (self.count, 3)).astype(float))
        forward = unit(np.cross(np.cross(up, forward), up))
        values = {"position": position, "velocity": velocity, "angular_velocity": spin, "forward": forward, "up": up}
        for name, value in values.items():
            self.start[f"car_{name}"][:, index] = value
        self.start["car_boost"][:, index] = np.ravel(boost)

    def drive_at(self, index: int, target: Any, heading: Points, distance: Any, speed: Any) -> None:
        """On the floor at full throttle, `distance` short of `target`."""
        self.car(index, (target - heading * distance) * (1, 1, 0) + CAR_REST_Z * UP, heading, heading * speed)
        self.hold(index, throttle=1)

    def tumble(self, index: int, position: Any, velocity: Any) -> None:
        self.car(index, position, self.ball_of(1), velocity, self.ball_of(1), self.ball_of(5))

    def hold(self, index: int, start: float = 0, end: float = 1e3, **controls: Any) -> None:
        """From and to these seconds."""
        steps = slice(*(round(time * PHYS_TICKS_PER_SECOND / TICKS_PER_STEP) for time in (start, end)))
        for name, value in controls.items():
            self.controls[steps, :, index, CONTROLS.index(name)] = np.ravel(value)

    def wiggle(self, index: int, *names: str) -> None:
        """New random inputs every fifth of a second."""
        for start in np.arange(0, len(self.controls) * TICKS_PER_STEP / PHYS_TICKS_PER_SECOND, 0.2):
            for name in names:
                value = self.between(-1, 1)
                self.hold(
                    index, float(start), 1e3, **{name: value > 0.2 if CONTROLS.index(name) >= FIRST_BUTTON else value}
                )
