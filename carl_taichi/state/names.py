"""The public names of the state, and where each one lives in the fields."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.fields.bodies import Body, Car
from carl_taichi.fields.match import Match, Pad
from carl_taichi.fields.modes import ModeState
from carl_taichi.fields.schema import Column, Flag, View, column_of
from carl_taichi.state.flat import FlatState


class Rows(Enum):
    """Which of a table's rows a name covers."""

    ALL = auto()
    CARS = auto()  # of the bodies
    LAST = auto()  # the ball, or a match's only row


@dataclass(frozen=True)
class Name:
    column: Column[Any]
    rows: Rows = Rows.ALL
    in_seconds: bool = False  # though it is stored in ticks

    def stored(self, flat: FlatState) -> torch.Tensor:
        """A view of the value as it is stored."""
        whole, axis = flat.column(self.column), flat.ints.ndim - 1
        if self.rows is Rows.CARS:
            return whole.narrow(axis, 0, flat.n_cars)
        return whole.select(axis, -1) if self.rows is Rows.LAST else whole

    def read(self, flat: FlatState) -> torch.Tensor:
        value = self.stored(flat)
        if self.in_seconds:
            return value.to(flat.reals.dtype) / PHYS_TICKS_PER_SECOND
        return value != 0 if isinstance(self.column, Flag) else value.contiguous()

    def write(self, flat: FlatState, value: torch.Tensor) -> None:
        if self.in_seconds:
            value = (value * PHYS_TICKS_PER_SECOND).round()
        self.stored(flat).copy_(value != 0 if isinstance(self.column, Flag) else value)


def _same_names(prefix: str, view: type[View], rows: Rows, columns: str) -> dict[str, Name]:
    return {prefix + column: Name(column_of(view, column), rows) for column in columns.split()}


def _car_timers(**columns: str) -> dict[str, Name]:
    return {f"car_{name}": Name(column_of(Car, column), in_seconds=True) for name, column in columns.items()}


NAMES: dict[str, Name] = {
    **_same_names("ball_", Body, Rows.LAST, "position velocity"),
    "ball_angular_velocity": Name(column_of(Body, "spin"), Rows.LAST),
    **_same_names("car_", Body, Rows.CARS, "position velocity"),
    "car_angular_velocity": Name(column_of(Body, "spin"), Rows.CARS),
    **_same_names(
        "car_",
        Car,
        Rows.ALL,
        """rotation boost handbrake on_ground demoed is_boosting is_supersonic
        is_holding_jump is_jumping has_jumped has_double_jumped has_flipped is_flipping flip_axis
        is_auto_flipping auto_flip_timer auto_flip_direction has_world_contact world_contact_normal bump_victim""",
    ),
    **_car_timers(
        boosting_time="boosting_ticks",
        time_since_boost="ticks_since_boost",
        supersonic_time="supersonic_ticks",
        jump_time="jump_ticks",
        air_time="air_ticks",
        air_time_since_jump="air_ticks_since_jump",
        flip_time="flip_ticks",
        respawn_timer="respawn_ticks",
        bump_cooldown="bump_cooldown_ticks",
    ),
    "boost_pad_timer": Name(column_of(Pad, "cooldown_ticks"), in_seconds=True),
    **_same_names("", Match, Rows.LAST, "blue_score orange_score episode_ticks last_toucher dropped_contacts faults"),
    "heatseeker_target_side": Name(column_of(Match, "seeker_side"), Rows.LAST),
    "heatseeker_target_speed": Name(column_of(Match, "seeker_speed"), Rows.LAST),
    "heatseeker_time_since_hit": Name(column_of(Match, "seeker_ticks"), Rows.LAST, in_seconds=True),
    "ball_rotation": Name(column_of(ModeState, "ball_rotation"), Rows.LAST),
    "ball_toss_timer": Name(column_of(ModeState, "toss_ticks"), Rows.LAST, in_seconds=True),
    **_same_names("dropshot_", ModeState, Rows.LAST, "charge target_side"),
    "dropshot_damage_cooldown": Name(column_of(ModeState, "damage_cooldown_ticks"), Rows.LAST, in_seconds=True),
}


def hidden(view: type[View], column: str) -> Name:
    """A column that has no public name."""
    return Name(column_of(view, column), Rows.LAST if view is Match else Rows.ALL)
