"""`MatchSpec`: the game that is played. Simulations, checkpoints, `eval` and `export` all take it whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import cycle, islice
from typing import Any, Self

import torch

from carl_taichi.constants import MAX_TEAM_SIZE, PHYSICS
from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.constants.mutators import Mutators
from carl_taichi.meshes.arena import Arena, load_arena
from carl_taichi.meshes.stored import arena_from_arrays, arena_to_arrays
from carl_taichi.state.teams import checked_team_sizes
from carl_taichi.util.checks import one_of, whole_number


@dataclass(frozen=True, kw_only=True)
class MatchSpec:
    """It takes each option in any form that `Simulation` does, and holds it in one, so equal games compare equal."""

    n_blue: int = 1
    n_orange: int = 1
    team_sizes: Any = None  # a (blue, orange) pair for each match, or None if every car plays
    game_mode: str = "soccar"
    arena: Any = None  # an `Arena`
    car_body: Any = "octane"  # one name, or a tuple if the cars differ
    mutators: Any = None  # a `Mutators`, or None if it changes nothing
    contacts: str = "rocketsim"
    physics: str = "game"

    def __post_init__(self) -> None:
        teams = {name: whole_number(name, getattr(self, name), 0, MAX_TEAM_SIZE) for name in ("n_blue", "n_orange")}
        one_of("game_mode", self.game_mode, GAME_MODES)
        one_of("contacts", self.contacts, ("rocketsim", "persistent"))
        one_of("physics", self.physics, PHYSICS)
        if not isinstance(self.mutators, Mutators | None):
            raise TypeError(f"mutators must be a Mutators or None, got {type(self.mutators).__name__}")
        vars(self).update(
            teams,
            team_sizes=None if self.team_sizes is None else checked_team_sizes(self.team_sizes, *teams.values()),
            car_body=_checked_bodies(self.car_body, sum(teams.values())),
            mutators=None if self.mutators == Mutators() else self.mutators,
            arena=load_arena(self.arena, self.game_mode),
        )

    @property
    def n_cars(self) -> int:
        return self.n_blue + self.n_orange

    @property
    def car_bodies(self) -> tuple[str, ...]:
        return (self.car_body,) * self.n_cars if isinstance(self.car_body, str) else self.car_body

    @property
    def teams(self) -> list[tuple[int, int]]:
        """Each pair of team sizes that some match has, the smallest first."""
        return sorted(set(self.team_sizes or [(self.n_blue, self.n_orange)]))

    def with_teams(self, n_blue: int, n_orange: int) -> Self:
        """Every match gets these teams. Each team repeats its bodies, or drops the last."""
        bodies = self.car_bodies
        blue, orange = bodies[: self.n_blue] or bodies, bodies[self.n_blue :] or bodies
        bodies = _repeated(blue, n_blue) + _repeated(orange, n_orange)
        return replace(self, n_blue=n_blue, n_orange=n_orange, team_sizes=None, car_body=bodies)

    def options(self, n_sim: int) -> dict[str, Any]:
        """`Simulation`'s keywords for a batch of any size. Values that are given by match repeat in turn."""
        options = dict(vars(self))
        if self.team_sizes is not None:
            options["team_sizes"] = _repeated(self.team_sizes, n_sim)
        if self.mutators is not None:
            by_match = {name: each for name, each in vars(self.mutators).items() if isinstance(each, tuple)}
            options["mutators"] = replace(
                self.mutators, **{name: _repeated(by_match[name], n_sim) for name in by_match}
            )
        return options

    def unusual_options(self) -> dict[str, Any]:
        """Those that differ from the defaults. The arena is compared with its game mode's default."""
        usual = vars(MatchSpec(game_mode=self.game_mode)) | {"game_mode": MatchSpec.game_mode}
        return {name: value for name, value in vars(self).items() if value != usual[name]}

    def as_plain(self) -> dict[str, Any]:
        """Tensors and plain values, which a checkpoint can hold."""
        mutators = None if self.mutators is None else self.mutators.changes()
        return vars(self) | {"arena": _arena_as_plain(self.arena), "mutators": mutators}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        mutators = None if plain["mutators"] is None else Mutators(**plain["mutators"])
        return cls(**{**plain, "arena": _arena_from_plain(plain["arena"]), "mutators": mutators})

    def summary(self) -> dict[str, Any]:
        """Plain values for people to read. An arena that has no name is known by its size and digest."""
        teams = [f"{blue}v{orange}" for blue, orange in self.teams]
        plain = {name: value for name, value in self.as_plain().items() if name not in TEAM_OPTIONS}
        arena = self.arena.name or f"{self.arena.triangle_count:,} triangles, {self.arena.digest:.8}"
        return {"teams": ", ".join(teams), **plain, "arena": arena}


MATCH_OPTIONS = tuple(each.name for each in fields(MatchSpec))
TEAM_OPTIONS = ("n_blue", "n_orange", "team_sizes")


def _repeated(values: Sequence[Any], count: int) -> tuple[Any, ...]:
    return tuple(islice(cycle(values), count))


def _checked_bodies(car_body: Any, n_cars: int) -> str | tuple[str, ...]:
    if isinstance(car_body, str) or not isinstance(car_body, Sequence):
        return one_of("car_body", car_body, CAR_BODIES)
    if len(car_body) != n_cars:
        raise ValueError(f"car_body must be one name, or one for each of the {n_cars} cars, got {len(car_body)}")
    names = tuple(one_of("car_body", name, CAR_BODIES) for name in car_body)
    return names[0] if len(set(names)) == 1 else names


def _arena_as_plain(arena: Arena) -> dict[str, Any]:
    header, arrays = arena_to_arrays(arena)
    return {"header": header, "arrays": {name: torch.tensor(array) for name, array in arrays.items()}}


def _arena_from_plain(plain: str | Mapping[str, Any]) -> Any:
    """A migration may give a name or a path."""
    if isinstance(plain, str):
        return plain
    return arena_from_arrays(plain["header"], {name: tensor.numpy() for name, tensor in plain["arrays"].items()})
