"""An environment's kernel rewards and ends, for one match inside its step."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from carl_taichi.config.constants import MAX_CARS
from carl_taichi.core.backend import ti
from carl_taichi.core.linalg import vec
from carl_taichi.core.tracing import Floats, Static, Vec, bind, cast, func, item, traced
from carl_taichi.env.terms.step import Memory
from carl_taichi.env.terms.term import KernelEnd, Term
from carl_taichi.env.terms.weighted import Sum
from carl_taichi.episodes.outputs import Outputs
from carl_taichi.fields.match import Match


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
    def memory(self) -> int:
        """How many numbers are kept for each car: its return, and its terms' own."""
        return 1 + sum(term.memory for term in self.all_terms)


class Terms(Static):
    """As it is traced, it hands each term the next weight, the next row of the outputs and the next of the memory.

    Values by car are vectors, with a zero for each car that is absent.
    """

    def __init__(
        self,
        match: Match,
        before: Match,
        index: int,
        kept: Floats,
        weights: Floats,
        first_weight: int,
        outputs: Outputs,
    ) -> None:
        self.match, self.before, self.index, self.outputs = match, before, index, outputs
        self._kept, self._weights = kept, weights
        self._next_weight, self._next_label = itertools.count(first_weight), itertools.count()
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
        total = vec(*[0] * MAX_CARS)
        for part in parts:
            values = bind(_by_car(self, part, played) if isinstance(part, Term) else self.weighted_sum(part, played))
            _report(self, next(self._next_label), values)
            total = bind(total + self.weight() * values)
        return bind(_shared(self.match, total, self.weight(), self.weight()))

    @traced
    def ends(self, conditions: Sequence[KernelEnd]) -> bool:
        return sum((cast(_for_any_car(self, each), int) for each in conditions), cast(0, int)) != 0


@func
def _by_car(terms: Terms, term: Term, played: bool) -> Vec:
    values, memory = ti.Vector([0.0] * MAX_CARS), terms.memory_of(term)
    for nth in range(terms.match.n_present if played else 0):
        car = terms.match.present_car(nth).index
        values[car] = term.value(terms.match, car, terms.before, memory)
    return values


@func
def _for_any_car(terms: Terms, term: Term) -> bool:
    holds, memory = False, terms.memory_of(term)
    for nth in range(terms.match.n_present):
        if term.value(terms.match, terms.match.present_car(nth).index, terms.before, memory) != 0.0:
            holds = True
    return holds


@func
def _report(terms: Terms, label: int, values: Vec) -> None:
    for car in range(terms.match.n_cars):
        terms.outputs.report_term(terms.index * terms.match.n_cars + car, label, values[car])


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
