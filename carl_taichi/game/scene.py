"""Builds the scene: all that a batch's matches share and never change."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.collide.detect import BALL_REACH
from carl_taichi.collide.grid import build_grid
from carl_taichi.config import constants, handling
from carl_taichi.config.bodies import CAR_BODIES, CarBody
from carl_taichi.fields.arena import FACE, GRID, HEADER, SPOT
from carl_taichi.fields.bodies import CAR_SHAPE, WHEEL_SHAPE
from carl_taichi.fields.layout import flatten_scene
from carl_taichi.fields.match import PAD_MAP, PAD_PLACE
from carl_taichi.fields.schema import Table
from carl_taichi.game.pads import pad_map
from carl_taichi.meshes.arena import SOCCAR_PLANES, Arena
from carl_taichi.meshes.faces import face_columns

Row = dict[str, Any]


def build_scene(arena: Arena, bodies: Sequence[CarBody], batch: Mapping[str, int]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The scene's integers and reals. `batch` gives the header's first columns."""
    header, faces, grid = _arena_tables(arena)
    spots = np.array(constants.KICKOFF_SPOTS + constants.RESPAWN_SPOTS)
    values = {
        HEADER: {**header, **batch},
        SPOT: {
            "position": spots[:, :2],
            "rotation": [(0, 0, math.sin(yaw / 2), math.cos(yaw / 2)) for yaw in spots[:, 2]],
        },
        PAD_PLACE: {"position": constants.BOOST_PAD_POSITIONS},
        PAD_MAP: {"pad": pad_map()},
        CAR_SHAPE: _by_column(CAR_SHAPE, [_car_shape(body) for body in bodies]),
        WHEEL_SHAPE: _by_column(WHEEL_SHAPE, [wheel for body in bodies for wheel in _wheel_shapes(body)]),
        FACE: faces,
        GRID: {"value": grid},
    }
    return flatten_scene(values, real=False), flatten_scene(values, real=True)


def _by_column(table: Table, rows: Sequence[Row]) -> Row:
    return {column.name: [row[column.name] for row in rows] for column in table.columns}


def _wheel_shapes(body: CarBody) -> list[Row]:
    return [
        {
            "mount": (axle.x, side * axle.half_track, body.box_centre[2]),
            "radius": axle.wheel_radius,
            "neutral_length": axle.suspension_length - handling.SUSPENSION_TRAVEL,
            "ray_length": axle.suspension_length + axle.wheel_radius - handling.SUSPENSION_SLACK,
            "suspension_scale": scale,
        }
        for axle, scale in ((body.front, handling.SUSPENSION_SCALE_FRONT), (body.rear, handling.SUSPENSION_SCALE_REAR))
        for side in (1, -1)
    ]


def _car_shape(body: CarBody) -> Row:
    wheels = _wheel_shapes(body)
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


@functools.lru_cache(maxsize=4)
def _arena_tables(arena: Arena) -> tuple[Row, Row, NDArray[np.int64]]:
    """The header's arena columns, the faces, and the grid: each cell's start, then the cells' lists."""
    faces, planes = face_columns(arena), len(SOCCAR_PLANES)
    reach = max(BALL_REACH, *(_car_shape(body)["reach"] for body in CAR_BODIES.values()))
    grid = build_grid(np.stack([faces[corner][planes:] for corner in "abc"], axis=1), reach)
    header = {
        "plane_count": planes,
        **dict(zip(("cells_x", "cells_y", "cells_z"), grid.shape, strict=True)),
        "grid_origin": grid.origin,
        "cells_per_uu": 1 / grid.cell_size,
    }
    return header, faces, np.concatenate([grid.starts + len(grid.starts), grid.triangles + planes])
