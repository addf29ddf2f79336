"""Boost pads."""

import numpy as np
from numpy.typing import NDArray

from carl_taichi.collide.grid import index_within
from carl_taichi.config import constants
from carl_taichi.core.backend import ti
from carl_taichi.core.linalg import axes_of, least, vec
from carl_taichi.core.tracing import func, traced
from carl_taichi.fields.bodies import NONE, Car, Event
from carl_taichi.fields.match import PAD_MAP_SIDE, Match, Pad, PadSquare
from carl_taichi.fields.stage import stage

SQUARE_SIZE = 160.0  # uu
PAD_REACH = 270.0  # uu along x or y: a big pad's box, plus the furthest that a car's box gets from its origin


def pad_map() -> NDArray[np.int64]:
    """Pads lie so far apart that no square is within reach of two."""
    squares = np.full((PAD_MAP_SIDE, PAD_MAP_SIDE), NONE)
    for index, position in enumerate(constants.BOOST_PAD_POSITIONS):
        bounds = np.add.outer(position[:2], (-PAD_REACH, PAD_REACH)) / SQUARE_SIZE + PAD_MAP_SIDE / 2
        (x0, x1), (y0, y1) = bounds.astype(int)
        squares[x0 : x1 + 1, y0 : y1 + 1] = index
    return squares.ravel()


@traced
def _by_size(pad: int, big_and_small: tuple[float, float]) -> float:
    return ti.select(pad < constants.NUM_BIG_PADS, *big_and_small)


@func
def _is_on_pad(car: Car, pad: Pad) -> bool:
    """A cylinder round the pad holds the car's origin. The last tick's holder is judged by boxes instead."""
    offset, radius = car.position - pad.position, _by_size(pad.index, constants.PAD_RADIUS)
    on_pad = offset.x * offset.x + offset.y * offset.y < radius * radius and abs(offset.z) < constants.PAD_HALF_HEIGHT
    if car.held_pad == pad.index:
        axes = axes_of(car.rotation)
        half_width, half_height = _by_size(pad.index, constants.PAD_BOX_HALF_WIDTH), constants.PAD_BOX_HEIGHT / 2
        apart = abs(offset + axes.to_world(car.box_offset) - vec(0, 0, half_height))
        on_pad = least(axes.extent(car.half_size) + vec(half_width, half_width, half_height) - apart) > 0.0
    return on_pad


@func
def claim_pad(car: Car) -> None:
    """A pad has one holder a tick, whether it is ready or not. The lowest-numbered car wins."""
    held = NONE
    if not car.demoed and car.boost < constants.BOOST_MAX:
        square = index_within(vec(car.position.x, car.position.y) / SQUARE_SIZE + PAD_MAP_SIDE / 2, PAD_MAP_SIDE)
        nearest = PadSquare(car, square.x * PAD_MAP_SIDE + square.y).pad
        if nearest != NONE:
            if _is_on_pad(car, Pad(car, nearest)):
                held = nearest
                for earlier in range(car.index):
                    if Car(car, earlier).held_pad == nearest:
                        held = NONE
    car.held_pad = held


@stage
def refuel(car: Car) -> None:
    pad, now = Pad(car, car.held_pad), Match(car).step_ticks
    if pad.cooldown_ticks <= now:
        pad.cooldown_ticks = now + int(_by_size(pad.index, constants.PAD_COOLDOWN_TICKS))
        car.boost = ti.min(constants.BOOST_MAX, car.boost + _by_size(pad.index, constants.PAD_BOOST))
        car.events |= Event.PICKUP


@func
def run_down_pads(match: Match) -> None:
    """Takes the whole step's ticks off the cooldowns."""
    for index in range(constants.NUM_BOOST_PADS):
        pad = Pad(match, index)
        pad.cooldown_ticks = ti.max(0, pad.cooldown_ticks - match.step_ticks)
