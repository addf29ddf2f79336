"""Start states to pass as `reset_state_provider`. They draw from the environment's seed, and can be nested."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from carl_taichi.config.constants import BOOST_MAX, CAR_MAX_SPEED, GOAL_LINE_Y, KICKOFF_Z
from carl_taichi.core.checks import finite_number
from carl_taichi.core.files import AnyPath
from carl_taichi.env.starts import START_NAMES
from carl_taichi.replay.load import load_recording
from carl_taichi.replay.recording import Recording
from carl_taichi.simulation import Simulation
from carl_taichi.state.rotations import rotation_axes

Values = dict[str, torch.Tensor]  # START_NAMES, with a row for each match

OPEN_SPACE = (3300.0, 4200.0, 1600.0)  # uu along x, y and z: clear of soccar's ramps and corners
CLEARANCE = 250.0  # uu between two bodies' centres, and under one in the air
PLACES_TRIED = 6
BALL_ON_FLOOR_Z = 93.15


class Start:
    """The base of start states. One of your own overrides `draw`."""

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        """Gives any of `kickoff`'s names anew, in the same shapes. Those left out keep the kickoff's values."""
        raise NotImplementedError


class KickoffStart(Start):
    """The shuffled kickoff, for use in a mix."""

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        return kickoff


class RandomStart(Start):
    """Bodies anywhere in the standard arena's open space, on the floor or, with the given chances, in the air."""

    def __init__(self, *, ball_in_air: float = 0.5, car_in_air: float = 0.2, ball_speed: float = 1500.0) -> None:
        self._ball_in_air, self._car_in_air = _share("ball_in_air", ball_in_air), _share("car_in_air", car_in_air)
        self._ball_speed = finite_number("ball_speed", ball_speed)

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        count, n_cars = kickoff["car_boost"].shape

        def share(*shape: int) -> torch.Tensor:
            return torch.rand((count, n_cars + 1, *shape), generator=generator, device=generator.device)

        def normal(size: int) -> torch.Tensor:
            return torch.randn((count, n_cars + 1, size), generator=generator, device=generator.device)

        def by_body(car: float, ball: float) -> torch.Tensor:
            return torch.tensor([[car]] * n_cars + [[ball]], device=generator.device)

        flying = share(1) < by_body(self._car_in_air, self._ball_in_air)
        height = torch.where(
            flying, CLEARANCE + share(1) * (OPEN_SPACE[2] - CLEARANCE), by_body(KICKOFF_Z, BALL_ON_FLOOR_Z)
        )
        places = (2 * share(PLACES_TRIED, 2) - 1) * torch.tensor(OPEN_SPACE[:2], device=generator.device)
        position = torch.cat([_apart(places), height], dim=-1)
        half_yaw, zero = math.pi * share(1), torch.zeros_like(height)
        level = torch.cat([zero, zero, half_yaw.sin(), half_yaw.cos()], dim=-1)
        forward, _, up = rotation_axes(torch.where(flying, normalize(normal(4), dim=-1), level)).unbind(-2)
        heading = torch.where(flying, normalize(normal(3), dim=-1), forward)
        velocity = heading * share(1) * by_body(0.6 * CAR_MAX_SPEED, self._ball_speed)
        motion = {"position": position, "velocity": velocity, "angular_velocity": normal(3) * flying}
        cars = motion | {"forward": forward, "up": up, "boost": BOOST_MAX * share()}
        return {
            **{f"ball_{name}": value[:, -1] for name, value in motion.items()},
            **{f"car_{name}": value[:, :-1] for name, value in cars.items()},
        }


def _apart(places: torch.Tensor) -> torch.Tensor:
    """From (matches, bodies, tries, 2), each body's first try that is clear of the bodies before it."""
    chosen = places[:, :, 0].clone()
    for body in range(1, places.shape[1]):
        room = (places[:, body, :, None] - chosen[:, None, :body]).norm(dim=-1).amin(-1).clamp(max=CLEARANCE)
        chosen[:, body] = places[:, body].take_along_dim(room.argmax(-1)[:, None, None], dim=1)[:, 0]
    return chosen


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


