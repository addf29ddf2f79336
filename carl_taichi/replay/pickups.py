"""The boost pads' part of the frames of a game's replay, which names each pad but does not say where it is."""

from collections import defaultdict
from typing import Any

import numpy as np

from carl_taichi.constants import PAD_COOLDOWN_SECONDS
from carl_taichi.meshes.layout import Layout
from carl_taichi.replay.actors import Actor, Actors
from carl_taichi.replay.frames import Frames

PICKUP = ("TAGame.VehiclePickup_TA:NewReplicatedPickupData", "TAGame.VehiclePickup_TA:ReplicatedPickupData")
PICKED_UP_WITHIN = 400.0  # uu: a pad's reach and a car's length, with room to spare
LAG_SECONDS = 0.2  # a pickup and the car's place are not sent together
LATEST_RETURN_SECONDS = 1.0  # past the cooldown, if the replay has not told of the return by then


def fill_pads(frames: Frames, actors: Actors, columns: dict[Actor, int], layout: Layout) -> list[str]:
    """Gives the caveats. A pad is the one of ours that lies where cars were when they took it."""
    frames["boost_pad_active"][:, : len(layout.pads)] = True
    histories: dict[str, list[tuple[int, Any]]] = defaultdict(list)
    for pad in actors.of_kind("VehiclePickup_Boost"):
        histories[pad.archetype] += pad.changes(*PICKUP)
    is_any_astray = False
    for history in histories.values():
        # Old replays say `picked_up` of a pad that has returned too. What tells them apart is the car.
        ends = [frame for frame, _ in history[1:]] + [len(actors.times)]
        takings = [
            (frame, end, columns.get(actors.named_by(value["instigator"], frame)))  # type: ignore[arg-type]
            for (frame, value), end in zip(history, ends, strict=False)
            if value["instigator"] is not None and value["picked_up"]
        ]
        paths = [_path_near(frames, frame, column) for frame, _, column in takings if frame and column is not None]
        if not paths:
            continue
        closest = [np.linalg.norm(np.reshape(layout.pads, (-1, 1, 3)) - path, axis=-1).min(axis=1) for path in paths]
        distances = np.median(closest, axis=0)
        if distances.min(initial=np.inf) > PICKED_UP_WITHIN:
            is_any_astray = True
            continue
        index = int(distances.argmin())
        longest = PAD_COOLDOWN_SECONDS[index >= len(layout.big_pads)] + LATEST_RETURN_SECONDS
        for frame, end, column in takings:
            if column is not None and frame > 0 and frames["boost_pad_active"][frame - 1 : frame + 1, index].any():
                frames["event_pickup"][frame, column] = True
            end = min(end, int(np.searchsorted(actors.times, actors.times[frame] + longest)))
            frames["boost_pad_active"][frame:end, index] = False
    return ["some of its boost pads are not where this arena has one, and are left out"] * is_any_astray


def _path_near(frames: Frames, frame: int, column: int) -> Any:
    time = frames["time"]
    first, last = np.searchsorted(time, time[frame] + np.array([-LAG_SECONDS, LAG_SECONDS]))
    return frames["car_position"][first:last, column]
