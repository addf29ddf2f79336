"""Imports the game's own `.replay` files, which subtr-actor decodes.

Its frame data is used, and not its arrays, which fail when a player joins or leaves in mid-match.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.config import constants
from carl_taichi.config.bodies import CAR_BODIES
from carl_taichi.meshes.arena import soccar
from carl_taichi.meshes.soccar import CORNER_WALL, GOAL_HALF_WIDTH, GOAL_HEIGHT
from carl_taichi.replay.frames import Frames, blank_frames
from carl_taichi.replay.recording import MAX_PLAYERS_A_TEAM, Recording

INSTALL_REPLAY_READER = "pip install subtr-actor-py"
MAX_REPLAY_BYTES = 64 << 20  # a match takes 1 or 2 MB, and the game itself stops recording at 10

SPIN_UNITS_PER_RAD_S = 100
FULL_BYTE, CENTRED_BYTE = 255, 128  # boost runs from 0 to the first, and the controls rest at the second
LONGEST_FRAME_SECONDS = 1.0  # a longer gap is where the game left out a goal's own replay
SUPERSONIC_SPEED = 2200.0  # uu/s
GROUNDED_WITHIN = 25.0  # uu of the floor or a flat wall; a replay does not say what the wheels touch
TELEPORT_DISTANCE = 1000.0  # uu between frames

Decoded = dict[str, Any]


def is_game_replay(opening: bytes) -> bool:
    return b"TAGame.Replay_" in opening


def read_game_replay(path: Path) -> Recording:
    if (size := path.stat().st_size) > MAX_REPLAY_BYTES:
        raise ValueError(f"it is a replay of {size >> 20:,} MiB, and the limit is {MAX_REPLAY_BYTES >> 20} MiB")
    try:
        import subtr_actor
    except ImportError:
        raise ValueError(f"the game's replays need subtr-actor-py: {INSTALL_REPLAY_READER}") from None
    try:
        decoded = subtr_actor.get_replay_frames_data(str(path))
    except BaseException as error:  # a panic in its Rust code is no `Exception`
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        raise ValueError("the replay is cut short, damaged, or newer than the installed subtr-actor-py") from error
    try:
        return recording_from_decoded(decoded)
    except (LookupError, TypeError) as error:
        raise ValueError(f"subtr-actor-py decoded the replay into a form that is not known here ({error!r})") from error


def recording_from_decoded(decoded: Decoded) -> Recording:
    data = decoded["frame_data"]
    players = [(key, _present(each["frames"])) for key, each in data["players"]]
    teams = [[player for player in players if player[1] and _is_blue(player[1]) == blue] for blue in (True, False)]
    players = teams[0] + teams[1]
    if not players or not data["metadata_frames"]:
        raise ValueError("the replay has no cars in it")
    if (most := max(map(len, teams))) > MAX_PLAYERS_A_TEAM:
        raise ValueError(f"the replay has {most} players in one team, and the limit is {MAX_PLAYERS_A_TEAM}")

    frames, keys = blank_frames(len(data["metadata_frames"]), len(players)), [key for key, _ in players]
    frames["ball_radius"][:] = constants.BALL_RADIUS
    _fill_clock(frames, data["metadata_frames"])
    _fill_motion(frames, "ball", slice(None), _present(data["ball_data"]["frames"]))
    for car, (_, samples) in enumerate(players):
        _fill_car(frames, car, samples)
    frames["cut"][1:] |= np.linalg.norm(np.diff(frames["ball_position"], axis=0), axis=1) > TELEPORT_DISTANCE
    _fill_goals(frames, decoded["goal_events"])
    _fill_demolitions(frames, keys, decoded["demolish_infos"])
    _fill_touches(frames, len(teams[0]), decoded["touch_events"])
    _fill_pads(frames, keys, decoded["boost_pads"], decoded["boost_pad_events"])

    listed = decoded["meta"]["team_zero"] + decoded["meta"]["team_one"]
    families = {str(player["remote_id"]): str(player.get("car_hitbox_family")).lower() for player in listed}
    settings = {
        "n_blue": len(teams[0]),
        "n_orange": len(teams[1]),
        "car_bodies": [family if (family := families.get(str(key))) in CAR_BODIES else "octane" for key in keys],
        "source": "game",
        "max_ticks": constants.REGULATION_TICKS,
        "player_names": [str(samples[max(samples)].get("player_name") or "?") for _, samples in players],
    }
    return Recording(settings, soccar(), {0: frames})


def _present(samples: Sequence[Any]) -> dict[int, Decoded]:
    """By frame. A body has no sample while it is off the field."""
    return {frame: sample["Data"] for frame, sample in enumerate(samples) if isinstance(sample, dict)}


def _is_blue(samples: dict[int, Decoded]) -> bool:
    return 2 * sum(bool(sample["is_team_0"]) for sample in samples.values()) > len(samples)


def _components(vector: Decoded | None, axes: str = "xyz") -> list[float]:
    return [vector[axis] if vector else 0.0 for axis in axes]  # a sleeping body has no velocity


def _latest(samples: dict[int, Decoded], count: int) -> NDArray[np.intp]:
    """For each frame, which of the samples it shows."""
    return np.maximum(np.searchsorted(list(samples), np.arange(count), side="right") - 1, 0)


def _fill_clock(frames: Frames, clock: Sequence[Decoded]) -> None:
    gaps = np.diff([frame["time"] for frame in clock], prepend=-np.inf)
    frames["cut"][:] = gaps > LONGEST_FRAME_SECONDS
    frames["time"][:] = np.where(frames["cut"], 0, np.maximum(gaps, 0)).cumsum()
    shown = np.array([frame["seconds_remaining"] for frame in clock])
    # The game's clock counts down to 0, and in overtime up from there.
    frames["overtime"][:] = (np.minimum.accumulate(shown) <= 0) & (shown > 0)
    ticks = np.where(frames["overtime"], shown, -shown) * constants.PHYS_TICKS_PER_SECOND
    frames["episode_ticks"][:] = np.maximum(constants.REGULATION_TICKS + ticks, 0)


def _fill_motion(frames: Frames, body: str, column: int | slice, samples: dict[int, Decoded]) -> None:
    if not samples:
        raise ValueError(f"the replay has no {body} in it")
    latest = _latest(samples, len(frames["time"]))
    for ours, theirs, unit in (
        ("position", "location", 1),
        ("velocity", "linear_velocity", 1),
        ("angular_velocity", "angular_velocity", SPIN_UNITS_PER_RAD_S),
    ):
        values = np.array([_components(sample["rigid_body"][theirs]) for sample in samples.values()])
        frames[f"{body}_{ours}"][:, column] = values[latest] / unit


def _fill_car(frames: Frames, car: int, samples: dict[int, Decoded]) -> None:
    _fill_motion(frames, "car", car, samples)
    latest = _latest(samples, len(frames["time"]))

    def each(read: Any) -> NDArray[Any]:
        return np.array([read(sample) for sample in samples.values()])[latest]

    frames["car_rotation"][:, car] = each(lambda sample: _components(sample["rigid_body"]["rotation"], "xyzw"))
    frames["car_boost"][:, car] = each(lambda sample: sample["boost_amount"]) * constants.BOOST_MAX / FULL_BYTE
    frames["car_is_boosting"][:, car] = each(lambda sample: sample["boost_active"])
    frames["car_controls"][:, car] = each(_controls)
    frames["car_demoed"][:, car] = ~np.isin(np.arange(len(latest)), list(samples))
    frames["car_is_supersonic"][:, car] = np.linalg.norm(frames["car_velocity"][:, car], axis=1) >= SUPERSONIC_SPEED
    frames["car_on_ground"][:, car] = _clearance(frames["car_position"][:, car]) < GROUNDED_WITHIN


def _clearance(positions: NDArray[Any]) -> NDArray[Any]:
    x, y, z = np.abs(positions).T
    end_wall = np.where((x < GOAL_HALF_WIDTH) & (z < GOAL_HEIGHT), np.inf, constants.END_WALL_Y - y)
    return np.min(
        [z, constants.CEILING_Z - z, constants.SIDE_WALL_X - x, end_wall, (CORNER_WALL - x - y) / 2**0.5], axis=0
    )


def _controls(sample: Decoded) -> list[float]:
    """A replay does not hold pitch, yaw or roll."""
    sticks = [(sample.get("input") or {}).get(name) for name in ("throttle", "steer")]
    axes = [0.0 if byte is None else max(-1.0, (byte - CENTRED_BYTE) / (FULL_BYTE - CENTRED_BYTE)) for byte in sticks]
    jumps = sample["jump_active"] or sample["double_jump_active"] or sample["dodge_active"]
    return [*axes, 0.0, 0.0, 0.0, jumps, sample["boost_active"], sample["powerslide_active"]]


def _fill_goals(frames: Frames, goals: Sequence[Decoded]) -> None:
    for goal in goals:
        frames["goal"][goal["frame"]] = 1 if goal["scoring_team_is_team_0"] else -1
    frames["blue_score"][:], frames["orange_score"][:] = (frames["goal"] > 0).cumsum(), (frames["goal"] < 0).cumsum()


def _fill_demolitions(frames: Frames, keys: list[Any], demolitions: Sequence[Decoded]) -> None:
    """The wreck stays in the replay, standing still, until a new car takes its place."""
    for demolition in demolitions:
        frame = demolition["frame"]
        if demolition["attacker"] in keys:
            frames["event_demolition"][frame, keys.index(demolition["attacker"])] = True
        if demolition["victim"] in keys:
            victim, path = keys.index(demolition["victim"]), frames["car_position"][frame:]
            waiting = frames["time"][frame:] - frames["time"][frame] < constants.RESPAWN_SECONDS
            unmoved = np.linalg.norm(path[:, victim] - path[0, victim], axis=1) < TELEPORT_DISTANCE
            frames["event_demolished"][frame, victim] = True
            frames["car_demoed"][frame:, victim] |= np.logical_and.accumulate(waiting & unmoved)


def _fill_touches(frames: Frames, n_blue: int, touches: Sequence[Decoded]) -> None:
    """A replay says only which team touched the ball: the touch goes to its nearest car."""
    is_blue = np.arange(frames["car_boost"].shape[1]) < n_blue
    for touch in touches:
        frame = touch["frame"]
        distances = np.linalg.norm(frames["car_position"][frame] - frames["ball_position"][frame], axis=1)
        able = (is_blue == touch["team_is_team_0"]) & ~frames["car_demoed"][frame]
        frames["event_touch"][frame, np.where(able, distances, np.inf).argmin()] = able.any()


def _fill_pads(frames: Frames, keys: list[Any], pads: Sequence[Decoded], events: Sequence[Decoded]) -> None:
    ours = np.array(constants.BOOST_PAD_POSITIONS)
    index_by_id = {pad["pad_id"]: np.linalg.norm(ours - _components(pad["position"]), axis=1).argmin() for pad in pads}
    frames["boost_pad_active"][:] = True
    for event in sorted(events, key=lambda event: event["frame"]):
        if event["pad_id"] in index_by_id:
            frame, pad, available = event["frame"], index_by_id[event["pad_id"]], event["kind"] == "Available"
            if not available and frames["boost_pad_active"][frame, pad] and event["player"] in keys:
                frames["event_pickup"][frame, keys.index(event["player"])] = True
            frames["boost_pad_active"][frame:, pad] = available
