"""Matches in their flat form, as torch tensors, with each column as a named view."""

from dataclasses import dataclass
from typing import Any

import torch

from carl_taichi.fields.layout import STATE_TABLES, flat_size, flat_start
from carl_taichi.fields.schema import Column


@dataclass(frozen=True)
class FlatState:
    """`ints` and `reals` have one row a match, and any axes before that."""

    ints: torch.Tensor
    reals: torch.Tensor
    n_cars: int

    @classmethod
    def zeros(cls, shape: tuple[int, ...], n_cars: int, dtype: torch.dtype, device: torch.device) -> "FlatState":
        ints = torch.zeros((*shape, flat_size(STATE_TABLES, n_cars, real=False)), dtype=torch.int32, device=device)
        reals = torch.zeros((*shape, flat_size(STATE_TABLES, n_cars, real=True)), dtype=dtype, device=device)
        return cls(ints, reals, n_cars)

    def column(self, column: Column[Any]) -> torch.Tensor:
        """A view of shape (..., rows), or (..., rows, size) for a vector."""
        table, flat = column.table, self.reals if column.real else self.ints
        rows, width = table.rows(self.n_cars), table.width(real=column.real)
        block = flat.narrow(-1, flat_start(table, self.n_cars, real=column.real), rows * width).unflatten(
            -1, (rows, width)
        )
        return block[..., column.offset] if column.size == 1 else block.narrow(-1, column.offset, column.size)

    def __getitem__(self, index: Any) -> "FlatState":
        return FlatState(self.ints[index], self.reals[index], self.n_cars)

    def clone(self) -> "FlatState":
        return FlatState(self.ints.clone(), self.reals.clone(), self.n_cars)
