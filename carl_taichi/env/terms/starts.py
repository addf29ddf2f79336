"""Start states to pass as `reset_state_provider`. They draw from the environment's seed, and can be nested.

Each gives its `_choices`, the rows of a table from which a kernel draws. Only a start of the user's runs in torch.
"""

import copy
import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from carl_taichi.constants import BOOST_MAX
from carl_taichi.env.terms.placing import Choice, Kind, apply_starts_to_flat
from carl_taichi.fields.match import Match
from carl_taichi.meshes.arena import Arena
from carl_taichi.simulation import Simulation
from carl_taichi.state.names import hidden
from carl_taichi.state.rotations import rotation_from
from carl_taichi.state.tensors import MAX_MAGNITUDE, as_tensor, check_finite, check_shape, on_default_stream
from carl_taichi.state.view import State
from carl_taichi.util.checks import finite_number, share, switch
from carl_taichi.util.schedules import Schedule, checked_schedule, value_at

MOTION = ("position", "velocity", "angular_velocity")
BALL_NAMES, CAR_MOTION_NAMES = (tuple(f"{body}_{name}" for name in MOTION) for body in ("ball", "car"))
START_NAMES = (*BALL_NAMES, *CAR_MOTION_NAMES, "car_forward", "car_up", "car_boost")  # all in which two starts differ
MAX_FRAMES = 16_000_000  # so that float32 can number them

Values = dict[str, torch.Tensor]  # START_NAMES, with a row for each match
Choices = list[tuple[Choice, torch.Tensor | None]]  # each with its frames, if it has any


class Kickoff(Values):
    """The values that `draw` is given, which also know the state that they are of, and its matches' numbers."""

    def __init__(self, state: State, matches: torch.Tensor | None = None) -> None:
        super().__init__({name: getattr(state, name) for name in START_NAMES})
        self.state = state
        self.matches = torch.arange(len(state.flat.ints), device=state.flat.ints.device) if matches is None else matches


class Scene(NamedTuple):
    """What a start may depend on."""

    n_blue: int
    n_orange: int
    game_mode: str
    arena: Arena
    teams: tuple[tuple[int, int], ...] = ()  # each pair of team sizes that some match has


class Start:
    """The base of start states. One of your own overrides `draw`."""

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        """Gives any of `kickoff`'s names anew, in the same shapes. Those left out keep the kickoff's values."""
        if not isinstance(kickoff, Kickoff):
            raise TypeError("kickoff must be the very object that your own `draw` was given, and not a copy of it")
        state, flat = kickoff.state, kickoff.state.flat.clone()
        teams = tuple(map(tuple, state.team_sizes.unique(dim=0).tolist()))
        scene = Scene(n_blue, flat.n_cars - n_blue, state.game_mode, state.arena, teams)
        if scene not in (tables := vars(self).setdefault("_tables_drawn_from", {})):
            if (choices := self._choices(scene)) is None:
                raise NotImplementedError("a subclass of Start must override `draw`")
            tables[scene] = start_table(choices, generator.device)
        hidden(Match, "random_key").stored(flat).random_(generator=generator)
        with on_default_stream(generator.device):
            apply_starts_to_flat(flat.n_cars, n_blue, tables[scene], kickoff.matches.int(), flat.ints, flat.reals)
        drawn = State(flat, n_blue, state.arena, state.game_mode)
        return {name: getattr(drawn, name) for name in START_NAMES}

    def at_step(self, steps: int) -> "Start":
        """With the weights that its schedules give after this many of a run's steps."""
        return self

    def mixed_shares(self) -> list[float]:
        """Of each start that it mixes, however deeply."""
        return [1.0]

    def _choices(self, scene: Scene) -> Choices | None:
        return None


def compiled_choices(start: Start, scene: Simulation | Scene) -> Choices | None:
    """None if torch must draw it, as it must for a subclass with a `draw` of its own."""
    author = next(kind for kind in type(start).__mro__ if "draw" in vars(kind))
    if isinstance(scene, Simulation):
        scene = Scene(scene.n_blue, scene.n_orange, scene.game_mode, scene.arena, tuple(scene.match.teams))
    return start._choices(scene) if "_choices" in vars(author) else None


