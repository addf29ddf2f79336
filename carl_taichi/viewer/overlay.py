"""The debug overlay: hitboxes, wheel rays and contact points, as lines."""

import itertools

import numpy as np

from carl_taichi.constants import snowday
from carl_taichi.meshes.arena import Arena
from carl_taichi.viewer.contacts import Probe
from carl_taichi.viewer.palette import CONTACT, GREY, HITBOX, WHEEL_RAY
from carl_taichi.viewer.shapes import UP, Array, circle, painted, rotation_matrices, segments
from carl_taichi.viewer.track import Instant, Track

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_BOX_EDGES = np.array([pair for pair in itertools.combinations(_CORNERS, 2) if (pair[0] != pair[1]).sum() == 1])
_BALL_RINGS = np.concatenate([segments(np.roll(circle(1, 24), turn, axis=1)) for turn in range(3)])
_CROSS = 7.0 * np.stack([-np.eye(3), np.eye(3)], axis=1)


def _crosses(points: Array) -> Array:
    return (points[:, None, None] + _CROSS).reshape(-1, 2, 3)


class Overlay:
    def __init__(self, track: Track, arena: Arena) -> None:
        self._bodies, self._probe = track.bodies, Probe(track, arena)
        self._is_puck = track.game_mode == "snowday"

    def lines(self, now: Instant) -> Array:
        outline = now["ball_radius"] * _BALL_RINGS
        if self._is_puck:
            rim = segments(circle(float(now["ball_radius"]), snowday.SIDES))
            outline = np.concatenate([rim + end * snowday.HALF_HEIGHT * UP for end in (-1, 1)])
        hitboxes = [now["ball_position"] + outline @ rotation_matrices(now["ball_rotation"])]
        for car in np.flatnonzero(~now["car_demoed"]):
            edges = _BOX_EDGES * self._bodies[car].half_size + self._bodies[car].box_centre
            hitboxes.append(now["car_position"][car] + edges @ now["car_axes"][car])
        missing, hitting, contacts = self._probe.find(now)
        return np.concatenate(
            [
                painted(np.concatenate(hitboxes), HITBOX),
                painted(missing, GREY),
                painted(np.concatenate([hitting, _crosses(hitting[:, 1])]), WHEEL_RAY),
                painted(np.concatenate([contacts, _crosses(contacts[:, 0])]), CONTACT),
            ]
        )
