"""Trains a bot with a reward, a network and schedules of its own.

python examples/train_custom.py [STEPS]             # run it again to go on
carl-taichi train --config examples/train_custom.py --out runs/custom --resume
carl-taichi eval runs/custom --against bot --config examples/train_custom.py
"""

import sys
from typing import Any

from torch import nn

import carl_taichi
from carl_taichi.train import TrainConfig, train


@carl_taichi.kernel_reward
def high_touch(step: Any) -> float:
    """A hard touch, high up. It is compiled into the step, and runs for each car."""
    gain = (step.ball.velocity - step.previous.ball.velocity).norm()
    return step.events.touch * step.car.position.z / 2044 * min(gain / 2300, 1.0)


def network(inputs: int) -> nn.Module:
    """The hidden layers. The trainer calls this for the actor and for the critic, and adds their heads."""
    return nn.Sequential(nn.Linear(inputs, 256), nn.LayerNorm(256), nn.SiLU(), nn.Linear(256, 128), nn.SiLU())


config = TrainConfig(
    rewards={"goal": 5, "touch_strength": 0.5, "speed_toward_ball": {0: 0.02, 50e6: 0.002}, high_touch: 5},
    env={"actions": "rlgym"},
    network=network,
    learning_rate=lambda steps: max(1e-4, 1e-3 * 0.5 ** (steps / 50e6)),
    past_opponents=0.2,
)

if __name__ == "__main__":
    result = train(config, "runs/custom", steps=float(sys.argv[1]) if sys.argv[1:] else 20e6, resume=True)
    print(f"high_touch pays {result['reward/high_touch']:.2g} a step; saved {result['checkpoint']}")
