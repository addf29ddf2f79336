"""`Snapshot`: everything about some matches, in memory or in a file.

The file is a NumPy `.npz`, without pickle. `header` is UTF-8 JSON: the format's name and version, and the
options of the simulation, with its arena's name and digest. Each other member has a row a match: a stored column,
named `table.column`, or something that an environment keeps for an episode, named `episode.` and its name.

A change to the state's columns needs a new version, with an entry in `MIGRATIONS`.
"""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from carl_taichi.constants import MAX_TEAM_SIZE, NUM_BOOST_PADS
from carl_taichi.constants.mutators import RANGES
from carl_taichi.fields.bodies import ALL_WHEELS, NONE
from carl_taichi.fields.layout import state_tables
from carl_taichi.fields.modes import MODE, TILE_ROW
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.schema import Column
from carl_taichi.meshes.sources import GAME
from carl_taichi.state.bridge import Bridge
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import hidden
from carl_taichi.state.tensors import as_tensor
from carl_taichi.util.archive import read_arrays
from carl_taichi.util.checks import whole_number
from carl_taichi.util.files import as_path, replacing

FORMAT, VERSION = "carl_taichi snapshot", 3
MAX_UNPACKED_BYTES = 4 << 30  # twice the largest batch
EPISODE_PREFIX = "episode."
OPTIONS = ("n_blue", "n_orange", "car_body", "game_mode", "contacts", "physics")  # a simulation must share these
UNKNOWN_ARENA = (
    "It is from an earlier release, and does not name its arena: pass physics='rocketsim', and arena='soccar' "
    "or the path of the meshes that it was taken in"
)

Arrays = dict[str, NDArray[Any]]


def _from_version_1(arrays: Arrays) -> Arrays:
    added = {
        f"{table.name}.{column.name}": np.full(
            (len(arrays["match.goal"]), table.rows(0), *[column.size] * (column.size > 1)),
            column.initial,
            np.float32 if column.real else np.int32,
        )
        for table in (MODE, TILE_ROW)
        for column in table.columns
    }
    return arrays | {
        **added,
        "car.ticks_since_boost": np.zeros_like(arrays["car.on_ground"]),
        "match.last_toucher": np.full_like(arrays["match.goal"], NONE),
        "car.wheel_contacts": arrays["car.on_ground"] * ALL_WHEELS,
        "teams.blue_absent": np.zeros_like(arrays["match.goal"]),
        "teams.orange_absent": np.zeros_like(arrays["match.goal"]),
    }


def _from_version_2(arrays: Arrays) -> Arrays:
    """Only the game's physics reads these two."""
    zeros = np.zeros_like(arrays["car.on_ground"])
    return arrays | {"car.wheels_on_arena": zeros, "car.supersonic_grace_ticks": zeros}


MIGRATIONS = {1: _from_version_1, 2: _from_version_2}  # each gives the next version's members


class Snapshot:
    """Made by `Simulation.snapshot` or `Snapshot.load`. `snapshot[rows]` picks some of its matches."""

    def __init__(
        self, flat: FlatState, description: Mapping[str, Any], episode: Mapping[str, torch.Tensor] | None = None
    ) -> None:
        self._flat, self._description, self._episode = flat, dict(description), dict(episode or {})

    def __len__(self) -> int:
        return len(self._flat.ints)

    @property
    def names_its_arena(self) -> bool:
        """A file of version 1 or 2 does not."""
        return self._description["arena_digest"] is not None

    def __getitem__(self, rows: Any) -> "Snapshot":
        chosen = torch.arange(len(self), device=self._flat.ints.device)[rows].reshape(-1)
        return Snapshot(
            self._flat[chosen], self._description, {name: each[chosen] for name, each in self._episode.items()}
        )

    def put_into(self, bridge: Bridge, description: Mapping[str, Any], chosen: torch.Tensor) -> None:
        """What the environment keeps for an episode starts from zero, unless the snapshot has it too."""
        _check_fits(self._description, description)
        if len(self) not in (1, len(chosen)):
            raise ValueError(f"snapshot must hold one match, or the {len(chosen)} that are chosen, got {len(self)}")
        for name, kept in bridge.episode.items():
            if (saved := self._episode.get(name)) is not None and saved.shape[1:] != kept.shape[1:]:
                raise ValueError(f"snapshot is of an environment with other terms: its {name} has another size")
        flat = bridge.empty(len(chosen))
        flat.ints.copy_(self._flat.ints)
        flat.reals.copy_(self._flat.reals)
        if len(self):
            bridge.batch.make_room_for_ball(float(hidden(Rules, "ball_radius").stored(self._flat).max()))
        bridge.write(chosen, flat)
        for name, kept in bridge.episode.items():
            saved = self._episode.get(name)
            kept[chosen] = 0 if saved is None else saved.to(kept)

    def save(self, path: str | os.PathLike[str]) -> None:
        """The file appears whole or not at all."""
        header = json.dumps({"format": FORMAT, "version": VERSION, **self._description}).encode()
        arrays = {name: self._flat.column(column).cpu().numpy() for name, column in _columns(self._description)}
        arrays |= {EPISODE_PREFIX + name: each.cpu().numpy() for name, each in self._episode.items()}
        with replacing(as_path("path", path)) as file:
            np.savez_compressed(file, header=np.frombuffer(header, np.uint8), **arrays)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Snapshot":
        file = as_path("path", path)
        file.stat()  # a missing file is the usual FileNotFoundError
        try:
            return _read(read_arrays(file, MAX_UNPACKED_BYTES))
        except (KeyError, TypeError, RecursionError) as error:
            raise ValueError(f"{path} is not a carl_taichi snapshot: it lacks {error}") from None
        except ValueError as error:
            raise ValueError(f"{path} cannot be used as a snapshot: {error}") from None


