"""On the CPU, a thread holds a block of matches in its local variables for the length of a step.

For all that LLVM knows, a store to a field may change any value in any field, and even the pointers to them.
So it loads each again after every store. Local variables it can tell apart, keep in registers, and vectorise.
"""

import copy
import functools
from typing import Any, Self

from carl_taichi.constants import MAX_CARS
from carl_taichi.fields import arena, bodies, match, rules
from carl_taichi.fields.group import Group, small
from carl_taichi.fields.match import Match, Teams
from carl_taichi.fields.schema import Column, Lifetime, Storage, Table
from carl_taichi.fields.store import BLOCK_MATCHES, InFields, Scene, Store
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Ints, Reals, Static, assign, bind, func, item, traced, unset_locals

# Pads and contacts are many and seldom touched, so they stay in their fields.
SHARED = (arena.HEADER, bodies.CAR_SHAPE, bodies.WHEEL_SHAPE)
CHANGING = (match.MATCH, bodies.BODY, bodies.CAR, bodies.CAR_CONTROLS, bodies.CAR_EVENTS, bodies.WHEEL)
FETCHED = (*CHANGING, rules.RULES, match.TEAMS)
HELD = (*SHARED, *FETCHED, match.MATCH_WORK, bodies.BODY_WORK, bodies.CAR_WORK, bodies.WHEEL_WORK)
FIELD_ROW_MASK = (1 << 28) - 1  # for the same reason as `small`


class Locals(Storage):
    """The variables, which a lane declares once for all its blocks. A row's matches lie side by side."""

    def __init__(self, store: Store) -> None:
        self.block_size = 1 if store.lane_per_match else BLOCK_MATCHES
        self.tables = HELD if store.holds_locals else ()
        self._variables = {
            column: unset_locals(column.size, self.length(table), float if column.real else ti.i32)
            for table in self.tables
            for column in table.columns
        }
        if self.block_size > 1:
            _clear_wheels(self)

    @traced
    def length(self, table: Table) -> int:
        rows = int(table.rows(MAX_CARS))
        # An odd number of rows spreads the first ones, which are all that a 1v1 uses, over the cache's sets.
        return rows if table in SHARED or self.block_size == 1 else (rows | 1) * self.block_size

    @traced
    def clear(self, table: Table, row: int) -> None:
        for column in table.columns:
            self.assign(column, row, column.initial_values)

    @traced
    def held(self, tables: tuple[Table, ...]) -> list[Table]:
        return [table for table in tables if table in self.tables]

    def row(self, table: Table, index: int) -> Any:
        return index

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if self.length(column.table) == 1:
            return self._variables[column]
        return [item(variable, row) for variable in self._variables[column]]


@func
def _clear_wheels(variables: Locals) -> None:
    """SIMD computes on hanging wheels too, and what lay on the stack would often be a slow, denormal number."""
    for row in range(variables.length(bodies.WHEEL_WORK)):
        variables.clear(bodies.WHEEL_WORK, row)


class InBlock(InFields):
    """One match of a block, in the fields. `at` gives the others."""

    def __init__(self, store: Store, ints: Ints, reals: Reals, first: int, lane: int, size: int) -> None:
        self._place: Any = 0
        super().__init__(store, ints, reals, first, lane * size)

    def at(self, place: int) -> Self:
        other = copy.copy(self)
        other._place = place
        return other

    def row(self, table: Table, index: int) -> Any:
        first = super().row(table, index)
        if table.lifetime is Lifetime.STATE:
            return (first & FIELD_ROW_MASK) + self._place
        return first + self._place * Store.cpu_lane_rows(table) if table.lifetime is Lifetime.WORK else first


class InLocals(InBlock):
    """The same, with what `Locals` holds in the place of the fields."""

    lists_every_contact = False

    def __init__(self, variables: Locals, store: Store, ints: Ints, reals: Reals, first: int, lane: int) -> None:
        self._variables, self.in_simd = variables, variables.block_size > 1
        super().__init__(store, ints, reals, first, lane, variables.block_size)
        self.n_cars = small(self.n_cars)

    def row(self, table: Table, index: int) -> Any:
        if table not in self._variables.tables:
            return super().row(table, index)
        return index if table in SHARED else index * self._variables.block_size + self._place

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        held = column.table in self._variables.tables
        return self._variables.locate(column, row) if held else super().locate(column, row)


class Block(Group):
    """The matches from `first` on. Only those that are enlisted are live, and are written back."""

    def __init__(self, variables: Locals, store: Store, ints: Ints, reals: Reals, first: int, lane: int) -> None:
        self._variables, self.size = variables, variables.block_size
        self._stored = InBlock(store, ints, reals, first, lane, self.size)
        self.storage: InLocals = InLocals(variables, store, ints, reals, first, lane)
        self.live = bind(0)  # a bit for each match
        self.teams = Teams()
        self.teams.n_cars, self.teams.n_blue = self.storage.n_cars, self.storage.n_blue
        self.teams.blue_absent, self.teams.orange_absent = bind(MAX_CARS), bind(MAX_CARS)

    @traced
    def member(self, place: int) -> InLocals:
        return self.storage.at(place)

    @traced
    def stored_match(self, place: int) -> Match:
        return Match(self._stored.at(place))

    @traced
    def enlist(self, place: int) -> None:
        """Makes a match live."""
        stored = self.stored_match(place)
        assign(self.live, self.live | 1 << place)
        assign(self.teams.blue_absent, ti.min(self.teams.blue_absent, stored.blue_absent))
        assign(self.teams.orange_absent, ti.min(self.teams.orange_absent, stored.orange_absent))

    @traced
    def fetch(self) -> None:
        for table in self._variables.held(FETCHED):
            self.for_rows(table, functools.partial(self._fetch_row, table))

    @traced
    def write_back(self) -> None:
        self.for_live_places(self._write_back_match)

    def _fetch_row(self, table: Table, place: int, row: int) -> None:
        _copy_row(self._stored.at(place), self.member(place), table, row)

    def _write_back_match(self, place: int) -> None:
        held, stored = self.member(place), self._stored.at(place)
        alone = Group(Match(held))
        for table in self._variables.held(CHANGING):
            alone.for_rows(table, functools.partial(_write_back_row, held, stored, table))


def _write_back_row(held: Storage, stored: Storage, table: Table, _place: int, row: int) -> None:
    _copy_row(held, stored, table, row)


def _copy_row(source: Storage, target: Storage, table: Table, index: int) -> None:
    source_row, target_row = bind(source.row(table, index)), bind(target.row(table, index))
    for column in table.columns:
        target.assign(column, target_row, source.locate(column, source_row))


class _SharedRows(Static):
    def __init__(self, variables: Locals, scene: Scene, table: Table) -> None:
        self.count = table.rows(scene.n_cars)
        self.fetch = traced(functools.partial(_copy_row, scene, variables, table))


@func
def fetch_scene(variables: Locals, scene: Scene) -> None:
    for table in ti.static(variables.held(SHARED)):
        rows = _SharedRows(variables, scene, table)
        for index in range(rows.count):
            rows.fetch(index)
