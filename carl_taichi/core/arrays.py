"""Read-only tables for kernels, from NumPy."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.core.backend import impl, ti
from carl_taichi.core.runtime import running_device


def device_array(values: NDArray[Any]) -> Any:
    """A copy on Taichi's device, of the same type. On the CPU that takes none of Taichi's kernels, so no compile."""
    array = ti.ndarray(ti.lang.util.to_taichi_type(values.dtype), values.shape)
    if running_device() == "cpu":
        values = np.ascontiguousarray(values)
        address = impl.get_runtime().prog.get_ndarray_data_ptr_as_int(array.arr)
        ctypes.memmove(address, values.ctypes.data, values.nbytes)
    else:
        array.from_numpy(values)
    return array
