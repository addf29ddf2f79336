"""The six car bodies. Lengths are in uu, from the centre of mass, along the car's forward, right and up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from carl_taichi.constants import CAR_MASS, CONTACT_RANGE_SHARE

CORE_INSET = 2.0  # from the nominal box to the core, which the margin then rounds out


@dataclass(frozen=True)
class Axle:
    x: float
    half_track: float
    wheel_radius: float
    suspension_length: float  # fully stretched


@dataclass(frozen=True)
class CarBody:
    nominal_size: tuple[float, float, float]
    box_centre: tuple[float, float, float]
    front: Axle
    rear: Axle

    @property
    def core(self) -> NDArray[np.float64]:
        """Half-sizes of the box that, swept by a ball of radius `margin`, meets the ball and the mesh."""
        return np.array(self.nominal_size) / 2 - CORE_INSET

    @property
    def margin(self) -> float:
        return min(CORE_INSET, 0.05 * min(self.nominal_size))

    @property
    def half_size(self) -> NDArray[np.float64]:
        """Half-sizes of the sharp box that meets planes, other cars and wheel rays."""
        return self.core + self.margin

    @property
    def inertia(self) -> NDArray[np.float64]:
        squares = self.half_size**2
        return np.asarray(CAR_MASS / 3 * (squares.sum() - squares))

    @property
    def contact_range(self) -> float:
        """A gap narrower than this is a contact."""
        return CONTACT_RANGE_SHARE * float(np.linalg.norm(self.half_size) + np.linalg.norm(self.box_centre))


CAR_BODIES = {
    "octane": CarBody(
        (120.507, 86.6994, 38.6591),
        (13.8757, 0, 20.755),
        Axle(51.25, 25.9, 12.5, 38.755),
        Axle(-33.75, 29.5, 15, 37.055),
    ),
    "dominus": CarBody(
        (130.427, 85.7799, 33.8), (9, 0, 15.75), Axle(50.3, 31.1, 12, 33.95), Axle(-34.75, 33, 13.5, 33.85)
    ),
    "plank": CarBody(
        (131.32, 87.1704, 31.8944),
        (9.00857, 0, 12.0942),
        Axle(49.97, 27.8, 12.5, 31.9242),
        Axle(-35.43, 20.28, 17, 27.9242),
    ),
    "breakout": CarBody(
        (133.992, 83.021, 32.8), (12.5, 0, 11.75), Axle(51.5, 26.67, 13.5, 29.7), Axle(-35.75, 35, 15, 29.666)
    ),
    "hybrid": CarBody(
        (129.519, 84.6879, 36.6591), (13.8757, 0, 20.755), Axle(51.25, 25.9, 12.5, 38.755), Axle(-34, 29.5, 15, 37.055)
    ),
    "merc": CarBody(
        (123.22, 79.2103, 44.1591), (11.3757, 0, 21.505), Axle(51.25, 25.9, 15, 39.505), Axle(-33.75, 29.5, 15, 39.105)
    ),
}
