"""Decorators that let Taichi code carry ordinary type annotations.

Taichi builds a kernel by tracing: it walks the Python source once, inlining every function. `func` is
`ti.func` with the annotations translated; `traced` marks plain Python that
runs during the walk and emits expressions.
"""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Real
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar, get_origin

from carl_taichi.runtime import sources
from carl_taichi.runtime.backend import Expr, impl, ti
from carl_taichi.runtime.shortcuts import no_module_search

Function = TypeVar("Function", bound=Callable[..., Any])

Vec: TypeAlias = Any  # a Taichi vector
Mat: TypeAlias = Any  # a Taichi matrix
Reals: TypeAlias = Annotated[Any, "reals"]  # a contiguous array, in the process's precision
Floats: TypeAlias = Annotated[Any, "floats"]  # the same of float32
Ints: TypeAlias = Annotated[Any, "ints"]  # the same of int32
Bytes: TypeAlias = Annotated[Any, "bytes"]  # the same of uint8
Differentiable: TypeAlias = Annotated[Any, "differentiable"]  # reals, with their gradient beside them
ARRAY_TYPES = {Reals: None, Floats: ti.f32, Ints: ti.i32, Bytes: ti.u8, Differentiable: None}
LARGEST_INDEX = 2**31 - 1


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


@traced
def item(array: Any, *indices: Any) -> Any:
    """`array[indices]` of a field, a kernel's array or a local vector, for `traced` code."""
    return impl.subscript(None, array, *indices)


@traced
def run_of(array: Any, first: int, length: int) -> list[Any]:
    """Entries of a two-dimensional array, counted through its rows. LLVM addresses them all from one register."""
    if impl.current_cfg().check_out_of_bound:
        return [item(array, (first + nth) // array.shape[1], (first + nth) % array.shape[1]) for nth in range(length)]
    first = bind(ti.min(first & LARGEST_INDEX, LARGEST_INDEX - length + 1))  # the same, but no sum can overflow
    return [item(array, 0, first + nth) for nth in range(length)]


@traced
def unset_locals(count: int, length: int, dtype: Any) -> list[Any]:
    """Variables that hold whatever lay on the stack: numbers if `length` is 1, and otherwise vectors.

    Taichi learns a variable's type from a store to it, and would compile that store entry by entry. So the stores go
    into a kernel that is thrown away.
    """
    zero, variables = bind(cast(0, dtype)), [bind(None) for _ in range(count)]
    bind(length)  # for Taichi's cache, whose key leaves out a variable's type
    value = zero if length == 1 else matrix([zero] * length, dtype)

    def store_to_each(kernel: Any) -> None:
        for variable in variables:
            kernel.ast_builder().expr_assign(variable.ptr, value.ptr, ti._lib.core.DebugInfo(""))

    impl.get_runtime().prog.create_kernel(store_to_each, "unused", ti._lib.core.AutodiffMode.NONE)
    return variables


@traced
def assign(place: Any, value: Any) -> None:
    """`place = value` for a variable or an `item`, in `traced` code."""
    place._assign(value)


@traced
def matrix(rows: Sequence[Any], dtype: Any = None) -> Mat:
    """`ti.Vector` or `ti.Matrix`, for `traced` code."""
    return ti.lang.matrix.make_matrix(rows, dtype)


@traced
def components(vector: Vec) -> list[Any]:
    builder = impl.get_runtime().compiling_callable.ast_builder()
    return [Expr(part) for part in builder.expand_exprs([bind(vector).ptr])]


@traced
def numbers_in(value: Any) -> list[Any]:
    """Of what a user's function returned: a number, a vector, or lists of those at any depth."""
    if isinstance(value, list | tuple):
        return [number for part in value for number in numbers_in(part)]
    if isinstance(value, ti.Matrix):
        return numbers_in(value.to_list())
    if isinstance(value, Expr):
        return components(value) if value.is_tensor() else [value]
    if not isinstance(value, Real):
        raise TypeError(f"must be made of numbers, got {type(value).__name__}")
    return [float(value)]


@traced
def cast(value: Any, dtype: Any) -> Any:
    """`ti.cast`, for Python's own numbers too."""
    return ti.cast(Expr(value), dtype)


@traced
def on_cpu() -> bool:
    return bool(impl.current_cfg().arch == ti.cpu)


def in_double_precision() -> bool:
    return bool(impl.current_cfg().default_fp == ti.f64)


class Proxy(Expr):  # type: ignore[misc]
    """An expression whose loads and stores are a subclass's to make. `+=` on it is never atomic."""

    _OPERATORS: ClassVar = {
        "Add": operator.add,
        "Sub": operator.sub,
        "Mult": operator.mul,
        "Div": operator.truediv,
        "BitOr": operator.or_,
    }
    dbg_info, ptr_type_checked = None, True

    def load(self) -> Any:
        raise NotImplementedError

    def store(self, value: Any) -> None:
        raise NotImplementedError

    @cached_property
    def ptr(self) -> Any:
        """It waits until it is used, so that the target of an assignment is not read."""
        return Expr(self.load()).ptr

    def _assign(self, value: Any) -> None:
        self.store(value)

    def _augassign(self, value: Any, operation: str) -> None:
        self.store(self._OPERATORS[operation](self, value))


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
    sources.keep(function)
    with no_module_search():
        return ti.func(function)
