"""Boost pads."""

from typing import Any

import numpy as np

from carl_taichi import constants
from carl_taichi.collide.grid import index_within
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import NONE, Car, Event
from carl_taichi.fields.match import PAD_MAP_SIDE, Match, Pad, PadSquare
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.stage import stage
from carl_taichi.meshes.layout import Layout
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import axes_of, least, vec
from carl_taichi.runtime.tracing import func, traced

PAD_REACH = 270.0  # uu along x or y: a big pad's box, plus the furthest that a car's box gets from its origin


def pad_tables(layout: Layout) -> tuple[dict[str, Any], ...]:
    """The header's pad columns, the pads' places, and the map from a square of the floor to its pads."""
    count, positions = len(layout.pads), np.zeros((constants.NUM_BOOST_PADS, 3))
    positions[:count] = np.reshape(layout.pads, (-1, 3))
    origin = positions[:, :2].min(axis=0) - PAD_REACH
    squares_per_uu = PAD_MAP_SIDE / (positions[:, :2].max(axis=0) + PAD_REACH - origin)
    first, end = np.zeros((2, PAD_MAP_SIDE, PAD_MAP_SIDE), int)
    opposite = np.arange(len(positions))
    for index, position in enumerate(positions[:count]):
        (x0, y0), (x1, y1) = ((position[:2] + np.array([[-PAD_REACH], [PAD_REACH]]) - origin) * squares_per_uu).astype(
            int
        )
        near = np.s_[x0 : x1 + 1, y0 : y1 + 1]
        first[near], end[near] = np.where(end[near] == 0, index, first[near]), index + 1
        opposite[index] = np.linalg.norm(positions[:count] - position * (-1, -1, 1), axis=1).argmin()
    if len(set(opposite)) < len(opposite):  # the layout is not symmetric, so both teams see one order
        opposite = np.arange(len(positions))
    return (
        {"pad_count": count, "pad_map_origin": origin, "pad_squares_per_uu": squares_per_uu},
        {
            "position": positions,
            "is_big": np.arange(len(positions)) < len(layout.big_pads),
            "opposite": opposite,
            "opposite_position": positions[opposite],
            "nth_by_y": sorted(range(len(positions)), key=lambda pad: constants.by_row(positions[pad].tolist())),
        },
        {"first_pad": first, "end_pad": end},
    )


@traced
def _by_size(pad: Pad, big_and_small: tuple[Any, Any]) -> Any:
    return ti.select(pad.is_big, *big_and_small)


@func
def _is_on_pad(car: Car, pad: Pad) -> bool:
    """A cylinder round the pad holds the car's origin. RocketSim judges the last tick's holder by boxes instead."""
    offset, as_in_game = car.position - pad.position, Header(car).as_in_game
    radius = _by_size(pad, constants.GAME_PAD_RADIUS) if as_in_game else _by_size(pad, constants.PAD_RADIUS)
    on_pad = offset.x * offset.x + offset.y * offset.y < radius * radius and abs(offset.z) < constants.PAD_HALF_HEIGHT
    if car.held_pad == pad.index and not as_in_game:
        axes = axes_of(car.rotation)
        half_width, half_height = _by_size(pad, constants.PAD_BOX_HALF_WIDTH), constants.PAD_BOX_HEIGHT / 2
        apart = abs(offset + axes.to_world(car.box_offset) - vec(0, 0, half_height))
        on_pad = least(axes.extent(car.half_size) + vec(half_width, half_width, half_height) - apart) > 0.0
    return on_pad


@func
def locate_on_pad_map(car: Car) -> None:
    header = Header(car)
    place = (vec(car.position.x, car.position.y) - header.pad_map_origin) * header.pad_squares_per_uu
    column_and_row = index_within(place, PAD_MAP_SIDE)
    car.pad_square = column_and_row.x * PAD_MAP_SIDE + column_and_row.y


@func
def look_up_pads(car: Car) -> None:
    """Apart from `claim_pad`, so that a CPU waits for the whole group's cache misses at once."""
    square = PadSquare(car, car.pad_square)
    car.first_pad, car.end_pad = square.first_pad, square.end_pad


@traced
def may_claim_pad(car: Car) -> bool:
    return (car.first_pad < car.end_pad) & (car.demoed == 0) & (car.boost < constants.BOOST_MAX)


@func
def claim_pad(car: Car) -> None:
    """A pad has one holder a tick, whether it is ready or not. The lowest-numbered car wins."""
    held = NONE
    if may_claim_pad(car):
        for index in range(car.first_pad, car.end_pad):
            if _is_on_pad(car, Pad(car, index)):
                held = index
                for earlier in range(car.index):
                    if Match(car).is_present(earlier) and Car(car, earlier).held_pad == index:
                        held = NONE
    car.held_pad = held


@stage
def refuel(car: Car) -> None:
    pad, now = Pad(car, car.held_pad), Match(car).step_ticks
    if pad.cooldown_ticks <= now:
        rules = Rules(car)
        pad.cooldown_ticks = now + _by_size(pad, (rules.boost_pad_cooldown_big, rules.boost_pad_cooldown_small))
        car.boost = ti.min(constants.BOOST_MAX, car.boost + _by_size(pad, constants.PAD_BOOST))
        car.events |= Event.PICKUP


@func
def run_down_pad(match: Match, index: int) -> None:
    """Takes the whole step's ticks off a cooldown."""
    pad = Pad(match, index)
    pad.cooldown_ticks = ti.max(0, pad.cooldown_ticks - match.step_ticks)
