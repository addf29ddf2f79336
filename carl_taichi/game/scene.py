"""Builds the scene: all that a batch's matches share and never change."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.collide.boxes import packed_boxes, steps_per_uu
from carl_taichi.collide.containment import inside_centres, inside_map
from carl_taichi.collide.grid import Grid, build_grid
from carl_taichi.collide.packets import packets
from carl_taichi.collide.walk import packed_lists
from carl_taichi.constants import CAR_MASS, KICKOFF_SPOTS, KICKOFF_Z, handling
from carl_taichi.constants.bodies import CAR_BODIES, CarBody
from carl_taichi.constants.modes import GameMode
from carl_taichi.fields.arena import FACE, GRID, HEADER, PACKETS, SPOT
from carl_taichi.fields.bodies import CAR_SHAPE, WHEEL_SHAPE
from carl_taichi.fields.layout import flatten_scene
from carl_taichi.fields.match import PAD_MAP, PAD_PLACE
from carl_taichi.fields.rules import ball_contact_range
from carl_taichi.fields.schema import Table
from carl_taichi.game.pads import pad_tables
from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.clean import IN_PLAY
from carl_taichi.meshes.courts import ball_only_parts, has_floor_for_cars_only
from carl_taichi.meshes.faces import Columns, face_columns, outermost
from carl_taichi.meshes.flood import rim
from carl_taichi.meshes.layout import Layout

Row = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    """What a simulation's options fix for all its matches."""

    arena: Arena
    mode: GameMode
    n_blue: int
    bodies: Sequence[CarBody]
    persistent: bool
    as_in_game: bool  # the physics is "game", and not "rocketsim"

    def __post_init__(self) -> None:
        if (team := max(self.n_blue, len(self.bodies) - self.n_blue)) > len(self.kickoff_spots):
            raise ValueError(
                f"arena must have a kickoff spot for each of a team's {team} cars, got {len(self.kickoff_spots)}"
            )

    @property
    def kickoff_spots(self) -> tuple[tuple[float, float, float], ...]:
        own = self.arena.layout.kickoff_spots
        return self.mode.kickoff_spots if self.mode.kickoff_spots and own == KICKOFF_SPOTS else own


@dataclass(frozen=True)
class PreparedArena:
    faces: Columns
    grid: Grid  # its entries are rows of `faces`
    inside: NDArray[np.bool_]  # by cell


