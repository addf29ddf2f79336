"""Games of a fixed length between pairs of players, all in one batch, and what their results say."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.play.agents import TIMING, Player
from carl_taichi.play.matches import Matches, Step
from carl_taichi.play.matchmaking import simulation_of
from carl_taichi.play.ratings import Z_95, fit_ratings, wilson_interval
from carl_taichi.simulation import Simulation
from carl_taichi.state.match_spec import MatchSpec

MOST_GAMES = 1 << 18
Progress = Callable[[float], None]


@dataclass(frozen=True)
class Counts:
    """Each is (games, 2): blue's, then orange's. A touch is 8 ticks in which any car of the team touched the ball."""

    goals: torch.Tensor
    touches: torch.Tensor
    physics_seconds: float
    health: dict[str, int]  # of all the games


class Watcher(Protocol):
    def begin(self, matches: Matches, teams: torch.Tensor) -> None:
        """`teams` is on the CPU: 0 for each game in which the pair's first player is blue, and 1 for the others."""

    def see(self, step: Step) -> None: ...


def count_play(matches: Matches, seconds: float, progress: Progress, watchers: Sequence[Watcher] = ()) -> Counts:
    simulation, end, physics_seconds = matches.simulation, matches.tick + seconds * PHYS_TICKS_PER_SECOND, 0.0
    goals, touches, touched = torch.zeros((3, simulation.n_sim, 2), dtype=torch.int32, device=simulation.device)
    for step in matches.play(seconds):
        goals += torch.stack([step.goals > 0, step.goals < 0], dim=1)
        by_team = step.state.car_ball_touches.split([simulation.n_blue, simulation.n_orange], dim=1)
        touched |= torch.stack([team.any(dim=1) for team in by_team], dim=1)
        if matches.tick % TIMING["frameskip"] < matches.ticks:
            touches += touched
            touched.zero_()
        for watcher in watchers:
            watcher.see(step)
        physics_seconds += step.physics_seconds
        progress(min(1, matches.tick / end))
    return Counts(goals.cpu(), touches.cpu(), physics_seconds, health_of(simulation))


def health_of(simulation: Simulation) -> dict[str, int]:
    """The faults and dropped contacts so far. It raises any bad input that a GPU has yet to report."""
    simulation.check()
    return {name: int(getattr(simulation.get_state(), name).sum()) for name in ("faults", "dropped_contacts")}


@dataclass(frozen=True)
class Series:
    """Each pairing's games. `goals` and `touches` are (pairings, games, 2), with the pair's first player first."""

    pairings: list[tuple[int, int]]
    seconds: int
    goals: torch.Tensor
    touches: torch.Tensor
    health: dict[str, int]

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


def round_robin(
    players: Sequence[Player],
    match: MatchSpec,
    games: int,
    seconds: int,
    progress: Progress,
    watchers: Sequence[Watcher] = (),
    **options: Any,
) -> Series:
    """Each player meets each other one `games` times, and is blue in every other game. See `simulation_of`."""
    pairings = list(itertools.combinations(range(len(players)), 2))
    if len(pairings) * games > MOST_GAMES:
        raise ValueError(f"{len(pairings):,} pairings of {games:,} games are more than {MOST_GAMES:,} in all")
    turns = torch.arange(games) % 2 == 1  # with one empty team, the first player always has the other
    swapped = (turns if match.n_blue and match.n_orange else torch.full_like(turns, not match.n_blue))[:, None]

    def swap_sides(pairs: torch.Tensor) -> torch.Tensor:
        return torch.where(swapped, pairs.flip(-1), pairs)

    with simulation_of(match, len(pairings) * games, **options) as simulation:
        seating = swap_sides(torch.tensor(pairings)[:, None]).flatten(0, 1)[:, sides_of(match)]
        matches = Matches(simulation, players, seating, seed=options.get("seed", 0))
        for watcher in watchers:
            watcher.begin(matches, swapped.flatten().repeat(len(pairings)).long())
        counts = count_play(matches, seconds, progress, watchers)
    goals, touches = (swap_sides(each.view(-1, games, 2)) for each in (counts.goals, counts.touches))
    return Series(pairings, seconds, goals, touches, counts.health)


def sides_of(match: MatchSpec) -> torch.Tensor:
    """0 for each blue car, and 1 for each orange one."""
    return (torch.arange(match.n_cars) >= match.n_blue).long()
