"""Recordings that are written by hand, so that a test knows where everything is."""

from pathlib import Path

import numpy as np

from carl_taichi.meshes.arena import soccar
from carl_taichi.replay import Recording
from carl_taichi.replay.frames import blank_frames

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "viewer" / "sample.npz"
SETTINGS = {"n_blue": 1, "n_orange": 1, "car_bodies": ["octane", "octane"], "max_ticks": 36_000}


def staged_frames(count, seconds_apart=0.1, **values):
    """A 1v1 at rest, both cars facing +x. Each value is broadcast over the frames."""
    frames = blank_frames(count, 2)
    usual = {
        "time": seconds_apart * np.arange(count),
        "cut": np.arange(count) == 0,
        "ball_position": (0, 0, 93),
        "ball_radius": 91.25,
        "car_position": [(0, -2000, 17), (0, 2000, 17)],
        "car_rotation": (0, 0, 0, 1),
        "car_on_ground": True,
        "boost_pad_active": True,
    }
    for name, value in (usual | values).items():
        frames[name][:] = value
    return frames


def staged(*matches):
    return Recording(dict(SETTINGS), soccar(), dict(enumerate(matches)))
