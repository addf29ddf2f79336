"""`Fields`: a simulation's Taichi storage, and the way from it to torch."""

from collections.abc import Mapping
from typing import Any

import torch

from carl_taichi.fields.match import Match
from carl_taichi.fields.store import CARS_PER_UNIT
from carl_taichi.game import kernels
from carl_taichi.game.batch import Batch
from carl_taichi.runtime.kernel import Kernel
from carl_taichi.runtime.rng import match_keys
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import NAMES, Rows, hidden
from carl_taichi.state.rules import write_rules
from carl_taichi.state.tensors import on_default_stream
from carl_taichi.state.view import State


class Bridge:
    """Launches a batch's kernels on torch tensors."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.device = torch.device("cuda", 0) if batch.runtime.device == "cuda" else torch.device("cpu")
        self.dtype = torch.float64 if batch.runtime.precision == 64 else torch.float32
        self.all_matches = torch.arange(batch.n_sim, dtype=torch.int32, device=self.device)
        self.changes = 0  # counts launches that alter the state, so that a copy of it can tell when it is stale
        self.episode: dict[str, torch.Tensor] = {}  # what an environment keeps by match, so that snapshots hold it too
        self._no_actions = torch.zeros((1, 1, 1), dtype=torch.int32, device=self.device)

    def launch(self, kernel: Kernel, *arguments: Any) -> None:
        self.launch_reader(kernel, *arguments)
        self.changes += 1

    def launch_reader(self, kernel: Kernel, *arguments: Any) -> None:
        """For a kernel that leaves the state as it is."""
        if self.batch.runtime.device == "cuda":
            with on_default_stream(self.device):
                self.batch.launch(kernel, *arguments)
        else:
            self.batch.launch(kernel, *arguments)

    def empty(self, *shape: int) -> FlatState:
        return FlatState.empty(shape, self.batch.n_cars, self.batch.setup.persistent, self.dtype, self.device)

    def named(self, flat: FlatState, kind: type[State] = State) -> State:
        setup = self.batch.setup
        return kind(flat, setup.n_blue, setup.arena, setup.mode.name)

    def read(self, chosen: torch.Tensor) -> FlatState:
        flat = self.empty(len(chosen))
        if len(chosen):
            self.read_into(chosen, flat)
        return flat

    def read_into(self, chosen: torch.Tensor, flat: FlatState) -> None:
        self.launch_reader(kernels.read_state, chosen, flat.ints.view(-1), flat.reals.view(-1))

    def write(self, chosen: torch.Tensor, flat: FlatState) -> None:
        if len(chosen):
            self.launch(kernels.write_state, chosen, flat.ints.view(-1), flat.reals.detach().view(-1))

    def kick_off(self, chosen: torch.Tensor) -> None:
        if len(chosen):
            self.launch(kernels.restart, chosen)

    def step(self, actions: torch.Tensor, action_format: int, ticks: int, delay: int = 0) -> None:
        words = actions.contiguous() if actions.numel() else self._no_actions
        words = words if words.dtype == torch.int32 else words.view(torch.int32)
        self.launch(kernels.step, self.batch.lanes, words, action_format, ticks, delay)

    def keep_going(self, ticks: int) -> None:
        """Steps on the controls that the cars already have."""
        self.step(self._no_actions, 0, ticks, delay=ticks + 1)

    def find_ground(self) -> None:
        self.keep_going(ticks=0)

    def begin(self, seed: int, mutators: Mapping[str, Any]) -> None:
        """Clears whatever an earlier batch left in these rows."""
        flat = self.empty(self.batch.n_sim)
        flat.ints.zero_()
        flat.reals.zero_()
        write_rules(flat, mutators)
        self._write_keys(flat, self.all_matches, self._keys(seed))
        self.kick_off(self.all_matches)

    def reseed(self, chosen: torch.Tensor, seed: int) -> None:
        self.set_keys(chosen, self._keys(seed))

    def set_keys(self, chosen: torch.Tensor, keys: torch.Tensor) -> None:
        """Sets the chosen matches' random numbers. `keys` has one for each match of the batch."""
        self._write_keys(self.read(chosen), chosen, keys)

    def _keys(self, seed: int) -> torch.Tensor:
        return torch.from_numpy(match_keys(seed, self.batch.n_sim)).to(self.device)

    def _write_keys(self, flat: FlatState, chosen: torch.Tensor, keys: torch.Tensor) -> None:
        hidden(Match, "random_key").write(flat, keys[chosen])
        hidden(Match, "random_draws").stored(flat).zero_()
        self.write(chosen, flat)


class Fields:
    """The fields behind a simulation, for kernels of your own.

    `fields.ball_position`, `fields.car_boost` and so on are one-dimensional Taichi fields, which other simulations
    share. `fields.rows(name)` says where this one's values are. Timers are stored as whole ticks.
    """

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    def __getattr__(self, name: str) -> Any:
        if name not in NAMES:
            raise AttributeError(f"no field holds {name!r}")
        self._bridge.batch.check()
        return self._bridge.batch.share.store.fields[NAMES[name].column]

    def __dir__(self) -> list[str]:
        return [*NAMES, "nbytes", "reserved_nbytes", "rows", "to_torch"]

    def rows(self, name: str) -> tuple[int, int]:
        """`(first, stride)`: car or pad i of match m is at `first + i * stride + m`, and the ball at `first + m`."""
        if name not in NAMES:
            raise ValueError(f"name must be a stored part of the state, such as 'car_position', got {name!r}")
        batch, table = self._bridge.batch, NAMES[name].column.table
        skipped = table.rows(batch.n_cars) - 1 if NAMES[name].rows is Rows.LAST else 0
        return batch.share.first_unit * table.rows(CARS_PER_UNIT) + skipped * batch.share.stride, batch.share.stride

    def to_torch(self) -> State:
        return self._bridge.named(self._bridge.read(self._bridge.all_matches))

    @property
    def nbytes(self) -> int:
        """What this simulation's matches take, work space included."""
        return self._bridge.batch.nbytes

    @property
    def reserved_nbytes(self) -> int:
        """The size of the fields, which have room for at least one more simulation like this one."""
        return self._bridge.batch.share.store.nbytes
