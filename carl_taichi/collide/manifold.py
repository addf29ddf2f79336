"""A match's list of contacts, and the rule that keeps four points of each mesh."""

from carl_taichi.core.linalg import cross, squared
from carl_taichi.core.tracing import Vec, func
from carl_taichi.fields.bodies import NONE, Body
from carl_taichi.fields.contacts import MANIFOLD_SIZE, Contact, contact_capacity
from carl_taichi.fields.match import Match


@func
def add_contact(body: Body, kind: int, other: int, face: int, feature: int) -> int:
    """The new contact's index. If the list is full, that is NONE and the loss is counted."""
    match = Match(body)
    index = match.contact_count
    if index < contact_capacity(match.n_cars):
        contact = Contact(match, index)
        contact.kind, contact.body, contact.other, contact.face, contact.feature = (
            kind,
            body.index,
            other,
            face,
            feature,
        )
        match.contact_count += 1
    else:
        index = NONE
        match.dropped_contacts += 1
    return index


@func
def keep_mesh_point(body: Body, manifold: int, kind: int, face: int, feature: int, arm: Vec, gap: float) -> int:
    """Puts a point in the manifold that starts at contact `manifold`, and gives its index.

    A fifth point always gets in. It replaces the one without which the rest span the greatest area, but
    never the deepest.
    """
    index = manifold
    if Match(body).contact_count - manifold < MANIFOLD_SIZE:
        index = add_contact(body, kind, NONE, face, feature)
    else:
        deepest, depth, best = NONE, gap, 0.0
        for slot in range(MANIFOLD_SIZE):
            if Contact(body, manifold + slot).gap < depth:
                deepest, depth = slot, Contact(body, manifold + slot).gap
        for slot in range(MANIFOLD_SIZE):
            a = Contact(body, manifold + int(slot <= 0)).arm
            b = Contact(body, manifold + 1 + int(slot <= 1)).arm
            c = Contact(body, manifold + 2 + int(slot <= 2)).arm
            area = squared(cross(arm - a, c - b))
            if slot != deepest and area > best:
                index, best = manifold + slot, area
    if index != NONE:
        contact = Contact(body, index)
        contact.face, contact.feature, contact.arm, contact.gap = face, feature, arm, gap
    return index
