"""The kernels of the backward pass. They read no fields, so one compile serves every batch.

Their loops over matches have a constant bound, which spares a GPU one launch in two, and lets the CPU chain them.
"""

from dataclasses import dataclass
from typing import Any

from carl_taichi.autograd.tape import INTEGERS_START, MAX_STAGES, MatchRow, Plan, Recording, Replay, mark
from carl_taichi.fields.group import Group
from carl_taichi.fields.layout import STATE_TABLES, flat_start
from carl_taichi.fields.match import Match
from carl_taichi.fields.schema import Table
from carl_taichi.fields.stage import Stage
from carl_taichi.game.tick import advance, detect_contacts
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import array_kernel, gradient_kernel
from carl_taichi.runtime.tracing import Differentiable, Ints, Reals, Static, func, traced


@dataclass(frozen=True)
class StageRun(Static):
    """What one launch of `reverse` goes through: some of a plan's stages, last first."""

    plan: Plan
    stages: tuple[Stage[Any], ...]
    to_mutators: bool  # whether they get a gradient


@traced
def _real_places(table: Table, n_cars: int, row: int) -> list[tuple[Any, int]]:
    """Each real column's place in the flat form, and its size."""
    start = flat_start(table, n_cars, real=True) + row * table.width(real=True)
    return [(start + column.offset, column.size) for column in table.columns if column.real]


@traced
def _row_count(table: Table, n_cars: int) -> int:
    return table.rows(n_cars) if table.width(real=True) else 0


@func
def _seed(tape: Recording, gradients: MatchRow, pull: MatchRow) -> None:
    """Gives each state variable's gradient to the slot that holds its last value, and zero to all other slots."""
    for slot in range(tape.slots_used):
        gradients.set(slot, 0.0)
    for table in ti.static(list(STATE_TABLES)):
        for row in range(_row_count(table, tape.n_cars)):
            for home, size in ti.static(_real_places(table, tape.n_cars, row)):
                latest = tape.journal.get(tape.latest_slots + home)
                for part in ti.static(range(size)):
                    gradients.set(latest + part, pull.get(home + part))


@array_kernel
def record(
    plan: Plan,
    ints: Ints,
    reals: Reals,
    count: int,
    first: Ints,
    ticks: int,
    state_ints: Ints,
    state_reals: Reals,
    pull: Reals,
    journal: Ints,
    journal_width: int,
    values: Reals,
    gradients: Reals,
    slot_count: int,
) -> None:
    """Runs ticks onto the tape from `count` saved states, from `first[0]` on. `pull` is the gradient after them."""
    ti.loop_config(block_dim=plan.block_size)
    for index in range(plan.width):
        if index >= count:
            continue
        row = first[0] + index
        tape = Recording(
            ints,
            reals,
            plan.row(journal, index, journal_width, count),
            plan.row(values, index, slot_count, count),
            plan,
        )
        for place in range(state_ints.shape[1]):
            tape.journal.set(INTEGERS_START + place, state_ints[row, place])
        for place in range(state_reals.shape[1]):
            tape.values.set(place, state_reals[row, place])
            tape.journal.set(tape.latest_slots + place, place)
        match = Match(tape)
        match.step_ticks = 0
        for tick in range(ticks if ti.static(plan.max_ticks > 1) else 1):  # a loop would cost a GPU its registers
            tape.tick = tick
            for number in range(MAX_STAGES):
                tape.journal.set(mark(tick + 1, number), tape.journal.get(mark(tick, number)))
            detect_contacts(Group(match))
            advance(Group(match))
        _seed(tape, plan.row(gradients, index, slot_count, count), MatchRow(pull, row, state_reals.shape[1]))


@traced
def _call_count(plan: Plan, stage: Stage[Any], journal: Ints, match: int, count: int, tick: int) -> int:
    """None for a match past the tape's `count`."""
    start, end = (
        plan.entry(journal, ti.min(match, count - 1), mark(tick + step, plan.number(stage))) for step in (0, 1)
    )
    return ti.select(match < count, ti.raw_div(end - start, plan.frames[stage].log_size), 0)


@traced
def _frame_place(plan: Plan, stage: Stage[Any], journal: Ints, match: int, tick: int, call: int) -> int:
    return plan.entry(journal, match, mark(tick, plan.number(stage))) + call * plan.frames[stage].log_size


@gradient_kernel
def reverse(
    run: StageRun, ints: Ints, reals: Reals, count: int, tick: int, journal: Ints, values: Differentiable, frozen: Reals
) -> None:
    """Takes gradients back through one tick's calls of some stages. `frozen` is `values` without its gradient.

    Taichi runs each inner loop backwards, but leaves loops that follow one another in the order of the source.
    A loop's body may use no variable from outside it.
    """
    ti.loop_config(block_dim=run.plan.block_size)
    for index in range(run.plan.width):
        for stage in ti.static(list(run.stages)):
            for call in range(_call_count(run.plan, stage, journal, index, count, tick)):
                place = _frame_place(run.plan, stage, journal, index, tick, call)
                if ti.static(run.to_mutators):
                    Replay(run.plan, ints, reals, journal, values, values, index, place).run(stage)
                else:
                    Replay(run.plan, ints, reals, journal, values, frozen, index, place).run(stage)


@array_kernel
def collect(plan: Plan, count: int, first: Ints, gradients: Reals, result: Reals) -> None:
    """Copies out the gradients of the saved states."""
    ti.loop_config(block_dim=plan.block_size)
    for index in range(plan.width):
        if index < count:
            for place in range(result.shape[1]):
                result[first[0] + index, place] = plan.entry(gradients, index, place)
