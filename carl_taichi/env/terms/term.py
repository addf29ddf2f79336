"""Kernel terms: users' functions of a `Step`, which are compiled into an environment's step."""

import contextlib
import functools
import inspect
import re
import sys
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, overload

import torch

from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.env.terms.context import RewardContext
from carl_taichi.env.terms.step import Memory, Step
from carl_taichi.fields.in_flat import InFlat, Teams
from carl_taichi.fields.match import Match
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Floats, Ints, Reals, Static, assign, bind, cast, func, item, numbers_in, traced
from carl_taichi.state.tensors import on_default_stream
from carl_taichi.state.view import State
from carl_taichi.util.checks import function_name, whole_number

MAX_MEMORY = 256  # numbers a car
MAX_OBSERVATION_SIZE = 1024  # so that the largest batch's observations can be indexed in 32 bits
TermFunction = Callable[[Any], Any]


class TermError(ValueError):
    """A mistake in a user's term."""


class Term(Static):
    KIND: ClassVar[str]
    HAS_PREVIOUS: ClassVar[bool] = True
    __name__: str

    def __init__(self, function: TermFunction, memory: int = 0) -> None:
        if not isinstance(function, types.FunctionType) or function.__name__ == "<lambda>":
            raise TypeError(f"{self.KIND} takes a function made with def, got {function_name(function)}")
        self.__name__, self.__doc__, self._code = function.__name__, function.__doc__, function.__code__
        self.__module__, self.function = function.__module__, function
        self.memory = whole_number("memory", memory, 0, MAX_MEMORY)
        if len(inspect.signature(function).parameters) != 1:
            raise self._error("it must take one argument, the step")
        try:
            inspect.getsource(function)
        except OSError:
            raise self._error("Taichi needs its source, so it must be in a file or a notebook") from None
        unannotated = types.FunctionType(self._code, function.__globals__, closure=function.__closure__)
        self._func = func(unannotated)

    def __repr__(self) -> str:
        return f"<{self.KIND} {self.__name__}>"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> Any:
        """By name where that finds it, as a function is pickled."""
        if getattr(sys.modules.get(self.__module__), self.__name__, None) is self:
            return self.__name__
        return type(self), (self.function, self.memory)

    @traced
    def evaluate(self, match: Match, car: int, before: Match | None, memory: Memory) -> list[Any]:
        """Inlines the function. Gives the numbers that it returns."""
        try:
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # of calls to plain Python
                result = self._func(Step(match, car, before if self.HAS_PREVIOUS else None, memory))
        except Exception as error:
            lines = re.findall(rf'File "{re.escape(self._code.co_filename)}", line (\d+)', str(error))
            raise self._error(_cause(error), int(lines[-1]) if lines else None) from None
        try:
            numbers = [bind(cast(number, float)) for number in numbers_in(result)]
        except TypeError as error:
            raise self._error(f"its result {error}") from None
        self._check_size(len(numbers))
        return numbers

    @traced
    def value(self, match: Match, car: int, before: Match, memory: Memory) -> float:
        return self.evaluate(match, car, before, memory)[0]

    def _inside_another(self, step: Step) -> Any:
        if self.memory:
            raise TypeError(f"{self.__name__!r} keeps a memory, so another term cannot call it")
        return self._func(step)

    def _check_size(self, size: int) -> None:
        if size != 1:
            raise self._error(f"it must return one number, got {size}")

    def _error(self, cause: str, line: int | None = None) -> TermError:
        place = f"{self._code.co_filename}, line {line or self._code.co_firstlineno}"
        return TermError(f"{self.KIND} {self.__name__!r} ({place}): {cause}")

    def _on_states(self, state: State, before: State, size: int, memory: torch.Tensor | None = None) -> torch.Tensor:
        """(..., n_cars, size), outside an environment's step."""
        flat, device = state.flat, state.flat.reals.device
        arrays = [
            part.detach().flatten(0, -2).contiguous()
            for each in (flat, before.flat)
            for part in (each.ints, each.reals)
        ]
        values = torch.zeros((len(arrays[0]), flat.n_cars, size), dtype=torch.float32, device=device)
        if memory is None:
            memory = values.new_zeros(flat.n_cars * self.memory + 1, len(values)).T
        with plain_errors(), on_default_stream(device):
            _evaluate_flat(
                _in_mode(self, GAME_MODES[state.game_mode].variant),
                state.n_blue,
                state.boost_pad_positions,
                state.goal_centre,
                *arrays,
                memory.T,
                values,
            )
        return values.view(*flat.ints.shape[:-1], flat.n_cars, size)


class KernelReward(Term):
    KIND = "kernel_reward"

    def __call__(self, context: RewardContext | Step) -> Any:
        """As a torch reward function, it runs once for a context, however often it is called."""
        if isinstance(context, Step):
            return self._inside_another(context)
        if self not in context.terms.values:
            memory = context.terms.memory(self) if self.memory else None
            context.terms.values[self] = self.between(context.previous, context.current, memory)
        return context.terms.values[self].clone()

    def between(self, previous: State, current: State, memory: torch.Tensor | None = None) -> torch.Tensor:
        """By car, for a step from one state to the other."""
        return self._on_states(current, previous, 1, memory)[..., 0]


