"""`Observer`: a choice of observation, for one simulation."""

import functools
from collections.abc import Callable
from dataclasses import astuple, dataclass, fields
from typing import Any

import torch

from carl_taichi.env.layout import RLGYM_CAR_SIZE, RLGYM_SHARED_SIZE, observation_layout
from carl_taichi.env.observe import Writer, observe, write_zeros
from carl_taichi.env.observe_modes import observe_mode
from carl_taichi.env.observe_rlgym import DefaultObs, Scales, observe_as_rlgym
from carl_taichi.env.observe_rlgym1 import DefaultObsV1, observe_as_rlgym1
from carl_taichi.env.specs import AgentSpec
from carl_taichi.env.terms.step import Memory
from carl_taichi.env.terms.term import KernelObservation, plain_errors, read_globals_anew
from carl_taichi.fields.bodies import Car
from carl_taichi.fields.match import Match
from carl_taichi.fields.store import InFields, Scene, Store
from carl_taichi.game.kernels import lane_bound, matches_of_lane
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import Kernel, kernel, stock_kernel
from carl_taichi.runtime.lanes import LINE, padded, spread_lanes
from carl_taichi.runtime.launch import Fixed
from carl_taichi.runtime.records import Record
from carl_taichi.runtime.tracing import Floats, Ints, Reals, Static, assign, bind, func, run_of, traced
from carl_taichi.simulation import Simulation
from carl_taichi.state.tensors import as_tensor
from carl_taichi.state.view import State
from carl_taichi.util.checks import function_name, whole_number

EXACT_IN_FLOAT32 = 1 << 24
MAX_PADDING = 8  # so that the largest batch's observations can be indexed in 32 bits


@dataclass
class Switches(Record):
    """The first of an observer's numbers. Its `Scales` follow."""

    normalize: bool
    invert_orange: bool
    previous_controls: bool
    team_slots: int = 0
    has_offsets: bool = False


@dataclass(frozen=True)
class Builder(Static):
    """What a compile depends on: "carl", "rlgym", "rlgym1", or a user's term."""

    kind: str | KernelObservation

    @property
    def memory(self) -> int:
        """How many numbers it keeps for each car."""
        return self.kind.memory if isinstance(self.kind, KernelObservation) else 0

    @traced
    def write(self, ego: Car, out: Writer, numbers: Floats, kept: Floats, index: int) -> None:
        switches = Switches.at(numbers, 0)
        if self.kind == "carl":
            observe(ego, out, switches.previous_controls != 0)
            observe_mode(ego, out)
        elif self.kind == "rlgym":
            observe_as_rlgym(ego, out, ti.cast(switches.team_slots, int), Scales.at(numbers, len(fields(Switches))))
        elif self.kind == "rlgym1":
            observe_as_rlgym1(ego, out, switches.has_offsets != 0, Scales.at(numbers, len(fields(Switches))))
        elif isinstance(self.kind, KernelObservation):
            out.plain(*self.kind.evaluate(Match(ego), ego.index, None, Memory(kept, index, 1, self.memory)))


@func
def _recall(kept: Floats, index: int, ticks: int, count: int) -> None:
    """A match may be observed again without a step, so it begins each time with the memory of the step before.

    A match's column has the clock at its last observation, the `count` numbers after that one, and those before it.
    """
    clock = ti.cast(ticks % EXACT_IN_FLOAT32, ti.f32)
    for row in range(1, count + 1):
        if ticks == 0:
            kept[count + row, index] = 0.0
        elif kept[0, index] != clock:
            kept[count + row, index] = kept[row, index]
        kept[row, index] = kept[count + row, index]
    kept[0, index] = clock


@func
def observe_match(
    builder: Builder, match: Match, index: int, numbers: Floats, kept: Floats, observations: Floats
) -> None:
    switches = Switches.at(numbers, 0)
    if ti.static(builder.memory > 0):
        _recall(kept, index, match.episode_ticks, builder.memory * match.n_cars)
    for car in range(match.n_cars):
        ego = Car(match, car)
        mirrored = switches.invert_orange != 0 and ego.is_orange()
        out = Writer(observations, index * match.n_cars + car, switches.normalize != 0, mirrored)
        if match.is_present(car):
            builder.write(ego, out, numbers, kept, index)
        else:
            write_zeros(out, observations.shape[1])


@traced
def _copy_run(source: Floats, target: Floats, first: int, length: int) -> None:
    values = [bind(value) for value in run_of(source, first, length)]
    for place, value in zip(run_of(target, first, length), values, strict=True):
        assign(place, value)


