"""Statistics of play: the sums of a `Tally` over simulated games or a recording, and the rates that they give."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch

from carl_taichi.constants import PHYS_DT
from carl_taichi.fields.bodies import Car, Event
from carl_taichi.fields.match import Match
from carl_taichi.play.matches import Matches, Step
from carl_taichi.play.tally import COUNTS, Tally
from carl_taichi.reference.simulation import RocketSimulation
from carl_taichi.replay.frames import Frames, rows
from carl_taichi.replay.recording import Recording
from carl_taichi.runtime import runtime
from carl_taichi.simulation import Simulation
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import NAMES, hidden
from carl_taichi.state.tensors import any_device

NEED_NETS = ("shots", "saves", "own_goals")
NEED_EVENTS = ("flips", "flip_resets", "demolitions")  # which RocketSim does not report
IN_RECORDINGS = ("goals", "shots", "saves", "demolitions")  # the game's replays lack most touches, and every flip
FRAMES_AT_ONCE = 1 << 15


class Ratio(NamedTuple):
    """One count over another."""

    total: str
    over: str
    scale: float = 1.0


def _per_minute(names: str, over: str = "seconds") -> dict[str, Ratio]:
    return {f"{name}_per_minute": Ratio(name, over, 60.0) for name in names.split()}


STATISTICS = {
    **_per_minute("goals shots saves own_goals"),
    "kickoff_win_rate": Ratio("kickoffs_won", "kickoffs"),
    "possession": Ratio("seconds_in_possession", "seconds_in_anyones_possession"),
    **_per_minute("aerial_touches flips flip_resets demolitions"),
    **_per_minute("double_commits", over="seconds_with_mates"),
    **_per_minute("boost_collected"),
    "mean_boost": Ratio("boost", "car_seconds"),
    "empty_boost_share": Ratio("empty_boost", "car_seconds"),
    "mean_speed": Ratio("speed", "car_seconds"),
    **{f"{each}_third_share": Ratio(f"{each}_third", "car_seconds") for each in ("defensive", "middle", "attacking")},
}


class PlaySums:
    """Of some games of a simulation. `sums` and the `latest` step's counts are (COUNTS, games, teams)."""

    def __init__(self, simulation: Simulation, games: int, ticks: int) -> None:
        setup = simulation.n_blue, simulation.n_cars, simulation.arena, simulation.game_mode
        self.tally = Tally(games, *setup, simulation.device)
        self.sums = self.latest = torch.zeros((len(COUNTS), games, 2), dtype=torch.float64, device=simulation.device)
        self._seconds = self.tally.memory.new_full((1,), ticks * PHYS_DT)
        unknown = NEED_NETS * (not self.tally.has_nets) + NEED_EVENTS * isinstance(simulation, RocketSimulation)
        self.known = [name for name, ratio in STATISTICS.items() if ratio.total not in unknown]

    def add(self, flat: FlatState) -> None:
        """The games after a step, and before any reset."""
        self.latest = self.tally.counts(flat, self._seconds)
        self.sums += self.latest


class SeriesStatistics:
    """A watcher of a series."""

    def begin(self, matches: Matches, teams: torch.Tensor) -> None:
        self.play, self._teams = PlaySums(matches.simulation, len(teams), matches.ticks), teams

    def see(self, step: Step) -> None:
        self.play.add(step.state.flat)

    def by_side(self) -> list[dict[str, float | None]]:
        """The first player's, and then its opponent's."""
        sums, games = self.play.sums.cpu(), torch.arange(len(self._teams))
        return [statistics_of(sums[:, games, self._teams ^ side], self.play.known) for side in (0, 1)]


def statistics_of(sums: torch.Tensor, known: Collection[str]) -> dict[str, float | None]:
    """From one side's (COUNTS, games), each with its standard error over the games. None is for what has no value."""
    by_name, result = dict(zip(COUNTS, sums.numpy(), strict=True)), dict[str, float | None]()
    for name, ratio in STATISTICS.items():
        counts, over = ratio.scale * by_name[ratio.total], by_name[ratio.over]
        result[name] = result[f"{name}_error"] = None
        if name in known and over.any():
            result[name] = value = float(counts.sum() / over.sum())
            if np.count_nonzero(over) > 1:  # by the delta method
                result[f"{name}_error"] = float(
                    (counts - value * over).std(ddof=1) / over.mean() / math.sqrt(len(over))
                )
    return result


def counts_in(recording: Recording) -> dict[str, list[int] | None]:
    """Blue's and orange's, over all its matches."""
    dtype = torch.float64 if runtime.start(device := any_device()).precision == 64 else torch.float32
    settings, sums = recording.settings, torch.zeros(len(COUNTS), 2, device=device)
    setup = settings["n_blue"], len(settings["car_bodies"]), recording.arena, str(settings.get("game_mode", "soccar"))
    for frames in recording.matches.values():
        tally, played = Tally(1, *setup, device), _played(frames)
        for first in range(0, len(played["time"]), FRAMES_AT_ONCE):
            piece = rows(played, slice(first, first + FRAMES_AT_ONCE))
            sums += tally.counts(_as_flat(piece, dtype, device), torch.from_numpy(piece["seconds"]).to(device)).sum(1)
    return {
        name: sums[COUNTS.index(name)].int().tolist() if tally.has_nets or name not in NEED_NETS else None
        for name in IN_RECORDINGS
    }


def _played(frames: Frames) -> Frames:
    """Without the time from a goal to the next kickoff. The game's own clock does not show where episodes begin."""
    every = np.arange(len(frames["time"]))
    last_goal, last_cut = (np.maximum.accumulate(np.where(frames[name], every, -1)) for name in ("goal", "cut"))
    seconds = np.diff(frames["time"], prepend=frames["time"][0]).astype(np.float32)
    frames = frames | {"seconds": seconds, "episode_ticks": every - last_cut}
    return rows(frames, (last_goal < last_cut) | (last_goal == every) | (last_goal < 0))


def _as_flat(frames: Frames, dtype: torch.dtype, device: str) -> FlatState:
    count, n_cars = frames["car_boost"].shape
    flat = FlatState.empty((count,), n_cars, False, dtype, torch.device(device))
    flat.ints.zero_()
    flat.reals.zero_()
    for name in ("ball_position", "ball_velocity", "episode_ticks"):
        NAMES[name].write(flat, torch.from_numpy(frames[name]))
    events = Event.TOUCH * frames["event_touch"] + Event.DEMOLITION * frames["event_demolition"]
    hidden(Car, "events").write(flat, torch.from_numpy(events))
    hidden(Match, "goal").write(flat, torch.from_numpy(frames["goal"]))
    return flat
