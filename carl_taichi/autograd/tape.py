"""The storages under which the tick's own stages can be differentiated.

Taichi's reverse mode is sound only for a loop-free body that never overwrites what it has read. So a tick
is first run again under `Recording`, where each store to a real takes a fresh slot, and each call of a stage
leaves a frame in a log: which slots it read, and which integers. Under `Replay` a stage takes all that from
its frame, and Taichi can reverse it.

A match has one column of `values` and one of `journal`:

    values:   the state and work reals in flat form, as the tick began | each stage's fresh slots
    journal:  the state and work integers | each real's latest slot | each stage's count of calls, and frames

The n-th call of a stage has the same place in every match, so neighbouring matches share cache lines.
"""

from dataclasses import dataclass, field
from typing import Any

from carl_taichi.core.tracing import Differentiable, Ints, Reals, Static, assign, bind, item, traced
from carl_taichi.fields.layout import STATE_TABLES, WORK_TABLES, flat_size, flat_start
from carl_taichi.fields.schema import Column, Lifetime, View
from carl_taichi.fields.stage import Stage
from carl_taichi.fields.store import Scene

TABLES = STATE_TABLES + WORK_TABLES
SUBJECT, FRAME_HEADER = 0, 1  # a frame starts with its view's index
LOG_START, LOG_SIZE, SLOT_START, SLOT_COUNT = range(4)  # the columns of `Plan.regions`


@dataclass
class Frame:
    """One call of a stage, while it is traced. The sizes grow with each read and store in the source."""

    place: Any
    first_slot: Any
    log_size: int = FRAME_HEADER
    slot_count: int = 0

    def next_entry(self) -> Any:
        self.log_size += 1
        return self.place + (self.log_size - 1)

    def next_slots(self, count: int) -> Any:
        self.slot_count += count
        return bind(self.first_slot + (self.slot_count - count))


@dataclass(eq=False)
class Plan(Static):
    """The stages in order, with their frames' sizes. Tracing a tick under `Recording` fills it in."""

    frames: dict[Stage[Any], Frame] = field(default_factory=dict)

    def regions(self, n_cars: int) -> list[tuple[int, int, int, int]]:
        """Where each stage's calls go, with room for the most that a tick can make. A last row has the totals."""
        slot = flat_size(TABLES, n_cars, real=True)
        place, rows = latest_slots_start(n_cars) + slot, []
        for stage, frame in self.frames.items():
            rows.append((place, frame.log_size, slot, frame.slot_count))
            calls = stage.view.tables[0].rows(n_cars) * stage.repeats
            place, slot = place + 1 + calls * frame.log_size, slot + calls * frame.slot_count
        return [*rows, (place, 0, slot, 0)]


def _frame(regions: Ints, number: int, call: int) -> Frame:
    log_start, log_size, slot_start, slot_count = (item(regions, number, column) for column in range(4))
    return Frame(bind(log_start + 1 + call * log_size), bind(slot_start + call * slot_count))


def latest_slots_start(n_cars: Any) -> Any:
    return flat_size(TABLES, n_cars, real=False)


class InColumn(Scene):
    """A match in flat form, in one column of each array."""

    def __init__(self, scene_ints: Ints, scene_reals: Reals, ints: Ints, reals: Reals, match: int) -> None:
        super().__init__(scene_ints, scene_reals)
        self._arrays, self._match = {False: ints, True: reals}, bind(match)
        self._starts = {
            (table, real): bind(flat_start(table, self.n_cars, real=real)) for table in TABLES for real in (False, True)
        }

    def _at(self, real: bool, place: Any) -> Any:
        return item(self._arrays[real], place, self._match)

    def _home(self, column: Column[Any], row: Any) -> Any:
        table = column.table
        return bind(self._starts[table, column.real] + row * table.width(real=column.real) + column.offset)

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE:
            return super().locate(column, row)
        home = self._home(column, row)
        return [self._at(column.real, home + part) for part in range(column.size)]


class Versioned(InColumn):
    """A match on the tape, with each real at its latest slot."""

    def __init__(self, scene_ints: Ints, scene_reals: Reals, journal: Ints, values: Reals, match: int) -> None:
        super().__init__(scene_ints, scene_reals, journal, values, match)
        self.latest_slots = bind(latest_slots_start(self.n_cars))
        self._frame: Frame | None = None

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE:
            return super().locate(column, row)
        home = self._home(column, row)
        entry = bind(self._at(False, self.latest_slots + home if column.real else home))
        if self._frame is not None:
            assign(self._at(False, self._frame.next_entry()), entry)
        return [self._at(True, entry + part) for part in range(column.size)] if column.real else [entry]


class Recording(Versioned):
    def __init__(
        self,
        scene_ints: Ints,
        scene_reals: Reals,
        journal: Ints,
        values: Reals,
        match: int,
        plan: Plan,
        regions: Ints,
    ) -> None:
        super().__init__(scene_ints, scene_reals, journal, values, match)
        self._plan, self._regions = plan, regions

    def assign(self, column: Column[Any], row: Any, values: list[Any]) -> None:
        slot = home = self._home(column, row)
        if column.real:
            assert self._frame is not None or column.table.lifetime is Lifetime.WORK, "only a stage may change a real"
            slot = home if self._frame is None else self._frame.next_slots(column.size)
            assign(self._at(False, self.latest_slots + home), slot)
        for part, value in enumerate(values):
            assign(self._at(column.real, slot + part), value)

    def run_stage(self, stage: Stage[Any], view: View) -> None:
        number = len(self._plan.frames) if stage not in self._plan.frames else list(self._plan.frames).index(stage)
        calls = self._at(False, bind(item(self._regions, number, LOG_START)))
        self._frame = self._plan.frames[stage] = _frame(self._regions, number, bind(calls))
        assign(calls, calls + 1)
        assign(self._at(False, self._frame.place + SUBJECT), view.index)
        stage.in_own_block(view)
        self._frame = None


class Replay(Scene):
    """One recorded call of a stage. Tracing meets the reads and stores in the same order as it did then."""

    def __init__(
        self,
        scene_ints: Ints,
        scene_reals: Reals,
        journal: Ints,
        values: Differentiable,
        match: int,
        regions: Ints,
        number: int,
        call: int,
    ) -> None:
        super().__init__(scene_ints, scene_reals)
        self._journal, self._values, self._match = journal, values, match
        self._frame = _frame(regions, number, call)

    def _logged(self, place: Any) -> Any:
        return bind(item(self._journal, place, self._match))

    def _slots(self, first: Any, count: int) -> list[Any]:
        return [item(self._values, first + part, self._match) for part in range(count)]

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE:
            return super().locate(column, row)
        entry = self._logged(self._frame.next_entry())
        return self._slots(entry, column.size) if column.real else [entry]

    def assign(self, column: Column[Any], row: Any, values: list[Any]) -> None:
        if column.real:
            for slot, value in zip(self._slots(self._frame.next_slots(column.size), column.size), values, strict=True):
                assign(slot, value)

    @traced
    def run(self, stage: Stage[Any]) -> None:
        stage.body(stage.view(self, self._logged(self._frame.place + SUBJECT)))
