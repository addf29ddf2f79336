"""Matches in their flat form, as torch tensors, with each column as a named view."""

import functools
from dataclasses import dataclass
from typing import Any

import torch

from carl_taichi.fields.layout import flat_size, flat_start, state_tables
from carl_taichi.fields.schema import Column, Table


@dataclass(frozen=True)
class FlatState:
    """`ints` and `reals` have one row a match, and any axes before that."""

    ints: torch.Tensor
    reals: torch.Tensor
    n_cars: int

    @classmethod
    def empty(
        cls, shape: tuple[int, ...], n_cars: int, persistent: bool, dtype: torch.dtype, device: torch.device
    ) -> "FlatState":
        int_count, real_count = _sizes(n_cars, persistent)
        ints = torch.empty((*shape, int_count), dtype=torch.int32, device=device)
        reals = torch.empty((*shape, real_count), dtype=dtype, device=device)
        return cls(ints, reals, n_cars)

    def table(self, table: Table, *, real: bool) -> torch.Tensor:
        """A view of a table's reals or integers, of shape (..., rows, width)."""
        rows, width, start = table.rows(self.n_cars), table.width(real=real), flat_start(table, self.n_cars, real=real)
        return (self.reals if real else self.ints).narrow(-1, start, rows * width).unflatten(-1, (rows, width))

    def column(self, column: Column[Any]) -> torch.Tensor:
        """A view of shape (..., rows), or (..., rows, size) for a vector."""
        block = self.table(column.table, real=column.real)
        return block[..., column.offset] if column.size == 1 else block.narrow(-1, column.offset, column.size)

    def __getitem__(self, index: Any) -> "FlatState":
        return FlatState(self.ints[index], self.reals[index], self.n_cars)

    def clone(self) -> "FlatState":
        return FlatState(self.ints.clone(), self.reals.clone(), self.n_cars)


@functools.cache
def _sizes(n_cars: int, persistent: bool) -> tuple[int, ...]:
    """Of a match's integers, and of its reals."""
    return tuple(flat_size(state_tables(persistent), n_cars, real=real) for real in (False, True))
