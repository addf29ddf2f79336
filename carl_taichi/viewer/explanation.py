"""The panel that says why a car plays as it does: its value and rewards over time, and its controls' chances."""

from typing import NamedTuple

import numpy as np

from carl_taichi.constants.actions import CONTROLS, FIRST_BUTTON
from carl_taichi.viewer.hud import LONGEST_NAME, MARGIN, NARROWEST_WITH_CARDS, SMALL, Hud, figure_of, team_colour
from carl_taichi.viewer.palette import BOOST, DIM, GREY, HITBOX, PANEL, RED, WHITE, Colour
from carl_taichi.viewer.shapes import Array, painted
from carl_taichi.viewer.track import Instant, Track

ROW_HEIGHT, COLUMN_WIDTH = 13, 2
MOST_TERMS = 20
CHANCES_WIDTH, CHOICE_WIDTH = 134, 22
SHORT_NAMES = {"handbrake": "slide", "throttle": "throt"}
_QUAD = np.array([(0, 0), (1, 0), (1, 1), (0, 0), (1, 1), (0, 1)])


class Strip(NamedTuple):
    name: str
    values: Array  # by frame
    rows: int = 1
    colour: Colour = HITBOX  # of what is above 0


class Explanation:
    """`height` is 0 if nothing is known of the car, or if the picture is too narrow."""

    def __init__(self, track: Track, car: int, width: float) -> None:
        self._track, self._car, frames = track, car, track.frames
        has_value, self._has_chances = (
            name in frames and bool(frames[name][:, car].any()) for name in ("value", "control_probabilities")
        )
        self.strips = _paid_terms(track, car) if "reward_terms" in frames else []
        if has_value:  # no step led to a cut, so it shows the value from which the next one began
            values = frames["value"][:, car]
            self.strips.insert(
                0, Strip("critic's value", np.where(frames["cut"], np.roll(values, -1), values), 2, BOOST)
            )
        rows = max(sum(each.rows for each in self.strips), len(CONTROLS) * self._has_chances)
        self.height = ROW_HEIGHT * (rows + 1) + 10 if rows and width >= NARROWEST_WITH_CARDS else 0

    def draw(self, hud: Hud, now: Instant) -> None:
        track, car, top = self._track, self._car, hud.raise_floor(self.height)
        hud.box(0, top, hud.width, hud.height - top + 1, PANEL)
        hud.box(0, top, 5, self.height, team_colour(track, car))
        names_left = MARGIN + (CHANCES_WIDTH + 8) * self._has_chances
        hud.text(track.names[car][:LONGEST_NAME], names_left, top + 6, SMALL, WHITE)
        if self._has_chances:
            _chances(hud, now["control_probabilities"][car], now["car_controls"][car], top + 6)
        if self.strips:
            self._draw_strips(hud, now.time, names_left, top + 6)

    def _draw_strips(self, hud: Hud, time: float, names_left: float, top: float) -> None:
        track, (left, _), y = self._track, hud.timeline_ends(), top + ROW_HEIGHT
        hud.text("now", left - 8, top, SMALL, GREY, 1)
        hud.text("largest", hud.width - MARGIN, top, SMALL, GREY, 1)
        if "reward_terms" in track.frames and "reward_weights" not in track.frames:
            hud.text("rewards before their weights", left + 8, top, SMALL, GREY)
        letter_width = hud.text_width("__", SMALL) - hud.text_width("_", SMALL)
        letters = int((left - 8 - names_left) // letter_width) - len(" +0.000")
        places = hud.timeline_places(track, track.frames["shown_at"])
        for strip in self.strips:
            middle = y + (strip.rows - 1) * ROW_HEIGHT / 2 + 1
            hud.text(strip.name[:letters], names_left, middle, SMALL, GREY)
            hud.text(figure_of(float(strip.values[track.index(time)])), left - 8, middle, SMALL, WHITE, 1)
            hud.text(figure_of(float(np.abs(strip.values).max()))[1:], hud.width - MARGIN, middle, SMALL, GREY, 1)
            _bars(hud, strip, places, y)
            y += strip.rows * ROW_HEIGHT
        hud.box(float(hud.timeline_places(track, time)), top + ROW_HEIGHT - 2, 1, y - top - ROW_HEIGHT + 2, WHITE)


def _paid_terms(track: Track, car: int) -> list[Strip]:
    """A recording without weights has its terms as they are."""
    terms = track.frames["reward_terms"]
    weights = track.frames.get("reward_weights", np.ones_like(terms[:1]))[:, car]
    paid, weighted = terms[:, car] * weights, np.flatnonzero(weights.any(axis=0))
    largest = weighted[np.argsort(-np.abs(paid[:, weighted]).sum(axis=0), kind="stable")[:MOST_TERMS]]
    return [Strip(track.reward_terms[term], paid[:, term]) for term in sorted(largest)]


def _bars(hud: Hud, strip: Strip, places: Array, top: float) -> None:
    """Up and down from a line at 0, to the strip's own scale. Each shows the extreme of its frames."""
    values, height, (left, right) = strip.values, strip.rows * ROW_HEIGHT - 2, hud.timeline_ends()
    high, low = max(float(values.max()), 0), min(float(values.min()), 0)
    scale = height / max(high - low, 1e-20)
    zero = round(top + high * scale if high > low else top + height / 2)
    hud.box(left, zero, right - left, 1, DIM)
    columns, firsts = np.unique(places // COLUMN_WIDTH * COLUMN_WIDTH, return_index=True)
    # A frame is about the step that led to it, so its bar reaches back to the one before.
    widths = np.diff(columns, prepend=columns[0] - COLUMN_WIDTH)
    for extreme, sign, colour in zip((np.maximum, np.minimum), (1, -1), (strip.colour, RED), strict=True):
        rises = sign * np.ceil((sign * extreme.reduceat(values, firsts) * scale - 0.1).clip(min=0))
        corners = np.stack([columns, np.full(len(columns), zero)], axis=1)[rises != 0, None]
        points = corners - _QUAD * np.stack([widths, rises], axis=1)[rises != 0, None]
        hud.add(painted(np.pad((points * hud.scale).round(), [(0, 0), (0, 0), (0, 1)]).reshape(-1, 3, 3), colour))


def _chances(hud: Hud, probabilities: Array, controls: Array, top: float) -> None:
    """In percent. The choice that was made is lit."""
    first = MARGIN + CHANCES_WIDTH - 3 * (CHOICE_WIDTH + 4)
    hud.text("chance", MARGIN, top, SMALL, GREY)
    for control, name in enumerate(CONTROLS):
        hud.text(SHORT_NAMES.get(name, name), MARGIN, top + ROW_HEIGHT * (control + 1) + 1, SMALL, GREY)
    for choice, heading in enumerate(("-1", "0", "+1")):
        x = first + choice * (CHOICE_WIDTH + 4)
        hud.text(heading, x + CHOICE_WIDTH, top, SMALL, GREY, 1)
        for control in range(len(CONTROLS) if choice else FIRST_BUTTON):
            y, share = top + ROW_HEIGHT * (control + 1), min(max(float(probabilities[control, choice]), 0), 1)
            is_made = round(float(controls[control])) == choice - 1
            hud.box(x, y, round((CHOICE_WIDTH + 2) * share), ROW_HEIGHT - 2, DIM)
            hud.text(f"{100 * share:.0f}", x + CHOICE_WIDTH, y + 1, SMALL, BOOST if is_made else GREY, 1)
