"""RLGym's usual loop, to measure against. It runs in processes of its own, so this module imports no torch."""

import functools
import importlib.util
import time
from typing import Any

import gymnasium
import numpy as np

from carl_taichi.constants.actions import RLGYM_ACTIONS

INSTALL_RLGYM = "pip install rocketsim==2.2.1 && pip install --no-deps rlgym-api rlgym-rocket-league"
FRAMESKIP = 8
EPISODE_SECONDS = 30


def rlgym_is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("RocketSim", "rlgym", "rlgym.api", "rlgym.rocket_league"))


class RLGymMatch(gymnasium.Env[Any, Any]):
    """A 1v1 with the unpadded `DefaultObs`, the 90 actions and the goal reward."""

    def __init__(self) -> None:
        from rlgym.api import RLGym
        from rlgym.rocket_league import action_parsers, done_conditions, state_mutators
        from rlgym.rocket_league.obs_builders import DefaultObs
        from rlgym.rocket_league.reward_functions import GoalReward
        from rlgym.rocket_league.sim import RocketSimEngine

        self._game = RLGym(
            state_mutators.MutatorSequence(state_mutators.FixedTeamSizeMutator(1, 1), state_mutators.KickoffMutator()),
            DefaultObs(zero_padding=None),
            action_parsers.RepeatAction(action_parsers.LookupTableAction(), FRAMESKIP),
            GoalReward(),
            RocketSimEngine(),
            done_conditions.GoalCondition(),
            done_conditions.TimeoutCondition(EPISODE_SECONDS),
        )
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, self.reset()[0].shape, np.float64)
        self.action_space = gymnasium.spaces.MultiDiscrete(np.full((2, 1), len(RLGYM_ACTIONS)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return np.array(list(self._game.reset().values())), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        seen, *results = self._game.step(dict(zip(self._game.agents, action, strict=True)))
        reward, terminated, truncated = (result["blue-0"] for result in results)
        return np.array(list(seen.values())), reward, terminated, truncated, {}


_match = functools.cache(RLGymMatch)


def _random_actions(*shape: int) -> Any:
    return np.random.default_rng(0).integers(len(RLGYM_ACTIONS), size=(*shape, 2, 1))


def steps_a_second_alone(steps: int) -> float:
    """Of one match, which stays in the cache. Only RLGym's own calls are timed."""
    game = _match()._game
    actions = [dict(zip(game.agents, pair, strict=True)) for pair in _random_actions(steps)]
    began = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated = game.step(action)
        if terminated["blue-0"] or truncated["blue-0"]:
            game.reset()
    return steps / (time.perf_counter() - began)


def steps_a_second_async(matches: int, total_steps: int) -> float:
    """Match-steps, under Gymnasium's `AsyncVectorEnv`, which gives each match a process."""
    env = gymnasium.vector.AsyncVectorEnv([RLGymMatch] * matches, context="spawn")
    try:
        env.reset()
        actions = _random_actions(max(1, total_steps // matches), matches)
        began = time.perf_counter()
        for action in actions:
            env.step(action)
        return len(actions) * matches / (time.perf_counter() - began)
    finally:
        env.close()
