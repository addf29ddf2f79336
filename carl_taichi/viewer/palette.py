"""The colours, as red, green and blue from 0 to 1."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Colour = tuple[float, float, float]

BLUE, ORANGE = (0.10, 0.46, 1.0), (1.0, 0.50, 0.08)
WHITE, GREY, DIM = (0.95, 0.97, 1.0), (0.60, 0.66, 0.76), (0.22, 0.26, 0.35)
NIGHT, PANEL = (0.03, 0.045, 0.09), (0.05, 0.065, 0.11)
GRASS, ICE, WOOD = (0.13, 0.36, 0.19), (0.38, 0.49, 0.60), (0.42, 0.29, 0.17)
BOOST, FLAME_CORE, RED = (1.0, 0.80, 0.20), (1.0, 0.97, 0.75), (1.0, 0.20, 0.20)
HITBOX, WHEEL_RAY, CONTACT = (0.30, 1.0, 0.55), (1.0, 1.0, 0.25), (1.0, 0.20, 0.85)


def mix(first: ArrayLike, second: ArrayLike, share: ArrayLike) -> NDArray[np.float64]:
    """`share` of the second. An array of shares gives an array of colours."""
    weight = np.asarray(share, np.float64)[..., None]
    return np.asarray(first) * (1 - weight) + np.asarray(second) * weight


def colour_of_half(y: ArrayLike) -> NDArray[np.float64]:
    """Blue defends negative y."""
    return mix(BLUE, ORANGE, np.asarray(y) > 0)
