"""A triangle mesh, and the array operations that the other modules share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Points = NDArray[np.float64]
Indices = NDArray[np.int64]

MAX_TRIANGLES = 1_000_000
MAX_COORDINATE = 100_000.0  # uu; float32 resolves 0.01 uu there
WELD_DISTANCE = 1 / 128  # uu
SAMPLES_AT_A_TIME = 1 << 16
SMALLEST_AREA = 1e-4  # uu^2; a smaller triangle has no usable normal


@dataclass(frozen=True, eq=False)
class Mesh:
    """One part of an arena, in uu. A body keeps at most four contact points with each part."""

    vertices: Points
    triangles: Indices

    @property
    def corners(self) -> Points:
        return self.vertices[self.triangles]


def checked_mesh(vertices: ArrayLike, triangles: ArrayLike, source: str) -> Mesh:
    """A mesh that is safe to index. `source` names it in errors."""
    points, indices = np.array(vertices, np.float64), np.array(triangles)
    if indices.size == 0:
        raise ValueError(f"{source} has no triangles")
    if points.shape[1:] != (3,) or indices.shape[1:] != (3,) or indices.dtype.kind not in "iu":
        raise ValueError(
            f"{source} must have vertices of shape (n, 3) and integer triangles of shape (m, 3), "
            f"got {points.shape} and {indices.dtype} {indices.shape}"
        )
    if len(indices) > MAX_TRIANGLES:
        raise ValueError(f"{source} has {len(indices):,} triangles; the limit is {MAX_TRIANGLES:,}")
    if not np.isfinite(points).all():
        raise ValueError(f"{source} has a vertex that is not finite")
    if indices.min() < 0 or indices.max() >= len(points):
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise ValueError(f"{source} has a triangle that uses vertex {wrong}, but only {len(points)} vertices")
    indices = indices.astype(np.int64)
    points.flags.writeable = indices.flags.writeable = False
    return Mesh(points, indices)


def unit(vectors: Points) -> Points:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def area_vectors(corners: Points) -> Points:
    """Each triangle's normal, times its area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def has_area(corners: Points) -> NDArray[np.bool_]:
    return np.linalg.norm(area_vectors(corners), axis=1) > SMALLEST_AREA


def surface_points(corners: Points, spacing: float) -> Iterator[Points]:
    """Points on the triangles, in rows along each one's longest side, none further apart than half `spacing`."""
    longest = np.linalg.norm(np.roll(corners, -1, axis=1) - corners, axis=2).argmax(axis=1)
    a, b, c = (corners[np.arange(len(corners)), (longest + turn) % 3] for turn in range(3))
    length = np.linalg.norm(b - a, axis=1)
    height = np.linalg.norm(np.cross(b - a, c - a), axis=1) / np.maximum(length, 1e-9)
    columns, rows = ((2 * extent // spacing).astype(np.int64) + 2 for extent in (length, height))
    counts = columns * rows
    ends = np.cumsum(counts)
    for begin in range(0, ends[-1], SAMPLES_AT_A_TIME):
        sample = np.arange(begin, min(begin + SAMPLES_AT_A_TIME, ends[-1]))
        owner = np.searchsorted(ends, sample, side="right")
        row, column = np.divmod(ends[owner] - 1 - sample, columns[owner])
        on_side = a[owner] + (b - a)[owner] * (column / (columns[owner] - 1))[:, None]
        yield on_side + (c[owner] - on_side) * (row / (rows[owner] - 1))[:, None]


def distinct_rows(rows: Indices) -> tuple[Indices, Indices]:
    """The distinct rows in order, and each row's place among them. `np.unique(axis=0)` is ten times slower."""
    order = np.lexsort(rows.T[::-1])
    is_new = np.concatenate([[True], np.diff(rows[order], axis=0).any(axis=1)])
    places = np.empty(len(rows), np.int64)
    places[order] = np.cumsum(is_new) - 1
    return rows[order[is_new]], places


def welded(corners: Points) -> Mesh:
    """The triangles, with corners at the same place made one vertex."""
    steps, places = distinct_rows(np.round(corners.reshape(-1, 3) / WELD_DISTANCE).astype(np.int64))
    return Mesh(steps.astype(np.float64) * WELD_DISTANCE, places.reshape(-1, 3))


def twin_sides(triangles: Indices) -> tuple[Indices, Indices]:
    """Pairs of sides that join the same two vertices. Side 3t + k of the mesh runs from corner k of triangle t."""
    end = np.roll(triangles, -1, axis=1)
    keys = (np.minimum(triangles, end) * (triangles.max() + 1) + np.maximum(triangles, end)).ravel()
    by_key = np.argsort(keys, kind="stable")
    twins = np.flatnonzero(np.diff(keys[by_key]) == 0)
    return by_key[twins], by_key[twins + 1]


def open_sides(triangles: Indices) -> Indices:
    """The sides that no other triangle shares, as (start, end) vertices."""
    is_open = np.ones(triangles.size, bool)
    is_open[np.concatenate(twin_sides(triangles))] = False
    return np.stack([triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()], axis=1)[is_open]


def connected_labels(count: int, first: Indices, second: Indices) -> Indices:
    """For each of `count` things, the lowest-numbered one that a chain of pairs joins it to."""
    labels = np.arange(count)
    while (apart := labels[first] != labels[second]).any():
        first, second = first[apart], second[apart]
        ends = labels[first], labels[second]
        np.minimum.at(labels, np.maximum(*ends), np.minimum(*ends))
        while ((shortcut := labels[labels]) != labels).any():
            labels = shortcut
    return labels


def spans(starts: Indices, counts: Indices) -> Indices:
    """The concatenation of range(start, start + count) for each pair."""
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
