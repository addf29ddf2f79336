"""The persistent contact model: a car keeps manifolds of up to four points, against the arena and other cars.

It works on the default model's fresh contacts. Where one lies flat on the arena, the car's facing side is
clipped to that face, and the whole polygon is offered to the manifold. The ball's contacts stay as they are.
"""

from carl_taichi.collide.box_box import facing_side
from carl_taichi.collide.clip import SQUARE_SIDES, clip, square
from carl_taichi.collide.manifold import add_contact
from carl_taichi.collide.sat import one_of_three
from carl_taichi.fields.arena import Face
from carl_taichi.fields.bodies import NONE, Car
from carl_taichi.fields.contacts import CONTACT, KEPT_PER_CAR, MANIFOLD_SIZE, ROW, Contact, KeptPoint, Kind
from carl_taichi.fields.match import Match
from carl_taichi.fields.schema import copy_row
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import cross, dot, squared, unit, vec, zero
from carl_taichi.runtime.tracing import Vec, func, traced

FLAT_COSINE = 0.999  # between a contact's normal and its face's
CLEARLY_DEEPER = 0.1  # uu
CLEARLY_WIDER = 1.05


@traced
def _slot(car: Car, slot: int) -> KeptPoint:
    return KeptPoint(car, car.index * KEPT_PER_CAR + slot)


@func
def _place_on_other(point: KeptPoint) -> Vec:
    place = point.on_other
    if point.other != NONE:
        other = Car(point, point.other)
        place = other.position + other.axes().to_world(place)
    return place


@func
def _refresh(car: Car) -> None:
    """Measures each point again at the new poses, and drops it if its two sides have parted or slid."""
    for slot in range(KEPT_PER_CAR):
        point = _slot(car, slot)
        if point.in_use:
            apart = car.position - _place_on_other(point) + car.axes().to_world(point.on_car)
            point.gap = dot(apart, point.normal)
            holds = point.gap < car.contact_range and squared(apart - point.gap * point.normal) < car.contact_range**2
            point.in_use = holds and car.moves and Car(car, car.index if point.other == NONE else point.other).moves


@func
def _span(a: Vec, b: Vec, c: Vec, d: Vec) -> float:
    """Grows with the area of four points, in whatever order they come."""
    return ti.max(squared(cross(a - b, c - d)), squared(cross(a - c, b - d)), squared(cross(a - d, b - c)))


@func
def _slot_to_give_up(car: Car, first: int, on_car: Vec, gap: float) -> int:
    """In a full manifold a point must earn its place, by depth or by area, or a car at rest would never settle."""
    deepest, chosen = first, NONE
    for slot in range(first, first + MANIFOLD_SIZE):
        if _slot(car, slot).gap < _slot(car, deepest).gap:
            deepest = slot
    is_deepest = gap < _slot(car, deepest).gap - CLEARLY_DEEPER
    kept = [_slot(car, first + slot).on_car for slot in ti.static(range(MANIFOLD_SIZE))]
    best = -1.0 if is_deepest else CLEARLY_WIDER * _span(kept[0], kept[1], kept[2], kept[3])
    for slot in range(MANIFOLD_SIZE):
        others = [
            _slot(car, first + (slot + turn) % MANIFOLD_SIZE).on_car for turn in ti.static(range(1, MANIFOLD_SIZE))
        ]
        span = _span(on_car, others[0], others[1], others[2])
        if span > best and (gap < _slot(car, deepest).gap + CLEARLY_DEEPER or first + slot != deepest):
            chosen, best = first + slot, span
    return chosen


@func
def _offer(car: Car, other: int, arm: Vec, normal: Vec, gap: float) -> None:
    """A point beside a kept one takes its place, and its impulse. Another takes a free slot, if there is one."""
    first, on_car = 0 if other == NONE else MANIFOLD_SIZE, car.axes().to_local(arm)
    twin, free = NONE, NONE
    for slot in range(first, first + MANIFOLD_SIZE):
        point = _slot(car, slot)
        if not point.in_use:
            free = slot
        elif point.other == other and squared(point.on_car - on_car) < car.contact_range**2:
            twin = slot
    chosen = free if twin == NONE else twin
    if chosen == NONE:
        chosen = _slot_to_give_up(car, first, on_car, gap)
    if chosen != NONE:
        point, on_other = _slot(car, chosen), car.position + arm - gap * normal
        if other != NONE:
            on_other = Car(car, other).axes().to_local(on_other - Car(car, other).position)
        if twin == NONE:
            point.impulse = zero()
        point.in_use, point.other, point.on_car, point.on_other = True, other, on_car, on_other
        point.normal, point.gap = normal, gap


@func
def _offer_contact(contact: Contact) -> None:
    car, face, normal = (
        Car(contact, contact.body),
        Face(contact, ti.max(contact.face, 0)),
        contact.normal_row().direction,
    )
    axes = car.axes()
    centre, edge_s, edge_t = facing_side(axes, car.half_size, normal)
    centre += axes.to_world(car.box_offset)
    polygon, count = square(), 0
    if contact.kind != Kind.CAR_CAR and abs(dot(normal, face.normal)) > FLAT_COSINE:
        count = SQUARE_SIDES
        for edge in range(3 if contact.kind == Kind.CAR_TRIANGLE else 0):
            start = one_of_three(edge, face.a, face.b, face.c)
            outward = unit(cross(one_of_three(edge, face.b, face.c, face.a) - start, face.normal))
            line = vec(dot(outward, edge_s), dot(outward, edge_t), dot(outward, car.position - start + centre))
            polygon, count = clip(polygon, count, line, SQUARE_SIDES + edge)
    offered = False
    for vertex in range(count + 1):  # the last turn offers the contact's own point, if the polygon gave none
        arm, gap = contact.arm, contact.gap
        if vertex < count:
            arm = centre + polygon[vertex, 0] * edge_s + polygon[vertex, 1] * edge_t
            gap = dot(normal, car.position - face.a + arm)
        if gap < car.contact_range and (vertex < count or not offered):
            _offer(car, contact.other, arm, normal, gap)
            offered = True


@func
def _list_kept_points(car: Car) -> None:
    for slot in range(KEPT_PER_CAR):
        point = _slot(car, slot)
        if point.in_use:
            kind = Kind.CAR_PLANE if point.other == NONE else Kind.CAR_CAR
            index = add_contact(car, kind, point.other, NONE, point.index)
            if index != NONE:
                contact = Contact(car, index)
                contact.normal_row().direction, contact.gap = point.normal, point.gap
                contact.arm = car.axes().to_world(point.on_car)
                if point.other != NONE:
                    contact.other_arm = Car(car, point.other).axes().to_world(point.on_other)


@traced
def is_kept(contact: Contact) -> bool:
    """After `keep_contacts`, such a contact's `feature` is the index of its kept point."""
    return (contact.kind >= Kind.CAR_PLANE) & (contact.kind != Kind.CAR_BALL)


@func
def keep_contacts(match: Match) -> None:
    """Replaces the cars' fresh contacts in the list with their manifolds' points."""
    for nth in range(match.n_present):
        _refresh(match.present_car(nth))
    remaining = 0
    for index in range(match.contact_count):
        contact = Contact(match, index)
        if is_kept(contact):
            _offer_contact(contact)
        else:
            copy_row(contact, Contact(match, remaining), CONTACT)
            copy_row(contact.normal_row(), Contact(match, remaining).normal_row(), ROW)
            remaining += 1
    match.contact_count = remaining
    for nth in range(match.n_present):
        _list_kept_points(match.present_car(nth))