class KernelEnd(Term):
    KIND = "kernel_end"

    def __call__(self, state: State | Step) -> Any:
        """By car, with the state as its own `previous`."""
        if isinstance(state, Step):
            return self._inside_another(state)
        return self._on_states(state, state, 1)[..., 0] != 0


class KernelObservation(Term):
    KIND, HAS_PREVIOUS = "kernel_observation", False
    _size = 0
    _measured: "_InMode | None" = None  # the trace that gave the size

    def __call__(self, state: State | Step) -> Any:
        if isinstance(state, Step):
            return self._inside_another(state)
        return self._on_states(state, state, self.size(state.flat.reals.dtype))

    def size(self, dtype: torch.dtype) -> int:
        """Found by tracing it."""
        if (program := _in_mode(self, "soccar")) is not self._measured:
            ints, reals, floats = (torch.zeros(1, 1, dtype=each) for each in (torch.int32, dtype, torch.float32))
            with plain_errors():
                _evaluate_flat.trace(program, 0, reals, reals[0], *[ints, reals] * 2, floats, floats[None])
            self._measured = program
        return self._size

    def _check_size(self, size: int) -> None:
        if not 1 <= size <= MAX_OBSERVATION_SIZE:
            raise self._error(f"it must return between 1 and {MAX_OBSERVATION_SIZE:,} numbers, got {size:,}")
        self._size = size


@overload
def kernel_reward(function: TermFunction, *, memory: int = 0) -> KernelReward: ...
@overload
def kernel_reward(*, memory: int = 0) -> Callable[[TermFunction], KernelReward]: ...
def kernel_reward(function: TermFunction | None = None, *, memory: int = 0) -> Any:
    """Makes a reward of a function that takes one car's `step` and returns a number. docs/terms.md describes `step`.

    `memory` is how many numbers `step.memory` keeps for each car. They start each episode at zero.
    """
    return functools.partial(KernelReward, memory=memory) if function is None else KernelReward(function, memory)


@overload
def kernel_end(function: TermFunction, *, memory: int = 0) -> KernelEnd: ...
@overload
def kernel_end(*, memory: int = 0) -> Callable[[TermFunction], KernelEnd]: ...
def kernel_end(function: TermFunction | None = None, *, memory: int = 0) -> Any:
    """Likewise makes an end condition. A match ends when it is true for any car."""
    return functools.partial(KernelEnd, memory=memory) if function is None else KernelEnd(function, memory)


@overload
def kernel_observation(function: TermFunction, *, memory: int = 0) -> KernelObservation: ...
@overload
def kernel_observation(*, memory: int = 0) -> Callable[[TermFunction], KernelObservation]: ...
def kernel_observation(function: TermFunction | None = None, *, memory: int = 0) -> Any:
    """Likewise makes an observation, of a function that returns a list of numbers, vectors and further lists."""
    if function is None:
        return functools.partial(KernelObservation, memory=memory)
    return KernelObservation(function, memory)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Taichi raises an error of its own for each function that it was tracing."""
    while error is not None:
        yield error
        error = error.__context__ if isinstance(error, ti.TaichiCompilationError) else None


def _cause(error: Exception) -> str:
    *_, first = _causes(error)
    text = " ".join(line.strip() for line in str(first).splitlines() if not line.startswith('File "'))
    hint = ". A kernel term has Taichi's maths, but not torch's or NumPy's" * bool(
        re.search(r"Tensor|Expr|_Value|_Flag", text)
    )
    return text.rstrip(".") + hint


def raise_any_term_error(error: Exception) -> None:
    """Without what Taichi has wrapped it in."""
    *_, first = _causes(error)
    if isinstance(first, TermError):
        raise TermError(*first.args) from None


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise_any_term_error(error)
        raise


@traced
def _store(values: Floats, match: int, car: int, numbers: Sequence[Any]) -> None:
    for place, number in enumerate(numbers):
        assign(item(values, match, car, place), cast(number, ti.f32))


@dataclass(frozen=True, eq=False)
class _InMode(Static):
    term: Term
    variant: str


_in_mode = functools.cache(_InMode)  # Taichi keeps a compile for each object


def read_globals_anew() -> None:
    """For a new environment. Its own kernels are traced anew anyway, and this covers terms that torch code calls."""
    _in_mode.cache_clear()


@kernel
def _evaluate_flat(
    program: _InMode,
    n_blue: int,
    pads: Reals,
    goal: Reals,
    ints: Ints,
    reals: Reals,
    previous_ints: Ints,
    previous_reals: Reals,
    kept: Floats,
    values: Floats,
) -> None:
    for index in range(values.shape[0]):
        term, scene = program.term, Teams(values.shape[1], n_blue, pads, goal, program.variant)
        match = Match(InFlat(scene, ints, reals, index))
        before = Match(InFlat(scene, previous_ints, previous_reals, index))
        if match.episode_steps <= 1:
            for place in range(kept.shape[0]):
                kept[place, index] = 0.0
        for nth in range(match.n_present):
            car = match.present_car(nth).index
            _store(values, index, car, term.evaluate(match, car, before, Memory(kept, index, 0, term.memory)))
