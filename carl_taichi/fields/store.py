"""The Taichi fields, and how batches share them.

Taichi compiles a kernel anew for each set of fields. So the fields come in a few fixed sizes, and a
batch takes a range of rows in one: any batch that fits runs the same compiled kernels, whatever its teams.
"""

from dataclasses import dataclass
from typing import Any

from carl_taichi.constants import MAX_CARS
from carl_taichi.fields.arena import Header
from carl_taichi.fields.contacts import pairs_of_cars
from carl_taichi.fields.layout import WORK_TABLES, scene_start, state_tables
from carl_taichi.fields.schema import Column, Lifetime, Storage, Table
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.lanes import CPU_LANES_PER_THREAD, Ranges, gpu_holds_locals, padded
from carl_taichi.runtime.runtime import Runtime, making_fields
from carl_taichi.runtime.tracing import Ints, Reals, Static, bind, item

CARS_PER_UNIT = 2  # a unit is the storage of one 1v1 match
MAX_BATCH_UNITS = 1 << 20
SMALLEST_STORE_UNITS = 10_304  # room for two batches of 5,120
STORE_GROWTH = 4
BLOCK_MATCHES = 16  # that a CPU thread steps together: a cache line of each column


class Store(Static):
    """One field for each column, struct-of-arrays.

    A lane is one thread's worth of matches, and owns one set of the work tables. On a GPU each match has its
    own lane. On the CPU there are a few, with a set for each match of a block, laid out contiguously.
    """

    def __init__(self, runtime: Runtime, units: int, persistent: bool, variant: str = "soccar") -> None:
        self.runtime, self.units, self.persistent, self.variant = runtime, units, persistent, variant
        self.lane_per_match = runtime.device != "cpu"
        self.holds_locals = not self.lane_per_match or gpu_holds_locals()
        self.fields: dict[Column[Any], Any] = {}
        self.row_counts: dict[Table, int] = {}
        self.ranges = Ranges(units)
        builder = ti.FieldsBuilder()
        for table in state_tables(persistent):
            self._place(builder, table, padded(units * table.rows(CARS_PER_UNIT)), by_column=True)
        for table in WORK_TABLES:
            if self.lane_per_match:
                self._place(builder, table, padded(units // 2 * table.rows(CARS_PER_UNIT)), by_column=True)
            else:
                lanes = CPU_LANES_PER_THREAD * runtime.threads * BLOCK_MATCHES
                self._place(builder, table, lanes * self.cpu_lane_rows(table), by_column=False)
        self._tree = builder.finalize()
        self.tree_id = self._tree.id
        self.identity = units, persistent, variant, self.lane_per_match, self.holds_locals

    @staticmethod
    def cpu_lane_rows(table: Table) -> int:
        return int(table.rows(MAX_CARS)) + 4  # the spare rows keep two threads off one cache line

    def _place(self, builder: Any, table: Table, rows: int, *, by_column: bool) -> None:
        self.row_counts[table] = rows
        together = None if by_column else builder.dense(ti.i, rows)
        for column in table.columns:
            dtype = float if column.real else ti.i32
            self.fields[column] = ti.field(dtype) if column.size == 1 else ti.Vector.field(column.size, dtype)
            for part in self.scalar_fields(column):
                (together or builder.dense(ti.i, rows)).place(part)

    def scalar_fields(self, column: Column[Any]) -> list[Any]:
        whole = self.fields[column]
        return [whole] if column.size == 1 else [whole.get_scalar_field(axis) for axis in range(column.size)]

    def row_bytes(self, table: Table) -> int:
        return table.width(real=True) * self.runtime.precision // 8 + table.width(real=False) * 4

    @property
    def nbytes(self) -> int:
        return sum(rows * self.row_bytes(table) for table, rows in self.row_counts.items())


@dataclass(frozen=True)
class Share:
    """A batch's rows: row r of match m is at `first_unit * table.rows(2) + r * stride + m` in its fields."""

    store: Store
    first_unit: int
    stride: int


_stores: dict[Runtime, list[Store]] = {}  # kept for the life of the process, since their kernels are


def take_share(runtime: Runtime, n_sim: int, n_cars: int, persistent: bool, variant: str = "soccar") -> Share:
    stride = padded(n_sim)
    length = stride * pairs_of_cars(n_cars)
    stores = _stores.setdefault(runtime, [])
    for store in stores:
        if (store.persistent, store.variant) == (persistent, variant) and (
            first := store.ranges.take(length)
        ) is not None:
            return Share(store, first, stride)
    units = SMALLEST_STORE_UNITS
    while units < 2 * length:
        units *= STORE_GROWTH
    with making_fields():
        stores.append(Store(runtime, units, persistent, variant))
    return take_share(runtime, n_sim, n_cars, persistent, variant)


class Scene(Storage):
    """The scene's two arrays, inside a kernel. It is the part of a storage that all matches share."""

    def __init__(self, scene_ints: Ints, scene_reals: Reals) -> None:
        self._scene = {False: scene_ints, True: scene_reals}
        header = Header(self)
        self.n_sim = bind(header.n_sim)
        self.n_cars, self.n_blue = bind(header.n_cars), bind(header.n_blue)

    def row(self, table: Table, index: int) -> Any:
        return index

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        first = scene_start(column.table, real=column.real) + column.offset
        # The mask changes no row. It shows LLVM that the sums cannot overflow, so that it folds them into addresses.
        width = column.table.width(real=column.real)
        base = (row & (1 << 30 - width.bit_length()) - 1) * width
        return [item(self._scene[column.real], base + (first + part)) for part in range(column.size)]


class InFields(Scene):
    """One match in the store's fields."""

    stores_in_place = True

    def __init__(self, store: Store, scene_ints: Ints, scene_reals: Reals, match: int, lane: int = 0) -> None:
        super().__init__(scene_ints, scene_reals)
        header = Header(self)
        self._store, self._match, self._lane = store, bind(match), bind(lane)
        self.persistent, self.variant = store.persistent, store.variant
        self._first_unit, self._stride = bind(header.first_unit), bind(header.stride)

    def row(self, table: Table, index: int) -> Any:
        if table.lifetime is Lifetime.SCENE:
            return index
        if table.lifetime is Lifetime.STATE:
            return self._first_unit * table.rows(CARS_PER_UNIT) + self._match + index * self._stride
        if self._store.lane_per_match:
            return self._lane + index * self._stride
        return self._lane * Store.cpu_lane_rows(table) + index

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE:
            return super().locate(column, row)
        return [item(part, row) for part in self._store.scalar_fields(column)]
