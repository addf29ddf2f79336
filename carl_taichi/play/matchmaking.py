"""Decides which match some players meet in: the one that they were trained in, unless an option says otherwise."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from carl_taichi.play.agents import Player
from carl_taichi.reference.simulation import ENGINES
from carl_taichi.simulation import Simulation
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.util.checks import one_of


class Disagreement(ValueError):
    """Two players were trained in different matches."""


def agreed_match(players: Sequence[Player], teams: tuple[int, int] | None = None, **options: Any) -> MatchSpec:
    """`teams` and `options`, which are `MatchSpec`'s, go over each player's. What then differs is refused."""
    trained = sorted((each for each in players if each.match is not None), key=lambda each: each.is_guest)
    if not trained:
        return changed(MatchSpec(), teams or (1, 1), **options)
    host, *others = trained
    assert host.match is not None
    teams = teams or _shared_teams([each for each in trained if each.is_guest == host.is_guest])
    match = changed(host.match, teams, **options)
    for other in others:
        assert other.match is not None
        theirs = changed(other.match, teams, **options)
        if other.is_guest and theirs.game_mode == match.game_mode:
            theirs = replace(theirs, physics=match.physics, arena=match.arena if match.arena.name else theirs.arena)
        if names := [name for name, value in vars(match).items() if value != getattr(theirs, name)]:
            own, their = match.summary(), theirs.summary()
            differences = "; ".join(f"{name} {own[name]} against {their[name]}" for name in names)
            raise Disagreement(f"{host.name} and {other.name} were trained in different matches: {differences:.300}")
    return match


def changed(match: MatchSpec, teams: tuple[int, int] | None = None, **options: Any) -> MatchSpec:
    """Another game mode brings its own arena, unless one is given."""
    if options.get("game_mode", match.game_mode) != match.game_mode:
        options = {"arena": None} | options
    return replace(match if teams is None else match.with_teams(*teams), **options)


def simulation_of(match: MatchSpec, n_sim: int, engine: str = "taichi", **options: Any) -> Simulation:
    return ENGINES[one_of("engine", engine, ENGINES)](n_sim, **match.options(n_sim), **options)


def _shared_teams(players: Sequence[Player]) -> tuple[int, int]:
    """The smallest that they were all trained with."""
    matches = [each.match for each in players if each.match is not None]
    if shared := [teams for teams in matches[0].teams if all(teams in each.teams for each in matches)]:
        return shared[0]
    listed = ", ".join(
        f"{player.name} in {each.summary()['teams']}" for player, each in zip(players, matches, strict=True)
    )
    raise Disagreement(f"the players were trained with different teams: {listed:.300}")
