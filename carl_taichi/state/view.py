"""`State`: a batch's state under its public names."""

from collections.abc import Callable
from typing import Any

import torch

from carl_taichi.constants import NUM_BOOST_PADS
from carl_taichi.constants.dropshot import CHARGE_LEVELS, TILE_POSITIONS
from carl_taichi.constants.handling import SECOND_JUMP_TICKS
from carl_taichi.fields.bodies import CAR_CONTROLS, WHEELS_PER_CAR, Car, Event
from carl_taichi.meshes.arena import Arena
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import NAMES, hidden
from carl_taichi.state.rotations import rotation_axes
from carl_taichi.state.teams import cars_present, team_sizes
from carl_taichi.state.tiles import read_tiles


class State:
    """Tensors on the simulation's device, in world axes and the game's units. docs/reference.md lists them.

    It is a copy: changing it never reaches the physics. Each tensor is made when it is first asked for.
    """

    game_mode = "soccar"

    def __init__(self, flat: FlatState, n_blue: int, arena: Arena, game_mode: str = "soccar") -> None:
        self.flat, self.n_blue, self.arena, self.game_mode = flat, n_blue, arena, game_mode
        self.pads = arena.layout.pads

    def __getattr__(self, name: str) -> torch.Tensor:
        if name in NAMES:
            value = NAMES[name].read(self.flat)
        elif name in DERIVED:
            value = DERIVED[name](self)
        else:
            raise AttributeError(f"the state has no {name!r}")
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return [*NAMES, *DERIVED, "as_dict"]

    def as_dict(self) -> dict[str, torch.Tensor]:
        """Every value that `set_state` takes, once each."""
        return {name: getattr(self, name) for name in (*NAMES, "tile_damage")}

    def _constant(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, dtype=self.flat.reals.dtype).to(self.flat.reals.device, non_blocking=True)


def _has_flip_or_jump(state: State) -> torch.Tensor:
    in_time = NAMES["car_air_time_since_jump"].stored(state.flat) < SECOND_JUMP_TICKS
    return in_time & ~state.car_has_flipped & ~state.car_has_double_jumped


def _controls(state: State) -> torch.Tensor:
    return torch.cat([state.flat.table(CAR_CONTROLS, real=real) for real in (True, False)], dim=-1)


def _wheel_contact(state: State) -> torch.Tensor:
    bits = hidden(Car, "wheel_contacts").stored(state.flat)
    return bits[..., None] >> torch.arange(WHEELS_PER_CAR, device=bits.device) & 1 != 0


def _axis(index: int) -> Callable[[State], torch.Tensor]:
    return lambda state: rotation_axes(state.car_rotation)[..., index, :].contiguous()


DERIVED: dict[str, Callable[[State], torch.Tensor]] = {
    "car_present": lambda state: cars_present(state.flat, state.n_blue),
    "team_sizes": lambda state: team_sizes(state.flat, state.n_blue),
    "car_forward": _axis(0),
    "car_right": _axis(1),
    "car_up": _axis(2),
    "car_has_flip_or_jump": _has_flip_or_jump,
    "car_ball_touches": lambda state: hidden(Car, "events").stored(state.flat) & Event.TOUCH != 0,
    "car_wheel_contact": _wheel_contact,
    "car_controls": _controls,
    "boost_pad_active": lambda state: state.boost_pad_timer == 0,
    "boost_pad_positions": lambda state: state._constant(
        [*state.pads, *[(0, 0, 0)] * (NUM_BOOST_PADS - len(state.pads))]
    ),
    "goal_centre": lambda state: state._constant(state.arena.goal_centre),
    "tile_damage": lambda state: read_tiles(state.flat),
    "tile_positions": lambda state: state._constant(TILE_POSITIONS),
    "dropshot_charge_level": lambda state: (
        1 + (state.dropshot_charge[..., None] >= state._constant(CHARGE_LEVELS)).sum(-1)
    ),
    "team_sign": lambda state: state._constant([1 if car < state.n_blue else -1 for car in range(state.flat.n_cars)]),
}
