"""Hands arguments straight to a kernel's machine code."""

import ctypes
import functools
import itertools
import struct
from collections.abc import Sequence
from typing import Any

from carl_taichi.runtime.backend import impl, ti
from carl_taichi.runtime.launch import Fixed, array_words, unwrapped
from carl_taichi.runtime.symbols import object_address, pointer_at

_SCALAR_FORMATS = {int: "i", ti.i32: "i", ti.u32: "I", ti.i64: "q", ti.u64: "Q", ti.f32: "f", ti.f64: "d"}


class _Context(ctypes.Structure):
    """Taichi's `RuntimeContext`."""

    _fields_ = (
        ("arguments", ctypes.c_char_p),
        ("runtime", ctypes.c_void_p),
        ("thread", ctypes.c_int32),
        ("results", ctypes.c_void_p),
    )


class Launcher:
    """Takes arguments of these Taichi types, and with as many dimensions as the example's."""

    def __init__(self, engine: Any, types: Sequence[Any], example: Sequence[Any]) -> None:
        self.engine, self.address = engine, engine.get_function_address("launch")  # the engine owns the code
        # It holds the GIL, as Taichi does: the pool and the runtime's scratch serve one launch at a time.
        self._entry = ctypes.PYFUNCTYPE(None, ctypes.POINTER(_Context))(self.address)
        self._runtime = _runtime_address(impl.get_runtime().prog)
        self._pack = struct.Struct("".join(map(_format, types, example))).pack
        self._gradients = [getattr(kind, "needs_grad", None) for kind in types]  # None for a number

    def context(self, arguments: Sequence[Any]) -> _Context:
        values = []
        for argument, with_gradient in zip(arguments, self._gradients, strict=True):
            if with_gradient is None:
                values.append(argument)
                continue
            values += argument.words if type(argument) is Fixed else array_words(argument)
            if with_gradient:
                values.append(unwrapped(argument).grad.data_ptr())
        return _Context(self._pack(*values), self._runtime)

    def __call__(self, arguments: Sequence[Any]) -> None:
        self._entry(self.context(arguments))


class Chain:
    """One or more launches, which a single call makes in order, without the GIL. The caller keeps their arrays alive.

    Threads may run chains at once. So each kernel must be one block of a loop whose bound is a constant: any other
    uses the pool or the runtime's scratch.
    """

    def __init__(self, launches: Sequence[tuple[Launcher, Sequence[Any]]]) -> None:
        self._contexts = [launcher.context(arguments) for launcher, arguments in launches]
        pairs = zip((launcher.address for launcher, _ in launches), map(ctypes.addressof, self._contexts), strict=True)
        self._calls = (ctypes.c_void_p * (2 * len(launches) + 1))(*itertools.chain.from_iterable(pairs))
        self._run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(launches[0][0].engine.get_function_address("run_chain"))

    def __call__(self) -> None:
        self._run(self._calls)


def _format(kind: Any, example: Any) -> str:
    """For `struct`. An array is a C struct of its shape and its addresses."""
    if isinstance(kind, ti.types.ndarray):
        return f"0P{len(example.shape)}iP{'P' * kind.needs_grad}"
    return _SCALAR_FORMATS[impl.get_runtime().default_fp if kind is float else kind]


@functools.lru_cache(maxsize=1)
def _runtime_address(program: Any) -> int:
    """Of Taichi's `LLVMRuntime`. Python is never told it, but a launch leaves it in the launch's context."""

    def declare_nothing(kernel: Any) -> None:
        kernel.finalize_rets()
        kernel.finalize_params()

    empty = program.create_kernel(declare_nothing, "empty", ti._lib.core.AutodiffMode.NONE)
    launch = empty.make_launch_context()
    program.launch_kernel(program.compile_kernel(program.config(), program.get_device_caps(), empty), launch)
    context = pointer_at(object_address(launch) + ctypes.sizeof(ctypes.c_void_p))  # after the kernel's address
    return _Context.from_address(context).runtime
