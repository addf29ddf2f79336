"""Takes frames from chosen matches of a running simulation."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from carl_taichi.articulated.batch import Batch
from carl_taichi.constants import PHYS_DT
from carl_taichi.env.runner import FinalState, Runner
from carl_taichi.env.terms.episode_terms import term_weights
from carl_taichi.episodes.runner import EpisodeRunner
from carl_taichi.fields.bodies import Car, Event
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.schema import column_of
from carl_taichi.replay.frames import (
    EVENTS,
    MODE_LAYOUTS,
    Frames,
    Scoreboard,
    blank_frames,
    frame_layout,
    joined,
    rows,
    state_layout,
)
from carl_taichi.replay.pose_capture import PoseCapture
from carl_taichi.replay.recording import MAX_MATCHES, Recording
from carl_taichi.simulation import Simulation
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import Name, Rows, hidden
from carl_taichi.state.tensors import as_tensor, match_indices

Notes = Mapping[str, torch.Tensor]

DEFAULT_MATCH_COUNT = 4
MOST_PACKED_STATES = 4096  # over all the matches; a state is ten times the size of its frame


def chosen_matches(name: str, matches: Any, count: int, device: torch.device) -> torch.Tensor:
    """None stands for the first few."""
    wanted = range(min(DEFAULT_MATCH_COUNT, count)) if matches is None else matches
    indices = match_indices(wanted, count, device, name)
    if not 1 <= len(indices) <= MAX_MATCHES:
        raise ValueError(f"{name} must name between 1 and {MAX_MATCHES:,} matches, got {len(indices):,}")
    return indices.long()


class Capture:
    """Call `before_step` before each step, and `stepped` after it but before any reset. Both only copy a few rows.

    A state that differs from the step before it becomes a cut. That covers every kind of reset, and `set_state`.
    """

    def __init__(self, simulation: Simulation, indices: torch.Tensor, frameskip: int, max_ticks: int | None) -> None:
        self._simulation, self._indices, n_cars = simulation, indices.int(), simulation.n_cars
        self.matches: list[int] = indices.tolist()
        self.stage, self.layout, self.rows_per_match = (
            simulation.arena,
            frame_layout(n_cars, game_mode=simulation.game_mode),
            n_cars,
        )
        # A key that is added here must suit JSON, and needs no new format version.
        self.settings: dict[str, Any] = {
            "n_blue": simulation.n_blue,
            "n_orange": simulation.n_orange,
            "car_bodies": list(simulation.car_bodies),
            "game_mode": simulation.game_mode,
            "contacts": simulation.contacts,
            "physics": simulation.physics,
            "frameskip": frameskip,
            "max_ticks": max_ticks,
        }
        self._states: list[FlatState] = []
        self._notes: dict[int, Notes] = {}  # of each step, by its place in `_states`
        self._note_shapes: dict[str, tuple[int, ...]] = {"reward": (n_cars,)}  # of a frame's
        self._last = blank_frames(len(indices), n_cars)  # a row for each match
        self._unpacked: list[Frames] = []  # the frames of all the matches, in order of time
        self._score = Scoreboard(len(indices))
        self.begin_again()

    def __len__(self) -> int:
        """How many states wait for `take`."""
        return len(self._states)

    def before_step(self) -> None:
        self._states.append(self._simulation.bridge.read(self._indices))

    def stepped(self, reward: Any, terms: Notes | None = None, notes: Notes | None = None) -> None:
        """The first two are by car. The first `terms` fix which are recorded, and one that is missing later is 0.

        `notes` are further arrays for the frames, with a row for each of `matches`.
        """
        notes = {"reward": self._chosen_rows(as_tensor("reward", reward))[0], **(notes or {})}
        if terms:
            names = self.settings.setdefault("reward_terms", list(terms))
            parts = [terms[name] if name in terms else torch.zeros_like(next(iter(terms.values()))) for name in names]
            by_term = self._chosen_rows(torch.stack(parts), len(parts))
            notes |= {"reward_terms": by_term.permute(1, 2, 0), **self._weights_of(names)}
        self._notes[len(self._states)] = notes
        self._note_shapes |= {name: each.shape[1:] for name, each in notes.items()}
        self._states.append(self._final_state())
        if len(self._states) * len(self.matches) > MOST_PACKED_STATES:
            self._unpacked.append(self._frames())

    def _weights_of(self, terms: list[str]) -> Notes:
        return {}

    def _chosen_rows(self, by_car: torch.Tensor, count: int = 1) -> torch.Tensor:
        """(count, matches, cars)."""
        by_match = by_car.detach().reshape(count, self._simulation.n_sim, -1)
        return by_match.index_select(1, self._indices.to(by_match.device)).to(self._indices.device, torch.float32)

    def _final_state(self) -> FlatState:
        return self._simulation.bridge.read(self._indices)

    def begin_again(self) -> None:
        """Makes the next look a cut, for when the frames before it were thrown away."""
        self._last_was_kept = np.zeros(len(self.matches), bool)

    def take(self) -> dict[int, Frames]:
        """Each match's frames since the last call."""
        pieces, self._unpacked = [*self._unpacked, self._frames()], []
        columns = np.concatenate([piece.pop("column") for piece in pieces])
        order, ends = np.argsort(columns, kind="stable"), np.bincount(columns, minlength=len(self.matches)).cumsum()
        # One array at a time, so that a large recording is never in memory twice.
        frames = {name: np.concatenate([piece.pop(name) for piece in pieces])[order] for name in list(pieces[0])}
        spans = map(slice, [0, *ends], ends)
        return {match: rows(frames, span) for match, span in zip(self.matches, spans, strict=True)}

    def _frames(self) -> Frames:
        """Of the states that wait. Each frame's `column` is its match's place in `matches`."""
        if not self._states:
            none = blank_frames(0, self.rows_per_match, game_mode=self._simulation.game_mode)
            return none | self._blank_notes(0) | {"column": np.zeros(0, np.intp)}
        stepped = np.isin(np.arange(len(self._states)), list(self._notes))[:, None]
        now = self._unpack()
        before = joined([rows(self._last, None), rows(now, slice(-1))])
        ticks = np.where(stepped, np.maximum(now["episode_ticks"] - before["episode_ticks"], 0), 0)
        played = ticks > 0  # not so in a step that only resets
        was_kept = np.vstack([self._last_was_kept, (played | ~stepped)[:-1]])
        now["cut"] = ~stepped & (_differ(now, before, self.rows_per_match) | ~was_kept)
        now["time"] = self._last["time"] + ticks.cumsum(axis=0) * PHYS_DT
        for name in ("goal", *(f"event_{event}" for event in EVENTS)):
            now[name][~played] = 0
        self._last, self._last_was_kept = rows(now, -1), (played | ~stepped)[-1]
        keep = played | now["cut"]
        now = now | self._score.running(now)
        return rows(now, keep) | {"column": keep.nonzero()[1]}

    def recording(self, matches: dict[int, Frames]) -> Recording:
        return Recording(self.settings, self.stage, matches)

    def _blank_notes(self, *leading: int) -> Frames:
        return {name: np.zeros((*leading, *shape), np.float32) for name, shape in self._note_shapes.items()}

    def _unpack(self) -> Frames:
        """Empties the lists into arrays of shape (states, matches, ...)."""
        states, notes, n_cars = self._states, self._notes, self.rows_per_match
        self._states, self._notes = [], {}
        ints, reals = torch.stack([each.ints for each in states]), torch.stack([each.reals for each in states])
        flat = dataclasses.replace(states[0], ints=ints.cpu(), reals=reals.cpu())
        state, events = self._simulation.bridge.named(flat), hidden(Car, "events").stored(flat).numpy()
        frames = {
            name: np.array(getattr(state, name).numpy(), dtype, order="C")
            for name, (dtype, _) in (state_layout(n_cars) | MODE_LAYOUTS.get(self._simulation.game_mode, {})).items()
        }
        frames |= {f"event_{name}": events & getattr(Event, name.upper()) != 0 for name in EVENTS}
        frames["ball_radius"] = Name(column_of(Rules, "ball_radius"), Rows.LAST).read(flat).float().numpy()
        frames["car_present"] = state.car_present.numpy()
        frames["overtime"] = hidden(Match, "overtime").read(flat).numpy()
        frames["goal"] = hidden(Match, "goal").read(flat).numpy().astype(np.int8)
        for name, blank in self._blank_notes(*events.shape[:2]).items():
            if places := [place for place, each in notes.items() if name in each]:
                blank[places] = torch.stack([notes[place][name] for place in places]).cpu().numpy()
            frames[name] = blank
        frames["time"], frames["cut"] = np.zeros(events.shape[:2]), np.zeros(events.shape[:2], bool)
        return frames


