"""A kernel's array arguments, and the plain path, on which Taichi launches it on any system and device."""

import contextlib
import ctypes
import sys
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from carl_taichi.runtime import cuda, sharing
from carl_taichi.runtime.backend import impl, ti
from carl_taichi.runtime.runtime import on_device, running_device

Launch = Callable[[Sequence[Any]], None]


class Fixed:
    """An array that many launches take, so that its shape and address are read once. It must not be resized."""

    __slots__ = ("array", "shape", "words")

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.words = array, array.shape, array_words(array)


class _DeviceArray(ti.ScalarNdarray):  # type: ignore[misc]
    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():  # by then the modules' names are gone, and Taichi has stopped
            with on_device():  # the garbage collector may run on any thread
                super().__del__()


def device_array(values: NDArray[Any]) -> Fixed:
    """A copy on Taichi's device, of the same type. On the CPU that takes none of Taichi's kernels, so no compile."""
    with on_device():
        fixed = Fixed(_DeviceArray(ti.lang.util.to_taichi_type(values.dtype), values.shape))
        if running_device() == "cpu":
            ctypes.memmove(fixed.words[-1], values.tobytes(), values.nbytes)
        else:
            fixed.array.from_numpy(values)
    return fixed


def unwrapped(argument: Any) -> Any:
    return argument.array if type(argument) is Fixed else argument


def array_words(array: Any) -> tuple[int, ...]:
    """Its shape, and then its address."""
    if isinstance(array, ti.Ndarray):
        return *array.shape, impl.get_runtime().prog.get_ndarray_data_ptr_as_int(array.arr)
    assert array.is_contiguous()
    return *array.shape, array.data_ptr()


class PlainLauncher:
    """On the CPU it keeps Taichi's launch context, and sets only the arrays that changed. A GPU's launch spoils it."""

    def __init__(self, traced: Any) -> None:
        self._traced, self._program, self._on_cpu = traced, impl.get_runtime().prog, running_device() == "cpu"
        self._compiled = self._program.compile_kernel(self._program.config(), self._program.get_device_caps(), traced)
        self._idle: list[tuple[Any, list[Any]]] = []  # contexts that no thread is filling, each with what it holds
        sharing.pool_in_use.set()

    def __call__(self, arguments: Sequence[Any]) -> None:
        try:
            context, held = self._idle.pop()
        except IndexError:
            context, held = self._traced.make_launch_context(), [None] * len(arguments)
        for place, argument in enumerate(arguments):
            if isinstance(argument, float):
                context.set_arg_float((place,), argument)
            elif isinstance(argument, int):
                context.set_arg_int((place,), argument)
            elif isinstance(array := unwrapped(argument), ti.Ndarray) and not self._on_cpu:
                context.set_arg_ndarray((place,), array.arr)
            else:
                gradient = array.grad.data_ptr() if getattr(array, "requires_grad", False) else 0
                words = argument.words if type(argument) is Fixed else array_words(array)
                if held[place] != (words, gradient):
                    size = 0 if self._on_cpu else array.nbytes  # only a GPU's launch reads it
                    context.set_arg_external_array_with_shape((place,), words[-1], size, words[:-1], gradient)
                    held[place] = words, gradient
        try:
            with contextlib.nullcontext() if self._on_cpu else on_device():
                self._program.launch_kernel(self._compiled, context)
        except RuntimeError as error:
            if "CUDA" not in str(error):
                raise
            raise cuda.explained(error) from error
        if self._on_cpu:
            self._idle.append((context, held))
