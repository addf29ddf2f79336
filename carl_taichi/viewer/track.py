"""One match as a function of time: smooth between its frames, and with what the physics does not keep."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.constants.mutators import RANGES
from carl_taichi.meshes.mesh import unit
from carl_taichi.replay.frames import Frames, joined, rows
from carl_taichi.viewer.shapes import Array, rotation_matrices

GOAL_HOLD_SECONDS = 1.6  # the reset after a goal is instant, and would leave nothing to see
CUT_HOLD_SECONDS = 0.1
LONGEST_CURVED_STEP_SECONDS = 0.3  # across a longer one, the velocities say little about the path
LARGEST_VALUE = 1e6
LARGEST_JITTER = 200.0  # uu; more is a car that was put somewhere else


@dataclass(frozen=True)
class Instant:
    """A match at one time. `instant["car_boost"]` is the value under a frame's name."""

    time: float
    values: dict[str, Array]

    def __getitem__(self, name: str) -> Array:
        return self.values[name]


class Timeline(ABC):
    """Frames in time. That time is the recording's, with a short hold added before each cut."""

    frames: Frames
    _cuts: Array

    @property
    def start(self) -> float:
        return float(self.frames["shown_at"][0])

    @property
    def end(self) -> float:
        return float(self.frames["shown_at"][-1])

    @abstractmethod
    def extend(self, frames: Frames, *, after_gap: bool = False) -> None: ...

    def forget_before(self, time: float) -> None:
        self.frames = rows(self.frames, slice(self.index(time), None))
        self.frames["cut"][0] = True
        self._cuts = np.flatnonzero(self.frames["cut"])

    def index(self, time: float) -> int:
        """Of the last frame that is not later."""
        return max(0, int(np.searchsorted(self.frames["shown_at"], time, side="right")) - 1)

    def past(self, name: str, time: float, ages: Array) -> Array:
        """A value at several earlier times, none of them before this episode began."""
        (first, last), shown_at = self._episode(time), self.frames["shown_at"]
        before = np.clip(np.searchsorted(shown_at, time - ages, side="right") - 1, first, last)
        after = np.minimum(before + 1, last)
        share = np.clip((time - ages - shown_at[before]) / np.maximum(shown_at[after] - shown_at[before], 1e-9), 0, 1)
        values = self.frames[name]
        share = share.reshape(-1, *[1] * (values.ndim - 1))
        return values[before] * (1 - share) + values[after] * share

    def _episode(self, time: float) -> tuple[int, int]:
        """The first and last frames between two cuts."""
        following = int(np.searchsorted(self._cuts, self.index(time), side="right"))
        end = self._cuts[following] if following < len(self._cuts) else len(self.frames["cut"])
        return int(self._cuts[following - 1]), int(end) - 1


class Track(Timeline):
    def __init__(self, frames: Frames, settings: Mapping[str, Any]) -> None:
        self.n_blue, self.max_ticks = settings["n_blue"], settings.get("max_ticks")
        self.game_mode = str(settings.get("game_mode", "soccar"))
        self.bodies = [CAR_BODIES[name] for name in settings["car_bodies"]]
        numbered = [f"{'blue' if car < self.n_blue else 'orange'} {car}" for car in range(len(self.bodies))]
        self.names: list[str] = settings.get("player_names", numbered)
        self.tags: list[str] = settings.get("player_names", [str(car) for car in range(len(self.bodies))])
        self.reward_terms: list[str] = settings.get("reward_terms", [])
        if settings.get("source") == "game":
            frames = frames | {f"{body}_position": _steadied(frames, body) for body in ("ball", "car")}
        start = _drawable(rows(frames, slice(1)))
        start.setdefault("ball_rotation", np.array([[0.0, 0.0, 0.0, 1.0]]))  # only a puck's is recorded
        start |= {"shown_at": np.zeros(1), "cut": np.ones(1, bool)}
        start |= {"car_distance": np.zeros((1, len(self.bodies))), "goals": np.zeros((1, 2), int)}
        self.frames = start
        self.extend(rows(frames, slice(1, None)))

    @property
    def end(self) -> float:
        return super().end + (GOAL_HOLD_SECONDS if self.frames["goal"][-1] else 0.0)

    def extend(self, frames: Frames, *, after_gap: bool = False) -> None:
        if len(frames["time"]):
            last, new = rows(self.frames, slice(-1, None)), _drawable(frames)
            new["cut"][0] |= after_gap
            self.frames = joined([self.frames, _derived(last, new) | new])
        self._cuts = np.flatnonzero(self.frames["cut"])

    def times_of(self, name: str) -> Array:
        """When `goal`, or an event of any car, happened."""
        return self.frames["shown_at"][self.frames[name].reshape(len(self.frames[name]), -1).any(axis=1)]

    def recent(self, name: str, time: float, seconds: float) -> list[int]:
        """The frames with that event, in the last seconds of this episode."""
        first = max(int(np.searchsorted(self.frames["shown_at"], time - seconds, "right")), self._episode(time)[0])
        last = self.index(time)
        happened = self.frames[name][first : last + 1]
        return (first + np.flatnonzero(happened if happened.ndim == 1 else happened.any(axis=1))).tolist()

    def at(self, time: float) -> Instant:
        index = self.index(time)
        now = rows(self.frames, index)
        if index < self._episode(time)[1] and time > now["shown_at"]:
            now |= _between(now, rows(self.frames, index + 1), time)
        now["car_axes"] = rotation_matrices(now["car_rotation"])
        # An episode that began with a score keeps its own. The others begin at 0-0, and are added up.
        own = np.array([now["blue_score"], now["orange_score"]])
        first = self._episode(time)[0]
        began_level = self.frames["blue_score"][first] == 0 == self.frames["orange_score"][first]
        now["score"] = np.maximum(now["goals"], own) if began_level else own
        return Instant(time, now)


