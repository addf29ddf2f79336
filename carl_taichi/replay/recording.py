"""`Recording`, and its form as the arrays of an `.npz` file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.stored import arena_from_arrays, arena_to_arrays
from carl_taichi.replay.frames import MODE_LAYOUTS, Frames, Layout, explanation_layout, frame_layout, joined, rows
from carl_taichi.util.archive import checked_array
from carl_taichi.util.checks import one_of, whole_number
from carl_taichi.util.files import AnyPath, as_path, replacing

FORMAT = "carl_taichi recording"
# Version 2 may name the game's arena in place of holding its triangles.
VERSION = 2  # further settings and arrays need no new one: a reader keeps the first and passes over the second
MAX_UNPACKED_BYTES = 2 << 30  # over a hundred hours of 1v1, at 15 steps a second
MAX_HEADER_BYTES = 16 << 20
MAX_MATCHES = 1024
MAX_PLAYERS_A_TEAM = 8  # in a game's replay, those who left count too
MAX_SECONDS = 1e9
_INT32_MAX = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Recording:
    """Some matches of one batch.

    `matches` maps a match's index in its batch to its frames: NumPy arrays by name, each with one row a frame.
    """

    settings: dict[str, Any]
    arena: Arena
    matches: dict[int, Frames] = field(repr=False)

    def save(self, path: AnyPath) -> None:
        """Writes the file whole or not at all."""
        arena, arrays = arena_to_arrays(self.arena)
        header = {"format": FORMAT, "version": VERSION, "settings": self.settings, "arena": arena}
        save_arrays(path, header, arrays, self.matches)


def save_arrays(path: AnyPath, header: dict[str, Any], arrays: dict[str, Any], matches: dict[int, Frames]) -> None:
    everything: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        **arrays,
        "match_indices": np.array(list(matches), np.int32),
        "match_lengths": np.array([len(frames["time"]) for frames in matches.values()], np.int32),
        **joined(list(matches.values())),
    }
    with replacing(as_path("path", path)) as file:
        np.savez_compressed(file, **everything)


def recording_from(arrays: Mapping[str, NDArray[Any]]) -> Recording:
    """Checks all that the viewer relies on. Poses that are not finite pass, since a fault is worth watching."""
    header = checked_header(arrays, FORMAT, VERSION)
    settings = header.get("settings")
    try:
        layout = _checked_layout(settings)
        sizes = len(settings["car_bodies"]), len(settings.get("reward_terms", ()))
        optional = [*MODE_LAYOUTS.values(), explanation_layout(*sizes)]
        layout |= {name: kind for each in optional for name, kind in each.items() if name in arrays}
        if "car_present" not in arrays and "car_demoed" in arrays:  # the first release wrote none
            arrays = {**arrays, "car_present": np.ones_like(arrays["car_demoed"], bool)}
        return Recording(settings, arena_from_arrays(header.get("arena"), arrays), matches_from(arrays, layout))
    except (TypeError, ValueError) as error:
        raise ValueError(f"the recording is damaged: {error}") from error


def checked_header(arrays: Mapping[str, NDArray[Any]], kind: str, newest: int) -> Any:
    header = None
    if "header" in arrays and arrays["header"].nbytes <= MAX_HEADER_BYTES:
        try:
            header = json.loads(arrays["header"].tobytes())
        except (ValueError, RecursionError) as error:
            raise ValueError("it is an archive, but its header is not a recording's") from error
    if not isinstance(header, dict) or header.get("format") != kind or type(header.get("version")) is not int:
        raise ValueError("it is an archive, but not a carl_taichi recording")
    if header["version"] > newest:
        raise ValueError(
            f"it is a recording of format version {header['version']}, and this release reads up to {newest}. "
            "Upgrade carl-taichi"
        )
    return header


def _checked_layout(settings: Any) -> Layout:
    if not isinstance(settings, dict):
        raise ValueError("it has no settings")
    n_cars = sum(whole_number(team, settings.get(team), 0, MAX_PLAYERS_A_TEAM) for team in ("n_blue", "n_orange"))
    whole_number("n_blue + n_orange", n_cars, 1, 2 * MAX_PLAYERS_A_TEAM)
    if settings.get("max_ticks") is not None:
        whole_number("max_ticks", settings["max_ticks"], 1, _INT32_MAX)
    bodies = settings.get("car_bodies")
    for name, texts in (("car_bodies", bodies), ("player_names", settings.get("player_names", bodies))):
        if not isinstance(texts, list) or len(texts) != n_cars or not all(isinstance(text, str) for text in texts):
            raise ValueError(f"{name} must be a list of {n_cars} names")
    for body in settings["car_bodies"]:
        one_of("car_bodies", body, CAR_BODIES)
    terms = settings.get("reward_terms", [])
    if not isinstance(terms, list) or not all(isinstance(term, str) for term in terms):
        raise ValueError("reward_terms must be a list of names")
    return frame_layout(n_cars, len(terms))


def matches_from(arrays: Mapping[str, NDArray[Any]], layout: Layout) -> dict[int, Frames]:
    indices = checked_array(arrays, "match_indices", np.int32, None)
    whole_number("the number of matches", len(indices), 1, MAX_MATCHES)
    lengths = checked_array(arrays, "match_lengths", np.int32, len(indices)).tolist()
    if min(lengths) < 1 or len(np.unique(indices)) < len(indices):
        raise ValueError("each match must appear once, with at least one frame")
    everything = {
        name: checked_array(arrays, name, dtype, sum(lengths), *shape) for name, (dtype, shape) in layout.items()
    }
    matches, start = {}, 0
    for index, length in zip(indices.tolist(), lengths, strict=True):
        matches[index], start = rows(everything, slice(start, start + length)), start + length
        time = matches[index]["time"]
        if not (np.abs(time) <= MAX_SECONDS).all() or (np.diff(time) < 0).any():
            raise ValueError(f"time must be finite and never go back, and in match {index} it is not so")
    return matches
