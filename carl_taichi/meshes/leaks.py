"""Whether a ball can get out of an arena, and where."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation

from carl_taichi.constants import BALL_RADIUS
from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.clean import IN_PLAY
from carl_taichi.meshes.flood import Voxels, reachable, rim
from carl_taichi.meshes.mesh import Indices, Points, connected_labels, surface_points

FINEST_VOXEL = 40.0  # uu
MAX_VOXELS = 8_000_000
WIDEST_HOLE = 2000.0  # uu; a wider one is reported as open, without a place


@dataclass(frozen=True)
class Leaks:
    is_open: bool
    holes: list[list[float]]  # roughly the middle of each
    stranded_spots: list[list[float]]  # spawn spots from which a ball could not reach the centre
    resolution: float  # uu
    no_pitch: str | None  # why what is closed round the centre spot is no pitch, if it is none


def find_leaks(arena: Arena) -> Leaks:
    """Floods the places where a ball's centre fits, from the centre spot and from outside, on a grid of voxels.

    If the floods join, the ball is made larger until they part. The holes are where the two then come closest.
    """
    corners = np.concatenate([part.corners for part in arena.parts])
    points = np.vstack([corners.reshape(-1, 3), IN_PLAY, *(point for point, _ in arena.planes)])
    size = max(FINEST_VOXEL, float(np.prod(np.ptp(points, axis=0) + 8 * BALL_RADIUS) / MAX_VOXELS) ** (1 / 3))
    origin = points.min(axis=0) - 5 * size
    shape = tuple((np.ptp(points, axis=0) // size + 11).astype(int))

    def voxel(place: Points) -> tuple[Indices, ...]:
        return tuple(np.clip((place - origin) // size, 0, np.subtract(shape, 1)).astype(np.int64).T)

    solid = np.zeros(shape, bool)
    for samples in surface_points(corners, size):
        solid[voxel(samples)] = True
    x, y, z = (origin[axis] + (steps + 0.5) * size for axis, steps in enumerate(np.ogrid[tuple(map(slice, shape))]))
    for point, normal in arena.planes:
        solid |= x * normal[0] + y * normal[1] + z * normal[2] < np.dot(point, normal)
    steps = max(1, int(BALL_RADIUS / size - 0.5))  # a little under the radius, so as to miss no hole
    free = ~binary_dilation(solid, iterations=steps)

    above = np.array([[0, 0, size * step] for step in range(3)])  # the lowest free voxel may be above a resting ball
    centre = np.zeros(shape, bool)
    centre[voxel(IN_PLAY + above)] = True
    inside = reachable(free, centre)
    spots = [
        (side * sx, side * sy)
        for sx, sy, _ in arena.layout.kickoff_spots + arena.layout.respawn_spots
        for side in (1, -1)
    ]
    stranded = [[*spot] for spot in spots if not inside[voxel(np.array([*spot, IN_PLAY[2]]) + above)].any()]
    is_open = bool((inside & rim(shape)).any())
    holes = _narrows(inside, centre, int(WIDEST_HOLE / 2 / size)) if is_open else []
    no_pitch = None
    if not inside.any():
        no_pitch = "there is no room for the ball on the centre spot"
    elif not is_open and all([*spot] in stranded for spot in spots[: 2 * len(arena.layout.kickoff_spots)]):
        no_pitch = "the ball is shut off from every kickoff spot"
    return Leaks(is_open, [(origin + (hole + 0.5) * size).round().tolist() for hole in holes], stranded, size, no_pitch)


def _narrows(space: Voxels, centre: Voxels, most_steps: int) -> list[Points]:
    """The middle of each passage, in voxels, between the centre's room and the rim."""
    border, core = rim(space.shape), space
    for step in range(1, most_steps):
        core = core & ~binary_dilation(~core) | border & space
        centre = binary_dilation(centre, iterations=2) & space
        inner = reachable(core & ~border, centre)
        if not inner.any():
            return []
        if not (binary_dilation(inner) & border).any():
            # Both sides grow back at the same pace, and meet in the holes.
            outer = space & (border | reachable(core, border))
            for _ in range(4 * step + 8):
                inner = binary_dilation(inner) & space & ~outer
                outer = binary_dilation(outer) & space & ~inner
            return _cluster_centres(np.argwhere(binary_dilation(inner) & outer))
    return []


def _cluster_centres(places: Indices, apart: int = 4) -> list[Points]:
    coarse, owner = np.unique(places // apart, axis=0, return_inverse=True)
    first, second = np.nonzero((np.abs(coarse[:, None] - coarse) <= 1).all(axis=2))
    labels = connected_labels(len(coarse), first, second)[owner.ravel()]
    return [places[labels == label].mean(axis=0) for label in np.unique(labels)]
