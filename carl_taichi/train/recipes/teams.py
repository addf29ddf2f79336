"""The recipe of the package's `bot` for teams. Give it a run of the recipe `strong`, with `--start-from`.

It takes that run's weights, and learns 2v2 and 3v3 at once.
"""

from typing import Any

import carl_taichi
from carl_taichi.gymnasium import AerialStart, KickoffStart, MirroredStart, MixedStart, RandomStart, rewards
from carl_taichi.train import TrainConfig
from carl_taichi.train.recipes.strong import drill_is_over, drilled_aerial

SHARING = 30e6  # steps, over which a car comes to care for its team's reward as much as for its own
END = 100e6


@carl_taichi.kernel_reward
def taken_kickoff(step: Any) -> float:
    """Only a team's nearest car is paid to hurry, which leaves the others free to cover."""
    distance, pay = (step.ball.position - step.car.position).norm(), rewards.kickoff_speed(step)
    for nth in range(step.n_teammates):
        if (step.ball.position - step.teammates[nth].position).norm() < distance:
            pay = 0.0
    return pay


config = TrainConfig(
    team_sizes=(2, 3),
    matches=768,
    rollout=32,
    minibatches=10,
    learning_rate={0: 3e-4, 1e6: 1e-3, SHARING: 6e-4, END: 1e-4},
    gamma=0.995,
    gae_lambda=0.95,
    log_barrier={0: 2e-4, END: 5e-5},
    team_spirit={0: 0.3, SHARING: 0.8},
    zero_sum=True,
    rewards={
        "goal": 10.0,
        "ball_toward_goal": {0: 0.2, END: 0.05},
        "touch_strength": 0.5,
        "boost_gained": 0.3,
        drilled_aerial: 3.0,
        taken_kickoff: 1.0,
    },
    mixed_precision=True,
    league_steps=20_000_000,
    save_seconds=120,
    env={
        "reset_state_provider": MirroredStart(MixedStart({KickoffStart(): 3, RandomStart(): 3, AerialStart(): 2})),
        "truncation_funcs": [drill_is_over],
    },
    mirror=True,
)
