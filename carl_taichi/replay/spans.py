"""The spans of a game's replay that a simulator can play again: those whose every input the replay holds.

A span runs between two states that the game sent exactly. A replay has the throttle, the steering and the buttons, but
only to the frame, and it has no pitch, yaw or roll. So a car's inputs must be steady, and in the air it must not turn.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from carl_taichi.constants import GRAVITY_Z, PHYS_TICKS_PER_SECOND
from carl_taichi.constants.actions import CONTROLS
from carl_taichi.replay.frames import Frames
from carl_taichi.replay.recording import Recording
from carl_taichi.replay.walls import clearance

BALL_SECONDS, DRIVE_SECONDS, FLIGHT_SECONDS, JUMP_SECONDS = 1.0, 0.25, 0.15, 0.08
SETTLING_SECONDS, POWERSLIDE_FADE_SECONDS = 0.2, 0.5  # for which inputs must have been steady before a span
ALONE_FROM = 400.0  # uu between two bodies, which cannot then touch before the next frame
CLEAR_OF_WALLS = 400.0  # uu
BOUNCE_FROM = 100.0  # uu/s away from what gravity and drag would give
ROLLS_BELOW, DRIVES_BELOW, FLIES_ABOVE = 110.0, 20.0, 150.0  # uu
MID_JUMP = (35.0, 70.0)  # uu: the wheels have left the floor, and the jump's force still lasts
STILL_SPIN = 0.5  # rad/s of the nose; a roll leaves the thrust as it is
OLD_RESTING_CLIMB = 4.0  # uu/s. Until 2020, a velocity on the ground had the springs' next impulse of 8 in it
JUMP, BOOST, HANDBRAKE = (CONTROLS.index(name) for name in ("jump", "boost", "handbrake"))
MOTION = ("position", "velocity", "angular_velocity")

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Span:
    kind: str
    body: str | None  # the car's, or None for the ball
    start: dict[str, Any]  # for `set_state`, of one match with one car or none
    controls: NDArray[np.float32]
    ticks: int  # by the frames' times, which are a few ticks out
    end_position: NDArray[np.float32]
    end_velocity: NDArray[np.float32]


def spans_of(recording: Recording, *, with_cars: bool) -> Iterator[Span]:
    """Of a replay that was read with `mark_sent`."""
    frames, game_mode = recording.matches[0], recording.settings["game_mode"]
    places = np.concatenate([frames["car_position"], frames["ball_position"][:, None]], axis=1)
    apart = np.linalg.norm(places[:, :, None] - places[:, None], axis=-1) + ALONE_FROM * np.eye(places.shape[1])
    is_alone = (apart >= ALONE_FROM).all(axis=2) & ~frames["cut"][:, None] & (frames["goal"] == 0)[:, None]
    yield from _ball_spans(frames, is_alone[:, -1], game_mode)
    for car, body in enumerate(recording.settings["car_bodies"] if with_cars else ()):
        own = {name[4:]: each[:, car] for name, each in frames.items() if name.startswith("car_")}
        yield from _car_spans(own | {"time": frames["time"]}, is_alone[:, car] & ~own["demoed"], body)


def is_in_real_time(recording: Recording) -> bool:
    """A mutator can slow the game down, and only the ball's progress against the frames' times shows it."""
    frames = recording.matches[0]
    position, velocity, time = (
        frames[name][frames["ball_is_sent"]][::6] for name in ("ball_position", "ball_velocity", "time")
    )
    expected = np.linalg.norm(velocity[:-1], axis=1) * np.diff(time)
    paces = np.linalg.norm(np.diff(position, axis=0), axis=1)[expected > 100] / expected[expected > 100]
    return len(paces) < 30 or abs(np.median(paces) - 1) < 0.15


def _pairs(time: NDArray[Any], can_begin: Mask, can_end: Mask, holds: Mask, seconds: float) -> Iterator[slice]:
    """Runs of frames, one after another, of `seconds` or a little more, through all of which `holds` is true."""
    ends, breaks, free_from = np.flatnonzero(can_end), np.cumsum(~holds), 0
    for first in np.flatnonzero(can_begin & holds):
        if first >= free_from and (place := np.searchsorted(time[ends], time[first] + seconds)) < len(ends):
            last = ends[place]
            if breaks[last] == breaks[first] and time[last] - time[first] < seconds + 0.12:
                free_from = last
                yield slice(first, last + 1)


def _ticks(time: NDArray[Any]) -> int:
    return round(float(time[-1] - time[0]) * PHYS_TICKS_PER_SECOND)


def _ball_spans(frames: Frames, is_alone: Mask, game_mode: str) -> Iterator[Span]:
    position, velocity, sent = frames["ball_position"], frames["ball_velocity"], frames["ball_is_sent"]
    names = [name for name in (*(f"ball_{each}" for each in (*MOTION, "rotation")), "tile_damage") if name in frames]
    for run in _pairs(frames["time"], sent, sent, is_alone & velocity.any(axis=1), BALL_SECONDS):
        fall = np.outer(np.diff(frames["time"][run][sent[run]]), (0, 0, GRAVITY_Z))
        jolts = np.linalg.norm(np.diff(velocity[run][sent[run]], axis=0) - fall, axis=1)
        kind = "ball_bounces" if jolts.max() > BOUNCE_FROM else "ball_flight"
        if position[run, 2].max() < ROLLS_BELOW:
            kind = "ball_rolls"
        start, last = {name: frames[name][run.start] for name in names}, run.stop - 1
        kind = kind if game_mode == "soccar" else kind.replace("ball", game_mode)
        yield Span(
            kind, None, start, np.zeros((0, 8), np.float32), _ticks(frames["time"][run]), position[last], velocity[last]
        )


def _car_spans(car: Frames, is_alone: Mask, body: str) -> Iterator[Span]:
    time, controls, sent, height = car["time"], car["controls"], car["is_sent"], car["position"][:, 2]

    def steady(values: NDArray[Any], seconds: float) -> Mask:
        """Since that long ago, and for two frames to come, since an input may be sent late."""
        changes = np.cumsum(np.diff(values, axis=0, prepend=values[:1]).any(axis=1))
        return (
            changes[np.searchsorted(time, time - seconds)]
            == changes[np.minimum(np.arange(len(time)) + 2, len(time) - 1)]
        )

    # Off the floor, a clearance is to the walls alone.
    in_the_open = is_alone & (clearance(car["position"] * (1, 1, 0) + (0, 0, 1000), "soccar") > CLEAR_OF_WALLS)
    boosts, jumps = controls[:, BOOST] > 0, controls[:, JUMP] > 0
    is_fuelled = ~boosts | (car["boost"] > 5)
    is_level = np.abs(car["rotation"][:, :2]).max(axis=1) < 0.01
    has_gripped = steady(controls[:, [JUMP, HANDBRAKE]], POWERSLIDE_FADE_SECONDS) | (controls[:, HANDBRAKE] > 0)
    is_steady = steady(controls, SETTLING_SECONDS) & has_gripped & ~jumps & is_fuelled
    drives = in_the_open & is_steady & (height < DRIVES_BELOW) & car["velocity"].any(axis=1)
    nose = Rotation.from_quat(np.where(sent[:, None], car["rotation"], 1)).apply((1, 0, 0))
    is_still = ~sent | (np.linalg.norm(np.cross(car["angular_velocity"], nose), axis=1) < STILL_SPIN)
    flies = in_the_open & steady(controls[:, [0, JUMP, BOOST]], SETTLING_SECONDS / 2) & ~jumps & is_fuelled & is_still
    flies &= (height > FLIES_ABOVE) & (height < 1800)
    on_floor, mid_jump = (height < DRIVES_BELOW) & ~jumps & is_level, (MID_JUMP[0] < height) & (height < MID_JUMP[1])
    rests = (
        sent & on_floor & (np.abs(car["velocity"][:, 2]) < 1) & (np.abs(car["angular_velocity"][:, :2]) < 0.05).all(1)
    )
    rises = sent & mid_jump & jumps & is_level & (car["velocity"][:, 2] > 0)
    runs = {
        "driving": _pairs(time, sent & is_level, sent, drives, DRIVE_SECONDS),
        "flight": _pairs(time, sent, sent, flies, FLIGHT_SECONDS),
        "jumps": _pairs(time, rests, rises, in_the_open & (np.diff(height, prepend=0) > -1), JUMP_SECONDS),
    }
    if drives.any() and np.median(car["velocity"][drives, 2]) > OLD_RESTING_CLIMB:
        runs = {"flight": runs["flight"]}
    for kind, found in runs.items():
        for run in found:
            first, last = run.start, run.stop - 1
            held, name = controls[first].copy(), f"boosted_{kind}" if boosts[first] and kind != "jumps" else kind
            held[JUMP] = kind == "jumps"
            if kind == "driving" and held[HANDBRAKE]:
                name = "powersliding"
            start = {f"car_{each}": car[each][first][None] for each in (*MOTION, "rotation")}
            start |= {"car_boost": [100.0], "car_handbrake": [held[HANDBRAKE]]}
            yield Span(name, body, start, held[None], _ticks(time[run]), car["position"][last], car["velocity"][last])
