"""Read-only tables for kernels, from NumPy."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.launch import Fixed
from carl_taichi.runtime.runtime import running_device


def device_array(values: NDArray[Any]) -> Fixed:
    """A copy on Taichi's device, of the same type. On the CPU that takes none of Taichi's kernels, so no compile."""
    fixed = Fixed(ti.ndarray(ti.lang.util.to_taichi_type(values.dtype), values.shape))
    if running_device() == "cpu":
        values = np.ascontiguousarray(values)
        ctypes.memmove(fixed.words[-1], values.ctypes.data, values.nbytes)
    else:
        fixed.array.from_numpy(values)
    return fixed
