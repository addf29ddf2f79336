"""An arena inside a recording or a checkpoint: a JSON header, and arrays of its triangles.

The game's meshes are not ours to hand on, so a file only names them.
"""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.meshes.arena import MAX_PARTS, Arena, load_arena
from carl_taichi.meshes.layout import LAYOUT_OPTIONS
from carl_taichi.meshes.sources import GAME, NAMES
from carl_taichi.util.archive import checked_array
from carl_taichi.util.checks import whole_number


def arena_to_arrays(arena: Arena) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    header, parts = {**asdict(arena.layout), "name": arena.name, "digest": arena.digest}, arena.parts
    if arena.name == GAME:
        return header, {}
    return header, {
        "arena_part_sizes": np.array([(len(part.vertices), len(part.triangles)) for part in parts], np.int32),
        "arena_vertices": np.concatenate([part.vertices for part in parts]),
        "arena_triangles": np.concatenate([part.triangles for part in parts]).astype(np.int32),
    }


def arena_from_arrays(header: Any, arrays: Mapping[str, NDArray[Any]]) -> Arena:
    """If the game's meshes cannot be had, the built-in arena stands in for them, with a warning."""
    if not isinstance(header, dict):
        raise ValueError("it has no arena")
    options = {name: header[name] for name in LAYOUT_OPTIONS if name in header}
    if header.get("name") == GAME:
        arena = Arena(load_arena(None).name, **options)
        if arena.name == GAME and arena.digest != header.get("digest"):
            warnings.warn("the file was made with other meshes of the game than the installed ones", stacklevel=2)
        return arena
    sizes = checked_array(arrays, "arena_part_sizes", np.int32, None, 2)
    whole_number("the number of the arena's parts", len(sizes), 1, MAX_PARTS)
    if sizes.min() < 1:
        raise ValueError("arena_part_sizes must be positive")
    vertex_ends, triangle_ends = sizes.cumsum(axis=0, dtype=np.int64).T
    vertices = checked_array(arrays, "arena_vertices", np.float64, int(vertex_ends[-1]), 3)
    triangles = checked_array(arrays, "arena_triangles", np.int32, int(triangle_ends[-1]), 3)
    parts = zip(np.split(vertices, vertex_ends[:-1]), np.split(triangles, triangle_ends[:-1]), strict=True)
    arena = Arena(parts, **options)
    arena.name = header["name"] if header.get("name") in NAMES else None
    return arena
