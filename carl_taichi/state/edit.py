"""What `set_state` does to matches in their flat form."""

import difflib
from collections.abc import Mapping
from typing import Any

import torch

from carl_taichi import constants
from carl_taichi.constants.dropshot import TILES
from carl_taichi.fields.bodies import NONE, Car, Event
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.schema import Flag
from carl_taichi.meshes.layout import Layout
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import NAMES, hidden
from carl_taichi.state.rotations import rotation_axes, rotation_from
from carl_taichi.state.tensors import MAX_MAGNITUDE, as_tensor, check_finite, check_shape, clamp_inclusive
from carl_taichi.state.tiles import write_tiles
from carl_taichi.state.view import DERIVED

# Names that are not stored, each with a stored one of the same shape
_STAND_INS = {
    "car_forward": "car_position",
    "car_up": "car_position",
    "car_ball_touches": "car_demoed",
    "boost_pad_active": "boost_pad_timer",
}
_POSES = {"car_position", "car_rotation", "car_forward", "car_up", "ball_position", "ball_rotation", "car_demoed"}
_BALL_MOTION = {"ball_position", "ball_velocity", "ball_angular_velocity"}
_SIDES = ("heatseeker_target_side", "dropshot_target_side")
_RANGES = {"car_boost": (0.0, constants.BOOST_MAX), "car_handbrake": (0.0, 1.0)}
_CAR_NUMBERS = ("last_toucher", "car_bump_victim")
_SHORTEST_DIRECTION = 1e-6


def edit_state(flat: FlatState, given: Mapping[str, Any], layout: Layout) -> None:
    """Changes `flat`, a scratch copy: after an error it is to be thrown away."""
    values = {name: _checked(flat, name, value) for name, value in given.items()}
    if values.keys() & {"car_rotation", "car_forward", "car_up"}:
        values["car_rotation"] = _rotation(flat, values)
    if "ball_rotation" in values:
        values["ball_rotation"] = _unit_quaternion("ball_rotation", values["ball_rotation"])
    if "tile_damage" in values:
        write_tiles(flat, values["tile_damage"])
    if values.keys() & _BALL_MOTION:
        NAMES["ball_toss_timer"].stored(flat).zero_()
    if "ball_position" in values:  # a ball that stays in a goal does not score again
        line = _rule(flat, "goal_base_threshold_y") + _rule(flat, "ball_radius")
        unmoved = (values["ball_position"] == NAMES["ball_position"].stored(flat)).all(dim=-1)
        hidden(Match, "ball_in_goal").stored(flat).mul_(unmoved | (values["ball_position"][:, 1].abs() > line[:, 0]))
    if "car_demoed" in values and "car_respawn_timer" not in values:
        wait = _rule(flat, "respawn_delay") * constants.PHYS_DT
        values["car_respawn_timer"] = _timer(flat, "car_respawn_timer", values["car_demoed"] != 0, wait)
    if "boost_pad_active" in values and "boost_pad_timer" not in values:
        is_big = torch.arange(constants.NUM_BOOST_PADS, device=flat.ints.device) < len(layout.big_pads)
        wait_by_pad = torch.where(
            is_big, _rule(flat, "boost_pad_cooldown_big"), _rule(flat, "boost_pad_cooldown_small")
        )
        values["boost_pad_timer"] = _timer(
            flat, "boost_pad_timer", values["boost_pad_active"] == 0, wait_by_pad * constants.PHYS_DT
        )
    for name in NAMES.keys() & values.keys():
        NAMES[name].write(flat, clamp_inclusive(values[name], *_RANGES[name]) if name in _RANGES else values[name])
    if "boost_pad_timer" in values:
        NAMES["boost_pad_timer"].stored(flat)[:, len(layout.pads) :] = 1  # pads that the arena lacks
    if "car_ball_touches" in values:
        events = hidden(Car, "events").stored(flat)
        events.copy_(events & ~Event.TOUCH | (values["car_ball_touches"] != 0) * Event.TOUCH)
    if moves_cars(values):
        hidden(Match, "pose_was_set").stored(flat).fill_(1)


