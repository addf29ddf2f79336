"""Recordings of an articulated model: its MJCF text, and its `qpos` frame by frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.articulated.document import MAX_FILE_BYTES
from carl_taichi.articulated.mjcf import model_from
from carl_taichi.articulated.model import Model
from carl_taichi.replay.frames import Frames, Layout
from carl_taichi.replay.recording import checked_header, matches_from, save_arrays
from carl_taichi.util.archive import checked_array
from carl_taichi.util.files import AnyPath

FORMAT = "carl_taichi pose recording"
VERSION = 1


def pose_layout(model: Model) -> Layout:
    """`time`, `cut` and `reward` mean what they do in a match's frames."""
    return {
        "time": (np.float64, ()),
        "cut": (np.bool_, ()),
        "reward": (np.float32, ()),
        "qpos": (np.float32, (model.nq,)),
    }


@dataclass(frozen=True, eq=False)
class PoseRecording:
    """Some worlds of one `ArticulatedVectorEnv`. `matches` maps a world's index to its frames."""

    settings: dict[str, Any]
    model: Model = field(repr=False)
    matches: dict[int, Frames] = field(repr=False)

    def save(self, path: AnyPath) -> None:
        """Writes the file whole or not at all."""
        header = {"format": FORMAT, "version": VERSION, "settings": self.settings}
        save_arrays(path, header, {"mjcf": np.frombuffer(self.model.text.encode(), np.uint8)}, self.matches)


def pose_recording_from(arrays: Mapping[str, NDArray[Any]]) -> PoseRecording:
    settings = checked_header(arrays, FORMAT, VERSION).get("settings")
    try:
        text = checked_array(arrays, "mjcf", np.uint8, None)
        if len(text) > 6 * MAX_FILE_BYTES:  # the most that a file can grow to when it is escaped
            raise ValueError("its model is too large")
        if not isinstance(settings, dict):
            raise ValueError("it has no settings")
        model = model_from(text.tobytes().decode())
        return PoseRecording(settings, model, matches_from(arrays, pose_layout(model)))
    except ValueError as error:
        raise ValueError(f"the recording is damaged: {error}") from error
