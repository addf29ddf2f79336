"""An arena as the table of faces that the kernels read."""

import numpy as np
from numpy.typing import NDArray

from carl_taichi.meshes.arena import SOCCAR_PLANES, Arena
from carl_taichi.meshes.order import arrival_order

WELD_DISTANCE = 0.005  # uu
SMALLEST_AREA = 1e-4  # uu^2; a smaller triangle has no usable normal


def face_columns(arena: Arena) -> dict[str, NDArray[np.float64]]:
    """The planes, then the parts, each list backwards: that is the solver's order. Keys are `Face`'s columns."""
    points, normals = np.array(SOCCAR_PLANES[::-1]).swapaxes(0, 1)
    pieces = [(np.repeat(points[:, None], 3, axis=1), normals, np.zeros((2, len(points), 3)))]
    for part in arena.parts[::-1]:
        corners = part.corners[arrival_order(part.corners)]
        across = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        usable = np.linalg.norm(across, axis=1) > 2 * SMALLEST_AREA
        pieces.append((corners[usable], _unit(across[usable]), _bends(corners[usable], _unit(across[usable]))))
    corners = np.concatenate([piece[0] for piece in pieces])
    if len(corners) == len(SOCCAR_PLANES):
        raise ValueError("arena has no triangle with any area")
    cosines, sines = np.concatenate([piece[2] for piece in pieces], axis=1)
    return {
        "lower": corners.min(axis=1),
        "upper": corners.max(axis=1),
        "normal": np.concatenate([piece[1] for piece in pieces]),
        "a": corners[:, 0],
        "b": corners[:, 1],
        "c": corners[:, 2],
        "bend_cosines": cosines,
        "bend_sines": sines,
        "part": np.repeat(np.arange(len(pieces), dtype=np.float64), [len(piece[0]) for piece in pieces]),
    }


def _unit(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _bends(corners: NDArray[np.float64], normals: NDArray[np.float64]) -> NDArray[np.float64]:
    """The cosine and sine of the turn across each edge, as (2, triangles, 3). Both are 0 at an open edge."""
    _, vertex = np.unique(np.round(corners.reshape(-1, 3) / WELD_DISTANCE) + 0.0, axis=0, return_inverse=True)
    start = vertex.reshape(-1, 3)
    end = np.roll(start, -1, axis=1)
    keys = (np.minimum(start, end) * start.size + np.maximum(start, end)).ravel()
    by_key = np.argsort(keys, kind="stable")
    twins = np.flatnonzero(np.diff(keys[by_key]) == 0)
    mine = np.concatenate([by_key[twins], by_key[twins + 1]])
    theirs = np.concatenate([by_key[twins + 1], by_key[twins]])

    # Each side's direction out of its triangle. Using the neighbour's, and not its normal, ignores its winding.
    outward = _unit(np.cross(np.roll(corners, -1, axis=1) - corners, normals[:, None])).reshape(-1, 3)
    bends = np.zeros((2, start.size))
    bends[0, mine] = -(outward[theirs] * outward[mine]).sum(axis=1)
    bends[1, mine] = (outward[theirs] * normals[mine // 3]).sum(axis=1)
    return bends.reshape(2, -1, 3)
