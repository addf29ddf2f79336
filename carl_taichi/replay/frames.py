"""What a frame of a recording holds. These names are the file format: docs/viewer.md lists them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.constants import NUM_BOOST_PADS
from carl_taichi.constants.dropshot import TILES

Frames = dict[str, NDArray[Any]]  # of one match, each array with one row a frame
Layout = dict[str, tuple[type[np.generic], tuple[int, ...]]]

EVENTS = tuple("touch bump bumped demolition demolished pickup jump double_jump dodge flip_reset".split())


def state_layout(n_cars: int) -> Layout:
    """The part of a frame that is a `State`, under its names: each one's type and shape."""
    vectors, flags = ("position", "velocity", "angular_velocity"), "on_ground demoed is_boosting is_supersonic"
    return {
        **{f"ball_{name}": (np.float32, (3,)) for name in vectors},
        **{f"car_{name}": (np.float32, (n_cars, 3)) for name in vectors},
        "car_rotation": (np.float32, (n_cars, 4)),
        "car_boost": (np.float32, (n_cars,)),
        "car_controls": (np.float32, (n_cars, 8)),
        **{f"car_{name}": (np.bool_, (n_cars,)) for name in flags.split()},
        "boost_pad_active": (np.bool_, (NUM_BOOST_PADS,)),
        **dict.fromkeys(("blue_score", "orange_score", "episode_ticks"), (np.int32, ())),
    }


# What a game mode adds, under the state's names. A file may lack them.
MODE_LAYOUTS: dict[str, Layout] = {
    "snowday": {"ball_rotation": (np.float32, (4,))},
    "dropshot": {
        "tile_damage": (np.int8, (len(TILES),)),
        "dropshot_charge_level": (np.int8, ()),
        "dropshot_target_side": (np.int8, ()),
    },
}


def frame_layout(n_cars: int, n_terms: int = 0, game_mode: str = "soccar") -> Layout:
    """`n_terms` counts the names in the settings' `reward_terms`."""
    return {
        "time": (np.float64, ()),  # s of play since the recording began
        "cut": (np.bool_, ()),  # the frame does not follow from the one before, as after a reset
        **state_layout(n_cars),
        **MODE_LAYOUTS.get(game_mode, {}),
        "car_present": (np.bool_, (n_cars,)),  # an absent car also counts as demolished
        "ball_radius": (np.float32, ()),  # a mutator, and the only one that shows
        "overtime": (np.bool_, ()),
        # The rest is about the step that led to the frame.
        "goal": (np.int8, ()),  # 1 if blue scored, -1 if orange did
        "reward": (np.float32, (n_cars,)),
        **({"reward_terms": (np.float32, (n_cars, n_terms))} if n_terms else {}),  # each before its weight
        **{f"event_{name}": (np.bool_, (n_cars,)) for name in EVENTS},
    }


def explanation_layout(n_cars: int, n_terms: int) -> Layout:
    """What a file may add about the step that led to a frame. It is 0 for a car of which that is not known."""
    return {
        "reward_weights": (np.float32, (n_cars, n_terms)),
        "value": (np.float32, (n_cars,)),
        "control_probabilities": (np.float32, (n_cars, 8, 3)),
        "followed_car": (np.int8, ()),
    }


def frame_bytes(layout: Layout) -> int:
    return sum(np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in layout.values())


def blank_frames(count: int, n_cars: int, n_terms: int = 0, game_mode: str = "soccar") -> Frames:
    layout = frame_layout(n_cars, n_terms, game_mode)
    return {name: np.full((count, *shape), name == "car_present", dtype) for name, (dtype, shape) in layout.items()}


def joined(pieces: Sequence[Frames]) -> Frames:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def rows(frames: Frames, index: Any) -> Frames:
    return {name: array[index] for name, array in frames.items()}


class Scoreboard:
    """A goal ends an episode, and the next begins at 0-0. This carries the score over, for each of some matches."""

    def __init__(self, count: int) -> None:
        self._carried, self._shown = np.zeros((2, count, 2), np.int32)

    def running(self, frames: Frames) -> Frames:
        """The scores for the next frames, which are (frames, matches). An episode that has its own starts from it."""
        scores = np.stack([frames["blue_score"], frames["orange_score"]], axis=-1)
        for score, cut in zip(scores, frames["cut"], strict=True):
            self._carried[cut] = (self._shown * ~score.any(axis=1, keepdims=True))[cut]
            score += self._carried
            self._shown = score
        return {"blue_score": scores[..., 0], "orange_score": scores[..., 1]}
