"""Opens a file by what it holds, whatever its name."""

import os
import warnings
from pathlib import Path

from carl_taichi.replay.game_replay import is_game_replay, read_game_replay
from carl_taichi.replay.poses import PoseRecording, pose_recording_from
from carl_taichi.replay.recording import MAX_UNPACKED_BYTES, Recording, recording_from
from carl_taichi.util.archive import read_arrays
from carl_taichi.util.files import AnyPath, as_path

_OPENING_BYTES = 64


def load_recording(path: AnyPath) -> Recording | PoseRecording:
    """Reads a recording, or one of the game's `.replay` files. A `ValueError` says what is wrong with any other.

    What a replay lacks, or what had to be assumed, is given in one warning, and kept in `settings["caveats"]`.
    """
    recording = read_recording(as_path("path", path))
    if caveats := caveats_of(recording):
        warnings.warn(f"{os.fspath(path)}: {'; '.join(caveats)}", stacklevel=2)
    return recording


def read_recording(file: Path) -> Recording | PoseRecording:
    """The same, without the warning."""
    try:
        return _read(file)
    except ValueError as error:
        raise ValueError(f"cannot open {file}: {error}") from error
    except OSError as error:
        raise ValueError(f"cannot open {file}: {error.strerror}") from error


def caveats_of(recording: Recording | PoseRecording) -> list[str]:
    caveats = recording.settings.get("caveats")
    return [str(caveat) for caveat in caveats] if isinstance(caveats, list) else []


def _read(path: Path) -> Recording | PoseRecording:
    if not path.is_file():
        raise ValueError("it is not a file" if path.exists() else "there is no such file")
    with path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    if not opening:
        raise ValueError("the file is empty")
    if is_game_replay(opening):
        return read_game_replay(path)
    if opening.startswith(b"PK"):
        arrays = read_arrays(path, MAX_UNPACKED_BYTES)
        return pose_recording_from(arrays) if "mjcf" in arrays else recording_from(arrays)
    raise ValueError("it is neither a carl_taichi recording nor one of the game's .replay files")
