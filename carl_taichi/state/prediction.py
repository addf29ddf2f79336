"""Ball prediction: the real physics, run ahead with the cars taken out, and then undone."""

from dataclasses import dataclass

import torch

from carl_taichi.fields.bodies import Ball
from carl_taichi.fields.store import InFields, Store
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Ints, Reals
from carl_taichi.state.bridge import Bridge
from carl_taichi.state.names import NAMES

NEVER = 2**30  # ticks


@dataclass(frozen=True)
class BallPrediction:
    """Each is (steps, n_sim, 3)."""

    ball_position: torch.Tensor
    ball_velocity: torch.Tensor
    ball_angular_velocity: torch.Tensor


@kernel
def _read_ball(store: Store, ints: Ints, reals: Reals, step: int, path: Reals) -> None:
    for match in range(path.shape[2]):
        ball = Ball(InFields(store, ints, reals, match))
        motion = (ball.position, ball.velocity, ball.spin)
        for quantity, axis in ti.static(ti.ndrange(3, 3)):
            path[quantity, step, match, axis] = motion[quantity][axis]


def predict_ball(bridge: Bridge, steps: int, ticks: int) -> BallPrediction:
    path = torch.empty((3, steps, bridge.batch.n_sim, 3), dtype=bridge.dtype, device=bridge.device)
    now = bridge.read(bridge.all_matches)
    alone = now.clone()
    NAMES["car_demoed"].stored(alone).fill_(1)
    NAMES["car_respawn_timer"].stored(alone).fill_(NEVER)
    try:
        bridge.write(bridge.all_matches, alone)
        for step in range(steps):
            bridge.keep_going(ticks)
            bridge.launch(_read_ball, step, path)
    finally:
        bridge.write(bridge.all_matches, now)
    return BallPrediction(*path)
