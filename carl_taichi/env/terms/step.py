"""`Step`: what a kernel term is given. It has the state's public names and units, and is read-only.

All of this runs while the kernel is traced, so only what a term reads is compiled.
"""

import difflib
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar, NoReturn

from carl_taichi.constants import END_WALL_Y, GOAL_LINE_Y, NUM_BOOST_PADS, PHYS_DT
from carl_taichi.constants.dropshot import LONGEST_ROW, OPEN, ROWS
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.env.observe import has_flip
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import CAR_CONTROLS, WHEELS_PER_CAR, Ball, Car, Event
from carl_taichi.fields.match import Match, Pad
from carl_taichi.fields.modes import BITS_PER_TILE, ModeState, TileRow
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.schema import Flag, View
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import axes_of, clamp, vec
from carl_taichi.runtime.tracing import Floats, Proxy, Static, assign, bind, cast, components, item, matrix, traced
from carl_taichi.state.names import NAMES, Name

TARGET_DEPTH = GOAL_LINE_Y + 400.0 - END_WALL_Y  # uu into the net, so that the direction is steady at the line
OPEN_BITS = sum(OPEN << BITS_PER_TILE * place for place in range(LONGEST_ROW))
EVENT_BITS = {name.lower(): bit for name, bit in vars(Event).items() if name.isupper()}


class _Value(Proxy):
    def __init__(self, name: str, load: Callable[[], Any]) -> None:
        self._name, self._load = name, load

    def load(self) -> Any:
        return self._load()

    def store(self, value: Any) -> NoReturn:
        raise TypeError(f"a term cannot change {self._name}. Only step.memory can be written")

    def _component(self, axis: int) -> "_Value":
        return _Value(self._name, lambda: components(self)[axis])

    x, y, z, w = (property(lambda self, axis=axis: self._component(axis)) for axis in range(4))  # type: ignore[misc]


class _Flag(_Value):
    """0 or 1, so that arithmetic works on it, and `~` as it does in torch."""

    def load(self) -> Any:
        return cast(cast(self._load(), int) != 0, int)

    def __invert__(self) -> Any:
        return 1 - self


class _Names(Static):
    """`STORED` is read from `view`. `NUMBERS`, `FLAGS` and `PARTS` are functions of this object."""

    TITLE: ClassVar[str]
    STORED: ClassVar[Mapping[str, Name]] = {}
    NUMBERS: ClassVar[Mapping[str, Callable[[Any], Any]]] = {}
    FLAGS: ClassVar[Mapping[str, Callable[[Any], Any]]] = {}
    PARTS: ClassVar[Mapping[str, Callable[[Any], Any]]] = {}

    def __init__(self, view: Any) -> None:
        self.view = view

    def __getattr__(self, name: str) -> Any:
        if name in self.PARTS:
            return self.PARTS[name](self)
        if name in self.NUMBERS:
            return _Value(name, lambda: self.NUMBERS[name](self) * 1)
        if name in self.FLAGS:
            return _Flag(name, lambda: self.FLAGS[name](self))
        if name not in self.STORED:
            _unknown(self.TITLE, name, [*self.STORED, *self.NUMBERS, *self.FLAGS, *self.PARTS])
        stored = self.STORED[name]
        kind = _Flag if isinstance(stored.column, Flag) else _Value
        return kind(name, lambda: getattr(self.view, stored.column.name) * (PHYS_DT if stored.in_seconds else 1))


