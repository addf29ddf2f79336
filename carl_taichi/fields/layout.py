"""The order of the tables, and the flat form in which a match leaves the fields: one row of reals, one of integers."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from carl_taichi.constants import MAX_CARS
from carl_taichi.fields import arena, bodies, contacts, match, modes, rules
from carl_taichi.fields.schema import Table

STATE_TABLES = (
    match.MATCH,
    match.LASTING,
    match.TEAMS,
    rules.RULES,
    match.PAD,
    bodies.BODY,
    bodies.CAR,
    bodies.CAR_CONTROLS,
    bodies.CAR_EVENTS,
    bodies.WHEEL,
    modes.MODE,
    modes.TILE_ROW,
)
WORK_TABLES = (match.MATCH_WORK, bodies.BODY_WORK, bodies.CAR_WORK, bodies.WHEEL_WORK, contacts.CONTACT, contacts.ROW)
SCENE_TABLES = (
    arena.HEADER,
    arena.SPOT,
    match.PAD_PLACE,
    match.PAD_MAP,
    bodies.CAR_SHAPE,
    bodies.WHEEL_SHAPE,
    arena.FACE,
    arena.PACKETS,
    arena.GRID,
)


def state_tables(persistent: bool) -> tuple[Table, ...]:
    """Only the persistent contact model has storage for kept points."""
    return (*STATE_TABLES, contacts.KEPT) if persistent else STATE_TABLES


def flat_size(tables: Iterable[Table], n_cars: Any, *, real: bool) -> Any:
    return sum(table.rows(n_cars) * table.width(real=real) for table in tables if table.width(real=real))


def flat_start(table: Table, n_cars: Any, *, real: bool) -> Any:
    """Where a table's rows begin, one after another, in a match's flat form. Work follows the state."""
    tables = state_tables(table is contacts.KEPT) + WORK_TABLES
    return flat_size(tables[: tables.index(table)], n_cars, real=real)


def scene_start(table: Table, *, real: bool) -> int:
    return int(flat_size(SCENE_TABLES[: SCENE_TABLES.index(table)], MAX_CARS, real=real))


def flatten_scene(values: Mapping[Table, Mapping[str, ArrayLike]], *, real: bool) -> NDArray[Any]:
    """The scene's array of reals or of integers, from each column's values by row."""
    pieces = []
    for table in SCENE_TABLES:
        columns = [column for column in table.columns if column.real == real]
        if columns:
            rows = np.hstack([np.reshape(values[table][column.name], (-1, column.size)) for column in columns])
            pieces.append(np.pad(rows, ((0, max(0, table.rows(MAX_CARS) - len(rows))), (0, 0))).ravel())
    return np.concatenate(pieces).astype(np.float64 if real else np.int32)
