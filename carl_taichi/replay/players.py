"""Who played in a game's replay, in which cars and with which hitbox.

Every kickoff and every respawn gives a player a new car. A car names its player's actor, and that names a team's.
"""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.replay.actors import Actor, Actors
from carl_taichi.replay.motion import RIGID_BODY
from carl_taichi.replay.recording import MAX_PLAYERS_A_TEAM

TEAMS = ("Archetypes.Teams.Team0", "Archetypes.Teams.Team1")  # blue, orange
ASSUMED_HITBOX = "octane"

# By the game's number for a body. subtr-actor knows the rest, but names none in replays from before mid-2016.
EARLY_BODIES = {
    **dict.fromkeys((21, 23, 25, 26, 402, 404, 523, 607), "octane"),
    **dict.fromkeys((29, 403, 597, 600), "dominus"),
    **dict.fromkeys((24, 803), "plank"),
    **dict.fromkeys((28, 31), "hybrid"),
    22: "breakout",
    30: "merc",
}


@dataclass
class Player:
    name: str
    team: int
    body: int | None  # the game's number for it
    cars: list[Actor] = field(default_factory=list)  # in the order of their coming


def players_of(actors: Actors) -> list[Player]:
    """Blue's, then orange's. One who rejoins is the same player, and one who changes sides is a player in each."""
    players: dict[tuple[Any, ...], Player] = {}
    for car in actors.having(RIGID_BODY):
        drivers = [driver for _, driver in actors.links(car, "Engine.Pawn:PlayerReplicationInfo") if driver]
        if not drivers or "PostGameLobby" in car.archetype or (team := _team_of(actors, drivers[0], car)) is None:
            continue
        driver = drivers[0]
        name = str(driver.last("Engine.PlayerReplicationInfo:PlayerName", car.end) or "?")
        account = str(driver.last("Engine.PlayerReplicationInfo:UniqueId"))  # bots share one, or have none
        players.setdefault((team, account, name), Player(name, team, _body_of(driver, team))).cars.append(car)
    return [player for team in (0, 1) for player in _within_limit([p for p in players.values() if p.team == team])]


def _team_of(actors: Actors, driver: Actor, car: Actor) -> int | None:
    """The team that the player was last in when the car came, or else the first that they joined after."""
    joins = [
        (frame, TEAMS.index(team.archetype))
        for frame, team in actors.links(driver, "Engine.PlayerReplicationInfo:Team")
        if team and team.archetype in TEAMS
    ]
    earlier = [team for frame, team in joins if frame <= car.updates(RIGID_BODY)[0][0]]
    return earlier[-1] if earlier else joins[0][1] if joins else None


def _body_of(driver: Actor, team: int) -> int | None:
    by_team = driver.last("TAGame.PRI_TA:ClientLoadouts")
    loadout = by_team[("blue", "orange")[team]] if by_team else driver.last("TAGame.PRI_TA:ClientLoadout")
    return loadout["body"] if loadout else None


def _within_limit(team: list[Player]) -> list[Player]:
    """Once a recording has no more places, a newcomer takes that of one who has left."""
    seated = team[:MAX_PLAYERS_A_TEAM]
    for player in team[MAX_PLAYERS_A_TEAM:]:
        free = [other for other in seated if other.cars[-1].end <= player.cars[0].first]
        if not free:
            raise ValueError(
                f"the replay has over {MAX_PLAYERS_A_TEAM} players in one team at once, which is the limit"
            )
        place = min(free, key=lambda other: other.body != player.body)
        place.name, place.cars = f"{place.name} / {player.name}", place.cars + player.cars
    return seated


def hitboxes_of(players: list[Player], rosters: Iterable[Callable[[], Any]]) -> tuple[list[str], list[str]]:
    """Each player's hitbox, and a caveat for each unknown body. A roster is asked for only while one is missing."""
    known: dict[int | None, str] = dict(EARLY_BODIES.items())
    for roster in rosters:
        if all(player.body is None or player.body in known for player in players):
            break
        with contextlib.suppress(ValueError):
            listed = roster()
            for each in listed["team_zero"] + listed["team_one"]:
                if each.get("car_body_id") is not None:
                    known[each["car_body_id"]] = str(each.get("car_hitbox_family")).lower()
    known = {body: hitbox for body, hitbox in known.items() if hitbox in CAR_BODIES}
    caveats = [
        f"{'a car body is not named' if body is None else f'car body {body} is unknown'}, "
        f"so the {ASSUMED_HITBOX} hitbox was assumed"
        for body in dict.fromkeys(player.body for player in players)
        if body not in known
    ]
    return [known.get(player.body, ASSUMED_HITBOX) for player in players], caveats
