"""Flood fill on a grid of voxels."""

import numpy as np
from numpy.typing import NDArray

Voxels = NDArray[np.bool_]


def reachable(free: Voxels, seeds: Voxels) -> Voxels:
    """The free voxels that connect to a seed through faces. Each pass fills whole straight runs at once."""
    runs = []
    for axis in range(3):
        along = np.moveaxis(free, axis, -1)
        begins = along & ~np.pad(along, ((0, 0), (0, 0), (1, 0)))[..., :-1]
        runs.append(np.moveaxis(np.cumsum(begins, dtype=np.int32).reshape(along.shape) * along, -1, axis).copy())
    reached, count = seeds & free, -1
    while count < (count := int(reached.sum())):
        for run in runs:
            wet = np.zeros(run.max() + 1, bool)
            wet[run[reached]] = True
            reached = wet[run]
    return reached


def rim(shape: tuple[int, ...]) -> Voxels:
    border = np.ones(shape, bool)
    border[1:-1, 1:-1, 1:-1] = False
    return border
