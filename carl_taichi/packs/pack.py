"""`TrainingPack`: a list of shots, and the TOML file that holds one. docs/packs.md describes the format."""

import difflib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import tomli_w

from carl_taichi import constants
from carl_taichi.meshes.description import decoded
from carl_taichi.meshes.layout import Triple
from carl_taichi.meshes.mesh import MAX_COORDINATE
from carl_taichi.util.checks import finite_number, one_of
from carl_taichi.util.files import AnyPath, as_path, replacing
from carl_taichi.util.plain import as_plain

FORMAT_VERSION = 1
MAX_BYTES = 16 << 20
MAX_SHOTS = 10_000
MAX_SECONDS = 300
OBJECTIVES = ("goal", "save", "touch")
SHOT_DEFAULTS = ("objective", "seconds", "min_touch_height")  # a pack may give these for all its shots
CAR_LISTS = ("teammates", "opponents")
SHIPPED_FOLDER = Path(__file__).parent
ZERO = (0.0, 0.0, 0.0)


@dataclass(frozen=True, kw_only=True)
class BallState:
    """Each attempt moves the position and the velocity by up to their spreads, either way along each axis."""

    position: Triple
    velocity: Triple = ZERO
    angular_velocity: Triple = ZERO
    position_spread: Triple = ZERO
    velocity_spread: Triple = ZERO

    def __post_init__(self) -> None:
        for each in fields(self):
            if each.name != "boost":
                object.__setattr__(self, each.name, _vector(each.name, getattr(self, each.name)))
        if self.position[2] <= abs(self.position_spread[2]):
            raise ValueError(f"position must be above the floor, with z up and its spread, got {list(self.position)}")


@dataclass(frozen=True, kw_only=True)
class CarState(BallState):
    forward: Triple = (0.0, 1.0, 0.0)
    up: Triple = (0.0, 0.0, 1.0)
    boost: float = constants.BOOST_MAX

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= finite_number("boost", self.boost) <= constants.BOOST_MAX:
            raise ValueError(f"boost must be between 0 and 100, got {self.boost}")
        if np.linalg.norm(np.cross(self.forward, self.up)) < 1e-6:
            raise ValueError(f"forward and up must be neither zero nor parallel, got {self.forward} and {self.up}")


@dataclass(frozen=True, kw_only=True)
class Shot:
    """`car` is the first blue one, which attacks +y. A touch counts from a ball's height of `min_touch_height`."""

    name: str
    ball: BallState
    car: CarState
    teammates: Sequence[CarState] = ()
    opponents: Sequence[CarState] = ()
    objective: str = "goal"
    seconds: float = 8.0
    min_touch_height: float = 0.0

    def __post_init__(self) -> None:
        _check_text("name", self.name)
        one_of("objective", self.objective, OBJECTIVES)
        if not 0 < finite_number("seconds", self.seconds) <= MAX_SECONDS:
            raise ValueError(f"seconds must be above 0 and at most {MAX_SECONDS}, got {self.seconds}")
        finite_number("min_touch_height", self.min_touch_height)
        cars = [self.car, *self.teammates, *self.opponents]
        if not isinstance(self.ball, BallState) or not all(isinstance(car, CarState) for car in cars):
            raise TypeError("ball must be a BallState, and every car a CarState")
        if max(self.teams) > constants.MAX_TEAM_SIZE:
            raise ValueError(f"a team may have {constants.MAX_TEAM_SIZE} cars, got {max(self.teams)}")

    @property
    def teams(self) -> tuple[int, int]:
        return 1 + len(self.teammates), len(self.opponents)


@dataclass(frozen=True, kw_only=True)
class TrainingPack:
    name: str
    shots: Sequence[Shot] = field(repr=False)
    description: str = ""

    def __post_init__(self) -> None:
        _check_text("name", self.name)
        _check_text("description", self.description)
        if not isinstance(self.shots, Sequence) or not all(isinstance(shot, Shot) for shot in self.shots):
            raise TypeError("shots must be a list of Shots")
        if not 1 <= len(self.shots) <= MAX_SHOTS:
            raise ValueError(f"a pack must have from 1 to {MAX_SHOTS:,} shots, got {len(self.shots):,}")

    @classmethod
    def load(cls, source: AnyPath) -> Self:
        """A file, or the name of a pack that comes with this package."""
        shipped = shipped_packs()
        path = shipped[source] if isinstance(source, str) and source in shipped else as_path("pack", source)
        try:
            if not path.is_file():
                raise ValueError(f"there is no such file. The packs that are built in are {', '.join(shipped)}")
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
            return cls(**_pack_arguments({"name": path.stem} | tomllib.loads(decoded(path.read_bytes()))))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ValueError(f"cannot open {path}: it is not valid TOML: {error}") from None
        except (OSError, TypeError, ValueError) as error:
            raise ValueError(f"cannot open {path}: {error}") from None

    def save(self, path: AnyPath) -> None:
        """Writes the file whole or not at all."""
        lines = [tomli_w.dumps({"version": FORMAT_VERSION} | _other_than_default(self, "shots"))]
        for shot in self.shots:
            lines += ["\n[[shots]]\n", tomli_w.dumps(_other_than_default(shot, "ball", "car", *CAR_LISTS))]
            lines += [f"ball = {_inline(shot.ball)}\ncar = {_inline(shot.car)}\n"]
            for name in CAR_LISTS:
                cars = "".join(f"    {_inline(car)},\n" for car in getattr(shot, name))
                lines += [f"{name} = [\n{cars}]\n"] * bool(cars)
        if len(content := "".join(lines).encode(errors="replace")) > MAX_BYTES:
            raise ValueError(f"cannot write {path}: it would be larger than the limit of {MAX_BYTES >> 20} MiB")
        with replacing(as_path("path", path)) as file:
            file.write(content)


