"""Attempts at a training pack's shots, and how they end."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.packs import Shot, TrainingPack
from carl_taichi.packs.starts import attempt_starts
from carl_taichi.play.agents import Player
from carl_taichi.play.matches import Matches
from carl_taichi.play.matchmaking import simulation_of
from carl_taichi.play.ratings import wilson_interval
from carl_taichi.play.series import MOST_GAMES, health_of, sides_of
from carl_taichi.state.match_spec import MatchSpec


def success_by_shot(
    pack: TrainingPack,
    players: Sequence[Player],
    match: MatchSpec,
    attempts: int,
    progress: Callable[[float], None],
    seconds: float | None = None,
    **options: Any,
) -> tuple[list[dict[str, Any]], dict[str, int]]:
    """The first player drives blue, and the second orange. `seconds` replaces the shots' own. See `simulation_of`."""
    shots = pack.shots
    if len(shots) * attempts > MOST_GAMES:
        raise ValueError(f"{len(shots):,} shots of {attempts:,} attempts are more than {MOST_GAMES:,} in all")
    with simulation_of(match, len(shots) * attempts, **options) as simulation:
        seed = options.get("seed", 0)
        simulation.set_state(**attempt_starts(pack, attempts, simulation, seed))
        matches = Matches(simulation, players, sides_of(match), seed=seed)
        succeeded = _judged(matches, [shot for shot in shots for _ in range(attempts)], seconds, progress)
        health = health_of(simulation)
    return [
        {
            "name": shot.name,
            "objective": shot.objective,
            "successes": count,
            "success_rate": count / attempts,
            "success_rate_interval": list(wilson_interval(count, attempts)),
        }
        for shot, count in zip(shots, succeeded.view(len(shots), attempts).sum(dim=1).tolist(), strict=True)
    ], health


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