def _check_fits(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    for option in OPTIONS:
        if saved[option] != wanted[option]:
            hint = f". {UNKNOWN_ARENA}" * (saved["arena_digest"] is None and option == "physics")
            raise ValueError(f"snapshot must have {option}={wanted[option]!r}, got {saved[option]!r}{hint}")
    if saved["arena_digest"] is None and wanted["arena"] == GAME:
        raise ValueError(f"snapshot cannot be restored into the game's arena. {UNKNOWN_ARENA}")
    if saved["arena_digest"] not in (None, wanted["arena_digest"]):
        ours, theirs = (f"{each['arena'] or 'custom'} ({each['arena_digest']:.8})" for each in (wanted, saved))
        raise ValueError(f"snapshot must be of the arena {ours}, got one of the arena {theirs}")


def _columns(description: Mapping[str, Any]) -> Iterator[tuple[str, Column[Any]]]:
    for table in state_tables(description["contacts"] == "persistent"):
        for column in table.columns:
            yield f"{table.name}.{column.name}", column


def _read(arrays: Arrays) -> Snapshot:
    header = json.loads(arrays["header"].tobytes())
    if header["format"] != FORMAT:
        raise ValueError(f"it is a {header['format']!r}")
    if header["version"] not in (*MIGRATIONS, VERSION):
        raise ValueError(f"it has version {header['version']!r}, and this carl_taichi reads up to {VERSION}")
    for version in range(int(header["version"]), VERSION):
        arrays = MIGRATIONS[version](arrays)
    if header["version"] < 3:
        header |= {"physics": "rocketsim", "arena": None, "arena_digest": None}
    description = {option: header[option] for option in (*OPTIONS, "arena", "arena_digest")}
    if not isinstance(description["arena_digest"], str | None):
        raise ValueError("its arena_digest is no text")
    n_cars = sum(whole_number(team, header[team], 0, MAX_TEAM_SIZE) for team in ("n_blue", "n_orange"))

    positions = arrays["body.position"]
    if positions.shape[1:] != (n_cars + 1, 3):
        raise ValueError(f"body.position has shape {positions.shape}")
    dtype = torch.float64 if positions.dtype == np.float64 else torch.float32
    flat = FlatState.empty((len(positions),), n_cars, header["contacts"] == "persistent", dtype, torch.device("cpu"))
    # A kernel would use these as indices.
    bounds = {
        "car.held_pad": (NONE, NUM_BOOST_PADS - 1),
        "kept.other": (NONE, n_cars - 1),
        "teams.blue_absent": (0, header["n_blue"]),
        "teams.orange_absent": (0, header["n_orange"]),
        "rules.ball_radius": RANGES["ball_radius"],
    }
    for name, column in _columns(description):
        values, (low, high) = arrays[name], bounds.get(name, (-np.inf, np.inf))
        if values.shape != flat.column(column).shape or values.dtype.kind != ("f" if column.real else "i"):
            raise ValueError(f"{name} is {values.dtype} of shape {values.shape}")
        if name in bounds and not ((low <= values) & (values <= high)).all():
            raise ValueError(f"{name} is out of range")
        flat.column(column).copy_(as_tensor(name, values))
    episode = {name: values for name, values in arrays.items() if name.startswith(EPISODE_PREFIX)}
    for name, values in episode.items():
        if values.shape[:1] != (len(positions),):
            raise ValueError(f"{name} has shape {values.shape}")
    return Snapshot(
        flat, description, {name.removeprefix(EPISODE_PREFIX): as_tensor(name, each) for name, each in episode.items()}
    )
