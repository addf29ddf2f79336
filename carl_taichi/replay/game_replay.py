"""Imports the game's own `.replay` files.

subtr-actor parses them, and we follow the actors in its network frames. Its own view of the match loses goals, the
ball after a power-up, and the demolitions and returning pads of old replays, and it cannot follow a season's cars.
"""

import gc
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from carl_taichi import constants
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.meshes.arena import load_arena
from carl_taichi.replay.actors import Actor, Actors
from carl_taichi.replay.cars import fill_cars
from carl_taichi.replay.frames import Frames, blank_frames
from carl_taichi.replay.match import ball_mutators, fill_clock, fill_score, game_mode_of, header_counts
from carl_taichi.replay.motion import RIGID_BODY, TELEPORT_DISTANCE, motion_of
from carl_taichi.replay.pickups import fill_pads
from carl_taichi.replay.players import hitboxes_of, players_of
from carl_taichi.replay.recording import Recording
from carl_taichi.replay.tiles import fill_charge, fill_tiles

INSTALL_REPLAY_READER = "pip install subtr-actor-py"
MAX_REPLAY_BYTES = 64 << 20  # a match takes 1 or 2 MB, and the game itself stops recording at 10
IN_OTHER_ARENAS = ("knockout",)
IN_MAP_NAME = {"hoops": "hoops", "dropshot": "shattershot"}  # some of their variants are played on soccar's maps

# The game's checksum is CRC-32 with the bits of each byte in the opposite order to zlib's, from a seed of its own.
_BITS_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_CHECKSUM_SEED = 0x804FD3F7


def is_game_replay(opening: bytes) -> bool:
    return b"TAGame.Replay_" in opening


def read_game_replay(path: Path, *, mark_sent: bool = False) -> Recording:
    """`mark_sent` adds `ball_is_sent` and `car_is_sent`: the frames that are the game's own, and not interpolated."""
    if (size := path.stat().st_size) > MAX_REPLAY_BYTES:
        raise ValueError(f"it is a replay of {size >> 20:,} MiB, and the limit is {MAX_REPLAY_BYTES >> 20} MiB")
    try:
        import subtr_actor
    except ImportError:
        raise ValueError(f"the game's replays need subtr-actor-py: {INSTALL_REPLAY_READER}") from None
    content = path.read_bytes()
    damage = damage_in(content)
    try:
        replay = _parsed(subtr_actor.parse_replay, content)
    except ValueError as error:
        cause = f"is intact, but the installed subtr-actor-py cannot parse it ({error}). A later release of that may"
        raise ValueError(f"the replay {damage or cause}") from error
    rosters = (  # the first lists only those who stayed to the end, and the second takes seconds
        lambda: _parsed(subtr_actor.get_replay_meta, str(path))["replay_meta"],
        lambda: _parsed(subtr_actor.get_replay_frames_data, str(path))["meta"],
    )
    try:
        caveats = [f"it {damage}, so some frames may be wrong"] * bool(damage)
        return recording_from_replay(replay, rosters, caveats, mark_sent)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"subtr-actor-py parsed the replay into a form that is not known here ({error!r})") from error


def damage_in(content: bytes) -> str | None:
    """The file is a header and a body, each after its length and its checksum."""
    start = 0
    for _ in range(2):
        length, checksum = struct.unpack("<II", content[start : start + 8].ljust(8, b"\xff"))
        start += 8 + length
        if start > len(content):
            return "is cut short"
        if checksum != checksum_of(content[start - length : start]):
            return "is damaged or was edited: its checksum does not match"
    return None


def checksum_of(section: bytes) -> int:
    mirrored = zlib.crc32(section.translate(_BITS_REVERSED), _CHECKSUM_SEED)
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_BITS_REVERSED), "big")


def _parsed(parse: Callable[[Any], Any], source: bytes | str) -> Any:
    was_collecting = gc.isenabled()
    gc.disable()  # the collector would walk the parser's million small objects again and again
    try:
        return parse(source)
    except BaseException as error:  # a panic in its Rust code is no `Exception`
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        raise ValueError(str(error).partition("\n")[0].strip(": ")[:200]) from error
    finally:
        if was_collecting:
            gc.enable()


