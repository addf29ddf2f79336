"""Which frames of a match an episode can start from."""

from collections import defaultdict

import numpy as np
import torch
from numpy.typing import NDArray

from carl_taichi.constants import GOAL_LINE_Y
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.replay.frames import Frames
from carl_taichi.replay.recording import Recording
from carl_taichi.replay.walls import clearance
from carl_taichi.state.rotations import rotation_axes

Kind = tuple[int, int, str]  # n_blue, n_orange and the game mode
Table = dict[str, NDArray[np.float32]]  # under the state's names, with a row for each frame

MOTIONS = ("position", "velocity", "angular_velocity")
MOVING_SPEED = 100.0  # uu/s


def usable_frames(recording: Recording) -> dict[Kind, Table]:
    """Players come and go, so one match may give frames to several sizes of teams."""
    settings, pieces = recording.settings, defaultdict(list)
    n_blue, game_mode = settings["n_blue"], str(settings.get("game_mode", "soccar"))
    for frames in recording.matches.values():
        present = frames.get("car_present", np.ones_like(frames["car_demoed"]))
        usable = _in_play(frames, present)
        if settings.get("source") == "game":
            usable &= _is_sound(frames, present, game_mode)
        for lineup in np.unique(present[usable], axis=0):
            rows = np.flatnonzero(usable & (present == lineup).all(axis=1))
            kind = int(lineup[:n_blue].sum()), int(lineup[n_blue:].sum()), game_mode
            pieces[kind].append(_table(frames, rows, np.flatnonzero(lineup)))
    return {
        kind: {name: np.concatenate([piece[name] for piece in each]) for name in each[0]}
        for kind, each in pieces.items()
    }


def _in_play(frames: Frames, present: NDArray[np.bool_]) -> NDArray[np.bool_]:
    every = np.arange(len(present))
    last_goal, last_cut = (np.maximum.accumulate(np.where(frames[name], every, -1)) for name in ("goal", "cut"))
    usable = (last_goal < np.maximum(last_cut, 0)) & (np.abs(frames["ball_position"][:, 1]) < GOAL_LINE_Y)
    usable &= present.any(axis=1) & ~(frames["car_demoed"] & present).any(axis=1)
    for name in MOTIONS:
        usable &= np.isfinite(frames[f"ball_{name}"]).all(axis=1)
    for name in (*MOTIONS, "rotation", "boost"):
        usable &= (np.isfinite(frames[f"car_{name}"]).reshape(*present.shape, -1).all(axis=2) | ~present).all(axis=1)
    return usable


def _is_sound(frames: Frames, present: NDArray[np.bool_], game_mode: str) -> NDArray[np.bool_]:
    """Leaves out a replay's countdowns, the gaps in which a body was not sent, and play outside our arena."""
    position, velocity = (
        np.concatenate([frames[f"ball_{name}"][:, None], frames[f"car_{name}"]], axis=1) for name in MOTIONS[:2]
    )
    counted = np.pad(present, [(0, 0), (1, 0)], constant_values=True)
    is_fast = counted & (np.linalg.norm(velocity, axis=-1) > MOVING_SPEED)
    is_faulty = is_fast & ~np.diff(position, axis=0, prepend=np.inf).any(axis=-1)
    if game_mode in GAME_MODES:
        is_faulty |= counted & (clearance(position, game_mode) < 0)
    is_driving = counted & (np.linalg.norm(velocity[..., :2], axis=-1) > MOVING_SPEED)  # cars fall onto their spots
    return is_driving.any(axis=1) & ~is_faulty.any(axis=1)


def _table(frames: Frames, rows: NDArray[np.intp], cars: NDArray[np.intp]) -> Table:
    forward, _, up = rotation_axes(torch.from_numpy(frames["car_rotation"][np.ix_(rows, cars)])).unbind(-2)
    table = {f"ball_{name}": frames[f"ball_{name}"][rows] for name in MOTIONS}
    table |= {f"car_{name}": frames[f"car_{name}"][np.ix_(rows, cars)] for name in (*MOTIONS, "boost")}
    return table | {"car_forward": forward.numpy(), "car_up": up.numpy()}
