"""Copies of a step's results, for the caller to keep.

On the CPU NumPy makes them. Its calls cost a fraction of torch's, and it wakes no threads: torch's would spin
afterwards, on the cores that the next step needs.
"""

import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

SMALLEST_RECYCLED_BYTES = 1 << 17
MOST_FREE_BLOCKS = 4


class Copier:
    """Of one buffer. The memory of a large copy is used again once the last view of it is gone.

    malloc returns large blocks to the system, and faulting their pages in again takes several times as long as
    the copy. On a GPU torch recycles memory itself.
    """

    def __init__(self, source: torch.Tensor) -> None:
        self._source, self._array = source, source.numpy() if source.is_cpu else None
        self._free = deque[NDArray[Any]](maxlen=MOST_FREE_BLOCKS)

    def _copy(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.nbytes < SMALLEST_RECYCLED_BYTES:
            return array.copy()
        block = self._free.pop() if self._free else np.empty(array.shape, array.dtype)
        lent = block.view()  # the tensor's storage keeps it alive
        weakref.finalize(lent, self._free.append, block)
        np.copyto(lent, array)
        return lent

    def whole(self) -> torch.Tensor:
        return self._source.clone() if self._array is None else torch.from_numpy(self._copy(self._array))

    def rows(self) -> Sequence[torch.Tensor]:
        if self._array is None:
            return self._source.clone().unbind()
        return [torch.from_numpy(row) for row in self._array.copy()]  # not recycled: a row would not keep `lent`