def _unknown(title: str, name: str, names: Collection[str]) -> NoReturn:
    close = difflib.get_close_matches(name, names, n=1)
    raise AttributeError(f"{title} has no {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))


def _stored(prefix: str, view: type[View]) -> dict[str, Name]:
    return {
        name.removeprefix(prefix): each
        for name, each in NAMES.items()
        if name.startswith(prefix) and each.column.table in view.tables
    }


def _goal(match: Match, side: Any) -> Any:
    x, y, z = components(Header(match).goal_centre)
    if GAME_MODES[match.storage.variant].court == "soccar":
        y, z = y + TARGET_DEPTH, 0
    return vec(x * side, y * side, z)


def _damage_of_half(match: Match, first_row: int) -> Any:
    """A damaged tile counts 1, and an open one 2."""
    words = [bind(TileRow(match, first_row + row).damage) for row in range(ROWS)]
    return sum(ti.math.popcnt(word) + ti.math.popcnt(word & OPEN_BITS) for word in words)


def _team_sign(car: Car) -> Any:
    return ti.select(cast(car.is_orange(), int), -1.0, 1.0)


class BallNames(_Names):
    TITLE, STORED = "the ball", _stored("ball_", Ball)
    NUMBERS: ClassVar = {
        "radius": lambda self: Rules(self.view).ball_radius,
        "rotation": lambda self: ModeState(self.view).ball_rotation,
    }


class PadNames(_Names):
    TITLE, STORED = "a pad", _stored("boost_pad_", Pad)
    NUMBERS: ClassVar = {"position": lambda self: self.view.position}
    FLAGS: ClassVar = {"active": lambda self: self.view.cooldown_ticks == 0}


class EventNames(_Names):
    TITLE = "step.events"
    NUMBERS: ClassVar = {
        "score_delta": lambda self: Match(self.view).goal,
        "goal": lambda self: cast(self.score_delta * cast(_team_sign(self.view), int), float),
    }
    FLAGS: ClassVar = {
        **{name: lambda self, bit=bit: self.view.events & bit for name, bit in EVENT_BITS.items()},
        "terminated": lambda self: Match(self.view).terminated,
        "truncated": lambda self: Match(self.view).truncated,
        "done": lambda self: self.terminated | self.truncated,
    }


class CarNames(_Names):
    TITLE, STORED = "a car", _stored("car_", Car)
    NUMBERS: ClassVar = {
        **{
            axis: lambda self, axis=axis: getattr(axes_of(self.view.rotation), axis)
            for axis in ("forward", "right", "up")
        },
        "controls": lambda self: vec(*(cast(getattr(self.view, each.name), float) for each in CAR_CONTROLS.columns)),
        "wheel_contact": lambda self: matrix(
            [self.view.wheel_contacts >> wheel & 1 for wheel in range(WHEELS_PER_CAR)], ti.i32
        ),
        "index": lambda self: cast(self.view.index, int),
        "team_sign": lambda self: _team_sign(self.view),
    }
    FLAGS: ClassVar = {
        "present": lambda self: self.exists & Match(self.view).is_present(self.view.index),
        "has_flip_or_jump": lambda self: has_flip(self.view),
        "ball_touches": lambda self: self.events.touch,
    }
    PARTS: ClassVar = {"events": lambda self: EventNames(self.view)}

    def __init__(self, match: Match, index: int, exists: bool = True) -> None:
        """An index out of range reads some car of the match, which is then not `present`."""
        index = bind(cast(index, int))
        super().__init__(Car(match, clamp(index, 0, match.n_cars - 1)))
        self.exists = cast(exists, int) & cast(index == self.view.index, int)


class _Indexed(Static):
    def __init__(self, nth: Callable[[Any], Any]) -> None:
        self._nth = nth

    def __getitem__(self, index: Any) -> Any:
        return self._nth(index)

    def __iter__(self) -> NoReturn:
        raise TypeError("loop over indices instead, as in `for k in range(step.n_opponents)`")


class Moment(_Names):
    """A match at one time, as one of its cars sees it."""

    TITLE, STORED = "step", _stored("", Match)
    NUMBERS: ClassVar = {
        "episode_time": lambda self: self.view.episode_ticks * PHYS_DT,
        "time_since_touch": lambda self: self.view.ticks_since_touch * PHYS_DT,
        "score_difference": lambda self: self.view.blue_score - self.view.orange_score,
        "n_cars": lambda self: self.view.n_cars,
        "n_teammates": lambda self: self.team(own=True)[1] - 1,
        "n_opponents": lambda self: self.team(own=False)[1],
        "own_goal": lambda self: _goal(self.view, -_team_sign(self.ego)),
        "opponent_goal": lambda self: _goal(self.view, _team_sign(self.ego)),
        "dropshot_charge": lambda self: ModeState(self.view).charge,
        "dropshot_target_side": lambda self: ModeState(self.view).target_side,
        "blue_tile_damage": lambda self: _damage_of_half(self.view, 0),
        "orange_tile_damage": lambda self: _damage_of_half(self.view, ROWS),
    }
    FLAGS: ClassVar = {"overtime": lambda self: self.view.overtime}
    PARTS: ClassVar = {
        "ball": lambda self: BallNames(Ball(self.view)),
        "car": lambda self: CarNames(self.view, self.ego.index),
        "cars": lambda self: _Indexed(lambda index: CarNames(self.view, index)),
        "teammates": lambda self: _Indexed(lambda nth: self.member(nth, own=True)),
        "opponents": lambda self: _Indexed(lambda nth: self.member(nth, own=False)),
        "pads": lambda self: _Indexed(
            lambda index: PadNames(Pad(self.view, clamp(cast(index, int), 0, NUM_BOOST_PADS - 1)))
        ),
    }

    def __init__(self, match: Match, car: int) -> None:
        super().__init__(match)
        self.ego = Car(match, car)

    def team(self, *, own: bool) -> tuple[int, int]:
        """Its first car, and how many of its cars are present."""
        match, is_blue = self.view, cast(self.ego.is_orange(), int) != int(own)
        blue, everyone = match.blue_present, match.n_present
        return ti.select(is_blue, 0, match.n_blue), ti.select(is_blue, blue, everyone - blue)

    def member(self, nth: Any, *, own: bool) -> CarNames:
        (first, size), nth = self.team(own=own), bind(cast(nth, int))
        place = bind(nth + int(own) * cast(first + nth >= self.ego.index, int))
        return CarNames(self.view, first + place, (nth >= 0) & (place < size))


class _Cell(Proxy):
    def __init__(self, place: Any) -> None:
        self._place = place

    def load(self) -> Any:
        return cast(self._place, float) * 1

    def store(self, value: Any) -> None:
        assign(self._place, cast(value, ti.f32))


class Memory(Static):
    """A term's `size` numbers for each car, in a match's column of `kept` from `first` on."""

    def __init__(self, kept: Floats, match: int, first: int, size: int) -> None:
        self._kept, self._match, self._first, self._size = kept, match, first, size

    def cell(self, car: int, index: Any) -> _Cell:
        if self._size == 0 or (isinstance(index, int) and not 0 <= index < self._size):
            raise IndexError(f"step.memory has {self._size} numbers. Ask for more with the decorator's memory=")
        index = clamp(cast(index, int), 0, self._size - 1)
        return _Cell(item(self._kept, bind(self._first + car * self._size + index), self._match))


class Step(Moment):
    PARTS: ClassVar = {
        **Moment.PARTS,
        "events": lambda self: EventNames(self.ego),
        "previous": lambda self: self.earlier(),
        "memory": lambda self: _Indexed(lambda index: self.kept.cell(self.ego.index, index)),
    }

    def __init__(self, match: Match, car: int, before: Match | None, kept: Memory) -> None:
        super().__init__(match, car)
        self.before, self.kept = before, kept

    @traced
    def earlier(self) -> Moment:
        if self.before is None:
            raise TypeError("an observation has no step.previous, since it is also taken after a reset")
        return Moment(self.before, self.ego.index)
