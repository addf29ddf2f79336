"""`ti.kernel`, compiled under our flags and launched without Taichi's Python-side checks."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from carl_taichi.core.backend import ASTTransformerContext, impl, ti
from carl_taichi.core.runtime import FORWARD_FLAGS, GRADIENT_FLAGS, compiler_flags
from carl_taichi.core.tracing import ARRAY_TYPES, Differentiable, is_static


class Kernel:
    """Arguments are integers and arrays, after at most one `Static` object, for each of which it compiles anew.

    Types are checked on the first launch only. Taichi's own checks cost more than a small batch's step, so
    callers must keep to the same types, and to arrays on the kernel's device.
    """

    def __init__(self, function: Callable[..., None], *, gradient: bool = False) -> None:
        declared = {name: annotation for name, annotation in function.__annotations__.items() if name != "return"}
        function.__annotations__ = {name: _taichi_type(annotation) for name, annotation in declared.items()}
        self._takes_static = is_static(next(iter(declared.values())))
        compiled = ti.kernel(function)
        self._kernel = compiled._adjoint if gradient else compiled._primal
        self._flags = GRADIENT_FLAGS if gradient else FORWARD_FLAGS
        self._program: Any = None
        self._instances: dict[Any, tuple[Any, Any]] = {}

    def __call__(self, *arguments: Any) -> None:
        program = impl.get_runtime().prog
        if program is not self._program:
            self._program, self._instances = program, {}
        instance = arguments[0] if self._takes_static else None
        if instance not in self._instances:
            traced = self.trace(*arguments)
            with compiler_flags(self._flags):
                code = program.compile_kernel(program.config(), program.get_device_caps(), traced)
            self._instances[instance] = traced, code
        traced, code = self._instances[instance]
        context = traced.make_launch_context()
        for place, argument in enumerate(arguments[self._takes_static :]):
            if isinstance(argument, int):
                context.set_arg_int((place,), argument)
            elif isinstance(argument, ti.Ndarray):
                context.set_arg_ndarray((place,), argument.arr)
            else:
                assert argument.is_contiguous()
                gradient = argument.grad.data_ptr() if argument.requires_grad else 0
                context.set_arg_external_array_with_shape(
                    (place,), argument.data_ptr(), argument.nbytes, argument.shape, gradient
                )
        program.launch_kernel(code, context)

    def trace(self, *arguments: Any) -> Any:
        """Walks the source for arguments like these, if that is still to do, and launches nothing."""
        _announce_compile()
        self._kernel.return_type = ()  # Taichi trips over `-> None` unless it has a list of types to walk
        with compiler_flags(self._flags), _brief_positions():
            return self._kernel.compiled_kernels[self._kernel.ensure_compiled(*arguments)]


kernel = Kernel


def gradient_kernel(function: Callable[..., None]) -> Kernel:
    """The reverse-mode derivative of the function. The function itself is never compiled."""
    return Kernel(function, gradient=True)


def _taichi_type(annotation: Any) -> Any:
    if annotation in ARRAY_TYPES:
        return ti.types.ndarray(dtype=ARRAY_TYPES[annotation], needs_grad=annotation is Differentiable)
    return ti.template() if is_static(annotation) else annotation


@functools.cache
def _announce_compile() -> None:
    print("carl_taichi: compiling kernels (up to a minute the first time, then cached)", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _brief_positions() -> Iterator[None]:
    """Taichi typesets a source excerpt for every syntax node, in case of an error. A line number is enough."""

    def position(context: Any, node: Any) -> str:
        return f'File "{context.file}", line {node.lineno + context.lineno_offset}:\n'

    original = ASTTransformerContext.get_pos_info
    ASTTransformerContext.get_pos_info = position
    try:
        yield
    finally:
        ASTTransformerContext.get_pos_info = original
