"""The storages under which the tick's own stages can be differentiated.

Taichi's reverse mode is sound only for a loop-free body that never overwrites what it has read. So some ticks
are first run again under `Recording`, where each store to a real takes a fresh slot, and each call of a stage
leaves a frame in a log: which slots it read, and which integers. Under `Replay` a stage takes all that from
its frame, and Taichi can reverse it. A call that stores no real has no gradient, and leaves no frame.

A match has one row of `values` and one of `journal`, or on a GPU one column:

    values:   the state and work reals in flat form, as the first tick began | fresh slots | detection's reals, by tick
    journal:  the marks | the state and work integers | each real's latest slot | each stage's log

Mark (t, s) is where the log of stage s ended as tick t began. Each stage has a log of its own, so that an entry
which a branch skipped still holds a valid index.
"""

from dataclasses import dataclass, field
from typing import Any

from carl_taichi.fields.layout import STATE_TABLES, WORK_TABLES, flat_size, flat_start
from carl_taichi.fields.rules import RULES
from carl_taichi.fields.schema import Column, Lifetime, View
from carl_taichi.fields.stage import Stage
from carl_taichi.fields.store import Scene
from carl_taichi.runtime.tracing import Differentiable, Ints, Reals, Static, assign, bind, item, traced

TABLES = STATE_TABLES + WORK_TABLES
MAX_TAPE_TICKS, MAX_STAGES = 8, 64
INTEGERS_START = (MAX_TAPE_TICKS + 1) * MAX_STAGES
ROW_BITS, TAPE_BITS = 26, 30  # enough for any place in a match's row, and in a whole array
SUBJECT, FIRST_SLOT, FRAME_HEADER = range(3)  # a frame starts with its view's index and its first slot


@traced
def _bounded(place: Any, bits: int = ROW_BITS) -> Any:
    """The same place. The mask shows LLVM that sums of it cannot overflow, so that it folds constants into addresses.

    It would otherwise work out each address apart and ahead of its loop, and a GPU's registers would spill.
    """
    return bind(place & (1 << bits) - 1)


@traced
def mark(tick: Any, stage_number: Any) -> Any:
    return tick * MAX_STAGES + stage_number


@dataclass
class Frame:
    """One call of a stage, while it is traced. The sizes grow with each read and store in the source."""

    place: Any
    first_slot: Any
    log_size: int = FRAME_HEADER
    slot_count: int = 0
    reads_mutators: bool = False

    def next_entry(self) -> Any:
        self.log_size += 1
        return self.place + (self.log_size - 1)

    def next_slots(self, count: int) -> Any:
        self.slot_count += count
        return bind(self.first_slot + (self.slot_count - count))


@dataclass(eq=False)
class Plan(Static):
    """The stages in order, with their frames' sizes. Tracing a tick under `Recording` fills it in."""

    width: int  # the most matches in a launch
    block_size: int
    max_ticks: int = 1  # from one checkpoint to the next
    interleaved: bool = False  # the arrays are (places, matches), so that a warp's lanes use neighbouring addresses
    frames: dict[Stage[Any], Frame] = field(default_factory=dict)
    detected: list[Column[Any]] = field(default_factory=list)  # the reals that are stored outside any stage

    @traced
    def entry(self, array: Any, match: int, place: Any) -> Any:
        return item(array, place, match) if self.interleaved else item(array, match, place)

    @traced
    def row(self, array: Any, match: int, width: int, count: int) -> "MatchRow":
        """Of a tape of `count` matches."""
        return MatchRow(array, match, width, count if self.interleaved else None)

    def number(self, stage: Stage[Any]) -> int:
        return list(self.frames).index(stage) if stage in self.frames else len(self.frames)

    def room(self, n_cars: int, ticks: int) -> tuple[list[int], int]:
        """For the most calls that `ticks` ticks can make: the bounds of the logs, and the number of slots."""
        slots = flat_size(TABLES, n_cars, real=True)
        bounds = [_latest_slots_start(n_cars) + slots]
        for stage, frame in self.frames.items():
            calls = ticks * stage.view.tables[0].rows(n_cars) * stage.repeats
            bounds.append(bounds[-1] + calls * frame.log_size)
            slots += calls * frame.slot_count
        return bounds, slots + _detected_size(self.detected, n_cars)


def _detected_size(columns: list[Column[Any]], n_cars: Any) -> Any:
    return MAX_TAPE_TICKS * sum(column.table.rows(n_cars) * column.size for column in columns)


def _latest_slots_start(n_cars: Any) -> Any:
    return INTEGERS_START + flat_size(TABLES, n_cars, real=False)


class MatchRow(Static):
    """One match's row of an array that comes with its rows end to end, which spares a product at each access."""

    def __init__(self, array: Any, match: int, width: int, stride: int | None = None) -> None:
        self._array, self._stride, self.width = array, stride, width
        self._first = _bounded(match * width, TAPE_BITS) if stride is None else match

    @traced
    def get(self, place: Any) -> Any:
        return item(self._array, self._first + (place if self._stride is None else place * self._stride))

    @traced
    def set(self, place: Any, value: Any) -> None:
        assign(self.get(place), value)


