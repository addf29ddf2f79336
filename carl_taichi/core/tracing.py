"""Decorators that let Taichi code carry ordinary type annotations.

Taichi builds a kernel by tracing: it walks the Python source once, inlining every function. `func` and
`kernel` are `ti.func` and `ti.kernel` with the annotations translated; `traced` marks plain Python that
runs during the walk and emits expressions.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeAlias, TypeVar, cast

from carl_taichi.core.backend import ASTTransformerContext, impl, ti
from carl_taichi.core.runtime import FORWARD_FLAGS, GRADIENT_FLAGS, compiler_flags

Function = TypeVar("Function", bound=Callable[..., Any])

Vec: TypeAlias = Any  # a Taichi vector
Mat: TypeAlias = Any  # a Taichi matrix
Reals: TypeAlias = Annotated[Any, "reals"]  # a contiguous array, in the process's precision
Floats: TypeAlias = Annotated[Any, "floats"]  # the same of float32
Ints: TypeAlias = Annotated[Any, "ints"]  # the same of int32
Bytes: TypeAlias = Annotated[Any, "bytes"]  # the same of uint8


class Static:
    """A Python object that exists only while tracing, and that Taichi code may hold in a variable."""

    _data_oriented = True
    _is_taichi_function = False  # present but false: Taichi calls it as Python, without a warning


def traced(function: Function) -> Function:
    function._is_taichi_function = False  # type: ignore[attr-defined]
    return function


@traced
def bind(value: Any) -> Any:
    """Evaluates an expression now. Taichi would otherwise evaluate it again at each use."""
    return impl.expr_init(value)


def _is_static(annotation: Any) -> bool:
    return inspect.isclass(annotation) and issubclass(annotation, Static)


def func(function: Function) -> Function:
    """`ti.func`. `Static` arguments and arrays go by reference, and all else by value."""
    function.__annotations__ = {
        name: ti.template()
        for name, annotation in function.__annotations__.items()
        if name != "return" and (_is_static(annotation) or annotation in (Reals, Floats, Ints, Bytes))
    }
    return cast(Function, ti.func(function))


class Kernel:
    """A `ti.kernel` that compiles under our flags. Its first argument, if `Static`, selects the instance."""

    def __init__(self, function: Callable[..., None], *, gradient: bool = False) -> None:
        arrays = {Reals: None, Floats: ti.f32, Ints: ti.i32, Bytes: ti.u8}
        annotations = {}
        for name, annotation in function.__annotations__.items():
            if annotation in arrays:
                needs_grad = gradient and annotation is Reals and name == "values"
                annotations[name] = ti.types.ndarray(dtype=arrays[annotation], needs_grad=needs_grad)
            elif name != "return":
                annotations[name] = ti.template() if _is_static(annotation) else annotation
        function.__annotations__ = annotations
        compiled = ti.kernel(function)
        self._kernel = compiled._adjoint if gradient else compiled._primal
        self._flags = GRADIENT_FLAGS if gradient else FORWARD_FLAGS
        self._program: Any = None
        self._compiled: set[Any] = set()

    def __call__(self, *arguments: Any) -> None:
        if self._program is not impl.get_runtime().prog:
            self._program, self._compiled = impl.get_runtime().prog, set()
        instance = arguments[0] if isinstance(arguments[0], Static) else None
        if instance in self._compiled:
            self._kernel(*arguments)
            return
        self.trace(*arguments)
        with compiler_flags(self._flags):
            self._kernel(*arguments)
        self._compiled.add(instance)

    def trace(self, *arguments: Any) -> None:
        """Walks the source for arguments like these, if that is still to do, and launches nothing."""
        _announce_compile()
        self._kernel.return_type = ()  # Taichi trips over `-> None` unless it has a list of types to walk
        try:
            with compiler_flags(self._flags), _brief_positions():
                self._kernel.ensure_compiled(*arguments)
        finally:
            self._kernel.return_type = None


kernel = Kernel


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
