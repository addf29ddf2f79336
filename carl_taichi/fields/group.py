"""The matches that one thread takes through a tick together: sixteen on the CPU, and one anywhere else.

A tick is a list of phases, and each is done for the whole group before the next begins. The `every_*` phases have
the loop over the matches innermost, so that LLVM runs it in SIMD. It does so only for a phase that has no loop
but `ti.static` ones, calls no library function such as `atan2`, and stores to no field. Its branches are all
computed and then blended. So what most cars do in most ticks belongs there, and the rest in `cars_where`
or `matches_where`, whose conditions are judged in SIMD.
"""

from collections.abc import Callable
from enum import IntEnum, auto
from typing import Any, TypeAlias

from carl_taichi.fields.bodies import BODY, CAR, WHEEL, WHEELS_PER_CAR, Ball, Body, Car, Wheel
from carl_taichi.fields.match import MATCH, Match, Teams
from carl_taichi.fields.schema import Storage, Table, View
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Static, bind, func, traced

Phase: TypeAlias = Callable[..., None]  # it takes a view, and then the arguments that follow it
Condition: TypeAlias = Callable[..., bool]  # it takes the same


class Part(IntEnum):
    """What `carl-taichi bench stages` divides a step's time among."""

    FETCH_AND_CONTROLS = auto()
    FRAMES_AND_INERTIA = auto()
    BROAD_PHASE = auto()
    NARROW_PHASE = auto()
    WHEELS = auto()
    DRIVING_AND_FLYING = auto()
    CONTACTS_AND_SOLVER = auto()
    MOTION = auto()
    GOALS_PADS_AND_RESPAWNS = auto()
    WRITE_BACK = auto()


@traced
def small(index: int) -> int:
    """The same index. The mask shows LLVM that sums of it cannot overflow, without which it would not vectorise."""
    return bind(index & 255)


@traced
def lowest_bit(bits: int) -> int:
    """The index of the first candidate in a set that has a bit for each."""
    return ti.math.popcnt(bits - 1 & ~bits)


class Group(Static):
    """One match alone. `local.Block` has several, each at its own place."""

    size, live = 1, 1  # a bit for each live place

    def __init__(self, match: Match) -> None:
        self.storage = match.storage  # for what the matches share, such as the arena
        self.teams: Teams = match  # in which a car is present if any match has it

    @traced
    def enter(self, part: Part) -> None:
        """Only a profiler's group does anything here."""

    @traced
    def member(self, place: int) -> Storage:
        return self.storage

    @traced
    def matches_where(self, condition: Condition, phase: Phase, *arguments: Any) -> None:
        """One at a time."""
        self._where(MATCH, Match, lambda match: condition(match, *arguments), phase, arguments)

    @traced
    def cars_where(self, condition: Condition, phase: Phase, *arguments: Any, last_first: bool = False) -> None:
        """One at a time, and only those that are present."""

        def is_chosen(car: Car) -> bool:
            return (condition(car, *arguments) != 0) & Match(car).is_present(car.index)

        self._where(CAR, Car, is_chosen, phase, arguments, last_first)

    @traced
    def each_ball_in_turn(self, phase: Phase) -> None:
        self.for_live_places(lambda place: phase(Ball(self.member(place))))

    @traced
    def every_ball(self, phase: Phase) -> None:
        self._every(MATCH, Ball, phase, ())

    @traced
    def every_match(self, phase: Phase, *arguments: Any) -> None:
        self._every(MATCH, Match, phase, arguments)

    @traced
    def every_body(self, phase: Phase, *arguments: Any) -> None:
        self._every(BODY, Body, phase, arguments)

    @traced
    def every_car(self, phase: Phase, *arguments: Any) -> None:
        """It may meet a car that is absent from its own match. What it does to one is thrown away."""
        self._every(CAR, Car, phase, arguments)

    @traced
    def every_wheel(self, phase: Phase, *arguments: Any) -> None:
        self._every(WHEEL, _wheel_of_its_car, phase, arguments)

    def _every(self, table: Table, view: Callable[..., View], phase: Phase, arguments: tuple[Any, ...]) -> None:
        self.for_rows(table, lambda place, row: phase(view(self.member(place), row), *arguments))

    def _where(
        self,
        table: Table,
        view: Callable[..., View],
        condition: Condition,
        phase: Phase,
        arguments: tuple[Any, ...],
        last_first: bool = False,
    ) -> None:
        loop = _Loop(self, table, lambda place, row: phase(view(self.member(place), row), *arguments), last_first)
        _chosen_in_turn(loop, _Loop(self, table, lambda place, row: condition(view(self.member(place), row))))

    def for_rows(self, table: Table, visit: Callable[[int, int], None]) -> None:
        """Calls `visit(place, row)` for the present rows, at every place, live or not."""
        _side_by_side(_Loop(self, table, visit))

    def for_live_places(self, visit: Callable[[int], None]) -> None:
        _in_turn(_Loop(self, MATCH, lambda place, _row: visit(place)))


def _wheel_of_its_car(storage: Storage, index: int) -> Wheel:
    return Car(storage, index >> 2).wheel(index & WHEELS_PER_CAR - 1)


class _Loop(Static):
    def __init__(self, group: Group, table: Table, visit: Callable[[int, int], Any], last_first: bool = False) -> None:
        self.group, self._table, self.visit, self._last_first = group, table, traced(visit), last_first

    @traced
    def has(self, nth: int) -> bool:
        return nth < self._table.rows(self.group.teams.n_present)

    @traced
    def row(self, nth: int) -> int:
        teams = self.group.teams
        return small(teams.present_row(self._table, teams.n_present - 1 - nth if self._last_first else nth))


@func
def _in_turn(loop: _Loop) -> None:
    for place in range(loop.group.size):
        if loop.group.live >> place & 1:
            loop.visit(place, 0)


@func
def _chosen_in_turn(loop: _Loop, choice: _Loop) -> None:
    nth = 0
    while loop.has(nth):
        row, chosen = loop.row(nth), 0
        for place in range(loop.group.size):
            chosen |= int(choice.visit(place, row) != 0) << place
        chosen &= loop.group.live
        if ti.static(loop.group.size == 1):
            if chosen:
                loop.visit(0, row)
        else:
            while chosen:
                loop.visit(small(lowest_bit(chosen)), row)
                chosen &= chosen - 1
        nth = small(nth + 1)


@func
def _side_by_side(loop: _Loop) -> None:
    nth = 0
    while loop.has(nth):  # LLVM would unroll a `for`, to many times the code and no gain
        row = loop.row(nth)
        for place in range(loop.group.size):
            loop.visit(place, row)
        nth = small(nth + 1)