def _drawable(frames: Frames) -> Frames:
    """A copy in which a fault's NaN or infinity cannot upset the drawing, with the cars' axes."""
    result = {
        name: np.nan_to_num(array).clip(-LARGEST_VALUE, LARGEST_VALUE) if array.dtype == np.float32 else array.copy()
        for name, array in frames.items()
    }
    result["ball_radius"] = result["ball_radius"].clip(*RANGES["ball_radius"])
    result["car_rotation"] = unit(result["car_rotation"])
    axes = rotation_matrices(result["car_rotation"])
    return result | {"car_forward": axes[..., 0, :], "car_up": axes[..., 2, :]}


def _steadied(frames: Frames, body: str) -> Array:
    """In a game's replay each pose is early or late by a different few ticks. This takes out the quick part of
    how far the path strays from what its velocities say."""
    positions, velocities = (np.nan_to_num(frames[f"{body}_{name}"]).astype(float) for name in ("position", "velocity"))
    seconds = np.diff(frames["time"]).reshape(-1, *[1] * (positions.ndim - 1))
    strays = np.diff(positions, axis=0) - (velocities[1:] + velocities[:-1]) / 2 * seconds
    strays *= (np.linalg.norm(strays, axis=-1, keepdims=True) < LARGEST_JITTER) & (seconds > 0)
    drift = np.concatenate([0 * positions[:1], strays.cumsum(axis=0)])
    window = np.clip(np.arange(len(drift))[:, None] + np.arange(-3, 4), 0, len(drift) - 1)
    slow = np.average(drift[window], axis=1, weights=(1, 2, 3, 4, 3, 2, 1))
    return np.asarray(positions - drift + slow, np.float32)


def _derived(last: Frames, new: Frames) -> Frames:
    def before(name: str) -> Array:
        return np.concatenate([last[name], new[name][:-1]])

    seconds = np.where(new["cut"], 0, new["time"] - before("time"))
    holds = new["cut"] * np.where(before("goal"), GOAL_HOLD_SECONDS, CUT_HOLD_SECONDS)
    turns = (before("ball_angular_velocity") + new["ball_angular_velocity"]) / 2 * seconds[:, None]
    angles = np.linalg.norm(turns, axis=1, keepdims=True)
    steps = np.hstack([unit(turns) * np.sin(angles / 2), np.cos(angles / 2)])
    rolled = (new["car_velocity"] * new["car_forward"]).sum(axis=-1) * seconds[:, None]
    return {
        "shown_at": last["shown_at"] + (seconds + holds).cumsum(),
        "ball_rotation": _running_product(np.vstack([last["ball_rotation"], steps]))[1:],
        "car_distance": last["car_distance"] + rolled.cumsum(axis=0),
        "goals": last["goals"] + np.stack([new["goal"] > 0, new["goal"] < 0], axis=1).cumsum(axis=0),
    }


def _running_product(rotations: Array) -> Array:
    """Each quaternion applied after all those before it, in as many passes as their number has bits."""
    span = 1
    while span < len(rotations):
        later, earlier = rotations[span:], rotations[:-span]
        vector = later[:, 3:] * earlier[:, :3] + earlier[:, 3:] * later[:, :3] + np.cross(later[:, :3], earlier[:, :3])
        scalar = later[:, 3:] * earlier[:, 3:] - (later[:, :3] * earlier[:, :3]).sum(axis=1, keepdims=True)
        rotations, span = np.vstack([rotations[:span], np.hstack([vector, scalar])]), 2 * span
    return unit(rotations)


def _between(now: Frames, then: Frames, time: float) -> Frames:
    seconds = float(then["shown_at"] - now["shown_at"])
    share = (time - float(now["shown_at"])) / seconds
    # A wreck must not slide to where its car comes back.
    shares = {"ball": np.array([share]), "car": np.where(now["car_demoed"], 0, share)[:, None]}
    result = {name: now[name] + share * (then[name] - now[name]) for name in ("car_boost", "car_distance")}
    for body, s in shares.items():
        start, end = now[f"{body}_position"], then[f"{body}_position"]
        leaving, arriving = now[f"{body}_velocity"], then[f"{body}_velocity"]
        # Hermite's cubic, as the straight line plus a bow
        bow = s * (1 - s) * ((1 - s) * (leaving * seconds - (end - start)) - s * (arriving * seconds - (end - start)))
        result[f"{body}_position"] = start + s * (end - start) + (seconds < LONGEST_CURVED_STEP_SECONDS) * bow
        result[f"{body}_velocity"] = leaving + s * (arriving - leaving)
        first, second = now[f"{body}_rotation"], then[f"{body}_rotation"]
        second = np.where((first * second).sum(axis=-1, keepdims=True) < 0, -second, second)
        result[f"{body}_rotation"] = unit(first + s * (second - first))
    return result
