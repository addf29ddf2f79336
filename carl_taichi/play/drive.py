"""`carl-taichi view --play`: a person drives the first blue car, and an agent all the others."""

import itertools
from collections.abc import Callable

import torch

from carl_taichi.constants import PHYS_DT
from carl_taichi.play import agents
from carl_taichi.play.matches import Matches
from carl_taichi.simulation import Simulation
from carl_taichi.state.view import State
from carl_taichi.viewer.hud import Keys
from carl_taichi.viewer.player import Player, axis
from carl_taichi.viewer.scene import View
from carl_taichi.viewer.screen import Input
from carl_taichi.viewer.track import Track

TICKS_PER_STEP = 2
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
    ("v", "why"),
    ("tab", "bot"),
    ("o", "debug"),
    ("h", "hide"),
    ("esc", "quit"),
)


def controls_from(user: Input) -> list[float]:
    ahead = axis(user, "w", "s") or axis(user, "Up", "Down")
    right = axis(user, "d", "a") or axis(user, "Right", "Left")
    return [ahead, right, -ahead, right, axis(user, "e", "q"), *(key in user.held for key in (" ", "Shift", "x"))]


class DrivingPlayer(Player):
    def __init__(self, simulation: Simulation, others: agents.Player, view: View) -> None:
        """`simulation` has one match."""
        self._user = Input()
        person = agents.scripted("you", self._pressed, frameskip=TICKS_PER_STEP, action_delay=1)
        self._matches = Matches(simulation, [person, others], torch.arange(simulation.n_cars).clamp(max=1))
        self._capture = self._matches.record(torch.tensor([0], device=simulation.device))
        self._matches.step()
        track = Track(self._capture.take()[0], self._capture.settings)
        track.names[0] = track.tags[0] = "you"
        super().__init__({0: track}, view)
        self._bots = itertools.cycle(range(min(1, simulation.n_cars - 1), simulation.n_cars))
        self._explain_next_bot()

    def _explain_next_bot(self) -> None:
        self.view.explained_car = next(self._bots)

    def _pressed(self, state: State, generator: torch.Generator) -> torch.Tensor:
        return state.car_boost.new_tensor(controls_from(self._user), dtype=torch.float32).expand(
            *state.car_boost.shape, -1
        )

    def _advance(self, user: Input, seconds: float) -> None:
        """The match runs no further than the picture, so it waits while a goal is shown."""
        self.time, self._user = self.time + seconds, user
        if (behind := self.time - self.track.end) > 0:
            for _ in range(int(behind / (self._matches.ticks * PHYS_DT)) + 1):
                self._matches.step()
            self.track.extend(self._capture.take()[0])
            self.track.forget_before(self.time - KEPT_SECONDS)

    def _actions(self, way: int) -> dict[str, Callable[[], None]]:
        playback = super()._actions(1)  # Shift is the boost here
        views = ("ball", "chase", "broadcast")
        following = views[(views.index(self.view.camera) + 1) % len(views)] if self.view.camera in views else views[0]
        return {key: playback[key] for key in ("v", "o", "h", "Escape")} | {
            "Tab": self._explain_next_bot,
            "p": playback[" "],
            "r": lambda: self._matches.kick_off(torch.tensor([True], device=self._matches.simulation.device)),
            "c": lambda: setattr(self.view, "camera", following),
        }

    def _use_mouse(self, user: Input, seconds: float) -> None:
        """There is nothing to scrub."""

    def _state(self) -> str:
        return "driving"

    def _keys(self) -> Keys:
        return DRIVING_KEYS
