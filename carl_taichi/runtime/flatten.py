"""The numbers in what a user's Taichi function returned."""

from numbers import Real
from typing import Any

from carl_taichi.runtime.backend import Expr, ti
from carl_taichi.runtime.tracing import components, traced


@traced
def numbers_in(value: Any) -> list[Any]:
    """Of a number, a vector, or lists of those at any depth."""
    if isinstance(value, list | tuple):
        return [number for part in value for number in numbers_in(part)]
    if isinstance(value, ti.Matrix):
        return numbers_in(value.to_list())
    if isinstance(value, Expr):
        return components(value) if value.is_tensor() else [value]
    if not isinstance(value, Real):
        raise TypeError(f"must be made of numbers, got {type(value).__name__}")
    return [float(value)]
