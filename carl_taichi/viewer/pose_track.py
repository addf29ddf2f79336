"""One articulated world as a function of time."""

import numpy as np

from carl_taichi.replay.frames import Frames, joined, rows
from carl_taichi.viewer.track import CUT_HOLD_SECONDS, Instant, Timeline

LARGEST_VALUE = 1e10  # as far as the physics lets a coordinate go


class PoseTrack(Timeline):
    def __init__(self, frames: Frames) -> None:
        self.frames = _drawable(rows(frames, slice(1))) | {"shown_at": np.zeros(1), "cut": np.ones(1, bool)}
        self.extend(rows(frames, slice(1, None)))

    def extend(self, frames: Frames, *, after_gap: bool = False) -> None:
        if len(frames["time"]):
            new = _drawable(frames)
            new["cut"][0] |= after_gap
            seconds = np.where(new["cut"], CUT_HOLD_SECONDS, np.diff(new["time"], prepend=self.frames["time"][-1]))
            self.frames = joined([self.frames, new | {"shown_at": self.frames["shown_at"][-1] + seconds.cumsum()}])
        self._cuts = np.flatnonzero(self.frames["cut"])

    def at(self, time: float) -> Instant:
        """With the first joint's speed, and the reward since the last cut."""
        index, (first, _) = self.index(time), self._episode(time)
        now, before = rows(self.frames, index), rows(self.frames, max(first, index - 1))
        values = {
            "qpos": self.past("qpos", time, np.zeros(1))[0],
            "speed": (now["qpos"][0] - before["qpos"][0]) / max(now["shown_at"] - before["shown_at"], 1e-9),
            "return": self.frames["reward"][first : index + 1].sum(),
        }
        return Instant(time, now | values)


def _drawable(frames: Frames) -> Frames:
    finite = {name: np.nan_to_num(frames[name]).clip(-LARGEST_VALUE, LARGEST_VALUE) for name in ("qpos", "reward")}
    return frames | finite | {"cut": frames["cut"].copy()}
