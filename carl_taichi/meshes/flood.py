"""Flood fill on a grid of voxels."""

import numpy as np
from numpy.typing import NDArray

Voxels = NDArray[np.bool_]


def reachable(free: Voxels, seeds: Voxels) -> Voxels:
    """The free voxels that connect to a seed through faces."""
    from scipy import ndimage  # slow to import, and a simulation needs only `rim`

    labels, _ = ndimage.label(free)
    return np.isin(labels, np.unique(labels[seeds & free]), kind="table")


def rim(shape: tuple[int, ...]) -> Voxels:
    border = np.ones(shape, bool)
    border[1:-1, 1:-1, 1:-1] = False
    return border
