"""The panels over the picture. Lengths are in the pixels of a 1280 x 720 window, and scaled for any other."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from carl_taichi.constants import BOOST_MAX, PHYS_DT
from carl_taichi.viewer import font
from carl_taichi.viewer.lens import Lens
from carl_taichi.viewer.palette import BLUE, BOOST, DIM, GREY, HITBOX, ORANGE, PANEL, RED, WHITE, Colour
from carl_taichi.viewer.shapes import NO_TRIANGLES, UP, Array, painted
from carl_taichi.viewer.track import Instant, Timeline, Track

Keys = Sequence[tuple[str, str]]  # each key, and what it does

MARGIN, SMALL = 12, 9
CARD_WIDTH, CARD_HEIGHT = 236, 52
READOUT_WIDTH = 180
NARROWEST_WITH_CARDS = 900
TIMELINE_HEIGHT, KEY_ROW_HEIGHT = 30, 16
LONGEST_NAME = 14
AXIS_LETTERS, BUTTON_LETTERS = "TSPYR", "JBH"  # throttle, steer, pitch, yaw, roll; jump, boost, handbrake


def team_colour(track: Track, car: int) -> Colour:
    return BLUE if car < track.n_blue else ORANGE


def minutes_and_seconds(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


def figure_of(reward: float) -> str:
    """In six letters."""
    size = abs(reward)
    return format(reward, "+z.3f" if 1e-3 <= size < 10 or size == 0 else "+.1f" if 10 <= size < 1000 else "+.0e")


class Hud:
    """Gathers one picture's panels."""

    def __init__(self, size: tuple[int, int], scale: float, beneath: Array = NO_TRIANGLES) -> None:
        self.scale, self.width, self.height = scale, size[0] / scale, size[1] / scale
        self._pieces, self._floor = [beneath], self.height - TIMELINE_HEIGHT

    def add(self, triangles: Array) -> None:
        """In the picture's own pixels."""
        self._pieces.append(triangles)

    def raise_floor(self, height: float) -> float:
        """Makes room above the timeline for what runs along it. Gives the new top."""
        self._floor -= height
        return self._floor

    def triangles(self) -> Array:
        return np.concatenate(self._pieces)

    def box(self, left: float, top: float, width: float, height: float, colour: Colour) -> None:
        self._pieces.append(_scaled_box(self.scale, left, top, width, height, colour))

    def text(self, words: str, x: float, top: float, height: float, colour: Colour, align: float = 0.0) -> None:
        self._pieces.append(_scaled_text(self.scale, words, x, top, height, colour, align))

    def text_width(self, words: str, height: float) -> float:
        return font.text_width(words, height * self.scale) / self.scale

    def scoreboard(self, track: Track, now: Instant) -> None:
        played = float(now["episode_ticks"]) * PHYS_DT
        left = None if track.max_ticks is None else round(track.max_ticks * PHYS_DT - played, 3)
        if left is None:
            clock = minutes_and_seconds(played)
        else:
            clock = "+" + minutes_and_seconds(max(-left, 0)) if left < 0 else minutes_and_seconds(math.ceil(left))
        middle, half = self.width / 2, max(52, self.text_width(clock, 20) / 2 + 10)
        self.box(middle - half, MARGIN, 2 * half, 40, PANEL)
        self.text(clock, middle, MARGIN + 10, 20, BOOST if now["overtime"] else WHITE, 0.5)
        for side, colour, goals in zip((-1, 1), (BLUE, ORANGE), now["score"], strict=True):
            width = max(54, self.text_width(str(goals), 24) + 16)
            centre = middle + side * (half + width / 2)
            self.box(centre - width / 2, MARGIN, width, 40, colour)
            self.text(str(goals), centre, MARGIN + 8, 24, WHITE, 0.5)

    def banner(self, words: str, colour: Colour) -> None:
        half = self.text_width(words, 34) / 2 + 30
        self.box(self.width / 2 - half, 76, 2 * half, 58, colour)
        self.text(words, self.width / 2, 88, 34, WHITE, 0.5)

    def cards(self, track: Track, now: Instant, followed: int | None) -> None:
        if self.width < NARROWEST_WITH_CARDS:
            return
        for car in range(len(track.bodies)):
            is_blue = car < track.n_blue
            left = MARGIN if is_blue else self.width - MARGIN - CARD_WIDTH
            top = MARGIN + (CARD_HEIGHT + 4) * (car if is_blue else car - track.n_blue)
            if car == followed:
                self.box(left - 1, top - 1, CARD_WIDTH + 2, CARD_HEIGHT + 2, WHITE)
            self.box(left, top, CARD_WIDTH, CARD_HEIGHT, PANEL)
            self.box(left, top, 5, CARD_HEIGHT, team_colour(track, car))
            self._card(track.names[car][:LONGEST_NAME], now, car, left + 13, left + CARD_WIDTH - 8, top)

    def _card(self, name: str, now: Instant, car: int, left: float, right: float, top: float) -> None:
        self.text(name, left, top + 7, SMALL, WHITE)
        speed = f"{np.linalg.norm(now['car_velocity'][car]):.0f} uu/s"
        speed_colour = WHITE if now["car_is_supersonic"][car] else GREY
        if now["car_demoed"][car]:
            speed, speed_colour = "demolished", RED
        self.text(speed, right, top + 7, SMALL, speed_colour, 1)

        boost, bar = min(max(float(now["car_boost"][car]), 0), BOOST_MAX), right - left - 30
        self.box(left, top + 23, bar, 6, DIM)
        self.box(left, top + 23, round(bar * boost / BOOST_MAX), 6, BOOST)
        self.text(f"{boost:.0f}", right, top + 21, SMALL, BOOST, 1)

        controls = now["car_controls"][car].clip(-1, 1).round(1).tolist()
        for place, (letter, value) in enumerate(zip(AXIS_LETTERS, controls, strict=False)):
            x = left + 20 * place
            self.text(letter, x, top + 37, SMALL, GREY)
            self.box(x + 9, top + 35, 5, 13, DIM)
            self.box(x + 9, top + 41 - 6 * max(value, 0), 5, 1 + 6 * abs(value), WHITE)
        for place, (letter, value) in enumerate(zip(BUTTON_LETTERS, controls[len(AXIS_LETTERS) :], strict=True)):
            self.text(letter, left + 104 + 11 * place, top + 37, SMALL, WHITE if value else DIM)
        reward = float(now["reward"][car])
        self.text(
            f"r {figure_of(reward)}", right, top + 37, SMALL, HITBOX if reward > 0 else RED if reward < 0 else GREY, 1
        )

    def readout(self, title: str, figures: Mapping[str, float]) -> None:
        left, right = MARGIN + 10, MARGIN + READOUT_WIDTH - 10
        self.box(MARGIN, MARGIN, READOUT_WIDTH, KEY_ROW_HEIGHT * (len(figures) + 1) + 12, PANEL)
        self.text(title[:LONGEST_NAME], left, MARGIN + 9, SMALL, BOOST)
        for row, (name, value) in enumerate(figures.items(), 1):
            top = MARGIN + 9 + KEY_ROW_HEIGHT * row
            self.text(name, left, top, SMALL, GREY)
            self.text(f"{value:.2f}" if abs(value) < 1e6 else f"{value:.1e}", right, top, SMALL, WHITE, 1)

    def name_tags(self, track: Track, now: Instant, lens: Lens, followed: int | None) -> None:
        for car in np.flatnonzero(~now["car_demoed"]).tolist():
            if car != followed and (pixel := lens.pixel(now["car_position"][car] + 75 * UP)):
                x, y = round(pixel[0] / self.scale), round(pixel[1] / self.scale)
                if 0 < x < self.width and 0 < y < self.height:
                    self._tag(track.tags[car][:LONGEST_NAME], x, y - 4, team_colour(track, car))

    def _tag(self, name: str, x: float, y: float, colour: Colour) -> None:
        half = self.text_width(name, SMALL) / 2 + 5
        self.box(x - half, y - 20, 2 * half, 15, colour)
        pointer = np.array([[(x - 4, y - 6, 0), (x + 4, y - 6, 0), (x, y - 1, 0)]])
        self._pieces.append(painted(pointer * self.scale, colour))
        self.text(name, x, y - 17, SMALL, WHITE, 0.5)

    def keys(self, keys: Keys) -> None:
        """In as many rows as it takes, above the timeline."""
        self._pieces.append(_key_rows(tuple(keys), self.width, self._floor, self.scale))

    def timeline(self, track: Timeline, time: float, status: str) -> None:
        top, (left, right) = self.height - TIMELINE_HEIGHT, self.timeline_ends()
        self.box(0, top, self.width, TIMELINE_HEIGHT + 1, PANEL)
        self.text(status, MARGIN, top + 10, SMALL, WHITE)
        clock = f"{minutes_and_seconds(time)} / {minutes_and_seconds(track.end)}"
        self.text(clock, self.width - MARGIN, top + 10, SMALL, WHITE, 1)
        place = functools.partial(self.timeline_places, track)
        head = float(place(time))
        self.box(left, top + 13, right - left, 4, DIM)
        self.box(left, top + 13, head - left, 4, GREY)
        if isinstance(track, Track):
            self._touches_and_goals(track, place, top)
        self.box(head - 1, top + 6, 3, 18, WHITE)

    def _touches_and_goals(self, track: Track, place: Callable[[ArrayLike], Array], top: float) -> None:
        ticks = np.unique(place(track.times_of("event_touch")))[:, None, None, None] * self.scale * np.eye(7)[0]
        self._pieces.append((_scaled_box(self.scale, 0, top + 19, 1, 4, GREY) + ticks.round()).reshape(-1, 3, 7))
        scorers = track.frames["goal"][track.frames["goal"] != 0]
        for x, scorer in dict(zip(place(track.times_of("goal")).tolist(), scorers, strict=True)).items():
            self.box(x - 2, top + 8, 5, 14, BLUE if scorer > 0 else ORANGE)

    def timeline_ends(self) -> tuple[float, float]:
        return min(370, 0.55 * self.width), self.width - min(135, 0.25 * self.width)

    def timeline_places(self, track: Timeline, times: ArrayLike) -> Array:
        (left, right), seconds = self.timeline_ends(), max(track.end - track.start, 1e-9)
        return (left + (right - left) * (np.asarray(times) - track.start) / seconds).round()

    def is_on_timeline(self, cursor: tuple[float, float]) -> bool:
        return cursor[1] / self.scale > self._floor and -0.02 < self.timeline_share(cursor) < 1.02

    def timeline_share(self, cursor: tuple[float, float]) -> float:
        left, right = self.timeline_ends()
        return (cursor[0] / self.scale - left) / (right - left)