@func
def _copy_rows(source: Floats, target: Floats, first_row: int, rows: int) -> None:
    first, length = first_row * source.shape[1], rows * source.shape[1]
    for line in range(length // LINE):
        _copy_run(source, target, first + line * LINE, LINE)
    for place in range(length & -LINE, length):
        _copy_run(source, target, first + place, 1)


def _kernel_of(builder: Builder) -> Kernel:
    def observe_batch(
        store: Store,
        ints: Ints,
        reals: Reals,
        lanes: int,
        numbers: Floats,
        kept: Floats,
        observations: Floats,
        copies: Floats,
        makes_copies: int,
        only_reset: int,
    ) -> None:
        """A match's rows are copied while they are in the cache."""
        spread_lanes(store.lane_per_match)
        for lane in range(lane_bound(store, lanes)):
            first, last = matches_of_lane(Scene(ints, reals), lane)
            for index in range(first, last):
                match = Match(InFields(store, ints, reals, index, lane))
                if only_reset == 0 or match.episode_steps == 0:
                    observe_match(builder, match, index, numbers, kept, observations)
                    if makes_copies:
                        _copy_rows(observations, copies, index * match.n_cars, match.n_cars)

    return stock_kernel(observe_batch, builder.kind) if isinstance(builder.kind, str) else kernel(observe_batch)


_built_in_kernel_of = functools.cache(_kernel_of)


class Observer:
    """Calling it gives the present state's observations, (n_sim, n_cars, ...). `function` is the user's torch one."""

    def __init__(self, agent: AgentSpec, simulation: Simulation) -> None:
        read_globals_anew()  # every environment and player begins with its observer
        self._simulation, observation = simulation, agent.observation
        switches = Switches(agent.normalize, agent.invert_orange, agent.previous_controls)
        self.function: Callable[[State], torch.Tensor] | None = None
        scales = [0.0] * len(fields(Scales))
        if isinstance(observation, KernelObservation):
            self._kernel, self.size = _kernel_of(Builder(observation)), observation.size(simulation.bridge.dtype)
        elif callable(observation):
            self.function, self.size = observation, 1
        elif isinstance(observation, DefaultObs):
            if (padding := observation.zero_padding) is not None:
                largest = max(simulation.n_blue, simulation.n_orange)
                switches.team_slots = whole_number("zero_padding", padding, largest, MAX_PADDING)
            self._kernel, scales = _built_in_kernel_of(Builder("rlgym")), observation.scales()
            self.size = RLGYM_SHARED_SIZE + RLGYM_CAR_SIZE * (2 * switches.team_slots or simulation.n_cars)
        elif isinstance(observation, DefaultObsV1):
            self._kernel, scales = _built_in_kernel_of(Builder("rlgym1")), observation.scales()
            switches.has_offsets, self.size = observation.has_offsets, observation.size(simulation.n_cars)
        else:
            self._kernel = _built_in_kernel_of(Builder("carl"))
            self.size = observation_layout(simulation.n_cars, agent.previous_controls, simulation.game_mode).size
        self._numbers = Fixed(
            torch.tensor([*astuple(switches), *scales], dtype=torch.float32, device=simulation.device)
        )
        count = simulation.n_cars * Builder(observation).memory
        self._kept = Fixed(self._numbers.array.new_zeros(2 * count + 1, padded(simulation.n_sim) if count else 1))
        self.memory = self._kept.array.T[: simulation.n_sim] if count else None  # by match

    def __call__(self) -> torch.Tensor:
        simulation = self._simulation
        if self.function is not None:
            return self.by_function(simulation.fields.to_torch())
        self.write(rows := self._numbers.array.new_empty(simulation.n_sim * simulation.n_cars, self.size))
        return rows.view(simulation.n_sim, simulation.n_cars, self.size)

    def write(self, rows: Any, copies: Any = None, *, only_reset: bool = False) -> None:
        """With `only_reset`, it leaves the rows of matches that have taken a step."""
        bridge, arrays = self._simulation.bridge, (self._numbers, self._kept, rows, rows if copies is None else copies)
        with plain_errors():
            bridge.launch_reader(self._kernel, bridge.batch.lanes, *arrays, int(copies is not None), int(only_reset))

    def forget(self, mask: torch.Tensor) -> None:
        """For an observer that may not see these matches' episodes begin."""
        if self.memory is not None:
            self.memory.masked_fill_(mask[:, None], 0)

    def by_function(self, state: State) -> torch.Tensor:
        """A checked copy of what the user's torch function gives."""
        assert self.function is not None
        name = f"the result of observation function {function_name(self.function)!r}"
        result, n_sim, n_cars = as_tensor(name, self.function(state)), self._simulation.n_sim, self._simulation.n_cars
        if result.ndim < 3 or result.shape[:2] != (n_sim, n_cars):
            raise ValueError(f"{name} must have shape ({n_sim}, {n_cars}, ...), got {tuple(result.shape)}")
        return result.to(self._simulation.device, torch.float32, copy=True)
