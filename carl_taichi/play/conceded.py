"""The play before each goal that a player conceded, as clips to watch and as a pack to train on."""

import random
from typing import Any

import numpy as np
import torch

from carl_taichi.constants import BOOST_MAX, PHYS_TICKS_PER_SECOND
from carl_taichi.packs import BallState, CarState, Shot, TrainingPack
from carl_taichi.play.matches import Matches, Step
from carl_taichi.replay.frames import Frames, joined, rows
from carl_taichi.replay.recording import MAX_MATCHES, Recording
from carl_taichi.replay.usable import MOTIONS
from carl_taichi.state.rotations import rotation_axes

BUILD_UP_SECONDS = 3.0  # of a clip, before its shot begins
SPARE_SECONDS = 2.0  # of a shot, after the time at which the goal came
SECONDS_BETWEEN_LOOKS = 5


class Conceded:
    """Watches the first `MAX_MATCHES` games. Of more goals than that, it keeps an even sample."""

    def __init__(self, lead_seconds: float, seed: int, *, explained: bool) -> None:
        self._lead_seconds, self._random, self._explained = lead_seconds, random.Random(seed), explained
        self._recent: dict[int, Frames] = {}
        self._clips: list[tuple[int, float, Frames]] = []  # each with its game, and the time of its goal
        self._goals = self._looked_at = 0

    def __len__(self) -> int:
        self._look()
        return len(self._clips)

    def begin(self, matches: Matches, teams: torch.Tensor) -> None:
        self._matches, self._teams, self._n_blue = matches, teams.tolist(), matches.simulation.n_blue
        games = torch.arange(min(len(teams), MAX_MATCHES), device=matches.simulation.device)
        self._capture = matches.record(games, explained=self._explained)

    def see(self, step: Step) -> None:
        if self._matches.tick >= self._looked_at + SECONDS_BETWEEN_LOOKS * PHYS_TICKS_PER_SECOND:
            self._look()

    def recording(self) -> Recording:
        """A match for each clip, with the teams as they played."""
        return self._capture.recording({number: clip for number, (*_, clip) in enumerate(self._in_order())})

    def pack(self, name: str) -> TrainingPack:
        """Shot N is from clip N."""
        shots = [
            self._shot(f"goal {number}: game {game} at {time:.0f} s", clip, self._teams[game])
            for number, (game, time, clip) in enumerate(self._in_order())
        ]
        return TrainingPack(name=name, shots=shots)

    def _in_order(self) -> list[tuple[int, float, Frames]]:
        self._look()
        return sorted(self._clips, key=lambda each: each[:2])

    def _look(self) -> None:
        if self._looked_at == self._matches.tick:
            return
        self._looked_at = self._matches.tick
        for game, new in self._capture.take().items():
            frames = joined([self._recent[game], new]) if game in self._recent else new
            count, team = len(frames["time"]), self._teams[game]
            for goal in np.flatnonzero(new["goal"] == (1 if team else -1)) + count - len(new["time"]):
                clip = self._leading_to(frames, int(goal))
                clip["time"] -= clip["time"][0]
                clip["cut"][0], clip["followed_car"] = True, np.full(len(clip["time"]), team * self._n_blue, np.int8)
                self._keep((game, float(frames["time"][goal]), clip))
            self._recent[game] = self._leading_to(frames, count - 1)

    def _leading_to(self, frames: Frames, last: int) -> Frames:
        """A copy, which goes back no further than the kickoff."""
        earliest = np.searchsorted(frames["time"], frames["time"][last] - self._lead_seconds - BUILD_UP_SECONDS)
        return rows(frames, np.arange(np.flatnonzero(frames["cut"][: last + 1]).max(initial=earliest), last + 1))

    def _keep(self, clip: tuple[int, float, Frames]) -> None:
        """Reservoir sampling."""
        self._goals += 1
        if len(self._clips) < MAX_MATCHES:
            self._clips.append(clip)
        elif (place := self._random.randrange(self._goals)) < MAX_MATCHES:
            self._clips[place] = clip

    def _shot(self, name: str, clip: Frames, team: int) -> Shot:
        """A pack has no demolished cars. So it begins earlier if the player has no other, and leaves the rest out."""
        is_own = (np.arange(clip["car_boost"].shape[1]) >= self._n_blue) == team
        is_early = clip["time"] <= max(0.0, clip["time"][-1] - self._lead_seconds + 1e-6)
        usable = np.flatnonzero(is_early & (~clip["car_demoed"] & is_own).any(axis=1))
        frame, turn = rows(clip, usable[-1] if len(usable) else 0), np.array([1 - 2 * team, 1 - 2 * team, 1])
        axes = rotation_axes(torch.from_numpy(frame["car_rotation"])).numpy()

        def car(index: int) -> CarState:
            vectors = {motion: frame[f"car_{motion}"][index] for motion in MOTIONS}
            vectors |= {"forward": axes[index, 0], "up": axes[index, 2]}
            return CarState(**_turned(vectors, turn), boost=min(round(float(frame["car_boost"][index]), 2), BOOST_MAX))

        own, others = (np.flatnonzero(~frame["car_demoed"] & (is_own == each)).tolist() for each in (True, False))
        first, *mates = own or [team * self._n_blue]  # with a long respawn delay, it starts from its wreck
        return Shot(
            name=name,
            ball=BallState(**_turned({motion: frame[f"ball_{motion}"] for motion in MOTIONS}, turn)),
            car=car(first),
            teammates=tuple(map(car, mates)),
            opponents=tuple(map(car, others)),
            objective="save",
            seconds=round(float(clip["time"][-1] - frame["time"]) + SPARE_SECONDS, 2),
        )


def _turned(vectors: Frames, turn: Any) -> dict[str, Any]:
    return {name: (vector * turn).round(4) + 0.0 for name, vector in vectors.items()}  # with no negative zeros