def _other_than_default(item: Any, *left_out: str) -> dict[str, Any]:
    values = {each: getattr(item, each.name) for each in fields(item) if each.name not in left_out}
    return {each.name: as_plain(value) for each, value in values.items() if value != each.default}


def _inline(body: BallState) -> str:
    """On one line, where tomli_w would give each number its own."""
    return "{ " + ", ".join(f"{name} = {value}" for name, value in _other_than_default(body).items()) + " }"


def shipped_packs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED_FOLDER.glob("*.toml"))}


def _pack_arguments(document: dict[str, Any]) -> dict[str, Any]:
    version = document.pop("version", None)
    if version is None:
        raise ValueError(f"it is not a training pack, which begins with version = {FORMAT_VERSION}")
    if type(version) is not int:
        raise ValueError(f"version must be a whole number, without quotes, got {version!r:.60}")
    if version != FORMAT_VERSION:
        raise ValueError(f"it has version {version!r}, but this carl_taichi reads version {FORMAT_VERSION}")
    _check_keys(document, ["name", "description", "shots", *SHOT_DEFAULTS], ["shots"])
    defaults = {name: document.pop(name) for name in SHOT_DEFAULTS if name in document}
    tables = _list_of_tables("shots", document["shots"])
    if len(tables) > MAX_SHOTS:
        raise ValueError(f"it has {len(tables):,} shots, and the limit is {MAX_SHOTS:,}")
    shots = []
    for number, table in enumerate(tables, 1):
        try:
            shots.append(_shot({"name": f"shot {number}", **defaults, **table}))
        except (TypeError, ValueError) as error:
            raise ValueError(f"shot {number}: {error}") from None
    return document | {"shots": tuple(shots)}


def _shot(table: dict[str, Any]) -> Shot:
    _check_keys(table, [each.name for each in fields(Shot)], ["ball", "car"])
    bodies: dict[str, Any] = {
        "ball": _body(BallState, "ball", table["ball"]),
        "car": _body(CarState, "car", table["car"]),
    }
    for name in CAR_LISTS:
        bodies[name] = tuple(_body(CarState, name, each) for each in _list_of_tables(name, table.get(name, [])))
    return Shot(**table | bodies)


def _body(kind: type[BallState], name: str, table: Any) -> BallState:
    try:
        if not isinstance(table, dict):
            raise TypeError(f"it must be a table such as {{ position = [0, 0, 93] }}, got {table!r:.60}")
        _check_keys(table, [each.name for each in fields(kind)], ["position"])
        return kind(**table)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}: {error}") from None


def _list_of_tables(name: str, value: Any) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise TypeError(f"{name} must be a list of tables, got {value!r:.60}")
    return value


def _check_keys(table: Mapping[str, Any], known: list[str], needed: list[str]) -> None:
    for key in sorted(table.keys() - set(known)):
        close = difflib.get_close_matches(key.lower(), known, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
        raise ValueError(f"there is no use for {key!r}; {hint}")
    for key in sorted(set(needed) - table.keys()):
        raise ValueError(f"{key} is missing")


def _check_text(name: str, value: Any) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text, got {value!r:.60}")


def _vector(name: str, value: Any) -> tuple[float, ...]:
    if isinstance(value, str) or not isinstance(value, Sequence | np.ndarray) or len(value) != 3:
        raise TypeError(f"{name} must be [x, y, z], got {value!r:.60}")
    vector = tuple(finite_number(name, each) for each in value)
    if max(map(abs, vector)) > MAX_COORDINATE:
        raise ValueError(f"{name} must be within {MAX_COORDINATE:,.0f}, got {list(vector)}")
    return vector
