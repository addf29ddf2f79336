"""The means of declaring state once, and of reading it by name in a kernel.

A `Table` has one row for each ball, car or contact. A `View` stands for one row while a kernel is traced,
and its attributes turn `car.velocity += push` into loads and stores. Where those go is up to a `Storage`:
the Taichi fields when the game runs, a tape when it is differentiated.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from carl_taichi.runtime.linalg import vec
from carl_taichi.runtime.tracing import Proxy, Static, Vec, assign, bind, cast, components, traced

Value = TypeVar("Value")


class Lifetime(Enum):
    STATE = auto()  # kept from tick to tick
    WORK = auto()  # rebuilt in every tick
    SCENE = auto()  # never changes, and is the same for all the matches of a batch


@dataclass(eq=False)
class Table:
    name: str
    lifetime: Lifetime
    rows: Callable[[Any], Any]  # that a match has, given its number of cars
    columns: list["Column[Any]"] = field(default_factory=list)
    _widths: list[int] = field(default_factory=lambda: [0, 0])

    def add(self, column: "Column[Any]") -> int:
        """Gives the column's offset among the table's reals, or among its integers."""
        self.columns.append(column)
        self._widths[column.real] += column.size
        return self._widths[column.real] - column.size

    def width(self, *, real: bool) -> int:
        return self._widths[real]


class Storage(Static):
    """Where one match lives."""

    n_sim: int
    n_cars: int
    n_blue: int
    persistent = False  # known while tracing, so the default model compiles none of the other
    variant = "soccar"  # likewise, so that each game mode compiles none of the others
    in_simd = False
    lists_every_contact = True  # as a tape and the viewer need; a step solves a ball on a lone plane apart
    stores_in_place = False  # unlike a tape, which must see each stage's loads and stores

    def row(self, table: Table, index: int) -> Any:
        raise NotImplementedError

    def locate(self, column: "Column[Any]", row: Any) -> list[Any]:
        """An expression for each component of the column's current value."""
        raise NotImplementedError

    def assign(self, column: "Column[Any]", row: Any, values: list[Any]) -> None:
        for place, value in zip(self.locate(column, row), values, strict=True):
            assign(place, value)

    def run_stage(self, stage: Any, view: "View") -> None:
        stage.in_own_block(view)


class Variable(Proxy):
    """A column's value in one row. Assigning to it stores, and needs no atomics: a match has one thread."""

    def __init__(self, storage: Storage, column: "Column[Any]", row: Any) -> None:
        self._storage, self._column, self._row = storage, column, row

    @cached_property
    def _parts(self) -> list[Any]:
        return self._storage.locate(self._column, self._row)

    def load(self) -> Any:
        return self._parts[0] if self._column.size == 1 else vec(*self._parts)

    def store(self, value: Any) -> None:
        if self._column.size > 1:
            values = components(value)
        else:
            values = [bind(cast(value, float if self._column.real else int))]
        self._storage.assign(self._column, self._row, values)

    # Copies, which Taichi refuses to assign to: a vector is stored whole.
    x = property(lambda self: self._parts[0] * 1)
    y = property(lambda self: self._parts[1] * 1)
    z = property(lambda self: self._parts[2] * 1)


class Column(Generic[Value]):
    """One named quantity of a table. `initial` is its value in a new match."""

    real: bool
    size = 1

    def __init__(self, table: Table, initial: Any = 0) -> None:
        self.table, self.initial = table, initial
        self.offset = table.add(self)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, view: "View", owner: type | None = None) -> Value:
        return Variable(view.storage, self, view.rows[self.table])

    def __set__(self, view: "View", value: Value) -> None:
        values = components(value) if self.size > 1 else [bind(value)]
        view.storage.assign(self, view.rows[self.table], values)

    @property
    def initial_values(self) -> list[Any]:
        values = self.initial if isinstance(self.initial, tuple) else (self.initial,) * self.size
        return [float(value) if self.real else int(value) for value in values]


class Integer(Column[int]):
    real = False


class Flag(Column[bool]):
    real = False


class Real(Column[float]):
    real = True


class Vector(Column[Vec]):
    real = True
    size = 3


class Vector2(Vector):
    size = 2


class Quaternion(Vector):
    size = 4


class View(Static):
    """Row `index` of one or more tables, in one match."""

    tables: ClassVar[tuple[Table, ...]]

    def __init__(self, within: "View | Storage", index: int = 0) -> None:
        self.storage: Storage = within.storage if isinstance(within, View) else within
        self.index: int = index if isinstance(index, int) else bind(index)
        self.rows = {table: bind(self.storage.row(table, self.index)) for table in self.tables}


def column_of(view: type[View], name: str) -> Column[Any]:
    """The declaration behind a view's attribute, for code outside kernels."""
    return next(column for table in view.tables for column in table.columns if column.name == name)


@traced
def restore_initial(view: View, table: Table) -> None:
    """Gives every column of one of the view's tables its initial value."""
    for column in table.columns:
        view.storage.assign(column, view.rows[table], column.initial_values)


@traced
def copy_row(source: View, target: View, table: Table) -> None:
    for column in table.columns:
        target.storage.assign(column, target.rows[table], source.storage.locate(column, source.rows[table]))
