"""An arena as the table of faces that the kernels read.

Where triangles are small, runs of them are headed by a group: a row with their bounds, past which a body that
is clear of it skips. Groups nest. That keeps a fine mesh fast, and changes neither the contacts nor their order.
"""

from collections.abc import Sequence

import numpy as np

from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.mesh import Indices, Mesh, Points, area_vectors, has_area, spans, twin_sides, unit, welded
from carl_taichi.meshes.order import Level, arrival_order

Columns = dict[str, Points]  # keyed by `Face`'s names

LARGEST_GROUP = 320.0  # uu across; the grid does the work above that size
FEWEST_IN_GROUP = 4


def face_columns(arena: Arena, nets: Sequence[Mesh] = ()) -> Columns:
    """The planes, then the parts, each list backwards: that is the solver's order. Cars pass through `nets`."""
    points, normals = np.array(arena.planes[::-1]).reshape(-1, 2, 3).swapaxes(0, 1)
    pieces = [_rows(points, points, normals, points)]
    for number, part in enumerate(arena.parts[::-1]):
        corners = part.corners
        if (usable := has_area(corners)).any():
            pieces.append(_part_rows(corners[usable]))
            pieces[-1]["part"][:], pieces[-1]["ball_only"][:] = number, part in nets
    return _joined(pieces)


def outermost(faces: Columns, planes: int) -> Indices:
    """The triangles and groups that are in no group."""
    index = np.arange(planes, len(faces["members"]))
    covered_to = np.maximum.accumulate(index + faces["members"][planes:])
    return index[np.concatenate([[True], index[1:] > covered_to[:-1]])]


def _joined(pieces: list[Columns]) -> Columns:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _rows(lower: Points, upper: Points, normal: Points, a: Points, **others: Points) -> Columns:
    vectors = {name: np.zeros_like(a) for name in ("b", "c", "bend_cosines", "bend_sines")}
    numbers = {name: np.zeros(len(a)) for name in ("thickness", "members", "part", "ball_only")}
    return {"lower": lower, "upper": upper, "normal": normal, "a": a, **vectors, **numbers, **others}


def _part_rows(unordered: Points) -> Columns:
    order, levels = arrival_order(unordered)
    corners = unordered[order]
    areas = area_vectors(corners)
    cosines, sines = _bends(corners, unit(areas))
    a, b, c = corners.swapaxes(0, 1)
    triangles = _rows(
        corners.min(axis=1), corners.max(axis=1), unit(areas), a, b=b, c=c, bend_cosines=cosines, bend_sines=sines
    )
    pieces, runs = [triangles], [(np.arange(len(order)), np.ones(len(order), np.int64))]
    for level in levels[::2]:  # so that a group has about four members of its own
        group, run = _groups(level, triangles, corners, areas)
        pieces.append(group)
        runs.append(run)

    starts, counts = np.concatenate(runs, axis=1)
    in_walk = np.lexsort((-counts, starts))
    rows = {name: column[in_walk] for name, column in _joined(pieces).items()}
    rows["members"] = np.searchsorted(starts[in_walk], (starts + counts)[in_walk]) - np.arange(len(starts)) - 1.0
    return rows


def _groups(level: Level, triangles: Columns, corners: Points, areas: Points) -> tuple[Columns, Level]:
    """Each group is bounded twice: by a box, and by a slab that lies along it."""
    starts, counts = level
    members, firsts = spans(starts, counts), np.cumsum(counts) - counts
    lower, upper = (
        np.minimum.reduceat(triangles["lower"][members], firsts),
        np.maximum.reduceat(triangles["upper"][members], firsts),
    )
    normal = unit(np.add.reduceat(areas[members], firsts))
    heights = np.einsum("tcx,tx->ct", corners[members], np.repeat(normal, counts, axis=0))
    low, high = np.minimum.reduceat(heights.min(axis=0), firsts), np.maximum.reduceat(heights.max(axis=0), firsts)
    centre = (lower + upper) / 2
    centre += normal * ((low + high) / 2 - (normal * centre).sum(axis=1))[:, None]
    rows = _rows(lower, upper, normal, centre, thickness=(high - low) / 2 + 0.01)
    useful = (counts >= FEWEST_IN_GROUP) & (np.linalg.norm(upper - lower, axis=1) <= LARGEST_GROUP)
    return {name: column[useful] for name, column in rows.items()}, (starts[useful], counts[useful])


def _bends(corners: Points, normals: Points) -> Points:
    """The cosine and sine of the turn across each edge, as (2, triangles, 3). Both are 0 at an open edge."""
    first, second = twin_sides(welded(corners).triangles)
    mine, theirs = np.concatenate([first, second]), np.concatenate([second, first])
    # Each side's direction out of its triangle. Using the neighbour's, and not its normal, ignores its winding.
    outward = unit(np.cross(np.roll(corners, -1, axis=1) - corners, normals[:, None])).reshape(-1, 3)
    bends = np.zeros((2, len(outward)))
    bends[0, mine] = -(outward[theirs] * outward[mine]).sum(axis=1)
    bends[1, mine] = (outward[theirs] * normals[mine // 3]).sum(axis=1)
    return bends.reshape(2, -1, 3)
