"""The storages under which the tick's own stages can be differentiated.

Taichi's reverse mode is sound only for a loop-free body that never overwrites what it has read. So a tick
is first run again under `Recording`, where each store to a real takes a fresh slot, and each call of a stage
leaves a frame in a log: which slots it read, and which integers. Under `Replay` a stage takes all that from
its frame, and Taichi can reverse it.

A match has one row of `values` and one of `journal`:

    values:   the state and work reals in flat form, as the tick began | fresh slots
    journal:  the state and work integers | each real's latest slot | cursors | frames of each stage | log
"""

from dataclasses import dataclass, field
from typing import Any

from carl_taichi.core.backend import impl
from carl_taichi.core.tracing import Differentiable, Ints, Reals, Static, bind, traced
from carl_taichi.fields.layout import STATE_TABLES, WORK_TABLES, flat_size, flat_start
from carl_taichi.fields.schema import Column, Lifetime, View
from carl_taichi.fields.stage import Stage
from carl_taichi.fields.store import Scene

TABLES = STATE_TABLES + WORK_TABLES
SUBJECT, FIRST_SLOT, FRAME_HEADER = 0, 1, 2  # a frame starts with its view's index and its first fresh slot
NEXT_PLACE, NEXT_SLOT, CLEARED_TO, CURSORS = range(4)  # in the log; among the values; among their gradients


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

    def most_calls(self, n_cars: int) -> list[int]:
        return [stage.view.tables[0].rows(n_cars) * stage.repeats for stage in self.frames]


def latest_slots_start(n_cars: Any) -> Any:
    return flat_size(TABLES, n_cars, real=False)


def cursors_start(n_cars: Any) -> Any:
    return latest_slots_start(n_cars) + flat_size(TABLES, n_cars, real=True)


class Flat(Scene):
    """A match in flat form, in one row of each array."""

    def __init__(self, scene_ints: Ints, scene_reals: Reals, ints: Ints, reals: Reals, match: int) -> None:
        super().__init__(scene_ints, scene_reals)
        self._arrays, self._match = {False: ints, True: reals}, bind(match)
        self._starts = {
            (table, real): bind(flat_start(table, self.n_cars, real=real)) for table in TABLES for real in (False, True)
        }

    def _at(self, real: bool, place: Any) -> Any:
        return impl.subscript(None, self._arrays[real], self._match, place)

    def _home(self, column: Column[Any], row: Any) -> Any:
        table = column.table
        return bind(self._starts[table, column.real] + row * table.width(real=column.real) + column.offset)

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE:
            return super().locate(column, row)
        home = self._home(column, row)
        return [self._at(column.real, home + part) for part in range(column.size)]


class Versioned(Flat):
    """A match on the tape, with each real at its latest slot."""

    def __init__(self, scene_ints: Ints, scene_reals: Reals, journal: Ints, values: Reals, match: int) -> None:
        super().__init__(scene_ints, scene_reals, journal, values, match)
        self.latest_slots, self.cursors = bind(latest_slots_start(self.n_cars)), bind(cursors_start(self.n_cars))
        self._frame: Frame | None = None

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE:
            return super().locate(column, row)
        home = self._home(column, row)
        entry = bind(self._at(False, self.latest_slots + home if column.real else home))
        if self._frame is not None:
            self._at(False, self._frame.next_entry())._assign(entry)
        return [self._at(True, entry + part) for part in range(column.size)] if column.real else [entry]


class Recording(Versioned):
    """`directories[n]` is where stage n has its count of frames, followed by each one's place in the log."""

    def __init__(
        self,
        scene_ints: Ints,
        scene_reals: Reals,
        journal: Ints,
        values: Reals,
        match: int,
        plan: Plan,
        directories: Ints,
    ) -> None:
        super().__init__(scene_ints, scene_reals, journal, values, match)
        self._plan, self._directories = plan, directories

    def assign(self, column: Column[Any], row: Any, values: list[Any]) -> None:
        slot = home = self._home(column, row)
        if column.real:
            assert self._frame is not None or column.table.lifetime is Lifetime.WORK, "only a stage may change a real"
            slot = home if self._frame is None else self._frame.next_slots(column.size)
            self._at(False, self.latest_slots + home)._assign(slot)
        for part, value in enumerate(values):
            self._at(column.real, slot + part)._assign(value)

    def run_stage(self, stage: Stage[Any], view: View) -> None:
        next_place, next_slot = (self._at(False, self.cursors + cursor) for cursor in (NEXT_PLACE, NEXT_SLOT))
        self._frame = frame = self._plan.frames[stage] = Frame(bind(next_place), bind(next_slot))
        directory = bind(impl.subscript(None, self._directories, list(self._plan.frames).index(stage)))
        count = self._at(False, directory)
        count._assign(count + 1)
        self._at(False, directory + count)._assign(frame.place)
        self._at(False, frame.place + SUBJECT)._assign(view.index)
        self._at(False, frame.place + FIRST_SLOT)._assign(frame.first_slot)
        stage.in_own_block(view)
        next_place._assign(frame.place + frame.log_size)
        next_slot._assign(frame.first_slot + frame.slot_count)
        self._frame = None


class Replay(Scene):
    """One recorded call of a stage. Tracing meets the reads and stores in the same order as it did then."""

    def __init__(
        self, scene_ints: Ints, scene_reals: Reals, journal: Ints, values: Differentiable, match: int, place: int
    ) -> None:
        super().__init__(scene_ints, scene_reals)
        self._journal, self._values, self._match = journal, values, match
        place = bind(place)
        self._frame = Frame(place, self._logged(place + FIRST_SLOT))

    def _logged(self, place: Any) -> Any:
        return bind(impl.subscript(None, self._journal, self._match, place))

    def _slots(self, first: Any, count: int) -> list[Any]:
        return [impl.subscript(None, self._values, self._match, first + part) for part in range(count)]

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        if column.table.lifetime is Lifetime.SCENE:
            return super().locate(column, row)
        entry = self._logged(self._frame.next_entry())
        return self._slots(entry, column.size) if column.real else [entry]

    def assign(self, column: Column[Any], row: Any, values: list[Any]) -> None:
        if column.real:
            for slot, value in zip(self._slots(self._frame.next_slots(column.size), column.size), values, strict=True):
                slot._assign(value)

    @traced
    def run(self, stage: Stage[Any]) -> None:
        stage.body(stage.view(self, self._logged(self._frame.place + SUBJECT)))
