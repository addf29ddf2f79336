"""Checks of plain arguments. Each error names the argument, what was expected and what came."""

import itertools
import math
import numbers
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {type(value).__name__} {value!r}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be between {low:,} and {high:,}, got {value}")
    return int(value)


def finite_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {type(value).__name__} {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    return float(value)


def share(name: str, value: Any) -> float:
    if not 0 <= finite_number(name, value) <= 1:
        raise ValueError(f"{name} must be between 0 and 1, got {value}")
    return float(value)


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {type(value).__name__} {value!r}")
    return bool(value)


def one_of(name: str, value: Any, options: Collection[str]) -> str:
    if isinstance(value, str) and value in options:
        return value
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")


def function_name(function: Any) -> str:
    return str(getattr(function, "__name__", None) or type(function).__name__)


def list_of_functions(name: str, functions: Any) -> list[Any]:
    """None stands for an empty list."""
    if functions is None:
        return []
    if not isinstance(functions, Sequence) or isinstance(functions, str):
        raise TypeError(f"{name} must be a list of functions, got {type(functions).__name__}")
    for function in functions:
        if not callable(function):
            raise TypeError(f"{name} must hold functions, got {type(function).__name__}")
    return list(functions)


def unused_name(name: str, taken: Collection[str]) -> str:
    """The name itself, or else with the first free number after it, counting from the number of names taken."""
    numbered = (f"{name}_{number}" for number in itertools.count(len(taken)))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)
