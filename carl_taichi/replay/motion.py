"""A body's motion in a game's replay, in our units and for every frame of its life."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from carl_taichi.replay.actors import Actor

RIGID_BODY = "TAGame.RBActor_TA:ReplicatedRBState"
SPIN_UNITS_PER_RAD_S = 100
LONGEST_INTERPOLATION_SECONDS = 0.35  # a moving body is sent 10 to 30 times a second, and a sleeping one never
TELEPORT_DISTANCE = 1000.0  # uu between samples

# The protocol's versions that brought today's forms. Before them, places were sent in hundreds of uu, speeds in tens,
# and a rotation as pitch, yaw and roll in half turns.
FINE_VECTORS_SINCE, QUATERNIONS_SINCE = 5, 7


@dataclass(frozen=True)
class Motion:
    frames: NDArray[np.intp]  # from its first sample to the end of its life
    values: dict[str, NDArray[Any]]  # position, velocity, angular_velocity and rotation, with a row for each of them
    is_sent: NDArray[np.bool_]  # in that very frame, and not as a keyframe's repeat of an earlier one


def motion_of(body: Actor, times: NDArray[np.float64], net_version: int) -> Motion:
    samples = dict(body.updates(RIGID_BODY))
    sent = np.array(list(samples))

    def column(name: str, axes: str = "xyz") -> NDArray[Any]:  # a sleeping body has no velocity
        return np.array([[each[name][axis] if each[name] else 0.0 for axis in axes] for each in samples.values()])

    place_unit, speed_unit = (1, 1) if net_version >= FINE_VECTORS_SINCE else (100, 10)
    position = column("location") * place_unit
    rotation = column("rotation", "xyzw") if net_version >= QUATERNIONS_SINCE else _from_angles(column("rotation"))

    frames = np.arange(sent[0], body.end)
    before = np.searchsorted(sent, frames, side="right") - 1
    after = np.minimum(before + 1, len(sent) - 1)
    gap = times[sent[after]] - times[sent[before]]
    is_smooth = (gap > 0) & (gap <= LONGEST_INTERPOLATION_SECONDS)
    is_smooth &= np.linalg.norm(position[after] - position[before], axis=1) < TELEPORT_DISTANCE
    share = np.divide(times[frames] - times[sent[before]], gap, out=np.zeros(len(gap)), where=is_smooth)[:, None]
    nearer = np.where(share[:, 0] > 0.5, after, before)  # the mean of the velocities round a hit would be neither's
    same_side = np.copysign(1, (rotation[before] * rotation[after]).sum(axis=1, keepdims=True))
    turned = (1 - share) * rotation[before] + share * same_side * rotation[after]
    values = {
        "position": (1 - share) * position[before] + share * position[after],
        "velocity": column("linear_velocity")[nearer] * speed_unit,
        "angular_velocity": column("angular_velocity")[nearer] * speed_unit / SPIN_UNITS_PER_RAD_S,
        "rotation": turned / np.maximum(np.linalg.norm(turned, axis=1, keepdims=True), 1e-9),
    }
    return Motion(frames, values, np.isin(frames, sent[1:][np.diff(position, axis=0).any(axis=1)]))


def _from_angles(half_turns: NDArray[Any]) -> NDArray[Any]:
    """Quaternions for a turn about z by the yaw, then about y by the pitch, then about x against the roll."""
    pitch, yaw, roll = np.pi * half_turns.T
    return Rotation.from_euler("ZYX", np.column_stack([yaw, pitch, -roll])).as_quat()
