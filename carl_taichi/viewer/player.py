"""Playback: which match is shown, at what time and from where, and how keys and the mouse change that."""

import math
import time
from collections.abc import Callable, Mapping

import numpy as np

from carl_taichi.viewer.hud import Hud, Keys
from carl_taichi.viewer.options import CAMERAS, POSE_CAMERAS
from carl_taichi.viewer.scene import AnyScene, Picture, View
from carl_taichi.viewer.screen import Input, Screen
from carl_taichi.viewer.track import Timeline, Track

SPEEDS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
SKIP_SECONDS = 5.0
LEAD_IN_SECONDS = {"goal": 3.0, "event_touch": 0.5}  # a jump lands this long before the event
LONGEST_FRAME_SECONDS = 0.25  # a hitch must not skip play
RADIANS_PER_PIXEL, RADIANS_PER_SECOND = 0.005, 1.4

PLAYBACK_KEYS = (
    ("space", "pause"),
    ("left/right", "frame"),
    ("up/down", "speed"),
    ("j/l", "5 s"),
    ("g", "goal"),
    ("t", "touch"),
    ("r", "start"),
    ("m", "match"),
    ("tab", "car"),
    ("c", "camera"),
    ("shift", "back"),
    ("v", "why"),
    ("o", "debug"),
    ("h", "hide"),
    ("esc", "quit"),
)
ORBIT_KEYS = (("drag, a/d", "turn"), ("w/s", "zoom"), ("right drag", "move"), ("f", "centre on ball"))
MATCH_ONLY_KEYS = ("g", "t", "tab", "v", "o", "f")


