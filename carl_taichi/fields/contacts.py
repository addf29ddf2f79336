"""A tick's contacts. Detection names each one in integers, and later stages work out the rest from those."""

from typing import Any

from carl_taichi.fields.schema import Flag, Integer, Lifetime, Real, Table, Vector, View
from carl_taichi.runtime.tracing import traced

CONTACTS_PER_PAIR_OF_CARS = 30
MANIFOLD_SIZE = 4
KEPT_PER_CAR = 2 * MANIFOLD_SIZE


def pairs_of_cars(n_cars: Any) -> Any:
    """Half the cars, rounded up, and at least one. Storage comes in multiples of what a 1v1 needs."""
    return ((n_cars + 1) >> 1) + (n_cars == 0)


@traced
def contact_capacity(n_cars: Any) -> Any:
    return CONTACTS_PER_PAIR_OF_CARS * pairs_of_cars(n_cars)


CONTACT = Table("contact", Lifetime.WORK, contact_capacity)
ROW = Table("row", Lifetime.WORK, lambda n_cars: 2 * CONTACT.rows(n_cars))
KEPT = Table("kept", Lifetime.STATE, lambda n_cars: KEPT_PER_CAR * n_cars)


class Kind:
    """What meets what. The first of the two is `Contact.body`."""

    BALL_PLANE, BALL_TRIANGLE = 0, 1  # these only push the ball out; its bounce comes from BALL_ARENA
    BALL_ARENA = 2  # the mean of all the ball's points on the arena; or, with a face, one of a puck's or on a tile
    CAR_PLANE, CAR_TRIANGLE, CAR_BALL, CAR_CAR = 3, 4, 5, 6


class Contact(View):
    tables = (CONTACT,)

    kind = Integer(CONTACT)
    body = Integer(CONTACT)
    other = Integer(CONTACT)  # a body, or NONE for the arena
    face = Integer(CONTACT)  # of the arena
    feature = Integer(CONTACT)  # the axis and the edges that meet, packed as each kind needs
    gap = Real(CONTACT)  # negative in penetration
    arm = Vector(CONTACT)
    other_arm = Vector(CONTACT)
    push_impulse = Real(CONTACT)

    @traced
    def normal_row(self) -> "Row":
        """Its direction points from `other` to `body`."""
        return Row(self, 2 * self.index)

    @traced
    def friction_row(self) -> "Row":
        return Row(self, 2 * self.index + 1)


class Row(View):
    """One constraint for the solver: a contact's relative speed along one direction."""

    tables = (ROW,)

    direction = Vector(ROW)
    mass = Real(ROW)  # the impulse that changes that speed by one
    target_speed = Real(ROW)
    impulse = Real(ROW)  # so far

    @traced
    def contact(self) -> Contact:
        return Contact(self, self.index >> 1)


class KeptPoint(View):
    """A point that the persistent model carries from tick to tick.

    Each car has two manifolds of four slots: one against the arena, and one against earlier cars.
    """

    tables = (KEPT,)

    in_use = Flag(KEPT)
    other = Integer(KEPT)
    on_car = Vector(KEPT)  # in the car's axes, from its origin
    on_other = Vector(KEPT)  # likewise on another car, or in the world on the arena
    normal = Vector(KEPT)
    gap = Real(KEPT)
    impulse = Vector(KEPT)  # of the last tick, bounce and friction together
