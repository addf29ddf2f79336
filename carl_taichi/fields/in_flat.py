"""A match in its flat form (see `layout`), as a storage that a kernel can read by name."""

from typing import Any

from carl_taichi.fields.arena import Header
from carl_taichi.fields.layout import flat_size, flat_start, state_tables
from carl_taichi.fields.match import Pad
from carl_taichi.fields.schema import Column, Lifetime, Storage, Table, column_of
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Floats, Ints, Reals, assign, bind, cast, func, item, traced


class Teams(Storage):
    """A scene of which only the teams' sizes are known, and perhaps the pads' positions and the goal's."""

    def __init__(
        self, n_cars: int, n_blue: int, pads: Reals = None, goal: Reals = None, variant: str = "soccar"
    ) -> None:
        self.variant = variant
        self.n_cars, self.n_blue, self._pads, self._goal = bind(n_cars), bind(n_blue), pads, goal

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column is column_of(Header, "goal_centre"):
            return [item(self._goal, axis) for axis in range(column.size)]
        assert column is column_of(Pad, "position")
        return [item(self._pads, row, axis) for axis in range(column.size)]


class InFlat(Storage):
    """Row `match` of two arrays. `scene` has the teams' sizes, and any scene tables that will be read."""

    def __init__(self, scene: Storage, ints: Ints, reals: Reals, match: int) -> None:
        self._scene, self._arrays, self._match = scene, {False: ints, True: reals}, match
        self.n_cars, self.n_blue, self.variant = scene.n_cars, scene.n_blue, scene.variant

    def row(self, table: Table, index: int) -> Any:
        return index

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE:
            return self._scene.locate(column, row)
        return self._items(column, row, 0)

    def _items(self, column: Column[Any], row: Any, skipped: Any) -> list[Any]:
        table, real = column.table, column.real
        first = bind(skipped + flat_start(table, self.n_cars, real=real) + row * table.width(real=real) + column.offset)
        return [self._item(real, first + part) for part in range(column.size)]

    def _item(self, real: bool, place: Any) -> Any:
        return item(self._arrays[real], self._match, place)


class Remembered(InFlat):
    """An earlier state of a match, in one array's column from `first` on. Only what is read gets stored."""

    def __init__(self, present: Storage, kept: Floats, match: int, first: int) -> None:
        super().__init__(present, kept, kept, match)
        self._firsts = {False: first, True: first + flat_size(state_tables(False), self.n_cars, real=False)}
        self.columns_read: dict[Table, list[Column[Any]]] = {}

    @staticmethod
    def size(n_cars: int) -> int:
        return sum(flat_size(state_tables(False), n_cars, real=real) for real in (False, True))

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE:
            return super().locate(column, row)
        if column not in (read := self.columns_read.setdefault(column.table, [])):
            read.append(column)
        items = self._items(column, row, self._firsts[column.real])
        return [cast(each, float) if column.real else ti.bit_cast(each, ti.i32) for each in items]

    def _item(self, real: bool, place: Any) -> Any:
        return item(self._arrays[real], place, self._match)

    @traced
    def rows_of(self, table: Table) -> int:
        return table.rows(self.n_cars)

    @traced
    def store_row(self, table: Table, index: int) -> None:
        row = bind(self._scene.row(table, index))
        pairs = [
            (place, bind(cast(value, ti.f32) if column.real else ti.bit_cast(value, ti.f32)))
            for column in self.columns_read[table]
            for place, value in zip(
                self._items(column, index, self._firsts[column.real]), self._scene.locate(column, row), strict=True
            )
        ]
        for place, value in pairs:
            assign(place, value)


@func
def remember(earlier: Remembered) -> None:
    """It must be traced after all that reads `earlier`."""
    for table in ti.static(list(earlier.columns_read)):
        for index in range(earlier.rows_of(table)):
            earlier.store_row(table, index)
