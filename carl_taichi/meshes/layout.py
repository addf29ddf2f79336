"""What an arena has besides its meshes, with soccar's as the default."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from carl_taichi import constants
from carl_taichi.meshes.mesh import MAX_COORDINATE, Points
from carl_taichi.util.checks import finite_number

Triple = tuple[float, float, float]
MAX_PLANES = 8

# (point, normal facing play). RocketSim adds these four to whatever meshes it loads.
SOCCAR_PLANES = (
    ((0.0, 0.0, 0.0), (0.0, 0.0, 1.0)),
    ((0.0, 0.0, constants.CEILING_Z), (0.0, 0.0, -1.0)),
    ((-constants.SIDE_WALL_X, 0.0, 0.0), (1.0, 0.0, 0.0)),
    ((constants.SIDE_WALL_X, 0.0, 0.0), (-1.0, 0.0, 0.0)),
)


@dataclass(frozen=True)
class Layout:
    planes: tuple[tuple[Triple, Triple], ...] = SOCCAR_PLANES
    goal_line: float = constants.GOAL_LINE_Y
    big_pads: tuple[Triple, ...] = constants.BOOST_PAD_POSITIONS[: constants.NUM_BIG_PADS]
    small_pads: tuple[Triple, ...] = constants.BOOST_PAD_POSITIONS[constants.NUM_BIG_PADS :]
    kickoff_spots: tuple[Triple, ...] = constants.KICKOFF_SPOTS
    respawn_spots: tuple[Triple, ...] = constants.RESPAWN_SPOTS
    goal_centre: Triple | None = None  # None follows from the goal line
    open_space: Triple | None = None  # None follows from the meshes

    def options(self) -> dict[str, Any]:
        """Those of its values that differ from soccar's."""
        return {name: value for name, value in vars(self).items() if value != getattr(Layout, name)}

    @property
    def pads(self) -> tuple[Triple, ...]:
        return self.big_pads + self.small_pads


LAYOUT_OPTIONS = tuple(declared.name for declared in fields(Layout))


def checked_layout(options: Mapping[str, Any]) -> Layout:
    values: dict[str, Any] = {}
    for name, value in options.items():
        if name == "goal_line":
            values[name] = finite_number(name, value)
            if not 0 < values[name] <= 10 * MAX_COORDINATE:
                raise ValueError(f"goal_line must be between 0 and {10 * MAX_COORDINATE:,.0f} uu, got {value}")
        elif name in ("goal_centre", "open_space"):
            x, y, z = values[name] = tuple(_array(name, value, "numbers", (), 3, 3).tolist())
            if (y if name == "goal_centre" else min(x, y, z)) <= 0:
                raise ValueError(f"{name} must have a positive {'y' if name == 'goal_centre' else 'size'}, got {value}")
        elif name == "planes":
            planes = _array(name, value, "[point, normal] pairs", (2, 3), 0, MAX_PLANES).tolist()
            values[name] = tuple((tuple(point), _direction(normal)) for point, normal in planes)
        elif name.endswith("pads"):
            values[name] = tuple(
                map(tuple, _array(name, value, "[x, y, z]", (3,), 0, constants.NUM_BOOST_PADS).tolist())
            )
        else:
            spots = _array(name, value, "[x, y, yaw]", (3,), 1, constants.MAX_SPOTS)
            if (turn := np.abs(spots[:, 2]).max()) > 2 * math.pi + 0.01:
                raise ValueError(f"{name} takes yaw in radians, got {turn:g}, which looks like degrees")
            values[name] = tuple(map(tuple, spots.tolist()))
    layout = Layout(**values)
    if len(layout.pads) > constants.NUM_BOOST_PADS:
        raise ValueError(f"big_pads and small_pads may be {constants.NUM_BOOST_PADS} together, got {len(layout.pads)}")
    return layout


def _direction(normal: list[float]) -> tuple[float, ...]:
    if (length := math.hypot(*normal)) < 1e-9:
        raise ValueError("planes must have normals of some length, got a zero one")
    return tuple(part if abs(length - 1) < 1e-12 else part / length for part in normal)


def _array(name: str, value: Any, entry: str, shape: tuple[int, ...], fewest: int, most: int) -> Points:
    expected = f"{name} must be a list of {f'{fewest} to ' * (fewest < most)}{most} {entry}"
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{expected}, got entries of different lengths") from None
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{expected}, got {value!r:.60}")
    if array.shape == (0,):
        array = array.reshape(0, *shape)
    if array.shape[1:] != shape or not fewest <= len(array) <= most:
        raise ValueError(f"{expected}, got shape {array.shape}")
    if not (np.abs(array) <= MAX_COORDINATE).all():
        raise ValueError(f"{name} must be finite, and within {MAX_COORDINATE:,.0f} uu")
    return array.astype(np.float64)
