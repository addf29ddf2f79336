"""The arithmetic that features are written in, so that each is written once: for torch, and for a kernel."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from carl_taichi.runtime import linalg
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Floats, bind, components, item

Number = Any  # a row of a tensor, or a Taichi expression
Vector = Any  # several rows, or a Taichi vector


class Columns:
    """A batch of observations in torch, with the rows last for speed."""

    def __init__(self, observation: Tensor) -> None:
        self._columns = observation.T.contiguous()

    def number(self, place: int) -> Number:
        return self.numbers(place, 1)

    def numbers(self, first: int, count: int) -> Any:
        return self._columns[first : first + count]

    def vector(self, first: int, count: int = 3) -> Vector:
        return self.numbers(first, count)

    def constants(self, values: Sequence[float]) -> Vector:
        return torch.tensor(values).to(self._columns, non_blocking=True)[:, None]  # so as not to wait for a GPU

    def kept(self, value: Any) -> Any:
        """For a value that is used again."""
        return value

    def parts(self, vector: Vector) -> list[Number]:
        return list(vector.split(1))

    def joined(self, *parts: Number) -> Vector:
        return torch.cat(parts)

    def select(self, condition: Number, then: Any, otherwise: Any) -> Any:
        return torch.where(condition, then, otherwise)

    def at_least(self, value: Number, bound: Number) -> Number:
        return value.clamp(min=bound)

    def at_most(self, value: Number, bound: Number) -> Number:
        return value.clamp(max=bound)

    def sqrt(self, value: Number) -> Number:
        """Of 0 for a negative one."""
        return value.clamp(min=linalg.TINY_SQUARED).sqrt()

    def scaled(self, vector: Vector, factors: Sequence[float]) -> Vector:
        return vector * self.constants(factors)

    def dot(self, a: Vector, b: Vector) -> Number:
        return (a * b).sum(0, keepdim=True)

    def norm(self, vector: Vector) -> Number:
        return self.sqrt(self.dot(vector, vector))

    def cross(self, a: Vector, b: Vector) -> Vector:
        return a.roll(-1, 0) * b.roll(1, 0) - a.roll(1, 0) * b.roll(-1, 0)

    def rotation(self, *axes: Vector) -> Callable[[Vector], Any]:
        stacked = torch.stack(axes)
        return lambda vector: (stacked * vector).sum(1)


class Row:
    """One observation, in a kernel. Its methods are those of `Columns`."""

    def __init__(self, observations: Floats, row: int) -> None:
        self._observations, self._row = observations, row

    def number(self, place: int) -> Number:
        return bind(item(self._observations, self._row, place))

    def numbers(self, first: int, count: int) -> Any:
        return [self.number(first + place) for place in range(count)]

    def vector(self, first: int, count: int = 3) -> Vector:
        return self.joined(*self.numbers(first, count))

    def constants(self, values: Sequence[float]) -> Vector:
        return self.joined(*values)

    def kept(self, value: Any) -> Any:
        return bind(value)

    def parts(self, vector: Vector) -> list[Number]:
        return components(vector)

    def joined(self, *parts: Number) -> Vector:
        return bind(linalg.vec(*parts))

    def select(self, condition: Number, then: Any, otherwise: Any) -> Any:
        if isinstance(then, list):
            return [self.select(condition, *pair) for pair in zip(then, otherwise, strict=True)]
        return bind(ti.select(condition, then, otherwise))

    def at_least(self, value: Number, bound: Number) -> Number:
        return bind(ti.max(value, bound))

    def at_most(self, value: Number, bound: Number) -> Number:
        return bind(ti.min(value, bound))

    def sqrt(self, value: Number) -> Number:
        return bind(ti.sqrt(ti.max(value, linalg.TINY_SQUARED)))

    def scaled(self, vector: Vector, factors: Sequence[float]) -> Vector:
        return bind(vector * linalg.vec(*factors))

    def dot(self, a: Vector, b: Vector) -> Number:
        return bind(linalg.dot(a, b))

    def norm(self, vector: Vector) -> Number:
        return bind(linalg.norm(vector))

    def cross(self, a: Vector, b: Vector) -> Vector:
        return bind(linalg.cross(a, b))

    def rotation(self, *axes: Vector) -> Callable[[Vector], Any]:
        def rotated(vector: Vector) -> list[Number]:
            vector = bind(vector)
            return [self.dot(axis, vector) for axis in axes]

        return rotated