def build_scene(setup: Setup, ball_radius: float, batch: Mapping[str, int]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The scene's integers and reals, for balls up to that radius. `batch` gives the header's first columns."""
    layout, prepared = setup.arena.layout, prepare_arena(setup.arena, ball_radius, setup.mode.court)
    grid, cells, inside = prepared.grid, prepared.grid.cells, inside_map(prepared.inside, prepared.grid)
    spots = np.array(setup.kickoff_spots + layout.respawn_spots)
    if setup.bodies:
        _check_spots(spots, prepared, layout)
    pad_header, pad_places, pad_map = pad_tables(layout)
    boxes = packed_boxes(prepared.faces, cells)
    lists = packed_lists(grid, boxes)
    header = {
        **batch,
        **pad_header,
        "n_blue": setup.n_blue,
        "n_cars": len(setup.bodies),
        "as_in_game": setup.as_in_game,
        "ball_seeks": setup.mode.ball_seeks,
        "goal_centre": setup.arena.goal_centre,
        "kickoff_spots": len(setup.kickoff_spots),
        "respawn_spots": len(layout.respawn_spots),
        "plane_count": len(layout.planes),
        "ball_plane_count": len(layout.planes) - has_floor_for_cars_only(layout, setup.mode.court),
        **dict(zip(("cells_x", "cells_y", "cells_z"), cells.shape, strict=True)),
        "inside_map": len(lists),
        "packed_boxes": len(lists) + len(inside),
        "packets": len(prepared.faces["a"]) * FACE.width(real=True),
        "box_steps_per_uu": steps_per_uu(cells),
        "grid_origin": cells.origin,
        "cells_per_uu": 1 / cells.size,
    }
    values = {
        HEADER: header,
        SPOT: {
            "position": spots[:, :2],
            "rotation": [(0, 0, math.sin(yaw / 2), math.cos(yaw / 2)) for yaw in spots[:, 2]],
        },
        PAD_PLACE: pad_places,
        PAD_MAP: pad_map,
        CAR_SHAPE: _by_column(CAR_SHAPE, [_car_shape(body, setup.as_in_game) for body in setup.bodies]),
        WHEEL_SHAPE: _by_column(
            WHEEL_SHAPE, [wheel for body in setup.bodies for wheel in _wheel_shapes(body, setup.as_in_game)]
        ),
        FACE: prepared.faces,
        PACKETS: {"value": packets(prepared.faces, len(layout.planes))},
        GRID: {"value": np.concatenate([lists, inside, boxes.ravel()])},
    }
    return flatten_scene(values, real=False), flatten_scene(values, real=True)


def _check_spots(spots: NDArray[np.float64], prepared: PreparedArena, layout: Layout) -> None:
    """A spot is outside if it is behind a plane, or if the centres of all the cells round it are outside."""
    cells = prepared.grid.cells
    is_sealed = not prepared.inside[rim(cells.shape)].any()
    for place in (np.array([side * x, side * y, KICKOFF_Z]) for x, y, _ in spots for side in (1, -1)):
        first = np.floor((place - cells.origin) / cells.size - 0.5).astype(int)
        near = prepared.inside[tuple(slice(max(index, 0), max(index + 2, 0)) for index in first)]
        if (is_sealed and not near.any()) or any((place - point) @ normal < 0 for point, normal in layout.planes):
            raise ValueError(
                f"a car would start outside the arena, at ({place[0]:.0f}, {place[1]:.0f}): "
                "give the arena kickoff_spots and respawn_spots of its own"
            )


@functools.lru_cache(maxsize=4)
def prepare_arena(arena: Arena, ball_radius: float, court: str = "soccar") -> PreparedArena:
    faces = face_columns(arena, ball_only_parts(arena.parts, court))
    listed = outermost(faces, len(arena.planes))
    tops = {name: column[listed] for name, column in faces.items()}
    reach = max(
        ball_radius + ball_contact_range(ball_radius),
        *(_car_shape(body, True)["reach"] for body in CAR_BODIES.values()),
    )
    grid = build_grid(tops, reach, np.array([IN_PLAY, *(point for point, _ in arena.planes)]))
    is_triangle = (
        (faces["members"] == 0) & (faces["ball_only"] == 0) & (np.arange(len(faces["members"])) >= len(arena.planes))
    )
    inside = inside_centres(grid.cells, {name: column[is_triangle] for name, column in faces.items()}, arena.planes)
    return PreparedArena(faces, Grid(grid.cells, grid.starts, listed[grid.faces]), inside)


def _by_column(table: Table, rows: Sequence[Row]) -> Row:
    return {column.name: [row[column.name] for row in rows] for column in table.columns}


def _wheel_shapes(body: CarBody, as_in_game: bool) -> list[Row]:
    """The game scales each spring by the mass that its wheel carries. RocketSim gives every body the Octane's."""
    front, rear = handling.SUSPENSION_SCALE_FRONT, handling.SUSPENSION_SCALE_REAR
    if as_in_game:
        front, rear = (CAR_MASS / 2 * abs(other.x) / (body.front.x - body.rear.x) for other in (body.rear, body.front))
    return [
        {
            "mount": (axle.x, side * axle.half_track, body.box_centre[2]),
            "radius": axle.wheel_radius,
            "neutral_length": axle.suspension_length - handling.SUSPENSION_TRAVEL,
            "ray_length": axle.suspension_length + axle.wheel_radius - handling.SUSPENSION_SLACK * (not as_in_game),
            "suspension_scale": scale,
        }
        for axle, scale in ((body.front, front), (body.rear, rear))
        for side in (1, -1)
    ]


def _car_shape(body: CarBody, as_in_game: bool) -> Row:
    wheels = _wheel_shapes(body, as_in_game)
    tips = [np.subtract(wheel["mount"], body.box_centre) - (0, 0, wheel["ray_length"]) for wheel in wheels]
    box_radius = float(np.linalg.norm(body.half_size))
    return {
        "box_offset": body.box_centre,
        "half_size": body.half_size,
        "margin": body.margin,
        "box_radius": box_radius,
        "reach": max(box_radius + body.contact_range, *np.linalg.norm(tips, axis=1)),
        "ray_depth": max(wheel["ray_length"] for wheel in wheels),
        "contact_range": body.contact_range,
        "own_inverse_inertia": 1 / body.inertia,
    }