class InRows(Scene):
    """A match in flat form, with its integers in a journal."""

    def __init__(self, scene_ints: Ints, scene_reals: Reals, journal: MatchRow, values: MatchRow) -> None:
        super().__init__(scene_ints, scene_reals)
        self.journal, self.values = journal, values
        self._starts = {
            (table, real): bind(flat_start(table, self.n_cars, real=real) + (0 if real else INTEGERS_START))
            for table in TABLES
            for real in (False, True)
        }

    def home(self, column: Column[Any], row: Any) -> Any:
        table = column.table
        return bind(_bounded(self._starts[table, column.real] + row * table.width(real=column.real)) + column.offset)

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE:
            return super().locate(column, row)
        home = self.home(column, row)
        return [(self.values if column.real else self.journal).get(home + part) for part in range(column.size)]


class Versioned(InRows):
    """A match on the tape, with each real at its latest slot."""

    _frame: Frame | None = None  # of the stage that is being recorded

    def __init__(self, scene_ints: Ints, scene_reals: Reals, journal: MatchRow, values: MatchRow) -> None:
        super().__init__(scene_ints, scene_reals, journal, values)
        self.latest_slots = _bounded(_latest_slots_start(self.n_cars))

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE or column.table is RULES:  # no tick changes these
            if self._frame is not None:
                self._frame.reads_mutators |= column.table is RULES and column.real
            return super().locate(column, row)
        home = self.home(column, row)
        entry = bind(self.journal.get(self.latest_slots + home if column.real else home))
        if self._frame is not None:
            self.journal.set(self._frame.next_entry(), entry)
        return [self.values.get(_bounded(entry) + part) for part in range(column.size)] if column.real else [entry]


class Recording(Versioned):
    def __init__(self, scene_ints: Ints, scene_reals: Reals, journal: MatchRow, values: MatchRow, plan: Plan) -> None:
        super().__init__(scene_ints, scene_reals, journal, values)
        self._plan = plan
        self.tick, self.slots_used = bind(0), bind(flat_size(TABLES, self.n_cars, real=True))
        self._stored = bind(0)  # whether the running stage has stored a real

    def assign(self, column: Column[Any], row: Any, values: list[Any]) -> None:
        assert column.table is not RULES, "a tick may not change the rules"
        slot = home = self.home(column, row)
        if column.real:
            assert self._frame is not None or column.table.lifetime is Lifetime.WORK, "only a stage may change a real"
            if self._frame is None:
                slot = self._detected_slot(column, row)
            else:
                slot = self._frame.next_slots(column.size)
                assign(self._stored, 1)
            self.journal.set(self.latest_slots + home, slot)
        for part, value in enumerate(values):
            (self.values if column.real else self.journal).set(slot + part, value)

    def _detected_slot(self, column: Column[Any], row: Any) -> Any:
        """Detection may store any number of times, so it overwrites: but only its own tick's, as stages read them."""
        detected = self._plan.detected
        if column not in detected:
            detected.append(column)
        start = self.values.width - _detected_size(detected[: detected.index(column) + 1], self.n_cars)
        return _bounded(start + (self.tick * column.table.rows(self.n_cars) + row) * column.size)

    def run_stage(self, stage: Stage[Any], view: View) -> None:
        number = self._plan.number(stage)
        assert number < MAX_STAGES
        log_end = self.journal.get(mark(self.tick + 1, number))
        frame = self._frame = self._plan.frames[stage] = Frame(_bounded(log_end), _bounded(self.slots_used))
        self.journal.set(frame.place + SUBJECT, view.index)
        self.journal.set(frame.place + FIRST_SLOT, frame.first_slot)
        assign(self._stored, 0)
        stage.in_own_block(view)
        assign(log_end, frame.place + self._stored * frame.log_size)
        assign(self.slots_used, frame.first_slot + self._stored * frame.slot_count)
        self._frame = None


class Replay(Scene):
    """One recorded call of a stage. Tracing meets the reads and stores in the same order as it did then.

    The arrays have a row for each match: only so does Taichi see that their gradients need no atomics.
    """

    def __init__(
        self,
        plan: Plan,
        scene_ints: Ints,
        scene_reals: Reals,
        journal: Ints,
        values: Differentiable,
        rules: Reals,
        match: int,
        place: int,
    ) -> None:
        super().__init__(scene_ints, scene_reals)
        self._plan, self._journal, self._values, self._rules, self._match = plan, journal, values, rules, match
        place = bind(place)
        self._frame = Frame(place, self._logged(place + FIRST_SLOT))

    def _logged(self, place: Any) -> Any:
        return bind(self._plan.entry(self._journal, self._match, place))

    def _slots(self, array: Any, first: Any, count: int) -> list[Any]:
        return [self._plan.entry(array, self._match, first + part) for part in range(count)]

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE:
            return super().locate(column, row)
        if column.table is RULES:
            home = flat_start(RULES, self.n_cars, real=column.real) + column.offset
            return self._slots(self._rules, home, column.size) if column.real else [self._logged(INTEGERS_START + home)]
        entry = self._logged(self._frame.next_entry())
        return self._slots(self._values, entry, column.size) if column.real else [entry]

    def assign(self, column: Column[Any], row: Any, values: list[Any]) -> None:
        if column.real:
            slots = self._slots(self._values, self._frame.next_slots(column.size), column.size)
            for slot, value in zip(slots, values, strict=True):
                assign(slot, value)

    @traced
    def run(self, stage: Stage[Any]) -> None:
        stage.body(stage.view(self, self._logged(self._frame.place + SUBJECT)))
