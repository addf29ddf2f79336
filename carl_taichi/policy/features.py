"""What the networks see of an observation. A change to an entry of `FEATURES` would orphan its checkpoints.

CARL's observation is turned into the car's own axes: a network takes far longer to learn that rotation than anything
else that it needs to reach the ball. Each set is written once. Torch runs it for play, export and gradients, and a
kernel runs it for training.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from carl_taichi.constants import BALL_MAX_SPEED, CAR_MAX_SPEED, NUM_BIG_PADS
from carl_taichi.env.layout import ARENA_EXTENT, CAR_DIVISORS, LAYOUT_BY_SIZE, MODE_BLOCKS
from carl_taichi.runtime import linalg
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Bytes, Floats, Ints, Static, assign, bind, item, traced
from carl_taichi.state.tensors import on_default_stream

NEAR = 500.0  # uu: the scale on which the ball's exact place matters
FAR = ARENA_EXTENT[1]
LEAD_SECONDS_PER_UU = 1 / 4000  # of distance to the ball: how far ahead of it a car may want to aim
CAR = len(CAR_DIVISORS)
POSITION, VELOCITY, SPIN, FORWARD, UP, BOOST = range(0, 18, 3)  # in a body's block
ROWS_A_TASK = 64

Number = Any  # a row of a tensor, or a Taichi expression
Vector = Any  # three rows, or a Taichi vector


class _Columns:
    """A batch of observations in torch, with the rows last for speed."""

    def __init__(self, observation: Tensor) -> None:
        self._columns = observation.T.contiguous()

    def numbers(self, first: int, count: int) -> Any:
        return self._columns[first : first + count]

    def vector(self, first: int) -> Vector:
        return self.numbers(first, 3)

    def scaled(self, vector: Vector, factors: Sequence[float]) -> Vector:
        return torch.cat([vector[axis : axis + 1] * factor for axis, factor in enumerate(factors)])

    def dot(self, a: Vector, b: Vector) -> Number:
        return (a * b).sum(0, keepdim=True)

    def norm(self, vector: Vector) -> Number:
        return self.dot(vector, vector).clamp(min=linalg.TINY_SQUARED).sqrt()

    def cross(self, a: Vector, b: Vector) -> Vector:
        return a.roll(-1, 0) * b.roll(1, 0) - a.roll(1, 0) * b.roll(-1, 0)

    def rotation(self, *axes: Vector) -> Callable[[Vector], Any]:
        stacked = torch.stack(axes)
        return lambda vector: (stacked * vector).sum(1)


class _Row:
    """One observation, in a kernel. Its methods are those of `_Columns`."""

    def __init__(self, observations: Floats, row: int) -> None:
        self._observations, self._row = observations, row

    def numbers(self, first: int, count: int) -> Any:
        return [bind(item(self._observations, self._row, first + place)) for place in range(count)]

    def vector(self, first: int) -> Vector:
        return bind(linalg.vec(*self.numbers(first, 3)))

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


class _View:
    """CARL's observation, as one car sees it. Each feature is a number, or a few."""

    def __init__(self, row: _Columns | _Row, size: int) -> None:
        layout = LAYOUT_BY_SIZE[size]
        self.row, self.at = row, {name: block.start for name, block in layout.blocks.items()}
        self.of_mode = [
            block for name, block in layout.blocks.items() if any(name in own for own in MODE_BLOCKS.values())
        ]
        self.ball, self.ego = self.at["ball"], self.at["cars"]
        self.others = [self.ego + CAR * place for place in range(1, layout.n_cars)]
        forward, up = row.vector(self.ego + FORWARD), row.vector(self.ego + UP)
        self.local = row.rotation(forward, row.cross(up, forward), up)
        self.to_ball = self.way(self.ego, self.ball)
        self.distance = row.norm(self.to_ball)
        self.ball_velocity = row.vector(self.ball + VELOCITY) * (BALL_MAX_SPEED / CAR_MAX_SPEED)
        self.shot, self.danger = (
            self.unit(row.scaled(row.vector(self.at[f"{whose}_goal_relative"]), ARENA_EXTENT))
            for whose in ("opponent", "own")
        )

    def way(self, start: int, end: int) -> Vector:
        """From one body to another, in uu."""
        return self.row.scaled(self.row.vector(end) - self.row.vector(start), ARENA_EXTENT)

    def unit(self, vector: Vector) -> Vector:
        return vector * (1.0 / self.row.norm(vector))

    def in_own_axes(self) -> list[Any]:
        motion = self.row.vector(self.ego + VELOCITY), self.row.vector(self.ego + SPIN)
        ball = self.to_ball / (self.distance + 1.0), self.to_ball / (self.distance + NEAR), self.ball_velocity
        return [self.local(vector) for vector in (*ball, *motion, self.shot, self.danger)]

    def ball_as_it_is(self) -> list[Any]:
        return [NEAR / (self.distance + NEAR), self.row.numbers(self.ball, 6)]

    def pads_and_jumps(self) -> list[Any]:
        pads = self.row.numbers(self.at["boost_pad_active"], NUM_BIG_PADS)
        return [pads, self.row.numbers(self.at["ego_has_flip_or_jump"], 6)]

    def race(self, car: int) -> list[Number]:
        """How near the ball a car is, how fast it closes, and how well it is placed to shoot along `shot`."""
        way = self.way(car, self.ball)
        distance = self.row.norm(way)
        direction = way / (distance + 1.0)
        closing = self.row.dot(direction, self.row.vector(car + VELOCITY))
        return [distance / (distance + 4 * NEAR), closing, self.row.dot(direction, self.shot)]

    def own(self) -> list[Any]:
        lead = self.unit(self.to_ball + self.ball_velocity * (self.distance * (CAR_MAX_SPEED * LEAD_SECONDS_PER_UU)))
        ball = [self.local(lead), *self.race(self.ego), *self.ball_as_it_is()]
        car = self.row.numbers(self.ego, SPIN), self.row.numbers(self.ego + FORWARD, 10)  # up to has_flipped
        of_mode = [self.row.numbers(block.start, block.stop - block.start) for block in self.of_mode]
        return [*self.in_own_axes(), *ball, *car, *self.pads_and_jumps(), *of_mode]

    def other(self, car: int) -> list[Any]:
        row = self.row
        seen = [self.local(self.way(self.ego, car) / FAR), self.local(row.vector(car + VELOCITY))]
        return [*seen, *self.race(car), *(row.numbers(car + block, 3) for block in (POSITION, FORWARD, BOOST))]


