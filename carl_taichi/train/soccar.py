"""The soccar task: its rewards and start states, and what the networks see."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from torch.nn.functional import normalize

from carl_taichi.config.constants import ACTION_NVECS, BALL_MAX_SPEED, CAR_MAX_SPEED, NUM_BIG_PADS
from carl_taichi.config.training import Settings
from carl_taichi.env.layout import ARENA_EXTENT, CAR_DIVISORS, LAYOUT_BY_SIZE, observation_layout
from carl_taichi.gymnasium.recording import RecordMatches
from carl_taichi.gymnasium.stock_rewards import WeightedReward
from carl_taichi.gymnasium.stock_starts import KickoffStart, MixedStart, RandomStart
from carl_taichi.gymnasium.vector import SoccarVectorEnv
from carl_taichi.play.agents import TIMING
from carl_taichi.train.policy import Policy
from carl_taichi.train.series import evaluate
from carl_taichi.train.tasks import Task, Trial

# The dense terms lead a new policy to the ball, and then the ball to the goal. `touch` is only there to be logged.
REWARDS: dict[Any, float] = {
    "goal": 5.0,
    "ball_toward_goal": 0.1,
    "touch_strength": 0.5,
    "speed_toward_ball": 0.02,
    "facing_ball": 0.002,
    "touch": 0.0,
}
TEAM_SPIRIT = 0.3
RANDOM_START_SHARE = 0.75
EPISODE_TICKS = 7200
NO_TOUCH_SECONDS = 15
RECORDED_STEPS = 450
NEAR = 500.0  # uu: the scale on which the ball's exact place matters
GPU_DEFAULTS = {"matches": 16384, "width": 512, "depth": 3, "minibatches": 32, "learning_rate": 3e-4, "gamma": 0.995}


class Soccar:
    def defaults(self, device: str) -> dict[str, Any]:
        return GPU_DEFAULTS if device == "cuda" else {}

    def shape(self, settings: Settings) -> tuple[int, spaces.Space[Any]]:
        return observation_layout(2 * settings.team_size, False).size, spaces.MultiDiscrete(list(ACTION_NVECS))

    def make_env(
        self, settings: Settings, kind: type[SoccarVectorEnv] = SoccarVectorEnv, **options: Any
    ) -> SoccarVectorEnv:
        starts = {KickoffStart(): 1 - RANDOM_START_SHARE, RandomStart(ball_in_air=0.3): RANDOM_START_SHARE}
        return kind(
            n_sim=settings.matches,
            n_blue=settings.team_size,
            n_orange=settings.team_size,
            discrete_actions=True,
            reward_funcs=[WeightedReward(REWARDS, team_spirit=TEAM_SPIRIT if settings.team_size > 1 else 0.0)],
            reset_state_provider=MixedStart(starts) if options.get("arena", "soccar") in ("soccar", "rlgym") else None,
            max_ticks=EPISODE_TICKS,
            no_touch_timeout_seconds=NO_TOUCH_SECONDS,
            **TIMING,
            **options,
        )

    def features(self, observation: torch.Tensor) -> torch.Tensor:
        """CARL's observation without the small pads, and what matters most again in the car's own axes.

        A network takes far longer to learn that rotation than anything else that it needs to reach the ball.
        """
        blocks, columns = LAYOUT_BY_SIZE[observation.shape[1]].blocks, observation.as_subclass(torch.Tensor).T
        ball, cars = columns[blocks["ball"]], columns[blocks["cars"]].contiguous()  # rows last, for speed
        cars = cars.unflatten(0, (-1, len(CAR_DIVISORS)))
        extent = torch.tensor(ARENA_EXTENT).to(columns.device, non_blocking=True)[:, None]
        ego, others = cars[0], cars[1:]
        forward, up = ego[9:12], ego[12:15]
        axes = torch.stack([forward, torch.linalg.cross(up, forward, dim=0), up])

        to_ball = (ball[0:3] - ego[0:3]) * extent
        distance = to_ball.square().sum(0, keepdim=True).sqrt()
        shot, danger = (columns[blocks[f"{whose}_goal_relative"]] * extent for whose in ("opponent", "own"))
        vectors = [
            to_ball / (distance + 1),
            to_ball / (distance + NEAR),
            ball[3:6] * (BALL_MAX_SPEED / CAR_MAX_SPEED),
            ego[3:6],
            ego[6:9],
            normalize(shot.contiguous(), dim=0),
            normalize(danger.contiguous(), dim=0),
            *((others[:, 0:3] - ego[0:3]) * extent / extent[1]),
            *others[:, 3:6],
        ]
        local = (torch.stack(vectors)[:, None] * axes).sum(2).flatten(0, 1)
        big_pads = columns[blocks["boost_pad_active"]][:NUM_BIG_PADS]
        jumps = columns[blocks["ego_has_flip_or_jump"].start : blocks["ego_flip_time"].stop]
        others_seen = torch.cat([others[:, 0:3], others[:, 9:12], others[:, 15:18]], dim=1).flatten(0, 1)
        return torch.cat([local, NEAR / (distance + NEAR), ball[0:6], ego, others_seen, big_pads, jumps]).T.contiguous()

    def record(self, policy: Policy, path: Path, **options: Any) -> None:
        size = policy.settings.team_size
        env = SoccarVectorEnv(1, size, size, discrete_actions=True, no_touch_timeout_seconds=10, **TIMING, **options)
        recorder, generator = RecordMatches(env, path, steps=RECORDED_STEPS), torch.Generator(env.device)
        observation, _ = recorder.reset()
        for _ in range(RECORDED_STEPS):
            observation = recorder.step(policy.act(observation, generator))[0]
        recorder.close()

    def evaluate(
        self, policy: Policy, trial: Trial, progress: Callable[[float], None], **options: Any
    ) -> tuple[dict[str, Any], list[str]]:
        return evaluate(policy, trial, progress, **options)


def make_task(name: str) -> Task:
    return Soccar()
