"""Numbers that go to a kernel by name, in an array, so that changing them needs no compile."""

from dataclasses import dataclass, fields
from typing import Self

from carl_taichi.runtime.tracing import Reals, Static, bind, item, traced


@dataclass
class Record(Static):
    """Numbers by name on the host, and a row of an array inside a kernel."""

    @classmethod
    @traced
    def at(cls, table: Reals, first: int, row: int = 0) -> Self:
        start = bind(first + row * len(fields(cls)))
        return cls(*(item(table, start + column) for column in range(len(fields(cls)))))