def _ego_1(view: _View) -> list[Any]:
    """Of version 1's checkpoints."""
    row, others = view.row, view.others
    return [
        *view.in_own_axes(),
        *(view.local(view.way(view.ego, car) / FAR) for car in others),
        *(view.local(row.vector(car + VELOCITY)) for car in others),
        *view.ball_as_it_is(),
        row.numbers(view.ego, CAR),
        *(row.numbers(car + block, 3) for car in others for block in (POSITION, FORWARD, BOOST)),
        *view.pads_and_jumps(),
    ]


def _ego(view: _View) -> list[Any]:
    return [*view.own(), *(feature for car in view.others for feature in view.other(car))]


def _teams(view: _View) -> list[Any]:
    """Each other car's numbers end with two marks, for a mate and an opponent. An absent car has no forward axis."""
    features, mates = view.own(), len(view.others) // 2
    for place, car in enumerate(view.others):
        present = view.row.dot(view.row.vector(car + FORWARD), view.row.vector(car + FORWARD))
        features += [*view.other(car), present * float(place < mates), present * float(place >= mates)]
    return features


FEATURES: dict[str, Callable[[_View], list[Any]] | None] = {"raw": None, "ego": _ego, "teams": _teams, "ego-1": _ego_1}
POOLED_CAR_SIZE = 20  # of each other car, in "teams"


def features_of(name: str, observation: Tensor) -> Tensor:
    """Of (rows, size), in torch."""
    if (function := FEATURES[name]) is None:
        return observation
    return torch.cat(function(_View(_Columns(observation), int(observation.shape[1])))).T


@dataclass(frozen=True, eq=False)
class _Program(Static):
    function: Callable[[_View], list[Any]]
    size: int

    @traced
    def write(self, out: Floats, place: int, observations: Floats, row: int) -> None:
        features = self.function(_View(_Row(observations, row), self.size))
        numbers = [bind(each) for part in features for each in (part if isinstance(part, list) else [part])]
        for column, number in enumerate(numbers):
            assign(item(out, place, column), number)


_program = functools.cache(_Program)


@kernel
def _write(program: _Program, out: Floats, observations: Floats, rows: Ints, wanted: Bytes) -> None:
    ti.loop_config(block_dim=ROWS_A_TASK)
    for place in range(rows.shape[0]):
        row = rows[place]
        if wanted[row]:
            program.write(out, place, observations, row)


class FeatureWriter:
    """Writes the features of some of an environment's rows, in one launch."""

    def __init__(
        self, name: str, rows: Tensor, num_envs: int, as_carl: Callable[[Tensor], Tensor] | None = None
    ) -> None:
        self._function, self._rows, self._as_carl = FEATURES[name], rows.int(), as_carl
        self._all = torch.ones(num_envs, dtype=torch.bool, device=rows.device)

    def __call__(self, out: Tensor, observation: Tensor, wanted: Tensor | None = None) -> Tensor:
        """`wanted` is a mask of the environment's rows, and the others may be left unwritten."""
        observation = observation.as_subclass(Tensor).flatten(1).float().contiguous()
        if self._function is None:
            return torch.index_select(observation, 0, self._rows, out=out)
        observation = observation if self._as_carl is None else self._as_carl(observation)
        mask = (self._all if wanted is None else wanted).contiguous().view(torch.uint8)
        with on_default_stream(out.device):
            _write(_program(self._function, observation.shape[1]), out, observation, self._rows, mask)
        return out