# Most of a picture's panels were in the one before, so their triangles are kept.
@functools.lru_cache(maxsize=1024)
def _scaled_box(scale: float, left: float, top: float, width: float, height: float, colour: Colour) -> Array:
    return font.rectangle(scale * left, scale * top, scale * width, scale * height, colour)


@functools.lru_cache(maxsize=1024)
def _scaled_text(scale: float, words: str, x: float, top: float, height: float, colour: Colour, align: float) -> Array:
    return font.text(words, scale * x, scale * top, scale * height, colour, align)


@functools.lru_cache(maxsize=8)
def _key_rows(keys: Keys, width: float, bottom: float, scale: float) -> Array:
    places, x, row = [], float(MARGIN), 0
    for key, action in keys:
        key_width, whole = (font.text_width(words, SMALL * scale) / scale for words in (f"{key} ", f"{key} {action}"))
        if x + whole > width - MARGIN and x > MARGIN:
            x, row = MARGIN, row + 1
        places += [(key, x, row, BOOST), (action, x + key_width, row, GREY)]
        x += whole + 18
    top = bottom - (row + 1) * KEY_ROW_HEIGHT - 3
    labels = [
        _scaled_text(scale, words, x, top + 8 + KEY_ROW_HEIGHT * row, SMALL, ink, 0) for words, x, row, ink in places
    ]
    return np.concatenate([_scaled_box(scale, 0, top, width, bottom - top, PANEL), *labels])
