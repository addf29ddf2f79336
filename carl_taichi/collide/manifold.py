"""A match's list of contacts, and the rule that keeps four points of each mesh."""

from carl_taichi.fields.bodies import NONE, Body
from carl_taichi.fields.contacts import MANIFOLD_SIZE, Contact, contact_capacity
from carl_taichi.fields.match import Match
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import cross, squared, vec
from carl_taichi.runtime.tracing import Vec, func


@func
def add_contact(body: Body, kind: int, other: int, face: int, feature: int) -> int:
    """The new contact's index. If the list is full, that is NONE and the loss is counted."""
    match = Match(body)
    index = match.contact_count
    if index < contact_capacity(match.n_present):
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
def _least_useful(a: Vec, b: Vec, c: Vec, d: Vec, gaps: Vec, point: Vec, gap: float) -> int:
    """Which of four points a fifth replaces: the one without which the rest span most, but never the deepest."""
    spans = vec(
        squared(cross(point - b, d - c)),
        squared(cross(point - a, d - c)),
        squared(cross(point - a, d - b)),
        squared(cross(point - a, c - b)),
    )
    deepest, depth, chosen, widest = NONE, gap, 0, 0.0
    for slot in ti.static(range(MANIFOLD_SIZE)):
        if gaps[slot] < depth:
            deepest, depth = slot, gaps[slot]
    for slot in ti.static(range(MANIFOLD_SIZE)):
        if slot != deepest and spans[slot] > widest:
            chosen, widest = slot, spans[slot]
    return chosen


@func
def keep_mesh_point(body: Body, manifold: int, kind: int, face: int, feature: int, arm: Vec, gap: float) -> int:
    """Puts a point in the manifold that starts at contact `manifold`, and gives its index."""
    index = manifold
    if Match(body).contact_count - manifold < MANIFOLD_SIZE:
        index = add_contact(body, kind, NONE, face, feature)
    else:
        held = [Contact(body, manifold + slot) for slot in ti.static(range(MANIFOLD_SIZE))]
        index += _least_useful(
            held[0].arm, held[1].arm, held[2].arm, held[3].arm, vec(*[contact.gap for contact in held]), arm, gap
        )
    if index != NONE:
        contact = Contact(body, index)
        contact.face, contact.feature, contact.arm, contact.gap = face, feature, arm, gap
    return index
