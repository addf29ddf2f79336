"""Playback of matches that are still being played, usually much faster than they can be watched."""

import queue
from collections.abc import Mapping
from typing import Any

from carl_taichi.viewer.player import Player
from carl_taichi.viewer.remote import Update
from carl_taichi.viewer.scene import View
from carl_taichi.viewer.screen import Input
from carl_taichi.viewer.subjects import track_of
from carl_taichi.viewer.track import Timeline

CLIP_SECONDS = 30.0  # with this much still unwatched, further play is passed over
REFILL_BELOW_SECONDS = 1.0
KEPT_SECONDS = 120.0


def take_in(
    tracks: dict[int, Timeline], update: Update, settings: Mapping[str, Any], *, after_gap: bool = False
) -> None:
    for match, frames in update.matches.items():
        if match in tracks:
            tracks[match].extend(frames, after_gap=after_gap or update.follows_gap)
        elif len(frames["time"]):
            tracks[match] = track_of(frames, settings)


class LivePlayer(Player):
    """Shows unbroken clips at their real speed, and between two clips skips to the present."""

    def __init__(
        self, inbox: "queue.Queue[Update | None]", first: Update, settings: Mapping[str, Any], view: View
    ) -> None:
        self._inbox, self._settings, self._skipping = inbox, settings, False
        self._growing: dict[int, Timeline] = {}
        take_in(self._growing, first, settings)
        super().__init__(self._growing, view)

    def update(self, user: Input, seconds: float) -> None:
        for _ in range(self._inbox.qsize()):
            if (update := self._inbox.get()) is None:
                self.finished = True
            elif self.track.end - self.time < (REFILL_BELOW_SECONDS if self._skipping else CLIP_SECONDS):
                take_in(self._growing, update, self._settings, after_gap=self._skipping)
                self._skipping = False
                self._forget_the_oldest()
            else:
                self._skipping = True
        super().update(user, seconds)

    def _forget_the_oldest(self) -> None:
        for match, track in self.tracks.items():
            track.forget_before(min(track.end - KEPT_SECONDS, self.time if match == self.match else track.end))

    def _state(self) -> str:
        return "live"
