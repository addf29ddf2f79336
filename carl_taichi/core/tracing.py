"""Decorators that let Taichi code carry ordinary type annotations.

Taichi builds a kernel by tracing: it walks the Python source once, inlining every function. `func` is
`ti.func` with the annotations translated; `traced` marks plain Python that
runs during the walk and emits expressions.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_origin

from carl_taichi.core.backend import impl, ti

Function = TypeVar("Function", bound=Callable[..., Any])

Vec: TypeAlias = Any  # a Taichi vector
Mat: TypeAlias = Any  # a Taichi matrix
Reals: TypeAlias = Annotated[Any, "reals"]  # a contiguous array, in the process's precision
Floats: TypeAlias = Annotated[Any, "floats"]  # the same of float32
Ints: TypeAlias = Annotated[Any, "ints"]  # the same of int32
Bytes: TypeAlias = Annotated[Any, "bytes"]  # the same of uint8
Differentiable: TypeAlias = Annotated[Any, "differentiable"]  # reals, with their gradient beside them
ARRAY_TYPES = {Reals: None, Floats: ti.f32, Ints: ti.i32, Bytes: ti.u8, Differentiable: None}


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


def is_static(annotation: Any) -> bool:
    kind = get_origin(annotation) or annotation
    return inspect.isclass(kind) and issubclass(kind, Static)


def func(function: Function) -> Function:
    """`ti.func`. `Static` arguments and arrays go by reference, and all else by value."""
    function.__annotations__ = {
        name: ti.template()
        for name, annotation in function.__annotations__.items()
        if name != "return" and (is_static(annotation) or annotation in ARRAY_TYPES)
    }
    return cast(Function, ti.func(function))
