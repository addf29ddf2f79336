"""An environment's kernel rewards and ends, for one match inside its step."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from carl_taichi.constants import MAX_CARS
from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.env.terms.step import Memory
from carl_taichi.env.terms.term import KernelEnd, Term
from carl_taichi.env.terms.weighted import Sum
from carl_taichi.episodes.outputs import Outputs
from carl_taichi.fields.match import Match
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import vec
from carl_taichi.runtime.tracing import Floats, Static, Vec, bind, cast, func, item, traced


def terms_in(parts: Sequence[Term | Sum]) -> Iterator[Term]:
    for part in parts:
        yield from [part] if isinstance(part, Term) else terms_in(part)


class CompiledTerms(NamedTuple):
    rewards: tuple[Sum, ...]  # with none, the reward is the goal
    terminations: tuple[KernelEnd, ...]
    truncations: tuple[KernelEnd, ...]

    @property
    def all_terms(self) -> Iterator[Term]:
        return terms_in([part for group in self for part in group])

    @property
    def is_built_in(self) -> bool:
        """Whether it has none of the user's code. Its `repr` then tells it from every other."""
        return all(term in STOCK_REWARDS.values() for term in self.all_terms)

    @property
    def memory(self) -> int:
        """How many numbers are kept for each car: its return, and its terms' own."""
        return 1 + sum(term.memory for term in self.all_terms)


class Terms(Static):
    """As it is traced, it hands each term the next weight, the next row of the outputs and the next of the memory.

    Values by car are vectors, with a zero for each car that is absent.
    """

    def __init__(
        self, match: Match, before: Match, index: int, kept: Floats, weights: Floats, outputs: Outputs
    ) -> None:
        self.match, self.before, self.index, self.outputs = match, before, index, outputs
        self._kept, self._weights = kept, weights
        self._next_weight, self._next_label = itertools.count(), itertools.count()
        self._memory_used = 1  # the returns come first

    @traced
    def memory_of(self, term: Term) -> Memory:
        self._memory_used += term.memory
        return Memory(self._kept, self.index, (self._memory_used - term.memory) * self.match.n_cars, term.memory)

    @traced
    def weight(self) -> float:
        return bind(cast(item(self._weights, next(self._next_weight)), float))

    @traced
    def total(self, rewards: Sequence[Sum], played: bool) -> Vec:
        scale = self.weight()
        return scale * sum((self.weighted_sum(each, played) for each in rewards), vec(*[0] * MAX_CARS))

    @traced
    def weighted_sum(self, parts: Sum, played: bool) -> Vec:
        addends = _Addends(self)
        for part in parts:
            source = (part, self.memory_of(part)) if isinstance(part, Term) else self.weighted_sum(part, played)
            addends.parts.append((source, next(self._next_label), self.weight()))
        return bind(_shared(self.match, _sum_by_car(addends, played), self.weight(), self.weight()))

    @traced
    def ends(self, conditions: Sequence[KernelEnd]) -> bool:
        return sum((cast(_for_any_car(self, each), int) for each in conditions), cast(0, int)) != 0


class _Addends(Static):
    """The parts of one sum: each a term with its memory, or an inner sum's values by car."""

    def __init__(self, terms: Terms) -> None:
        self.terms, self.parts = terms, list[tuple[Any, int, float]]()  # each with its label and its weight

    @traced
    def add_up(self, car: int, *, is_playing: bool) -> float:
        """All are worked out before any is reported, so that they share their loads."""
        terms, total = self.terms, cast(0.0, float)
        values = [self._value(source, car) if is_playing else 0.0 for source, _, _ in self.parts]
        for value, (_, label, weight) in zip(values, self.parts, strict=True):
            terms.outputs.report_term(terms.index * terms.match.n_cars + car, label, value)
            total = bind(total + weight * value)
        return total

    def _value(self, source: Any, car: int) -> float:
        if not isinstance(source, tuple):
            return bind(item(source, car))
        term, memory = source
        return term.value(self.terms.match, car, self.terms.before, memory)


@func
def _sum_by_car(addends: _Addends, played: bool) -> Vec:
    match, totals = addends.terms.match, ti.Vector([0.0] * MAX_CARS)
    for car in range(match.n_cars):
        if played and match.is_present(car):
            totals[car] = addends.add_up(car, is_playing=True)
        else:
            addends.add_up(car, is_playing=False)
    return totals


@func
def _for_any_car(terms: Terms, term: Term) -> bool:
    holds, memory = False, terms.memory_of(term)
    for nth in range(terms.match.n_present):
        if term.value(terms.match, terms.match.present_car(nth).index, terms.before, memory) != 0.0:
            holds = True
    return holds


@func
def _shared(match: Match, rewards: Vec, team_spirit: float, opponent_scale: float) -> Vec:
    if team_spirit != 0.0 or opponent_scale != 0.0:
        blue, orange = 0.0, 0.0
        for index in range(match.n_cars):
            if index < match.n_blue:
                blue += rewards[index] / ti.max(1, match.blue_present)
            else:
                orange += rewards[index] / ti.max(1, match.n_present - match.blue_present)
        for nth in range(match.n_present):
            car = match.present_car(nth)
            own, other = (orange if car.is_orange() else blue), (blue if car.is_orange() else orange)
            rewards[car.index] = rewards[car.index] + team_spirit * (own - rewards[car.index]) - opponent_scale * other
    return rewards
