"""Start states to pass as `reset_state_provider`. They draw from the environment's seed, and can be nested.

Each has `_choices`, with which the step's kernel draws it, and `draw`, for when it is mixed with a start of the user's.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from carl_taichi.constants import BOOST_MAX
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.env.terms.placing import Choice, Kind, apply_starts_to_flat
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules
from carl_taichi.runtime import runtime
from carl_taichi.simulation import Simulation
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import hidden
from carl_taichi.state.rotations import rotation_from
from carl_taichi.state.tensors import MAX_MAGNITUDE, as_tensor, check_finite, check_shape, on_default_stream
from carl_taichi.state.view import State
from carl_taichi.util.checks import finite_number, share, switch

MOTION = ("position", "velocity", "angular_velocity")
BALL_NAMES, CAR_MOTION_NAMES = (tuple(f"{body}_{name}" for name in MOTION) for body in ("ball", "car"))
START_NAMES = (*BALL_NAMES, *CAR_MOTION_NAMES, "car_forward", "car_up", "car_boost")  # all in which two starts differ
MAX_FRAMES = 16_000_000  # so that float32 can number them

Values = dict[str, torch.Tensor]  # START_NAMES, with a row for each match
Choices = list[tuple[Choice, torch.Tensor | None]]  # each with its frames, if it has any


class Kickoff(Values):
    """The values that `draw` is given, which also know their game mode."""

    def __init__(self, state: State) -> None:
        super().__init__({name: getattr(state, name) for name in START_NAMES})
        self.game_mode = state.game_mode


def _game_mode(kickoff: Values) -> str:
    return kickoff.game_mode if isinstance(kickoff, Kickoff) else "soccar"


class Start:
    """The base of start states. One of your own overrides `draw`."""

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        """Gives any of `kickoff`'s names anew, in the same shapes. Those left out keep the kickoff's values."""
        raise NotImplementedError

    def _choices(self, simulation: Simulation) -> Choices | None:
        return None


def compiled_choices(start: Start, simulation: Simulation) -> Choices | None:
    """None if torch must draw it, as it must for a subclass of a stock start with a `draw` of its own."""
    author = next(kind for kind in type(start).__mro__ if "draw" in vars(kind))
    return start._choices(simulation) if "_choices" in vars(author) else None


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
            table[used : (used := used + count)] = own
    return table.to(device)


class KickoffStart(Start):
    """The shuffled kickoff, for use in a mix."""

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        return kickoff

    def _choices(self, simulation: Simulation) -> Choices:
        return [(Choice(Kind.KICKOFF), None)]


class RandomStart(Start):
    """Bodies anywhere in the built-in arena's open space, on the floor or, with the given chances, in the air."""

    def __init__(self, *, ball_in_air: float = 0.5, car_in_air: float = 0.2, ball_speed: float = 1500.0) -> None:
        self._choice = Choice(
            Kind.RANDOM,
            ball_in_air=share("ball_in_air", ball_in_air),
            car_in_air=share("car_in_air", car_in_air),
            ball_speed=finite_number("ball_speed", ball_speed),
        )

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        (count, n_cars), device = kickoff["car_boost"].shape, generator.device
        dtype = torch.float64 if runtime.start(device.type).precision == 64 else torch.float32
        flat = FlatState.empty((count,), n_cars, False, dtype, device)
        flat.ints.zero_()
        flat.reals.zero_()
        hidden(Match, "random_key").stored(flat).random_(generator=generator)
        hidden(Rules, "ball_radius").stored(flat).fill_(GAME_MODES[_game_mode(kickoff)].ball_radius)
        table = start_table([(self._within(_game_mode(kickoff)), None)], device)
        with on_default_stream(device):
            apply_starts_to_flat(n_cars, n_blue, table, flat.ints, flat.reals)
        return {name: getattr(State(flat, n_blue), name) for name in START_NAMES}

    def _choices(self, simulation: Simulation) -> Choices:
        return [(self._within(simulation.game_mode), None)]

    def _within(self, game_mode: str) -> Choice:
        x, y, z = GAME_MODES[game_mode].open_space
        return dataclasses.replace(self._choice, space_x=x, space_y=y, space_z=z)


class MixedStart(Start):
    """Picks one of the starts for each match, in proportion to their weights."""

    def __init__(self, weights: Mapping[Start, float]) -> None:
        if not isinstance(weights, Mapping):
            raise TypeError(f"weights must map starts to numbers, got {type(weights).__name__}")
        self._starts = [_checked("a key of weights", start) for start in weights]
        self._weights = [finite_number("a start's weight", weight) for weight in weights.values()]
        if min(self._weights, default=0) < 0 or sum(self._weights) <= 0:
            raise ValueError(f"weights must be zero or more, and not all zero, got {self._weights}")

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        weights, values = torch.tensor(self._weights, device=generator.device), kickoff
        choice = torch.multinomial(weights, len(kickoff["car_boost"]), replacement=True, generator=generator)
        for number, start in enumerate(self._starts):
            values = _where(choice == number, start.draw(kickoff, n_blue, generator), values, kickoff)
        return values

    def _choices(self, simulation: Simulation) -> Choices | None:
        mixed: Choices = []
        for start, weight in zip(self._starts, self._weights, strict=True):
            if (choices := compiled_choices(start, simulation) if weight else []) is None:
                return None
            scale = weight / sum(self._weights)
            mixed += [(dataclasses.replace(each, chance=each.chance * scale), frames) for each, frames in choices]
        return mixed


class MirroredStart(Start):
    """Swaps left and right in half of another start's matches; and, if the teams are equal, ends in half."""

    def __init__(self, start: Start) -> None:
        self._start = _checked("start", start)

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

    def _choices(self, simulation: Simulation) -> Choices | None:
        choices = compiled_choices(self._start, simulation)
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

    def frames_for(self, n_blue: int, n_orange: int, game_mode: str) -> Mapping[str, Any]:
        """A subclass may choose its frames by these."""
        return self._frames

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        count, n_cars = kickoff["car_boost"].shape
        frames = self.frames_for(n_blue, n_cars - n_blue, _game_mode(kickoff))
        rows = torch.randint(len(frames["car_boost"]), (count,), generator=generator, device=generator.device).cpu()
        return {name: as_tensor(name, frames[name])[rows].to(generator.device) for name in START_NAMES}

    def _choices(self, simulation: Simulation) -> Choices:
        frames = _checked_frames(self.frames_for(simulation.n_blue, simulation.n_orange, simulation.game_mode))
        if (n_cars := frames["car_boost"].shape[1]) != simulation.n_cars:
            raise ValueError(f"reset_state_provider needs frames of {simulation.n_cars} cars, got frames of {n_cars}")
        rotation = rotation_from(frames["car_forward"], frames["car_up"])
        boost = frames["car_boost"].clamp(0, BOOST_MAX)[..., None]
        cars = torch.cat([*(frames[name] for name in CAR_MOTION_NAMES), rotation, boost], dim=-1)
        rows = torch.cat([*(frames[name] for name in BALL_NAMES), cars.flatten(1)], dim=-1)
        return [(Choice(Kind.FRAMES_IN_ORDER if self._in_order else Kind.ANY_FRAME), rows)]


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


def _checked(name: str, start: Any) -> Start:
    if not isinstance(start, Start):
        raise TypeError(f"{name} must be a Start, such as RandomStart(), got {start!r}")
    return start
