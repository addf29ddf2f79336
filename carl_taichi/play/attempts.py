"""Attempts at a training pack's shots: their starts, and how they end."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from carl_taichi.constants import KICKOFF_Z, PHYS_TICKS_PER_SECOND
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.packs import BallState, CarState, Shot, TrainingPack
from carl_taichi.play.agents import Player
from carl_taichi.play.matches import Matches
from carl_taichi.play.ratings import wilson_interval
from carl_taichi.play.series import MOST_GAMES, simulation_for

# Where cars wait that a shot does not place, as shares of the open space's half width and half length
PARKING_X, PARKING_Y = 0.9, (0.2, 0.4, 0.6, 0.8)

Table = dict[str, NDArray[np.float32]]


def attempt_starts(pack: TrainingPack, attempts: int, n_blue: int, n_orange: int, game_mode: str, seed: int) -> Table:
    """Under the state's names, with `attempts` rows for each shot in turn."""
    generator, pieces = np.random.default_rng(seed), []

    def drawn(prefix: str, bodies: Sequence[BallState]) -> Table:
        def column(name: str) -> NDArray[Any]:
            return np.repeat([[getattr(body, name) for body in bodies]], attempts, axis=0).astype(np.float32)

        names = ["position", "velocity", "angular_velocity", *["forward", "up", "boost"] * (prefix == "car")]
        values = {name: column(name) for name in names}
        for name in names[:2]:
            values[name] += generator.uniform(-1, 1, values[name].shape) * column(f"{name}_spread")
        return {f"{prefix}_{name}": each for name, each in values.items()}

    for shot in pack.shots:
        if shot.teams[0] > n_blue or shot.teams[1] > n_orange:
            needed = "v".join(map(str, shot.teams))
            raise ValueError(
                f"shot {shot.name!r} of {pack.name} needs teams of at least {needed}, got {n_blue}v{n_orange}"
            )
        blue = _filled([shot.car, *shot.teammates], n_blue, -1, shot, game_mode)
        orange = _filled(list(shot.opponents), n_orange, 1, shot, game_mode)
        ball = {name: each[:, 0] for name, each in drawn("ball", [shot.ball]).items()}
        pieces.append(ball | drawn("car", blue + orange))
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _filled(team: list[CarState], size: int, side: int, shot: Shot, game_mode: str) -> list[CarState]:
    """The cars that the shot leaves out wait in their own half, as far from its bodies as the spots allow."""
    width, length, _ = GAME_MODES[game_mode].open_space
    spots = [(x * PARKING_X * width, side * y * length, KICKOFF_Z) for x, y in itertools.product((-1, 1), PARKING_Y)]
    taken = np.array([body.position for body in (shot.ball, shot.car, *shot.teammates, *shot.opponents)])
    spots.sort(key=lambda spot: -np.linalg.norm((taken - spot)[:, :2], axis=1).min())
    return team + [CarState(position=spot, forward=(0, -side, 0), boost=0) for spot in spots[: size - len(team)]]


def success_by_shot(
    pack: TrainingPack,
    players: Sequence[Player],
    attempts: int,
    progress: Callable[[float], None],
    seconds: float | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """The first player drives blue, and the second orange. `seconds` replaces the shots' own. See `simulation_for`."""
    shots = pack.shots
    if len(shots) * attempts > MOST_GAMES:
        raise ValueError(f"{len(shots):,} shots of {attempts:,} attempts are more than {MOST_GAMES:,} in all")
    needed, trained = max(max(shot.teams) for shot in shots), players[0].home.get("team_size", 1)
    options = {**options, "team_size": options.get("team_size") or max(needed, trained)}
    with simulation_for(players, len(shots) * attempts, **options) as simulation:
        seed, teams = options.get("seed", 0), (simulation.n_blue, simulation.n_orange)
        simulation.set_state(**attempt_starts(pack, attempts, *teams, simulation.game_mode, seed))
        matches = Matches(simulation, players, torch.arange(2).repeat_interleave(simulation.n_blue), seed=seed)
        succeeded = _judged(matches, [shot for shot in shots for _ in range(attempts)], seconds, progress)
    return [
        {
            "name": shot.name,
            "objective": shot.objective,
            "successes": count,
            "success_rate": count / attempts,
            "success_rate_interval": list(wilson_interval(count, attempts)),
        }
        for shot, count in zip(shots, succeeded.view(len(shots), attempts).sum(dim=1).tolist(), strict=True)
    ]


def _judged(
    matches: Matches, shots: list[Shot], seconds: float | None, progress: Callable[[float], None]
) -> torch.Tensor:
    """Whether each match's attempt succeeded. It is over at its first goal or fault, or when its time is up."""

    def by_match(value: Callable[[Shot], float]) -> torch.Tensor:
        return torch.tensor([value(shot) for shot in shots], device=matches.simulation.device)

    last_tick = by_match(lambda shot: (seconds or shot.seconds) * PHYS_TICKS_PER_SECOND)
    height, longest = by_match(lambda shot: shot.min_touch_height), float(last_tick.max())
    is_save, is_goal = by_match(lambda shot: shot.objective == "save"), by_match(lambda shot: shot.objective == "goal")
    is_over, has_touched, succeeded = torch.zeros((3, len(shots)), dtype=torch.bool, device=last_tick.device)
    while not is_over.all():
        step = matches.step()
        has_touched |= step.state.car_ball_touches[:, 0] & (step.state.ball_position[:, 2] >= height)
        is_late, scored = last_tick <= matches.tick, step.goals > 0
        saved = (scored | is_late & ~step.ended) & (has_touched | (height <= 0))
        success = torch.where(is_save, saved, has_touched & (scored | ~is_goal))
        succeeded |= success & ~is_over
        is_over |= success | step.ended | is_late
        progress(1 if is_over.all() else matches.tick / longest)
    return succeeded
