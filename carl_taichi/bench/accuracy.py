"""How far our physics ends up from RocketSim's, mechanic by mechanic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from carl_taichi.bench import mode_situations  # noqa: F401 (it adds to MECHANICS)
from carl_taichi.bench.situations import MECHANICS
from carl_taichi.bench.staging import TICKS_PER_STEP, Stage
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.meshes.arena import load_arena
from carl_taichi.meshes.mesh import Points
from carl_taichi.reference.rocketsim import Reference, load_rocketsim
from carl_taichi.simulation import Simulation

__all__ = ["MECHANICS", "Comparison", "compare", "measure_accuracy", "play_ours", "play_theirs"]

FLAGS = ("on_ground", "demoed", "is_supersonic", "has_jumped", "has_flipped", "has_double_jumped", "is_auto_flipping")
POSES = ("ball_position", "car_position", "car_forward", "car_up")
ARM = 60.0  # uu from a car's origin to the points that stand for its nose and roof
NUDGE = 1e-3  # uu: about two roundings at the walls

Track = dict[str, Points]


@dataclass(frozen=True)
class Comparison:
    errors: Points  # for each situation, the furthest that the ball or a car's centre, nose or roof gets, in uu
    flag_agreement: float  # the share of steps in which boost and every flag agree


def _track(engine: Any, stage: Stage, device: Any = "cpu") -> Track:
    names, frames = (*POSES, "car_boost", *(f"car_{flag}" for flag in FLAGS)), []
    for controls in torch.from_numpy(stage.controls).to(device):
        engine.step(controls, TICKS_PER_STEP)
        state = engine.get_state()
        frames.append([getattr(state, name).cpu().double().numpy() for name in names])
    return dict(zip(names, map(np.stack, zip(*frames, strict=True)), strict=True))


def play_ours(sim: Simulation, stage: Stage) -> Track:
    sim.reset()
    sim.set_state(**stage.start)
    return _track(sim, stage, sim.device)


def play_theirs(reference: Reference, stage: Stage, nudge: float = 0.0) -> Track:
    rng = np.random.default_rng(0)
    moved = {
        name: value + rng.normal(0, nudge, value.shape) for name, value in stage.start.items() if "position" in name
    }
    moved["ball_position"][~stage.start["ball_position"][:, :2].any(axis=1), :2] = 0  # or it would not be tossed
    reference.start(stage.start | moved)
    return _track(reference, stage)


def compare(one: Track, other: Track) -> Comparison:
    apart = {name: one[name] - other[name] for name in one}
    in_play = one["car_demoed"] * other["car_demoed"] == 0
    cars = [
        np.linalg.norm(apart["car_position"] + arm, axis=-1) * in_play
        for arm in (0, ARM * apart["car_forward"], ARM * apart["car_up"])
    ]
    errors = np.maximum(np.linalg.norm(apart["ball_position"], axis=-1).max(axis=0), np.max(cars, axis=(0, 1, 3)))
    # RocketSim's flags of a demolished car are stale.
    agree = (np.abs([apart[name] for name in apart if name not in POSES]).max(axis=0) < 0.5) | ~in_play
    return Comparison(errors, float(agree.all(axis=-1).mean()))


def measure_accuracy(
    names: Sequence[str],
    count: int,
    seed: int,
    progress: Callable[[float], None],
    reference_arena: Any = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """`options` go to `Simulation`, but Hoops always has its built-in arena. RocketSim has ours, or `reference_arena`.

    The noise floor is RocketSim against itself from a nudged start: the cost of rounding.
    """
    rows, engines = [], {}
    theirs = load_arena(options.get("arena") if reference_arena is None else reference_arena)
    load_rocketsim(theirs)
    for done, name in enumerate(names):
        mechanic = MECHANICS[name]
        if mechanic.game_mode not in engines:
            in_soccar_arena = GAME_MODES[mechanic.game_mode].court == "soccar"
            chosen = options if in_soccar_arena else options | {"arena": None}
            sim = Simulation(count, game_mode=mechanic.game_mode, **chosen)
            arena = theirs if in_soccar_arena else sim.arena
            engines[mechanic.game_mode] = sim, Reference(count, sim.n_blue, sim.car_bodies, arena, sim.game_mode)
        (sim, reference), stage = engines[mechanic.game_mode], mechanic.staged(count, seed)
        truth = play_theirs(reference, stage)
        ours, floor = compare(play_ours(sim, stage), truth), compare(play_theirs(reference, stage, NUDGE), truth)
        rows.append(
            {
                "mechanic": name,
                "seconds": mechanic.seconds,
                "median": float(np.median(ours.errors)),
                "p90": float(np.quantile(ours.errors, 0.9)),
                "floor_median": float(np.median(floor.errors)),
                "floor_p90": float(np.quantile(floor.errors, 0.9)),
                "flag_agreement": ours.flag_agreement,
            }
        )
        progress((done + 1) / len(names))
    return rows