def _scaled(values: Values, vector: Sequence[int], spin: Sequence[int]) -> Values:
    return {
        name: value if name == "car_boost" else value * value.new_tensor(spin if "angular" in name else vector)
        for name, value in values.items()
    }


class ReplayStart(Start):
    """Frames from the game's `.replay` files, or from recordings, in which the ball and all the cars are in play."""

    def __init__(self, files: AnyPath | Recording | Sequence[AnyPath | Recording]) -> None:
        self._frames: dict[tuple[int, int], Values] = {}  # by the teams' sizes
        pieces: dict[tuple[int, int], list[Values]] = {}
        if not isinstance(files, Sequence | os.PathLike | Recording):
            raise TypeError(f"files must be a path or a list of paths, got {type(files).__name__}")
        for file in [files] if isinstance(files, str | os.PathLike | Recording) else files:
            recording = file if isinstance(file, Recording) else load_recording(file)
            if not isinstance(recording, Recording):
                raise ValueError(f"files must hold matches, and {file} is a recording of an MJCF model")
            for frames in recording.matches.values():
                if len((values := _in_play(frames))["car_boost"]):
                    pieces.setdefault((recording.settings["n_blue"], recording.settings["n_orange"]), []).append(values)
        if not pieces:
            raise ValueError("files must hold a frame in which the ball and all the cars are in play, got none")
        for teams, parts in pieces.items():
            self._frames[teams] = {name: torch.cat([part[name] for part in parts]) for name in START_NAMES}

    def draw(self, kickoff: Values, n_blue: int, generator: torch.Generator) -> Values:
        count, n_cars = kickoff["car_boost"].shape
        if (teams := (n_blue, n_cars - n_blue)) not in self._frames:
            held = " and ".join(f"{blue}v{orange}" for blue, orange in self._frames)
            raise ValueError(f"ReplayStart needs frames of {teams[0]}v{teams[1]}, and its files hold only {held}")
        frames = self._frames[teams] = {name: each.to(generator.device) for name, each in self._frames[teams].items()}
        rows = torch.randint(len(frames["car_boost"]), (count,), generator=generator, device=generator.device)
        return {name: value[rows] for name, value in frames.items()}


def _in_play(frames: Mapping[str, Any]) -> Values:
    forward, _, up = rotation_axes(torch.tensor(frames["car_rotation"])).unbind(-2)
    axes = {"car_forward": forward, "car_up": up}
    values = {name: axes[name] if name in axes else torch.tensor(frames[name]) for name in START_NAMES}
    usable = torch.tensor(~frames["car_demoed"].any(axis=1) & (np.abs(frames["ball_position"][:, 1]) < GOAL_LINE_Y))
    for value in values.values():
        usable &= value.flatten(1).isfinite().all(dim=1)
    return {name: value[usable] for name, value in values.items()}


class StartProvider:
    """A `Start` as a `reset_state_provider` of one simulation."""

    def __init__(self, start: Start, simulation: Simulation, seed: int) -> None:
        self._start, self.bridge, self._n_blue = start, simulation.bridge, simulation.n_blue
        self.generator = torch.Generator(simulation.device).manual_seed(seed)

    def __call__(self, restarted: torch.Tensor) -> Values:
        indices = restarted.nonzero().flatten()
        state = self.bridge.named(self.bridge.read(indices.int()))
        kickoff = {name: getattr(state, name) for name in START_NAMES}
        return {"simulation_indices": indices, **self._start.draw(kickoff, self._n_blue, self.generator)}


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


def _share(name: str, value: float) -> float:
    if not 0 <= finite_number(name, value) <= 1:
        raise ValueError(f"{name} must be between 0 and 1, got {value}")
    return float(value)