class EnvCapture(Capture):
    """An environment resets a match within its step, so its runner must keep the state from before that."""

    def __init__(self, runner: Runner, indices: torch.Tensor) -> None:
        super().__init__(runner.simulation, indices, runner.agent.frameskip, runner.episode.max_ticks)
        self._runner, self._final = runner, FinalState(runner, self._indices)

    def _weights_of(self, terms: list[str]) -> Notes:
        weights = dict(zip(self._runner.latest.term_names, term_weights(self._runner.episode), strict=True))
        in_force = torch.tensor([weights.get(name) or 0.0 for name in terms], dtype=torch.float32)
        return {"reward_weights": in_force.expand(len(self.matches), self.rows_per_match, -1)}

    def _final_state(self) -> FlatState:
        return self._final.flat.clone()


AnyCapture = Capture | PoseCapture


def capture_of(runner: EpisodeRunner, name: str, matches: Any) -> AnyCapture:
    """`name` is what the user knows `matches` as."""
    indices = chosen_matches(name, matches, runner.count, runner.device)
    if isinstance(runner, Batch):
        return PoseCapture(runner, indices)
    assert isinstance(runner, Runner)
    return EnvCapture(runner, indices)


def _differ(now: Frames, before: Frames, n_cars: int) -> Any:
    """Bytes are compared, so that a NaN equals itself."""
    shape = (*now["time"].shape, -1)
    return np.any(
        [
            (now[name].reshape(shape).view(np.uint8) != before[name].reshape(shape).view(np.uint8)).any(axis=-1)
            for name in state_layout(n_cars)
        ],
        axis=0,
    )
