"""The kernels of one tick's backward pass. They read no fields, so one compile serves every batch."""

from typing import Any

from carl_taichi.autograd.tape import LOG_START, Plan, Recording, Replay
from carl_taichi.core.backend import ti
from carl_taichi.core.kernel import gradient_kernel, kernel
from carl_taichi.core.tracing import Differentiable, Ints, Reals, func, traced
from carl_taichi.fields.group import Group
from carl_taichi.fields.layout import STATE_TABLES, flat_start
from carl_taichi.fields.match import Match
from carl_taichi.fields.schema import Table
from carl_taichi.fields.stage import Stage
from carl_taichi.game.tick import advance, detect_contacts

MATCHES_PER_TASK = 64  # whole cache lines, so that two threads never share one


@traced
def _real_places(table: Table, n_cars: int, row: int) -> list[tuple[Any, int]]:
    """Each real column's place in the flat form, and its size."""
    start = flat_start(table, n_cars, real=True) + row * table.width(real=True)
    return [(start + column.offset, column.size) for column in table.columns if column.real]


@traced
def _row_count(table: Table, n_cars: int) -> int:
    return table.rows(n_cars) if table.width(real=True) else 0


@func
def _seed(tape: Recording, journal: Ints, gradients: Reals, match: int) -> None:
    """Moves each state variable's gradient to the slot that holds its value at the end of the tick.

    All other slots are at zero already, since reversing a store clears its slot's gradient.
    """
    for table in ti.static(list(STATE_TABLES)):
        for row in range(_row_count(table, tape.n_cars)):
            for home, size in ti.static(_real_places(table, tape.n_cars, row)):
                latest = journal[tape.latest_slots + home, match]
                if latest != home:
                    for part in ti.static(range(size)):
                        gradients[latest + part, match] = gradients[home + part, match]
                        gradients[home + part, match] = 0.0


@kernel
def record(
    plan: Plan,
    ints: Ints,
    reals: Reals,
    state_ints: Ints,
    state_reals: Reals,
    regions: Ints,
    journal: Ints,
    values: Reals,
    gradients: Reals,
) -> None:
    """Runs a tick from a saved state onto the tape. `gradients` starts with those of the state after the tick."""
    ti.loop_config(block_dim=MATCHES_PER_TASK)
    for index in range(state_ints.shape[0]):
        tape = Recording(ints, reals, journal, values, index, plan, regions)
        for place in range(state_ints.shape[1]):
            journal[place, index] = state_ints[index, place]
        for place in range(state_reals.shape[1]):
            values[place, index] = state_reals[index, place]
            journal[tape.latest_slots + place, index] = place
        for number in range(regions.shape[0] - 1):
            journal[regions[number, LOG_START], index] = 0

        match = Match(tape)
        match.step_ticks = 0
        detect_contacts(Group(match))
        advance(Group(match))
        _seed(tape, journal, gradients, index)


@gradient_kernel
def reverse(
    stage: Stage[Any],
    ints: Ints,
    reals: Reals,
    count: int,
    number: int,
    regions: Ints,
    journal: Ints,
    values: Differentiable,
) -> None:
    """Takes gradients back through every call of one stage."""
    ti.loop_config(block_dim=MATCHES_PER_TASK)
    for index in range(count):
        for call in range(journal[regions[number, LOG_START], index]):
            Replay(ints, reals, journal, values, index, regions, number, call).run(stage)
