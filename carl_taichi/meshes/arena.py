"""An arena's shape."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from carl_taichi.config.constants import CEILING_Z, SIDE_WALL_X

MAX_TRIANGLES = 1_000_000
MAX_COORDINATE = 100_000.0  # uu; float32 resolves 0.01 uu there

# (point, normal facing play). RocketSim adds these four to whatever meshes it loads.
SOCCAR_PLANES = (
    ((0.0, 0.0, 0.0), (0.0, 0.0, 1.0)),
    ((0.0, 0.0, CEILING_Z), (0.0, 0.0, -1.0)),
    ((-SIDE_WALL_X, 0.0, 0.0), (1.0, 0.0, 0.0)),
    ((SIDE_WALL_X, 0.0, 0.0), (-1.0, 0.0, 0.0)),
)


@dataclass(frozen=True, eq=False)
class Mesh:
    """One part of an arena, in uu. A body keeps at most four contact points with each part."""

    vertices: NDArray[np.float64]
    triangles: NDArray[np.int64]

    @property
    def corners(self) -> NDArray[np.float64]:
        return self.vertices[self.triangles]


def checked_mesh(vertices: ArrayLike, triangles: ArrayLike, source: str) -> Mesh:
    """A mesh that is safe to use. `source` names it in errors."""
    points, indices = np.array(vertices, np.float64), np.array(triangles)
    if indices.size == 0:
        raise ValueError(f"{source} has no triangles")
    if points.shape[1:] != (3,) or indices.shape[1:] != (3,) or indices.dtype.kind not in "iu":
        raise ValueError(
            f"{source} must have vertices of shape (n, 3) and integer triangles of shape (m, 3), "
            f"got {points.shape} and {indices.dtype} {indices.shape}"
        )
    if not np.isfinite(points).all():
        raise ValueError(f"{source} has a vertex that is not finite")
    if indices.min() < 0 or indices.max() >= len(points):
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise ValueError(f"{source} has a triangle that uses vertex {wrong}, but only {len(points)} vertices")
    if np.abs(points).max() > MAX_COORDINATE:
        raise ValueError(f"{source} reaches {np.abs(points).max():.3g} uu; the limit is {MAX_COORDINATE:,.0f}")
    indices = indices.astype(np.int64)
    points.flags.writeable = indices.flags.writeable = False
    return Mesh(points, indices)


class Arena:
    """Triangle meshes, inside soccar's floor, ceiling and side walls. Two arenas of the same shape are equal."""

    def __init__(self, parts: Iterable[Mesh | tuple[ArrayLike, ArrayLike]]) -> None:
        """Each part is a pair: vertices in uu, and triangles as triples of indices."""
        pairs = ((part.vertices, part.triangles) if isinstance(part, Mesh) else part for part in parts)
        self._parts = tuple(checked_mesh(pair[0], pair[1], f"arena part {number}") for number, pair in enumerate(pairs))
        if not self._parts:
            raise ValueError("parts must hold at least one mesh, got none")
        if self.triangle_count > MAX_TRIANGLES:
            raise ValueError(f"an arena may have {MAX_TRIANGLES:,} triangles, got {self.triangle_count:,}")

    @property
    def parts(self) -> Sequence[Mesh]:
        return self._parts

    @property
    def triangle_count(self) -> int:
        return sum(len(part.triangles) for part in self.parts)

    @cached_property
    def _digest(self) -> tuple[bytes, ...]:
        return tuple(hashlib.sha256(part.corners.tobytes()).digest() for part in self.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Arena) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"<Arena of {self.triangle_count:,} triangles in {len(self.parts)} parts>"
