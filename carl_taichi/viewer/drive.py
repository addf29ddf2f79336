"""`carl-taichi view --play`: a person drives the first blue car, and a built-in driver all the others."""

from collections.abc import Callable

import torch

from carl_taichi.config.constants import PHYS_DT
from carl_taichi.drivers import Driver
from carl_taichi.env.native import Env
from carl_taichi.replay.capture import Capture, chosen_matches, settings_of
from carl_taichi.viewer.hud import Keys
from carl_taichi.viewer.player import Player, axis
from carl_taichi.viewer.scene import View
from carl_taichi.viewer.screen import Input
from carl_taichi.viewer.track import Track

TICKS_PER_STEP = 2
STEPS_PER_DECISION = 4  # the built-in drivers are tuned for eight ticks
KEPT_SECONDS = 10.0
DRIVING_KEYS = (
    ("w/s", "throttle, pitch"),
    ("a/d", "steer, yaw"),
    ("q/e", "roll"),
    ("space", "jump"),
    ("shift", "boost"),
    ("x", "powerslide"),
    ("c", "camera"),
    ("r", "kickoff"),
    ("p", "pause"),
    ("o", "debug"),
    ("h", "hide"),
    ("esc", "quit"),
)


def controls_from(user: Input) -> list[float]:
    ahead = axis(user, "w", "s") or axis(user, "Up", "Down")
    right = axis(user, "d", "a") or axis(user, "Right", "Left")
    return [ahead, right, -ahead, right, axis(user, "e", "q"), *(key in user.held for key in (" ", "Shift", "x"))]


class DrivingPlayer(Player):
    def __init__(self, env: Env, driver: Driver, view: View) -> None:
        """`env` has one match, and `TICKS_PER_STEP` as its frameskip."""
        self._env, self._driver, self._generator = env, driver, torch.Generator().manual_seed(0)
        self._capture, self._steps = Capture(env, chosen_matches("matches", None, env.n_sim, env.device)), 0
        self._controls = torch.zeros((1, env.n_cars, 8))
        self._step(Input())
        track = Track(self._capture.take()[0], settings_of(env))
        track.names[0] = track.tags[0] = "you"
        super().__init__({0: track}, view)

    def _step(self, user: Input) -> None:
        if self._steps % STEPS_PER_DECISION == 0:
            self._controls = self._driver(self._env.simulation.get_state(), self._generator)
        self._steps += 1
        self._controls[0, 0] = torch.tensor(controls_from(user), dtype=torch.float32)
        self._capture.look()
        self._env.step_controls(self._controls)
        self._capture.stepped(self._env._car_rewards)

    def _advance(self, user: Input, seconds: float) -> None:
        """The match runs no further than the picture, so it waits while a goal is shown."""
        self.time += seconds
        if (behind := self.time - self.track.end) > 0:
            for _ in range(int(behind / (TICKS_PER_STEP * PHYS_DT)) + 1):
                self._step(user)
            self.track.extend(self._capture.take()[0])
            self.track.forget_before(self.time - KEPT_SECONDS)

    def _actions(self, way: int) -> dict[str, Callable[[], None]]:
        playback = super()._actions(1)  # Shift is the boost here
        views = ("ball", "chase", "broadcast")
        following = views[(views.index(self.view.camera) + 1) % len(views)] if self.view.camera in views else views[0]
        return {key: playback[key] for key in ("o", "h", "Escape")} | {
            "p": playback[" "],
            "r": self._env.reset,
            "c": lambda: setattr(self.view, "camera", following),
        }

    def _use_mouse(self, user: Input, seconds: float) -> None:
        """There is nothing to scrub."""

    def _state(self) -> str:
        return "driving"

    def _keys(self) -> Keys:
        return DRIVING_KEYS
