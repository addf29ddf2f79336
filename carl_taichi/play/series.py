"""Games of a fixed length between pairs of players, all in one batch, and what their results say."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.play.agents import TIMING, Player
from carl_taichi.play.matches import Matches
from carl_taichi.play.ratings import Z_95, fit_ratings, wilson_interval
from carl_taichi.reference.simulation import ENGINES
from carl_taichi.simulation import Simulation
from carl_taichi.util.checks import one_of

MOST_GAMES = 1 << 18
Progress = Callable[[float], None]


def simulation_for(players: Sequence[Player], n_sim: int, engine: str = "taichi", **options: Any) -> Simulation:
    """`options` are `Simulation`'s, and `team_size`. One that is None is taken from the first policy's training."""
    given = {name: value for name, value in options.items() if value is not None}
    chosen = dict(next((player.home for player in players if player.home), {}))
    if given.get("game_mode", trained_mode := chosen.get("game_mode", "soccar")) != trained_mode:
        chosen.pop("arena", None)
    chosen |= given
    size = chosen.pop("team_size", 1)
    return ENGINES[one_of("engine", engine, ENGINES)](n_sim, size, size, **chosen)


@dataclass(frozen=True)
class Tally:
    """Each is (games, 2): blue's, then orange's. A touch is 8 ticks in which any car of the team touched the ball."""

    goals: torch.Tensor
    touches: torch.Tensor
    physics_seconds: float


def tally(matches: Matches, seconds: float, progress: Progress) -> Tally:
    simulation, end, physics_seconds = matches.simulation, matches.tick + seconds * PHYS_TICKS_PER_SECOND, 0.0
    goals, touches, touched = torch.zeros((3, simulation.n_sim, 2), dtype=torch.int32, device=simulation.device)
    for step in matches.play(seconds):
        goals += torch.stack([step.goals > 0, step.goals < 0], dim=1)
        by_team = step.state.car_ball_touches.split([simulation.n_blue, simulation.n_orange], dim=1)
        touched |= torch.stack([team.any(dim=1) for team in by_team], dim=1)
        if matches.tick % TIMING["frameskip"] < matches.ticks:
            touches += touched
            touched.zero_()
        physics_seconds += step.physics_seconds
        progress(min(1, matches.tick / end))
    return Tally(goals.cpu(), touches.cpu(), physics_seconds)


@dataclass(frozen=True)
class Series:
    """Each pairing's games. `goals` and `touches` are (pairings, games, 2), with the pair's first player first."""

    pairings: list[tuple[int, int]]
    team_size: int
    seconds: int
    goals: torch.Tensor
    touches: torch.Tensor

    def record_of(self, pairing: int) -> dict[str, Any]:
        """From the side of the pair's first player. A draw counts as half a win."""
        lead = self.goals[pairing, :, 0] - self.goals[pairing, :, 1]
        wins, draws, losses = (int(games.sum()) for games in (lead > 0, lead == 0, lead < 0))
        return {
            "wins": wins,
            "draws": draws,
            "losses": losses,
            "win_rate": (wins + draws / 2) / len(lead),
            "win_rate_interval": list(wilson_interval(wins + draws / 2, len(lead))),
        }

    def rates_of(self, pairing: int) -> dict[str, float | None]:
        """The first player's, each with its standard error over the games."""
        goals, result = self.goals[pairing], dict[str, float | None]()
        counts = {"touches": self.touches[pairing, :, 0], "goals": goals[:, 0], "goals_against": goals[:, 1]}
        for name, count in counts.items():
            rates = count.double() * 60 / self.seconds
            result[f"{name}_per_minute"] = float(rates.mean())
            result[f"{name}_per_minute_error"] = float(rates.std()) / math.sqrt(len(rates)) if len(rates) > 1 else None
        return result

    def ratings(self, names: Sequence[str], anchor: int | None = None) -> list[dict[str, Any]]:
        wins = np.zeros((len(names), len(names)))
        for pairing, (first, second) in enumerate(self.pairings):
            share, games = self.record_of(pairing)["win_rate"], self.goals.shape[1]
            wins[first, second], wins[second, first] = games * share, games * (1 - share)
        ratings, errors = (each.tolist() for each in fit_ratings(wins, anchor))
        return [
            {"name": name, "rating": rating, "error": error, "interval": [rating - Z_95 * error, rating + Z_95 * error]}
            for name, rating, error in zip(names, ratings, errors, strict=True)
        ]


def round_robin(players: Sequence[Player], games: int, seconds: int, progress: Progress, **options: Any) -> Series:
    """Each player meets each other one `games` times, and is blue in every other game. See `simulation_for`."""
    pairings = list(itertools.combinations(range(len(players)), 2))
    if len(pairings) * games > MOST_GAMES:
        raise ValueError(f"{len(pairings):,} pairings of {games:,} games are more than {MOST_GAMES:,} in all")
    swapped = (torch.arange(games) % 2 == 1)[:, None]

    def swap_sides(pairs: torch.Tensor) -> torch.Tensor:
        return torch.where(swapped, pairs.flip(-1), pairs)

    with simulation_for(players, len(pairings) * games, **options) as simulation:
        seating = swap_sides(torch.tensor(pairings)[:, None]).flatten(0, 1).repeat_interleave(simulation.n_blue, dim=1)
        counts = tally(Matches(simulation, players, seating, seed=options.get("seed", 0)), seconds, progress)
    goals, touches = (swap_sides(each.view(-1, games, 2)) for each in (counts.goals, counts.touches))
    return Series(pairings, simulation.n_blue, seconds, goals, touches)