def start_table(choices: Choices, device: torch.device) -> torch.Tensor:
    """What `apply_start` reads."""
    frames = [each for _, each in choices if each is not None]
    width, rows = max([len(dataclasses.fields(Choice)), *(each.shape[1] for each in frames)]), sum(map(len, frames))
    if rows > (most := min(MAX_FRAMES, 2**31 // width - len(choices))):
        raise ValueError(f"reset_state_provider may hold {most:,} frames of these teams, got {rows:,}")
    table, used = torch.zeros(max(1, len(choices)) + rows, width, dtype=torch.float32), len(choices)
    chances = [*itertools.accumulate(choice.chance for choice, _ in choices[:-1]), 1.0]
    for row, (choice, own) in enumerate(choices):
        count = 0 if own is None else len(own)
        numbers = dataclasses.astuple(
            dataclasses.replace(choice, chance=chances[row], first_frame=used, frame_count=count)
        )
        table[row, : len(numbers)] = torch.tensor(numbers)
        if own is not None:
            table[used : (used := used + count), : own.shape[1]] = own
    return table.to(device)


class KickoffStart(Start):
    """The shuffled kickoff, for use in a mix."""

    def _choices(self, scene: Scene) -> Choices:
        return [(Choice(Kind.KICKOFF), None)]


class RandomStart(Start):
    """Bodies anywhere in the arena's open space, on the floor or, with the given chances, in the air."""

    def __init__(self, *, ball_in_air: float = 0.5, car_in_air: float = 0.2, ball_speed: float = 1500.0) -> None:
        self._choice = Choice(
            Kind.RANDOM,
            ball_in_air=share("ball_in_air", ball_in_air),
            car_in_air=share("car_in_air", car_in_air),
            ball_speed=finite_number("ball_speed", ball_speed),
        )

    def _choices(self, scene: Scene) -> Choices:
        x, y, z = scene.arena.open_space
        return [(dataclasses.replace(self._choice, space_x=x, space_y=y, space_z=z), None)]


class MixedStart(Start):
    """Picks one of the starts for each match, in proportion to their weights. A weight may be a schedule."""

    def __init__(self, weights: Mapping[Start, Schedule]) -> None:
        if not isinstance(weights, Mapping):
            raise TypeError(f"weights must map starts to numbers, got {type(weights).__name__}")
        self._starts = [_checked("a key of weights", start) for start in weights]
        self._schedules = [checked_schedule("a start's weight", each, 0, math.inf) for each in weights.values()]
        self._weights = self._weights_at(0)

    def at_step(self, steps: int) -> Start:
        return _copy_with(
            self, _starts=[each.at_step(steps) for each in self._starts], _weights=self._weights_at(steps)
        )

    def mixed_shares(self) -> list[float]:
        pairs = zip(self._starts, self._weights, strict=True)
        return [share * weight / sum(self._weights) for start, weight in pairs for share in start.mixed_shares()]

    def _weights_at(self, steps: int) -> list[float]:
        weights = [value_at("a start's weight", each, steps, 0, math.inf) for each in self._schedules]
        if sum(weights) <= 0:
            raise ValueError(f"weights must be zero or more, and not all zero, got {weights} at step {steps:,}")
        return weights

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        weights, values = torch.tensor(self._weights, device=generator.device), kickoff
        choice = torch.multinomial(weights, len(kickoff["car_boost"]), replacement=True, generator=generator)
        for number, start in enumerate(self._starts):
            values = _where(choice == number, start.draw(kickoff, n_blue, generator), values, kickoff)
        return values

    def _choices(self, scene: Scene) -> Choices | None:
        mixed: Choices = []
        for start, weight in zip(self._starts, self._weights, strict=True):
            if (choices := compiled_choices(start, scene) if weight else []) is None:
                return None
            scale = weight / sum(self._weights)
            mixed += [(dataclasses.replace(each, chance=each.chance * scale), frames) for each, frames in choices]
        return mixed


class MirroredStart(Start):
    """Swaps left and right in half of another start's matches; and, if the teams are equal, ends in half."""

    def __init__(self, start: Start) -> None:
        self._start = _checked("start", start)

    def at_step(self, steps: int) -> Start:
        return _copy_with(self, _start=self._start.at_step(steps))

    def mixed_shares(self) -> list[float]:
        return self._start.mixed_shares()

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        values = kickoff | self._start.draw(kickoff, n_blue, generator)
        count, n_cars = kickoff["car_boost"].shape
        mirror, swap = torch.rand((2, count), generator=generator, device=generator.device) < 0.5
        values = _where(mirror, _scaled(values, vector=(-1, 1, 1), spin=(1, -1, -1)), values, kickoff)
        if 2 * n_blue != n_cars:
            return values
        turned = _scaled(values, vector=(-1, -1, 1), spin=(-1, -1, 1))
        swapped = {name: value.roll(n_blue, 1) if name.startswith("car_") else value for name, value in turned.items()}
        return _where(swap, swapped, values, kickoff)

    def _choices(self, scene: Scene) -> Choices | None:
        choices = compiled_choices(self._start, scene)
        return choices and [(dataclasses.replace(each, mirrored=True), frames) for each, frames in choices]


def _scaled(values: Values, vector: Sequence[int], spin: Sequence[int]) -> Values:
    return {
        name: value if name == "car_boost" else value * value.new_tensor(spin if "angular" in name else vector)
        for name, value in values.items()
    }


class FrameStart(Start):
    """Any row of a table, which has `START_NAMES` with a row a frame. With `in_order`, match m always gets row m."""

    _in_order = False

    def __init__(self, frames: Mapping[str, Any], *, in_order: bool = False) -> None:
        self._frames, self._in_order = _checked_frames(frames), switch("in_order", in_order)

    def frames_for(self, scene: Scene) -> Mapping[str, Any]:
        """A subclass may choose its frames by the teams, the game mode and the arena."""
        return self._frames

    def _choices(self, scene: Scene) -> Choices:
        kind = Kind.FRAMES_IN_ORDER if self._in_order else Kind.ANY_FRAME
        if type(self).frames_for is FrameStart.frames_for:  # a smaller match takes its cars from the same frames
            return [(Choice(kind), self._rows(scene, scene.n_blue, scene.n_orange))]
        # The last has all the chance, and the kernel goes back from it to the match's own teams.
        return [
            (Choice(kind, float(pair == scene.teams[-1]), n_blue=pair[0], n_cars=sum(pair)), self._rows(scene, *pair))
            for pair in scene.teams
        ]

    def _rows(self, scene: Scene, n_blue: int, n_orange: int) -> torch.Tensor:
        frames = _checked_frames(self.frames_for(Scene(n_blue, n_orange, scene.game_mode, scene.arena)))
        if (n_cars := frames["car_boost"].shape[1]) != n_blue + n_orange:
            raise ValueError(f"reset_state_provider needs frames of {n_blue + n_orange} cars, got frames of {n_cars}")
        rotation = rotation_from(frames["car_forward"], frames["car_up"])
        boost = frames["car_boost"].clamp(0, BOOST_MAX)[..., None]
        cars = torch.cat([*(frames[name] for name in CAR_MOTION_NAMES), rotation, boost], dim=-1)
        return torch.cat([*(frames[name] for name in BALL_NAMES), cars.flatten(1)], dim=-1)


def _checked_frames(frames: Mapping[str, Any]) -> Values:
    if not isinstance(frames, Mapping) or not frames.keys() >= set(START_NAMES):
        raise TypeError(f"frames must map each of {', '.join(START_NAMES)} to an array with a row for each frame")
    values = {name: as_tensor(name, frames[name]).detach().to("cpu", torch.float32) for name in START_NAMES}
    if values["car_boost"].ndim != 2 or not len(values["car_boost"]):
        raise ValueError(f"car_boost must have shape (frames, cars), got {tuple(values['car_boost'].shape)}")
    count, n_cars = values["car_boost"].shape
    for name, value in values.items():
        check_shape(name, value, (count, 3) if name in BALL_NAMES else (count, n_cars, 3)[: 2 + (name != "car_boost")])
        check_finite(name, value)
        if value.abs().max() > MAX_MAGNITUDE:
            raise ValueError(f"{name} must be within {MAX_MAGNITUDE:,.0f}, got a value of size {value.abs().max():g}")
    if not torch.linalg.cross(values["car_forward"], values["car_up"]).any(dim=-1).all():
        raise ValueError("car_forward and car_up must be neither zero nor parallel")
    return values


def _where(chosen: torch.Tensor, then: Values, otherwise: Values, kickoff: Values) -> Values:
    if unknown := then.keys() - kickoff.keys():
        raise ValueError(f"a start may give only {', '.join(kickoff)}, got {unknown.pop()!r}")
    return {
        name: torch.where(chosen.view(-1, *[1] * (value.ndim - 1)), then.get(name, value), otherwise[name])
        for name, value in kickoff.items()
    }


def _copy_with(start: Start, **changes: Any) -> Start:
    changed = copy.copy(start)
    vars(changed).update(changes, _tables_drawn_from={})
    return changed


def _checked(name: str, start: Any) -> Start:
    if not isinstance(start, Start):
        raise TypeError(f"{name} must be a Start, such as RandomStart(), got {start!r}")
    return start
