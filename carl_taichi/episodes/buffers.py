"""The memory that a kernel writes a step's result into."""

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

import torch

from carl_taichi.runtime.launch import Fixed

MOST_KEPT = 4


def _itself(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


class Buffer:
    """A kernel's `argument`, and the same as a `table`, whose first `width` columns are also cut into `rows`.

    On the CPU these are NumPy's, which `as_tensor` lends far more quickly than torch makes a view.
    """

    def __init__(self, array: torch.Tensor, width: int | None) -> None:
        self.argument = Fixed(array.view(torch.uint8) if array.dtype is torch.bool else array)
        whole: Any = array.numpy() if array.is_cpu else array
        self.as_tensor: Callable[[Any], torch.Tensor] = torch.from_numpy if array.is_cpu else _itself
        self.table = whole if width in (None, whole.shape[1]) else whole[:, :width]
        self.rows = () if width is None else tuple(self.table)
        self._lendable = (whole, self.table, *self.rows)

    def references(self) -> int:
        """A tensor's storage holds the array that it was made from, and a slice of an array holds the whole."""
        return sum(map(sys.getrefcount, self._lendable))


class Pool:
    """Buffers of one form. On the CPU each is used again once the last view of it is gone; on a GPU torch does that.

    malloc returns large blocks to the system, and faulting their pages in again takes longer than to fill them.
    """

    def __init__(self, shape: tuple[int, int], dtype: torch.dtype, device: torch.device, width: int | None) -> None:
        self._zeros, self._width = torch.zeros(shape, dtype=dtype, device=device), width
        self._kept = deque[tuple[Buffer, int]](maxlen=MOST_KEPT)
        self.reused = Buffer(self._zeros, width)

    def take(self) -> Buffer:
        for buffer, references_when_free in self._kept:
            if buffer.references() == references_when_free:
                return buffer
        buffer = Buffer(torch.empty_like(self._zeros), self._width)
        if self._zeros.is_cpu:
            self._kept.append((buffer, buffer.references()))
        return buffer
