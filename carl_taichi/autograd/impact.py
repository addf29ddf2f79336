"""The time-of-impact term.

An exact gradient holds fixed the tick in which bodies meet, and so misses that moving one brings the bounce
sooner. The term is the gradient of a detour that changes no value: fly the two bodies on for the time
`gap / approach` that the impact is away, run the tick, and fly them back by the same time.
"""

from carl_taichi.autograd.tape import InRows, MatchRow, Plan, Versioned
from carl_taichi.fields.bodies import NONE, Body, Car
from carl_taichi.fields.contacts import Contact, Kind
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.linalg import cross, dot, unit, vec, zero
from carl_taichi.runtime.tracing import Ints, Reals, Static, Vec, func

SLOWEST_IMPACT = 50.0  # uu/s; slower contacts are resting or rolling, and have no one moment


class Tick(Static):
    """A match before and after a tick, and the gradient with respect to each of the two."""

    def __init__(self, before: InRows, after: Versioned, pull_before: InRows, pull_after: InRows) -> None:
        self.before, self.after, self.pull_before, self.pull_after = before, after, pull_before, pull_after


@func
def _turning(rotation: Vec, spin: Vec) -> Vec:
    """How fast a quaternion changes."""
    vector = vec(rotation.x, rotation.y, rotation.z)
    change = rotation.w * spin + cross(spin, vector)
    return 0.5 * vec(change.x, change.y, change.z, -dot(spin, vector))


@func
def _gain_from_flight(state: InRows, pull: InRows, index: int, acceleration: Vec) -> float:
    """How fast the loss changes as one body flies on."""
    body, gradient = Body(state, index), Body(pull, index)
    gain = dot(gradient.position, body.velocity) + dot(gradient.velocity, acceleration)
    if index < state.n_cars:
        gain += dot(Car(pull, index).rotation, _turning(Car(state, index).rotation, body.spin))
    return gain


@func
def _approach(tick: Tick, contact: Contact) -> float:
    velocity = Body(tick.before, contact.body).velocity_at(contact.arm)
    if contact.other != NONE:
        velocity -= Body(tick.before, contact.other).velocity_at(contact.other_arm)
    return -dot(unit(contact.normal_row().direction), velocity)


@func
def _gain_from_delay(tick: Tick, contact: Contact, index: int) -> float:
    match = Match(tick.after)
    flies = Body(match, index).moves != 0 and (contact.kind == Kind.BALL_ARENA or match.ball_point_count == 0)
    if index < match.n_cars:
        flies = Car(match, index).wheels_down == 0
    acceleration = zero()
    if flies:
        acceleration = Rules(match).gravity()
    before = _gain_from_flight(tick.before, tick.pull_before, index, acceleration)
    return before - _gain_from_flight(tick.after, tick.pull_after, index, acceleration)


@func
def _widen_gap(tick: Tick, index: int, arm: Vec, normal: Vec) -> None:
    """Adds the gradient of the gap, scaled by the length of `normal`."""
    Body(tick.pull_before, index).position += normal
    if index < tick.before.n_cars:
        Car(tick.pull_before, index).rotation += 4.0 * _turning(Car(tick.before, index).rotation, cross(arm, normal))


@kernel
def add_impact_time(
    plan: Plan,
    ints: Ints,
    reals: Reals,
    count: int,
    first: Ints,
    pull: Reals,
    pull_width: int,
    journal: Ints,
    journal_width: int,
    values: Reals,
    gradients: Reals,
    slot_count: int,
) -> None:
    """Adds the term of each match's hardest impact to the gradients of the tick that is on the tape."""
    ti.loop_config(block_dim=plan.block_size)
    for index in range(plan.width):
        if index >= count:
            continue
        integers, slots = plan.row(journal, index, journal_width, count), plan.row(values, index, slot_count, count)
        after = Versioned(ints, reals, integers, slots)
        tick = Tick(
            InRows(ints, reals, integers, slots),
            after,
            InRows(ints, reals, integers, plan.row(gradients, index, slot_count, count)),
            InRows(ints, reals, integers, MatchRow(pull, first[0] + index, pull_width)),
        )
        hardest, fastest = NONE, SLOWEST_IMPACT
        for candidate in range(Match(after).contact_count):
            contact = Contact(after, candidate)
            if contact.kind >= Kind.BALL_ARENA:
                approach = _approach(tick, contact)
                if approach > fastest and contact.normal_row().impulse > 0.0:
                    hardest, fastest = candidate, approach
        if hardest != NONE:
            contact = Contact(after, hardest)
            gain = _gain_from_delay(tick, contact, contact.body)
            if contact.other != NONE:
                gain += _gain_from_delay(tick, contact, contact.other)
            normal = unit(contact.normal_row().direction) * (gain / fastest)
            _widen_gap(tick, contact.body, contact.arm, normal)
            if contact.other != NONE:
                _widen_gap(tick, contact.other, contact.other_arm, -normal)
