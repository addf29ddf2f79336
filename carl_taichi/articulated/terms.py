"""Lets NumPy write kernel code.

A `Term` is one of a kernel's values. Arithmetic on it emits Taichi statements, and NumPy's arrays can hold it,
so the equations of motion are written once, for numbers and for kernels alike. The model's numbers are known
while the kernel is traced, and products with 0 and 1 are dropped: a planar robot gets planar code.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from carl_taichi.articulated.attributes import Array
from carl_taichi.runtime import linalg
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Vec, bind, components, traced

ROUNDING = 1e-13  # a constant this small is what is left of a quarter turn's cosine, or of a difference
TINY_SQUARED_LENGTH = 1e-24


class Term:
    """Taichi's compile time grows with the square of the number of statements. So a sum of products grows as one
    expression, and gets a variable of its own only when it is multiplied or `settled`."""

    def __init__(self, expression: Any, *, is_sum: bool = False) -> None:
        self.expression, self._is_sum, self._is_variable = expression, is_sum, False

    def settle(self) -> "Term":
        if not self._is_variable:
            self.expression, self._is_sum, self._is_variable = bind(self.expression), False, True
        return self

    def _sum(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        if isinstance(other, Term) and other._is_sum:
            other.settle()  # or a running total would be written out again in each that follows
        return Term(operation(self.expression, plain(other)), is_sum=True)

    def __add__(self, other: Any) -> Any:
        return self if _is(other, 0) else self._sum(operator.add, other)

    def __sub__(self, other: Any) -> Any:
        return 0.0 if other is self else self if _is(other, 0) else self._sum(operator.sub, other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        if _is(other, 0) or _is(other, 1):
            return 0.0 if _is(other, 0) else self
        return Term(self.settle().expression * plain(other.settle() if isinstance(other, Term) else other))

    def __rtruediv__(self, other: float) -> "Term":
        return Term(other / self.expression)

    def __neg__(self) -> "Term":
        return Term(-self.expression, is_sum=self._is_sum)

    __radd__, __rmul__ = __add__, __mul__


def settled(values: Array) -> Array:
    """For terms that other blocks of the kernel use, where a variable would be out of scope afterwards."""
    for value in values.flat:
        if isinstance(value, Term):
            value.settle()
    return values


def _is(value: Any, constant: float) -> bool:
    return isinstance(value, float | int) and abs(value - constant) < ROUNDING


def plain(value: Any) -> Any:
    return value.expression if isinstance(value, Term) else float(value)


@traced
def terms(vector: Vec) -> Array:
    return np.array([Term(part).settle() for part in components(vector)], object)


@traced
def vector(values: Iterable[Any]) -> Vec:
    return linalg.vec(*map(plain, values))


def _function(on_numbers: Callable[..., Any], in_kernel: Callable[..., Any]) -> Callable[..., Any]:
    def function(*arguments: Any) -> Any:
        if any(isinstance(argument, Term) for argument in arguments):
            return Term(in_kernel(*map(plain, arguments))).settle()
        return on_numbers(*arguments)

    return function


_cosine, _sine, _root = _function(math.cos, ti.cos), _function(math.sin, ti.sin), _function(math.sqrt, ti.sqrt)
_larger, _smaller = _function(max, ti.max), _function(min, ti.min)
arctangent = _function(math.atan2, ti.atan2)
sign = _function(lambda value: math.copysign(1.0, value), linalg.sign)


def cosine_and_sine(angle: Any) -> tuple[Any, Any]:
    angle = angle.settle() if isinstance(angle, Term) else angle
    return _cosine(angle), _sine(angle)


def length(values: Array) -> Any:
    """Never zero, so that it can be divided by."""
    return _root(_larger(values @ values, TINY_SQUARED_LENGTH))


def clipped(value: Any, bounds: tuple[float, float] | None) -> Any:
    return value if bounds is None else _larger(bounds[0], _smaller(bounds[1], value))


def cross(a: Array, b: Array) -> Array:
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])
