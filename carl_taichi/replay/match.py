"""What kind of match a game's replay holds, and its clock and score."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from carl_taichi import constants
from carl_taichi.replay.actors import Actor, Actors, held
from carl_taichi.replay.frames import Frames
from carl_taichi.replay.players import TEAMS

LONGEST_FRAME_SECONDS = 1.0  # a longer gap is where the game left out a goal's own replay
NEWS_SECONDS = 1.0  # the scoreboard is sent within this of the replay's start, and of a goal

# All in lower case. The rules' names are the game's, as in TAGame.GameInfo_Basketball_TA.
SOCCAR_RULES = ("soccar", "season", "tutorial", "training", "gameeditor", "freeplay")
MODE_BY_RULES = {
    "basketball": "hoops",
    "hockey": "snowday",
    "breakout": "dropshot",
    "godball": "heatseeker",
    "items": "rumble",
    "football": "gridiron",
}
MODE_BY_BALL = {**MODE_BY_RULES, "puck": "snowday", "god": "heatseeker", "haunted": "ghost hunt"}
SOCCAR_BALLS = ("default", "training", "tutorial")
OTHER_SHAPES = re.compile(r"labs_|throwback|(wasteland|wasteland_night|neotokyo|arc)_p$")  # maps of soccar
MUTATORS = {  # of the ball: each one's name, and its value in a standard match
    "ReplicatedBallScale": ("size", 1),
    "ReplicatedBallGravityScale": ("gravity", 1),
    "ReplicatedBallMaxLinearSpeedScale": ("top speed", 1),
    "ReplicatedWorldBounceScale": ("bounciness", 1),
    "ReplicatedAddedCarBounceScale": ("bounce off cars", 0),
}


def game_mode_of(actors: Actors, balls: list[Actor], header: Mapping[str, Any]) -> tuple[str, list[str]]:
    """The mode, and the caveats: the ways in which the match is not that mode's standard one."""
    infos = actors.having("Engine.GameReplicationInfo:GameClass")
    game_class = actors.objects[infos[0].last("Engine.GameReplicationInfo:GameClass")["actor"]] if infos else "soccar"
    rules = re.sub(r"^.*gameinfo_(ltm_)?|_ta$", "", game_class.lower())
    ball = balls[0].archetype.lower().rpartition(".")[2].removeprefix("ball_") if balls else "default"
    power_ups = {actor.archetype for actor in actors.of_kind("SpecialPickup_")}
    mode = MODE_BY_RULES.get(rules)
    if mode is None and ball not in SOCCAR_BALLS:
        mode = MODE_BY_BALL.get(ball, ball.replace("_", " "))
    elif mode is None and power_ups:
        mode = "spike rush" if any("Rugby" in name for name in power_ups) else "rumble"
    mode = mode or ("soccar" if rules in SOCCAR_RULES else rules)

    caveats = []
    if rules not in (*SOCCAR_RULES, *MODE_BY_RULES, mode):
        caveats.append(f"it is a variant of {mode}, which the game calls {rules}")
    elif mode in ("hoops", "snowday", "dropshot", "heatseeker") and (power_ups or MODE_BY_BALL.get(ball) != mode):
        caveats.append(f"it is a variant of {mode}, with {'power-ups' if power_ups else 'another ball'}")
    if OTHER_SHAPES.match(str(header.get("MapName", "")).lower()):
        caveats.append(f"its map, {header['MapName']}, has another shape than the arena in which it is shown")
    if balls and (changed := [name for name, value in ball_mutators(balls[0]).items() if value is not None]):
        caveats.append(f"mutators changed the ball's {' and '.join(changed)}")
    return mode, caveats


def ball_mutators(ball: Actor) -> dict[str, float | None]:
    """Those that the ball came with. None stands for the standard value."""
    values = {}
    for attribute, (name, standard) in MUTATORS.items():
        frame, value = next(iter(ball.updates(f"TAGame.Ball_TA:{attribute}")), (ball.first, standard))
        values[name] = value if frame == ball.first and value not in (0, standard) else None
    return values


def fill_clock(frames: Frames, actors: Actors) -> None:
    gaps = np.diff(actors.times, prepend=-np.inf)
    frames["cut"][:] = gaps > LONGEST_FRAME_SECONDS
    frames["time"][:] = np.where(frames["cut"], 0, np.maximum(gaps, 0)).cumsum()
    sent = actors.updates("TAGame.GameEvent_Soccar_TA:SecondsRemaining")
    shown = held(sent, np.arange(len(gaps)), sent[0][1] if sent else 0)
    # The game's clock counts down to 0, and in overtime up from there.
    frames["overtime"][:] = (np.minimum.accumulate(shown) <= 0) & (shown > 0)
    frames["overtime"] |= held(actors.updates("TAGame.GameEvent_Soccar_TA:bOverTime"), np.arange(len(gaps)), False)
    ticks = np.where(frames["overtime"], shown, -shown) * constants.PHYS_TICKS_PER_SECOND
    frames["episode_ticks"][:] = np.maximum(constants.REGULATION_TICKS + ticks, 0)


def header_counts(header: Mapping[str, Any]) -> dict[str, list[int]]:
    """Blue's and orange's. The shots and saves are only of those who stayed to the end, if it lists any."""
    counts = {"goals": [int(header.get(f"Team{team}Score", 0)) for team in (0, 1)]}
    players = [dict(each) for each in header.get("PlayerStats", ())]
    for name in ("Shots", "Saves") * bool(players):
        counts[name.lower()] = [
            sum(each.get(name, 0) for each in players if each.get("Team") == team) for team in (0, 1)
        ]
    return counts


def fill_score(frames: Frames, actors: Actors, header: Mapping[str, Any]) -> list[str]:
    """Gives the caveats. The score follows the scoreboard, and ends as the header's, which leaves out a 0."""
    count, caveats = len(actors.times), []
    for team, (name, sign) in enumerate((("blue", 1), ("orange", -1))):
        sent = actors.updates("Engine.TeamInfo:Score", of_kind=TEAMS[team])
        at_first = [score for frame, score in sent if frames["time"][frame] < NEWS_SECONDS]
        score = held(sent, np.arange(count), at_first[0] if at_first else 0)
        final = int(header.get(f"Team{team}Score", 0))
        # A replay that ends on a goal ends before the scoreboard hears of it.
        goals = [goal["frame"] for goal in header.get("Goals", []) if goal["PlayerTeam"] == team]
        last = int(np.clip(max(goals, default=0), 0, count - 1))
        if score[-1] < final and last > 0 and frames["time"][-1] - frames["time"][last] < NEWS_SECONDS:
            score[last:] = score[last - 1] + 1
        frames["goal"][1:][np.diff(score) > 0] = sign
        if score[-1] != final:
            caveats.append(f"its frames show {score[-1]} of {name}'s goals; the last frame has the header's {final}")
            score[-1] = final
        frames[f"{name}_score"][:] = score
    return caveats