def moves_cars(names: Mapping[str, Any]) -> bool:
    """Whether `car_on_ground` must be worked out again."""
    return bool(names.keys() & _POSES) and "car_on_ground" not in names


def _rule(flat: FlatState, name: str) -> torch.Tensor:
    return hidden(Rules, name).stored(flat)


def _checked(flat: FlatState, name: str, value: Any) -> torch.Tensor:
    settable = NAMES.keys() | _STAND_INS.keys() | {"tile_damage"}
    if name not in settable:
        if name in DERIVED:
            raise TypeError(f"{name} follows from the rest of the state, and cannot be set")
        close = difflib.get_close_matches(str(name), settable, n=1)
        raise TypeError(f"the state has no {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
    tensor = as_tensor(name, value).to(flat.reals.device, torch.float64)
    if name == "tile_damage":
        check_shape(name, tensor, (len(flat.ints), len(TILES)))
        return tensor
    stored = NAMES[_STAND_INS.get(name, name)]
    shape = stored.stored(flat).shape
    if tensor.numel() == 0 == shape.numel():
        return tensor.reshape(shape)
    check_shape(name, tensor, shape)
    check_finite(name, tensor)
    if name in _SIDES and (wrong := tensor != tensor.sign()).any():
        raise ValueError(f"{name} must be -1, 0 or 1, got {tensor[wrong][0].item():g}")
    counts = not stored.column.real and not isinstance(stored.column, Flag) and name not in _SIDES
    low, high = (NONE, flat.n_cars - 1) if name in _CAR_NUMBERS else (0 if counts else -MAX_MAGNITUDE, MAX_MAGNITUDE)
    if (outside := (tensor < low) | (tensor > high)).any():
        raise ValueError(f"{name} must be between {low:g} and {high:g}, got {tensor[outside][0].item():g}")
    if counts and not stored.in_seconds and (fractions := tensor != tensor.round()).any():
        raise ValueError(f"{name} must be whole numbers, got {tensor[fractions][0].item():g}")
    return tensor


def _unit_quaternion(name: str, value: torch.Tensor) -> torch.Tensor:
    length = value.norm(dim=-1, keepdim=True)
    if (length < _SHORTEST_DIRECTION).any():
        raise ValueError(f"{name} must be a quaternion (x, y, z, w), got one of zero length")
    # One that is already as near to unit length as float32 gets is kept bit for bit.
    return value / torch.where((length - 1).abs() < 1e-6, length / length.detach(), length)


def _rotation(flat: FlatState, values: Mapping[str, torch.Tensor]) -> torch.Tensor:
    if "car_rotation" in values:
        if values.keys() & {"car_forward", "car_up"}:
            raise ValueError("give car_rotation, or car_forward and car_up, but not both")
        return _unit_quaternion("car_rotation", values["car_rotation"])
    now = rotation_axes(NAMES["car_rotation"].stored(flat).double())
    forward, up = values.get("car_forward", now[..., 0, :]), values.get("car_up", now[..., 2, :])
    spread = torch.linalg.cross(*(torch.nn.functional.normalize(axis, dim=-1) for axis in (forward, up))).norm(dim=-1)
    if (flat_ones := spread < _SHORTEST_DIRECTION).any():
        raise ValueError(
            f"car_forward and car_up must be neither zero nor parallel, "
            f"got {forward[flat_ones][0].tolist()} and {up[flat_ones][0].tolist()}"
        )
    if "car_forward" not in values:  # the given axis is the one to keep exactly
        forward = torch.linalg.cross(torch.linalg.cross(up, forward), up)
    return rotation_from(forward, up)


def _timer(flat: FlatState, name: str, running: torch.Tensor, full: torch.Tensor) -> torch.Tensor:
    """A countdown that agrees with its flag: left alone if it already runs, and started afresh if not."""
    now = NAMES[name].read(flat)
    return torch.where(now > 0, now, full) * running
