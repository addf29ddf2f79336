"""The recipe of the package's 1v1 `bot`: self-play from nothing, for a night.

Each setting that changes is a schedule over the run's steps, so the same command resumes the run at any point.
"""

from typing import Any

import carl_taichi
from carl_taichi.gymnasium import (
    AerialStart,
    KickoffStart,
    MirroredStart,
    MixedStart,
    RandomStart,
    SaveStart,
    WallStart,
    rewards,
)
from carl_taichi.train import TrainConfig

# The stages, by the step at which each ends
TO_THE_BALL = 6e6  # until a policy gets there, goals and the ball's flight are only noise to it
MECHANICS = 40e6  # dodges and aerials, which it gives up for good unless they pay from the first
GAME = 150e6  # their pay falls, and whole rallies take the drills' place
GROUNDING = 230e6, 250e6  # in between, aerials come to be paid in the drills alone
KICKOFFS = 780e6, 790e6, 870e6, 880e6  # its kickoffs have grown slow, and aerials rare, so both are paid more
TACTICS = 1e9  # it looks further ahead, and the shaping fades
GOALS = 2e9  # only goals, kickoffs and the drills are still paid, and the learning rate falls

DRILL_SECONDS = 3.5


@carl_taichi.kernel_end(memory=1)
def drill_is_over(step: Any) -> bool:
    """An episode that begins with the ball in the air is cut short, or its first seconds would be lost in the rest."""
    if step.previous.episode_ticks == 0:
        step.memory[0] = step.previous.ball.position.z > 100
    return step.memory[0] > 0 and step.episode_time > DRILL_SECONDS


@carl_taichi.kernel_reward
def drilled_aerial(step: Any) -> float:
    """Paid throughout, aerials send the bot up for balls that lose it goals. Never paid, they are soon forgotten."""
    pay = rewards.aerial_touch(step) + 0.12 * rewards.aerial_approach(step)
    return pay if step.episode_time <= DRILL_SECONDS else 0.0


starts = MixedStart(
    {
        KickoffStart(): {MECHANICS: 0.1, GAME: 0.25},
        RandomStart(ball_in_air=0.3): {MECHANICS: 0.25, GAME: 0.25},
        AerialStart(): {MECHANICS: 0.5, GAME: 0.25},
        SaveStart(): 0.1,
        WallStart(): 0.05,
    }
)

config = TrainConfig(
    layers=(256, 192, 128),
    matches=2048,
    rollout=32,
    minibatches=10,
    sample_share=0.3,
    optimizer="soap",
    learning_rate={0: 1e-3, 5e5: 3e-3, MECHANICS: 2e-3, GAME: 1e-3, TACTICS: 4e-4, GOALS: 5e-5},
    gamma={TO_THE_BALL / 2: 0.985, TO_THE_BALL: 0.99, MECHANICS: 0.993, GAME: 0.995, TACTICS: 0.997},
    gae_lambda={TO_THE_BALL: 0.9, MECHANICS: 0.93, GAME: 0.95},
    entropy=0.0,
    log_barrier={MECHANICS: 1e-3, GAME: 3e-4, TACTICS: 1e-4, GOALS: 3e-5},
    zero_sum=True,
    rewards={
        "goal": {TO_THE_BALL / 2: 5.0, TO_THE_BALL: 10.0},
        "ball_toward_goal": {TO_THE_BALL / 2: 0.1, TO_THE_BALL: 0.3, GAME: 0.2, TACTICS: 0.1, GOALS: 0.0},
        "touch_strength": {GAME: 0.5, GOALS: 0.0},
        "speed_toward_ball": {TO_THE_BALL / 2: 0.03, TO_THE_BALL: 0.015, GAME: 0.01, TACTICS: 0.0},
        "facing_ball": {TO_THE_BALL / 2: 0.002, TO_THE_BALL: 0.0},
        "ball_goal_alignment": {TO_THE_BALL / 2: 0.0, TO_THE_BALL: 0.005, GAME: 0.005, TACTICS: 0.0},
        "boost_gained": {TO_THE_BALL / 2: 0.0, TO_THE_BALL: 0.3, MECHANICS: 0.5, TACTICS: 0.3, GOALS: 0.0},
        "dodge_toward_ball": {MECHANICS: 0.15, GAME: 0.03, TACTICS: 0.0},
        "aerial_approach": {MECHANICS: 0.4, 2 * MECHANICS: 0.27, GROUNDING[0]: 0.27, GROUNDING[1]: 0.0},
        "aerial_touch": {MECHANICS: 3.0, 2 * MECHANICS: 2.27, GROUNDING[0]: 2.27, GROUNDING[1]: 0.0},
        drilled_aerial: {GROUNDING[0]: 0.0, GROUNDING[1]: 3.0, KICKOFFS[0]: 3.0, KICKOFFS[1]: 6.0},
        "kickoff_speed": dict(zip(KICKOFFS, (0.0, 0.3, 0.3, 0.8), strict=True)),
    },
    past_opponents=0.1,
    league_steps=40_000_000,
    save_seconds=120,
    env={"reset_state_provider": MirroredStart(starts), "truncation_funcs": [drill_is_over]},
    mirror=True,
)
