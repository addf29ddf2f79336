"""The Taichi field that holds the worlds, and a kernel's views of it.

Taichi compiles a kernel anew for each field. So fields come in a few fixed sizes, a batch takes a range of one, and
batches of one model share their kernel whatever their size.
"""

from typing import Any

from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.lanes import Ranges
from carl_taichi.runtime.linalg import vec
from carl_taichi.runtime.runtime import Runtime, making_fields
from carl_taichi.runtime.tracing import Static, Vec, assign, bind, components, item, traced

SMALLEST_STORE_VALUES = 1 << 21
STORE_GROWTH = 4
MAX_BATCH_VALUES = 1 << 28  # 1 GiB


class Store(Static):
    def __init__(self, size: int) -> None:
        self.ranges, self.field = Ranges(size), ti.field(float)
        builder = ti.FieldsBuilder()
        builder.dense(ti.i, size).place(self.field)
        self._tree = builder.finalize()


_stores: dict[Runtime, list[Store]] = {}  # kept for the life of the process, since their kernels are


def take_range(runtime: Runtime, length: int) -> tuple[Store, int]:
    stores = _stores.setdefault(runtime, [])
    for store in stores:
        if (first := store.ranges.take(length)) is not None:
            return store, first
    size = SMALLEST_STORE_VALUES
    while size < 2 * length:
        size *= STORE_GROWTH
    with making_fields():
        stores.append(Store(size))
    return take_range(runtime, length)


class Strip(Static):
    """Values of a store that lie `stride` apart, as rows of `width`."""

    def __init__(self, store: Store, first: Any, stride: Any, width: int = 1) -> None:
        self._store, self._first, self._stride, self._width = store, bind(first), stride, width

    def __getitem__(self, place: Any) -> Any:
        return item(self._store.field, self._first + place * self._stride)

    def __setitem__(self, place: Any, value: Any) -> None:
        assign(self[place], value)

    @traced
    def after(self, rows: Any, width: int = 1) -> "Strip":
        return Strip(self._store, self._first + rows * self._width * self._stride, self._stride, width)

    @traced
    def read(self, row: Any) -> Vec:
        values = self.after(row)
        return vec(*(values[place] for place in range(self._width)))

    @traced
    def write(self, row: Any, vector: Vec) -> None:
        values = self.after(row)
        for place, part in enumerate(components(vector)):
            values[place] = part
