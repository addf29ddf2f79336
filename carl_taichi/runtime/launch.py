"""The plain path: Taichi generates a kernel's code and launches it, on any system and device."""

from collections.abc import Callable, Sequence
from typing import Any

from carl_taichi.runtime import cuda, sharing
from carl_taichi.runtime.backend import impl, ti

Launch = Callable[[Sequence[Any]], None]


class Fixed:
    """An array that many launches take, so that its shape and address are read once. It must not be resized."""

    __slots__ = ("array", "shape", "words")

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.words = array, array.shape, array_words(array)


def unwrapped(argument: Any) -> Any:
    return argument.array if type(argument) is Fixed else argument


def array_words(array: Any) -> tuple[int, ...]:
    """Its shape, and then its address."""
    if isinstance(array, ti.Ndarray):
        return *array.shape, impl.get_runtime().prog.get_ndarray_data_ptr_as_int(array.arr)
    assert array.is_contiguous()
    return *array.shape, array.data_ptr()


class CpuLauncher:
    """Keeps Taichi's launch context and sets only the arguments that have changed, since each costs microseconds."""

    def __init__(self, traced: Any, compiled: Any, types: Sequence[Any]) -> None:
        self._traced, self._compiled, self._launch = traced, compiled, impl.get_runtime().prog.launch_kernel
        self._gradients = [getattr(kind, "needs_grad", None) for kind in types]  # None for a number
        self._idle: list[tuple[Any, list[Any]]] = []  # contexts that no thread is filling, each with what it holds
        sharing.pool_in_use.set()

    def __call__(self, arguments: Sequence[Any]) -> None:
        try:
            context, held = self._idle.pop()
        except IndexError:
            context, held = self._traced.make_launch_context(), [None] * len(arguments)
        for place, (argument, with_gradient) in enumerate(zip(arguments, self._gradients, strict=True)):
            if with_gradient is None:
                if isinstance(argument, float):  # -0.0 would pass for 0.0
                    context.set_arg_float((place,), argument)
                elif argument != held[place]:
                    context.set_arg_int((place,), argument)
                held[place] = argument
                continue
            words = argument.words if type(argument) is Fixed else array_words(argument)
            if with_gradient or words != held[place]:
                gradient = unwrapped(argument).grad.data_ptr() if with_gradient else 0
                context.set_arg_external_array_with_shape(
                    (place,), words[-1], 0, words[:-1], gradient
                )  # no copy, no size
                held[place] = words
        self._launch(self._compiled, context)
        self._idle.append((context, held))


def launch_on_gpu(traced: Any, compiled: Any, arguments: Sequence[Any]) -> None:
    """A launch there changes its context, so each has a new one."""
    context = traced.make_launch_context()
    for place, argument in enumerate(map(unwrapped, arguments)):
        if isinstance(argument, int):
            context.set_arg_int((place,), argument)
        elif isinstance(argument, float):
            context.set_arg_float((place,), argument)
        elif isinstance(argument, ti.Ndarray):
            context.set_arg_ndarray((place,), argument.arr)
        else:
            assert argument.is_contiguous()
            gradient = argument.grad.data_ptr() if argument.requires_grad else 0
            context.set_arg_external_array_with_shape(
                (place,), argument.data_ptr(), argument.nbytes, argument.shape, gradient
            )
    try:
        impl.get_runtime().prog.launch_kernel(compiled, context)
    except RuntimeError as error:
        if "CUDA" not in str(error):
            raise
        raise cuda.explained(error) from error
