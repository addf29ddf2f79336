"""On the CPU, a match is held in its thread's local variables for the length of a step.

For all that LLVM knows, a store to a field may change any value in any field, and even the pointers to them.
So it loads each again after every store. Local variables it can tell apart, and keep in registers.
"""

from typing import Any

from carl_taichi.config.constants import MAX_CARS
from carl_taichi.core.backend import ti
from carl_taichi.core.tracing import Ints, Reals, Static, bind, func, item, matrix, traced
from carl_taichi.fields import arena, bodies, match, rules
from carl_taichi.fields.schema import Column, Storage, Table
from carl_taichi.fields.store import InFields, Scene, Store

# Pads and contacts are many and seldom touched, so they stay in their fields.
SHARED = (arena.HEADER, bodies.CAR_SHAPE, bodies.WHEEL_SHAPE)
CHANGING = (match.MATCH, bodies.BODY, bodies.CAR, bodies.CAR_CONTROLS, bodies.CAR_EVENTS, bodies.WHEEL)
FETCHED = (match.TEAMS, *CHANGING, rules.RULES)
HELD = (*SHARED, *FETCHED, match.MATCH_WORK, bodies.BODY_WORK, bodies.CAR_WORK, bodies.WHEEL_WORK)


class Locals(Storage):
    """The variables, which a lane declares once for all its matches. A GPU has no room for them."""

    def __init__(self, store: Store) -> None:
        self.tables = () if store.lane_per_match else HELD
        self._variables = {
            column: [_variable(table.rows(MAX_CARS), column.real) for _ in range(column.size)]
            for table in self.tables
            for column in table.columns
        }

    def held(self, tables: tuple[Table, ...]) -> list[Table]:
        return [table for table in tables if table in self.tables]

    def row(self, table: Table, index: int) -> Any:
        return index

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.rows(MAX_CARS) == 1:
            return self._variables[column]
        return [item(variable, row) for variable in self._variables[column]]


def _variable(rows: int, real: bool) -> Any:
    zero = 0.0 if real else 0
    return bind(zero if rows == 1 else matrix([zero] * rows, float if real else ti.i32))


class InLocals(InFields):
    """One match, with what `Locals` holds in the place of the fields."""

    def __init__(self, variables: Locals, store: Store, ints: Ints, reals: Reals, match: int, lane: int) -> None:
        self._variables = variables
        super().__init__(store, ints, reals, match, lane)

    def row(self, table: Table, index: int) -> Any:
        return index if table in self._variables.tables else super().row(table, index)

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        held = column.table in self._variables.tables
        return self._variables.locate(column, row) if held else super().locate(column, row)


class _Copy(Static):
    """Every row of some tables."""

    def __init__(self, source: Storage, target: Storage, tables: list[Table]) -> None:
        self._source, self._target, self.tables = source, target, tables

    @traced
    def count(self, table: Table) -> int:
        return table.rows(self._source.n_cars)

    @traced
    def row(self, table: Table, index: int) -> None:
        rows = bind(self._source.row(table, index)), bind(self._target.row(table, index))
        for column in table.columns:
            self._target.assign(column, rows[1], self._source.locate(column, rows[0]))


class _CopyPresent(_Copy):
    """All but the absent cars' rows. `held` is in the variables, where `TEAMS` must arrive before those rows."""

    def __init__(self, source: Storage, target: Storage, tables: list[Table], held: match.Match) -> None:
        super().__init__(source, target, tables)
        self._match = held

    @traced
    def count(self, table: Table) -> int:
        return table.rows(self._match.n_present)

    @traced
    def row(self, table: Table, index: int) -> None:
        super().row(table, bind(self._match.present_row(table, index)))


@func
def _copy_tables(copy: _Copy) -> None:
    for table in ti.static(copy.tables):
        for index in range(copy.count(table)):
            copy.row(table, index)


@traced
def fetch_scene(variables: Locals, scene: Scene) -> None:
    _copy_tables(_Copy(scene, variables, variables.held(SHARED)))


@traced
def fetch(variables: Locals, stored: InFields, held: match.Match) -> None:
    _copy_tables(_CopyPresent(stored, variables, variables.held(FETCHED), held))


@traced
def write_back(variables: Locals, stored: InFields, held: match.Match) -> None:
    _copy_tables(_CopyPresent(variables, stored, variables.held(CHANGING), held))
