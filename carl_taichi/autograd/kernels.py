"""The kernels of one tick's backward pass. They read no fields, so one compile serves every batch."""

from typing import Any

from carl_taichi.autograd.tape import CLEARED_TO, NEXT_PLACE, NEXT_SLOT, TABLES, Plan, Recording, Replay
from carl_taichi.core.backend import ti
from carl_taichi.core.kernel import gradient_kernel, kernel
from carl_taichi.core.tracing import Differentiable, Ints, Reals, func, traced
from carl_taichi.fields.layout import STATE_TABLES, flat_size, flat_start
from carl_taichi.fields.match import Match
from carl_taichi.fields.schema import Table
from carl_taichi.fields.stage import Stage
from carl_taichi.game.tick import advance, survey


@traced
def _home_slot_count(n_cars: int) -> int:
    return flat_size(TABLES, n_cars, real=True)


@traced
def _real_places(table: Table, n_cars: int, row: int) -> list[tuple[Any, int]]:
    """Each real column's place in the flat form, and its size."""
    start = flat_start(table, n_cars, real=True) + row * table.width(real=True)
    return [(start + column.offset, column.size) for column in table.columns if column.real]


@traced
def _row_count(table: Table, n_cars: int) -> int:
    return table.rows(n_cars) if table.width(real=True) else 0


@func
def _seed(tape: Recording, journal: Ints, gradients: Reals, pull: Reals, match: int) -> None:
    """Hands each state variable's gradient to the slot that holds its value at the end of the tick."""
    # Reversing a store clears its slot's gradient, so only the state's slots and those never used need clearing.
    for slot in range(pull.shape[1]):
        gradients[match, slot] = 0.0
    for slot in range(journal[match, tape.cursors + CLEARED_TO], journal[match, tape.cursors + NEXT_SLOT]):
        gradients[match, slot] = 0.0
        journal[match, tape.cursors + CLEARED_TO] = slot + 1
    for table in ti.static(list(STATE_TABLES)):
        for row in range(_row_count(table, tape.n_cars)):
            for home, size in ti.static(_real_places(table, tape.n_cars, row)):
                for part in ti.static(range(size)):
                    gradients[match, journal[match, tape.latest_slots + home] + part] = pull[match, home + part]


@kernel
def record(
    plan: Plan,
    ints: Ints,
    reals: Reals,
    state_ints: Ints,
    state_reals: Reals,
    directories: Ints,
    journal: Ints,
    values: Reals,
    gradients: Reals,
    pull: Reals,
) -> None:
    """Runs a tick from a saved state onto the tape. `pull` is the gradient with respect to the state after it."""
    for index in range(state_ints.shape[0]):
        tape = Recording(ints, reals, journal, values, index, plan, directories)
        for place in range(state_ints.shape[1]):
            journal[index, place] = state_ints[index, place]
        for place in range(state_reals.shape[1]):
            values[index, place] = state_reals[index, place]
            journal[index, tape.latest_slots + place] = place
        stage_count = directories.shape[0] - 1
        for number in range(stage_count):
            journal[index, directories[number]] = 0
        journal[index, tape.cursors + NEXT_PLACE] = directories[stage_count]
        journal[index, tape.cursors + NEXT_SLOT] = _home_slot_count(tape.n_cars)

        match = Match(tape)
        match.step_ticks = 0
        survey(match)
        advance(match)
        _seed(tape, journal, gradients, pull, index)


@gradient_kernel
def reverse(
    stage: Stage[Any], ints: Ints, reals: Reals, count: int, directory: int, journal: Ints, values: Differentiable
) -> None:
    """Takes gradients back through every call of one stage."""
    for index in range(count):
        for call in range(journal[index, directory]):
            Replay(ints, reals, journal, values, index, journal[index, directory + 1 + call]).run(stage)