class Player:
    def __init__(self, tracks: Mapping[int, Timeline], view: View, match: int | None = None) -> None:
        self.tracks, self.view = tracks, view
        self.match = next(iter(tracks)) if match is None else match
        self.time, self.speed = self.track.start, 1.0
        self.paused = self.finished = False
        self._shows_keys, self._scrubbing = True, False
        self._cursor = (0.0, 0.0)
        self._hud: Hud | None = None  # of the last picture, which is what a click lands on

    @property
    def track(self) -> Timeline:
        return self.tracks[self.match]

    def run(self, screen: Screen, scene: AnyScene) -> None:
        """Until the user closes the window."""
        then = time.perf_counter()
        while screen.is_open and not self.finished:
            now = time.perf_counter()
            self.update(screen.read_input(), min(now - then, LONGEST_FRAME_SECONDS))
            screen.show(self.picture(scene, screen.size))
            then = now

    def update(self, user: Input, seconds: float) -> None:
        actions = self._actions(-1 if "Shift" in user.held else 1)
        for key in user.pressed:
            if key in actions:
                actions[key]()
        self._use_mouse(user, seconds)
        if not (self.paused or self._scrubbing):
            self._advance(user, seconds * self.speed)

    def picture(self, scene: AnyScene, size: tuple[int, int]) -> Picture:
        picture = scene.picture(self.track, self.time, self.view, size)
        self._hud = picture.hud
        if self._shows_keys:
            self._hud.keys(self._keys())
        state = "paused" if self.paused else self._state()
        self._hud.timeline(self.track, self.time, f"{state} {self.speed:g}x  match {self.match}  {self.view.camera}")
        return picture

    def seek(self, time: float) -> None:
        self.time = min(max(time, self.track.start), self.track.end)

    def follow_the_clips_car(self) -> bool:
        """Gives whether this match is a clip about one car."""
        if is_clip := "followed_car" in (frames := self.track.frames):
            self.view.car = int(frames["followed_car"][0]) % frames["car_boost"].shape[1]
        return is_clip

    def _state(self) -> str:
        return "ended" if self.time >= self.track.end else "playing"

    def _keys(self) -> Keys:
        keys = PLAYBACK_KEYS + ORBIT_KEYS if self.view.camera == "orbit" else PLAYBACK_KEYS
        return keys if isinstance(self.track, Track) else tuple(key for key in keys if key[0] not in MATCH_ONLY_KEYS)

    def _advance(self, user: Input, seconds: float) -> None:
        self.seek(self.time + seconds)

    def _actions(self, way: int) -> dict[str, Callable[[], None]]:
        view, track = self.view, self.track
        cameras = CAMERAS if isinstance(track, Track) else POSE_CAMERAS
        actions = {
            " ": self._toggle_pause,
            "Left": lambda: self._step_frame(-1),
            "Right": lambda: self._step_frame(1),
            "Up": lambda: self._change_speed(1),
            "Down": lambda: self._change_speed(-1),
            "j": lambda: self.seek(self.time - SKIP_SECONDS),
            "l": lambda: self.seek(self.time + SKIP_SECONDS),
            "r": lambda: self.seek(-math.inf),
            "m": lambda: self._switch_match(way),
            "c": lambda: setattr(view, "camera", cameras[(cameras.index(view.camera) + way) % len(cameras)]),
            "h": lambda: setattr(self, "_shows_keys", not self._shows_keys),
            "Escape": lambda: setattr(self, "finished", True),
        }
        if not isinstance(track, Track):
            return actions
        return actions | {
            "g": lambda: self._jump(track, "goal", way),
            "t": lambda: self._jump(track, "event_touch", way),
            "Tab": lambda: self._switch_car(track, way),
            "f": lambda: setattr(view.orbit, "centre", track.at(self.time)["ball_position"].astype(float)),
            "v": lambda: setattr(view, "explains", not view.explains),
            "o": lambda: setattr(view, "overlay", not view.overlay),
        }

    def _toggle_pause(self) -> None:
        if self._state() == "ended":
            self.time, self.paused = self.track.start, False
        else:
            self.paused = not self.paused

    def _step_frame(self, way: int) -> None:
        self.paused = True
        self._go_to_next(self.track.frames["shown_at"], way, 0.0)

    def _jump(self, track: Track, event: str, way: int) -> None:
        # While playing, a second press must get past the place that the first one jumped back to.
        grace = 0.0 if self.paused or way > 0 else 0.5
        self._go_to_next(np.maximum(track.times_of(event) - LEAD_IN_SECONDS[event], track.start), way, grace)

    def _go_to_next(self, times: np.ndarray, way: int, grace: float) -> None:
        if len(beyond := times[way * (times - self.time) > grace]):
            self.seek(float(beyond[0 if way > 0 else -1]))

    def _change_speed(self, way: int) -> None:
        self.speed = SPEEDS[min(max(SPEEDS.index(self.speed) + way, 0), len(SPEEDS) - 1)]

    def _switch_match(self, way: int) -> None:
        matches = list(self.tracks)
        self.match = matches[(matches.index(self.match) + way) % len(matches)]
        self.seek(self.track.start if self.follow_the_clips_car() else self.time)

    def _switch_car(self, track: Track, way: int) -> None:
        if self.view.followed is None:
            self.view.camera = "chase"
        else:
            self.view.car = (self.view.car + way) % len(track.bodies)

    def _use_mouse(self, user: Input, seconds: float) -> None:
        moved, self._cursor = np.subtract(user.cursor, self._cursor), user.cursor
        if self._hud is None:
            return
        if "LMB" in user.pressed:
            self._scrubbing = self._hud.is_on_timeline(user.cursor)
        self._scrubbing &= "LMB" in user.held
        if self._scrubbing:
            self.seek(self.track.start + self._hud.timeline_share(user.cursor) * (self.track.end - self.track.start))
        elif self.view.camera == "orbit":
            dragged = {button for button in user.held if button not in user.pressed}
            turn = RADIANS_PER_PIXEL * moved * ("LMB" in dragged)
            slide = moved / (1.3 * self._hud.height * self._hud.scale) * ("RMB" in dragged)
            self.view.orbit.turn(turn[0] + RADIANS_PER_SECOND * seconds * axis(user, "a", "d"), turn[1])
            self.view.orbit.slide(-slide[0], slide[1])
            self.view.orbit.zoom(math.exp(1.5 * seconds * axis(user, "s", "w")))


def axis(user: Input, positive: str, negative: str) -> int:
    return (positive in user.held) - (negative in user.held)
