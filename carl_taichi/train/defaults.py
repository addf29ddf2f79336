"""Each task's settings. One that a task's defaults leave out has no meaning for it, and is refused."""

from dataclasses import replace

from carl_taichi.train.config import TrainConfig

_ANY = TrainConfig(
    width=128,
    depth=2,
    rollout=32,
    gamma=0.99,
    gae_lambda=0.95,
    entropy=0.0,
    mixed_precision=False,
    seed=0,
    save_seconds=60,
    keep_checkpoints=0,
    features="raw",
)
_PPO = replace(
    _ANY,
    algorithm="ppo",
    clip=0.2,
    compile=False,
    optimizer="adam",
    sample_share=1.0,
    shared_trunk=False,
    log_barrier=0.0,
)

SOCCAR = replace(
    _PPO,
    task="soccar",
    team_size=1,
    matches=1024,
    rollout=16,
    epochs=1,  # new samples cost about as much as a second pass over old ones, and teach more
    minibatches=8,
    sample_share=0.3,
    shared_trunk=True,
    optimizer="soap",
    learning_rate={0: 1e-3, 2e5: 3e-3, 8e6: 3e-3, 32e6: 4e-4, 150e6: 1.5e-4},
    gamma={1.5e6: 0.985, 3e6: 0.99, 12e6: 0.993},
    gae_lambda={2e6: 0.9, 10e6: 0.94},
    entropy=0.002,
    log_barrier={10e6: 3e-4, 30e6: 2e-5},
    # A new policy is led to the ball first. Until it gets there, goals and the ball's flight are only noise to it.
    rewards={
        "goal": {1.5e6: 5.0, 3e6: 10.0},
        "ball_toward_goal": {1.5e6: 0.1, 3e6: 0.3},
        "touch_strength": 0.5,
        "speed_toward_ball": {1.5e6: 0.03, 3e6: 0.012},
        "facing_ball": {1.5e6: 0.002, 3e6: 0.0},
        "ball_goal_alignment": {1.5e6: 0.0, 3e6: 0.005},
        "boost_gained": {1.5e6: 0.0, 3e6: 0.3},
        "dodge_toward_ball": {10e6: 0.2, 30e6: 0.1, 100e6: 0.02},
    },
    team_spirit=0.3,
    zero_sum=True,
    random_starts=0.5,
    past_opponents=0.1,
    league_steps=5_000_000,
    opponents={},
    benchmarks=(),
    mixed_precision=True,
    features=None,  # it follows from the observation and the teams
    env={
        "action_delay": 1,  # RLGym's, which rlgym-rlbot reproduces in the game
        "max_ticks": 7200,
        "no_touch_timeout_seconds": 15,
    },
)
ADAMS_LEARNING_RATE = {8e6: 1e-3, 32e6: 2e-4, 150e6: 1e-4}  # in place of SOAP's
LOCOMOTION = replace(_PPO, matches=256, epochs=4, minibatches=8, learning_rate=5e-4)
# Each learning rate falls to a tenth over the steps that its algorithm usually gets.
SKILL_BY_PPO = replace(_PPO, width=64, matches=256, epochs=4, minibatches=8, learning_rate={0: 2e-3, 5e6: 2e-4})
SKILL_BY_SHAC = replace(
    _ANY, algorithm="shac", width=64, matches=32, epochs=2, minibatches=4, learning_rate={0: 4e-3, 1e6: 4e-4}
)
