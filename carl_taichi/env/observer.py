"""`Observer`: a choice of observation, for one simulation."""

import functools
from collections.abc import Callable
from dataclasses import astuple, dataclass, fields

import torch

from carl_taichi.env.layout import RLGYM_CAR_SIZE, RLGYM_SHARED_SIZE, observation_layout
from carl_taichi.env.observe import Writer, observe, write_zeros
from carl_taichi.env.observe_modes import observe_mode
from carl_taichi.env.observe_rlgym import DefaultObs, Scales, observe_as_rlgym
from carl_taichi.env.terms.step import Memory
from carl_taichi.env.terms.term import KernelObservation, Term
from carl_taichi.fields.bodies import Car
from carl_taichi.fields.match import Match
from carl_taichi.fields.store import InFields, Scene, Store
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import Kernel, kernel
from carl_taichi.runtime.records import Record
from carl_taichi.runtime.tracing import Floats, Ints, Reals, Static, func, traced
from carl_taichi.simulation import Simulation
from carl_taichi.state.tensors import as_tensor
from carl_taichi.state.view import State
from carl_taichi.util.checks import function_name, one_of, switch, whole_number

MAX_PADDING = 8  # so that the largest batch's observations can be indexed in 32 bits
Observation = str | DefaultObs | Callable[[State], torch.Tensor]


@dataclass
class Switches(Record):
    """The first of an observer's numbers. Its `Scales` follow."""

    normalize: bool
    invert_orange: bool
    previous_controls: bool
    team_slots: int


NUMBER_COUNT = len(fields(Switches)) + len(fields(Scales))


@dataclass(frozen=True)
class Builder(Static):
    """What a compile depends on: "carl", "rlgym", a user's term, or None for a torch function."""

    kind: str | KernelObservation | None

    @traced
    def write(self, ego: Car, out: Writer, numbers: Floats) -> None:
        switches = Switches.at(numbers, 0)
        if self.kind == "carl":
            observe(ego, out, switches.previous_controls != 0)
            observe_mode(ego, out)
        elif self.kind == "rlgym":
            observe_as_rlgym(ego, out, ti.cast(switches.team_slots, int), Scales.at(numbers, len(fields(Switches))))
        elif isinstance(self.kind, KernelObservation):
            out.plain(*self.kind.evaluate(Match(ego), ego.index, None, Memory(None, 0, 0, 0)))


@func
def observe_match(builder: Builder, match: Match, index: int, numbers: Floats, observations: Floats) -> None:
    switches = Switches.at(numbers, 0)
    for car in range(match.n_cars):
        ego = Car(match, car)
        mirrored = switches.invert_orange != 0 and ego.is_orange()
        out = Writer(observations, index * match.n_cars + car, switches.normalize != 0, mirrored)
        if match.is_present(car):
            builder.write(ego, out, numbers)
        else:
            write_zeros(out, observations.shape[1])


@functools.cache
def _observing(builder: Builder) -> Kernel:
    @kernel
    def observe_batch(store: Store, ints: Ints, reals: Reals, numbers: Floats, observations: Floats) -> None:
        for index in range(Scene(ints, reals).n_sim):
            observe_match(builder, Match(InFields(store, ints, reals, index)), index, numbers, observations)

    return observe_batch


class Observer:
    """The options are an environment's. Calling it gives the present state's observations, (n_sim, n_cars, ...)."""

    def __init__(
        self,
        simulation: Simulation,
        observation: Observation = "carl",
        *,
        normalize: bool = True,
        invert_orange: bool = True,
        previous_controls: bool = False,
        zero_padding: int | None = 3,
    ) -> None:
        self._simulation, teams = simulation, (simulation.n_blue, simulation.n_orange)
        flags = {"normalize": normalize, "invert_orange": invert_orange, "previous_controls": previous_controls}
        switches = Switches(**{name: switch(name, flag) for name, flag in flags.items()}, team_slots=0)
        self.function: Callable[[State], torch.Tensor] | None = None
        rlgym = observation if isinstance(observation, DefaultObs) else DefaultObs(zero_padding)
        if isinstance(observation, KernelObservation):
            self.builder, self.size = Builder(observation), observation.size(simulation.bridge.dtype)
        elif isinstance(observation, Term):
            raise TypeError(f"observation must be a kernel_observation, got {observation!r}")
        elif callable(observation):
            self.builder, self.size, self.function = Builder(None), 1, observation
        elif observation is not rlgym and one_of("observation", observation, ("carl", "rlgym")) == "carl":
            layout = observation_layout(sum(teams), switches.previous_controls, simulation.game_mode)
            self.builder, self.size = Builder("carl"), layout.size
        elif previous_controls:
            raise ValueError("previous_controls=True needs observation='carl', got 'rlgym'")
        else:
            if rlgym.zero_padding is not None:
                switches.team_slots = whole_number("zero_padding", rlgym.zero_padding, max(teams), MAX_PADDING)
            self.builder = Builder("rlgym")
            self.size = RLGYM_SHARED_SIZE + RLGYM_CAR_SIZE * (2 * switches.team_slots or sum(teams))
        self.numbers = torch.tensor(
            [*astuple(switches), *rlgym.scales()], dtype=torch.float32, device=simulation.device
        )

    def __call__(self) -> torch.Tensor:
        simulation = self._simulation
        if self.function is not None:
            return self.by_function(simulation.fields.to_torch())
        rows = self.numbers.new_empty(simulation.n_sim * simulation.n_cars, self.size)
        simulation.bridge.launch_reader(_observing(self.builder), self.numbers, rows)
        return rows.view(simulation.n_sim, simulation.n_cars, self.size)

    def by_function(self, state: State) -> torch.Tensor:
        """A checked copy of what the user's torch function gives."""
        assert self.function is not None
        name = f"the result of observation function {function_name(self.function)!r}"
        result, n_sim, n_cars = as_tensor(name, self.function(state)), self._simulation.n_sim, self._simulation.n_cars
        if result.ndim < 3 or result.shape[:2] != (n_sim, n_cars):
            raise ValueError(f"{name} must have shape ({n_sim}, {n_cars}, ...), got {tuple(result.shape)}")
        return result.to(self._simulation.device, torch.float32, copy=True)