def recording_from_replay(
    replay: Mapping[str, Any], rosters: Iterable[Callable[[], Any]], caveats: list[str], mark_sent: bool = False
) -> Recording:
    if not (replay["network_frames"] or {}).get("frames"):
        raise ValueError("the replay has no frames in it")
    actors, header = Actors(replay), dict(replay["properties"])
    balls = [ball for ball in actors.of_kind("Archetypes.Ball.") if ball.updates(RIGID_BODY)]
    game_mode, doubts = game_mode_of(actors, balls, header)
    players = players_of(actors)
    if not players or not balls:
        raise ValueError(f"the replay, of {game_mode}, has no {'ball' if players else 'cars in a team'} in it")
    caveats = caveats + doubts
    rules, map_name = game_mode if game_mode in GAME_MODES else "soccar", str(header.get("MapName", ""))
    is_elsewhere = bool(map_name) and IN_MAP_NAME.get(game_mode, "") not in map_name.lower()
    court = "soccar" if is_elsewhere else GAME_MODES[rules].court
    if game_mode in IN_OTHER_ARENAS or is_elsewhere:
        caveats.append(f"it is a match of {game_mode}, and is shown in soccar's arena")
    elif game_mode != rules or game_mode == "heatseeker":
        caveats.append(f"it is a match of {game_mode}, not of soccar")

    arena, frames = load_arena(court, court), blank_frames(len(actors.times), len(players), game_mode=rules)
    frames |= {"ball_is_sent": np.zeros_like(frames["cut"]), "car_is_sent": np.zeros_like(frames["car_demoed"])}
    n_blue = sum(player.team == 0 for player in players)
    columns = {car: column for column, player in enumerate(players) for car in player.cars}
    fill_clock(frames, actors)
    caveats += fill_score(frames, actors, header)
    caveats += fill_cars(frames, actors, players, court)
    caveats += _fill_ball(frames, actors, balls, n_blue, GAME_MODES[rules].ball_radius)
    if rules == "dropshot":
        fill_tiles(frames, actors)
    caveats += fill_pads(frames, actors, columns, arena.layout)
    car_bodies, unknown_bodies = hitboxes_of(players, rosters)
    settings = {
        "n_blue": n_blue,
        "n_orange": len(players) - n_blue,
        "car_bodies": car_bodies,
        "game_mode": game_mode,
        "source": "game",
        "map": map_name,
        "max_ticks": constants.REGULATION_TICKS,
        "player_names": [player.name for player in players],
        "header_counts": header_counts(header),
        "caveats": caveats + unknown_bodies,
    }
    if not mark_sent:
        del frames["ball_is_sent"], frames["car_is_sent"]
    return Recording(settings, arena, {0: frames})


def _fill_ball(frames: Frames, actors: Actors, balls: list[Actor], n_blue: int, radius: float) -> list[str]:
    """Every kickoff has a new ball. Where there is none, the last one stays; where there are several, the oldest."""
    shown, owner = np.zeros(len(actors.times), int), np.full(len(actors.times), -1)
    doubled, names = 0, [name for name in frames if name.startswith(("ball_", "dropshot_"))]
    for number, ball in enumerate(balls):
        motion = motion_of(ball, actors.times, actors.net_version)
        is_free = owner[motion.frames] < 0
        life, doubled = motion.frames[is_free], doubled + int(np.count_nonzero(~is_free))
        owner[life], shown[life] = number, life
        frames["ball_radius"][life] = radius * (ball_mutators(ball)["size"] or 1)
        for name, values in (motion.values | {"is_sent": motion.is_sent}).items():
            if f"ball_{name}" in frames:
                frames[f"ball_{name}"][life] = values[is_free]
        if "tile_damage" in frames:
            fill_charge(frames, ball, life)
        # It says which team touched it last: so only a touch that changes that shows.
        for frame, team in ball.changes("TAGame.Ball_TA:HitTeamNum"):
            if team in (0, 1) and frame > ball.first and owner[frame] == number:
                _fill_touch(frames, frame, (np.arange(frames["car_boost"].shape[1]) >= n_blue) == team)
    shown = np.maximum(np.maximum.accumulate(shown), (owner >= 0).argmax())
    for name in names:
        frames[name][:] = frames[name][shown]
    frames["cut"][1:] |= np.diff(owner[shown]) != 0
    frames["cut"][1:] |= np.linalg.norm(np.diff(frames["ball_position"], axis=0), axis=1) > TELEPORT_DISTANCE
    return ["it has several balls at once, and one of them is followed"] * bool(doubled > len(owner) / 10)


def _fill_touch(frames: Frames, frame: int, in_team: Any) -> None:
    distances = np.linalg.norm(frames["car_position"][frame] - frames["ball_position"][frame], axis=1)
    able = in_team & ~frames["car_demoed"][frame]
    frames["event_touch"][frame, np.where(able, distances, np.inf).argmin()] |= able.any()
