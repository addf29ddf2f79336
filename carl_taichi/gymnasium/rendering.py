"""`render_mode`: sends chosen matches to the viewer, which runs in a process of its own."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.episodes.runner import EpisodeRunner
from carl_taichi.replay.capture import capture_of
from carl_taichi.util.checks import one_of
from carl_taichi.viewer.options import checked_size
from carl_taichi.viewer.remote import RemoteViewer, Setup

RENDER_MODES = ("human", "rgb_array")
SEND_INTERVAL_SECONDS = 0.05
MOST_WAITING_STATES = 512


class Renderer:
    def __init__(
        self,
        runner: EpisodeRunner,
        render_mode: str,
        render_matches: Any,
        render_camera: str,
        render_size: tuple[int, int],
    ) -> None:
        self._mode = one_of("render_mode", render_mode, RENDER_MODES)
        self._camera, self._size = render_camera, checked_size("render_size", render_size)
        self._capture, self._count = capture_of(runner, "render_matches", render_matches), runner.count
        self._viewer: RemoteViewer | None = None
        self._watching, self._sent_at = True, -np.inf

    def before_step(self) -> None:
        if self._watching:
            self._capture.before_step()

    def after_step(self, reward: Any) -> None:
        if not self._watching:
            return
        self._capture.stepped(reward)
        if self._mode == "human" and time.monotonic() - self._sent_at > SEND_INTERVAL_SECONDS:
            self._show()
        elif len(self._capture) > MOST_WAITING_STATES:
            self._send()

    def render(self) -> tuple[NDArray[np.uint8], ...] | None:
        """Gymnasium wants a picture for each row. Those of matches that were not chosen share one black one."""
        self.before_step()
        if self._mode != "rgb_array":
            if self._watching:
                self._show()
            return None
        pictures = self._started().draw(self._capture.take())
        rows, (width, height) = self._capture.rows_per_match, self._size
        by_row = [np.broadcast_to(np.uint8(0), (height, width, 3))] * (self._count * rows)
        for match, by_view in pictures.items():
            by_row[match * rows : (match + 1) * rows] = by_view
        return tuple(by_row)

    def close(self) -> None:
        self._watching = False
        if self._viewer is not None:
            self._viewer.close()

    def _started(self) -> RemoteViewer:
        if self._viewer is None:
            capture, visible = self._capture, self._mode == "human"
            self._viewer = RemoteViewer(Setup(capture.settings, capture.stage, self._camera, self._size, visible))
        return self._viewer

    def _show(self) -> None:
        if self._started().running:
            self._send()
        else:  # the window was closed, and stays so
            self.close()

    def _send(self) -> None:
        frames = self._capture.take()
        if self._viewer is not None:
            self._viewer.post(frames)
        else:  # the first picture must then begin with a frame of its own
            self._capture.begin_again()
        self._sent_at = time.monotonic()
