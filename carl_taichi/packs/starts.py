"""`PackStart`: episodes that begin at a training pack's shots."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.constants import END_WALL_Y, KICKOFF_Z
from carl_taichi.env.terms.starts import FrameStart, Scene
from carl_taichi.meshes.arena import Arena
from carl_taichi.packs.pack import BallState, CarState, Shot, TrainingPack, shipped_packs
from carl_taichi.simulation import Simulation
from carl_taichi.util.checks import whole_number
from carl_taichi.util.files import AnyPath

MOST_STARTS = 1 << 20
VARIATION_SEED = 1 << 32  # apart from those of `eval --pack`, so that it does not try what was trained on

# Where cars wait that a shot does not place, as shares of the open space's half width and half length
PARKING_X, PARKING_Y = 0.9, (0.2, 0.4, 0.6, 0.8)

Table = dict[str, NDArray[np.float32]]


class PackStart(FrameStart):
    """Any shot of a pack, or of the file or built-in pack of that name, in one of `variations` draws of its spreads."""

    def __init__(self, pack: TrainingPack | AnyPath, *, variations: int = 100) -> None:
        self.pack = pack if isinstance(pack, TrainingPack) else TrainingPack.load(pack)
        self._variations = whole_number("variations", variations, 1, MOST_STARTS // len(self.pack.shots))

    def frames_for(self, scene: Scene) -> Mapping[str, Any]:
        return attempt_starts(self.pack, self._variations, scene, VARIATION_SEED)


def attempt_starts(pack: TrainingPack, attempts: int, scene: Scene | Simulation, seed: int) -> Table:
    """Under the state's names, with `attempts` rows for each shot in turn."""
    n_blue, n_orange, arena = scene.n_blue, scene.n_orange, scene.arena
    generator, pieces = np.random.default_rng(seed), []

    def drawn(prefix: str, bodies: Sequence[BallState]) -> Table:
        def column(name: str) -> NDArray[Any]:
            return np.repeat([[getattr(body, name) for body in bodies]], attempts, axis=0).astype(np.float32)

        names = ["position", "velocity", "angular_velocity", *["forward", "up", "boost"] * (prefix == "car")]
        values = {name: column(name) for name in names}
        for name in names[:2]:
            values[name] += generator.uniform(-1, 1, values[name].shape) * column(f"{name}_spread")
        return {f"{prefix}_{name}": each for name, each in values.items()}

    if arena.goal_centre[1] != END_WALL_Y and pack in map(TrainingPack.load, shipped_packs()):
        raise ValueError(
            f"the pack {pack.name!r} is for soccar's arena, and this game of {scene.game_mode} has other goals"
        )
    for shot in pack.shots:
        if shot.teams[0] > n_blue or shot.teams[1] > n_orange:
            needed = "v".join(map(str, shot.teams))
            raise ValueError(
                f"shot {shot.name!r} of {pack.name!r} needs teams of at least {needed}, got {n_blue}v{n_orange}"
            )
        blue = _filled([shot.car, *shot.teammates], n_blue, -1, shot, arena)
        orange = _filled(list(shot.opponents), n_orange, 1, shot, arena)
        ball = {name: each[:, 0] for name, each in drawn("ball", [shot.ball]).items()}
        pieces.append(ball | drawn("car", blue + orange))
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _filled(team: list[CarState], size: int, side: int, shot: Shot, arena: Arena) -> list[CarState]:
    """The cars that the shot leaves out wait in their own half, as far from its bodies as the spots allow."""
    width, length, _ = arena.open_space
    spots = [(x * PARKING_X * width, side * y * length, KICKOFF_Z) for x, y in itertools.product((-1, 1), PARKING_Y)]
    taken = np.array([body.position for body in (shot.ball, shot.car, *shot.teammates, *shot.opponents)])
    spots.sort(key=lambda spot: -np.linalg.norm((taken - spot)[:, :2], axis=1).min())
    return team + [CarState(position=spot, forward=(0, -side, 0), boost=0) for spot in spots[: size - len(team)]]
