"""Copies a match's state between its storage and its flat form (see `layout`)."""

from collections.abc import Iterator
from typing import Any

from carl_taichi.fields.layout import flat_size, flat_start, state_tables
from carl_taichi.fields.schema import Column, Table, View
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Ints, Reals, Static, assign, bind, func, item, traced


class _FlatRow(Static):
    """One match's row of the two flat arrays, which come with their rows end to end."""

    def __init__(self, match: View, flat_ints: Ints, flat_reals: Reals, row: int) -> None:
        self.storage, self.arrays = match.storage, {False: flat_ints, True: flat_reals}
        tables = state_tables(match.storage.persistent)
        self._first = {real: bind(row * flat_size(tables, self.storage.n_cars, real=real)) for real in (False, True)}

    @traced
    def count(self, table: Table) -> int:
        return table.rows(self.storage.n_cars)

    def _places(self, table: Table, index: int) -> Iterator[tuple[Column[Any], Any, list[Any]]]:
        row = bind(self.storage.row(table, index))
        starts = {
            real: bind(
                self._first[real] + flat_start(table, self.storage.n_cars, real=real) + index * table.width(real=real)
            )
            for real in {column.real for column in table.columns}
        }
        for column in table.columns:
            array, start = self.arrays[column.real], starts[column.real]
            slots = range(column.offset, column.offset + column.size)
            yield column, row, [item(array, start + slot) for slot in slots]

    @traced
    def fill(self, table: Table, index: int) -> None:
        # All the loads come first, since after a store LLVM would load the fields' address again.
        pairs = [
            (place, bind(value))
            for column, row, places in self._places(table, index)
            for place, value in zip(places, self.storage.locate(column, row), strict=True)
        ]
        for place, value in pairs:
            assign(place, value)

    @traced
    def apply(self, table: Table, index: int) -> None:
        for column, row, places in self._places(table, index):
            self.storage.assign(column, row, places)


@func
def copy_out(match: View, flat_ints: Ints, flat_reals: Reals, row: int) -> None:
    flat = _FlatRow(match, flat_ints, flat_reals, row)
    for table in ti.static(list(state_tables(match.storage.persistent))):
        for index in range(flat.count(table)):
            flat.fill(table, index)


@func
def copy_in(match: View, flat_ints: Ints, flat_reals: Reals, row: int) -> None:
    flat = _FlatRow(match, flat_ints, flat_reals, row)
    for table in ti.static(list(state_tables(match.storage.persistent))):
        for index in range(flat.count(table)):
            flat.apply(table, index)
