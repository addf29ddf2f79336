"""A pool of the policy's earlier versions, as opponents and as the scale of its rating.

Each goal is a game. Opponents are chosen by prioritised fictitious self-play: the harder, the more often. Only one
plays at a time, so the league costs one more pass through the actor.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.play.ratings import fit_ratings, win_probability
from carl_taichi.train.features import FeatureWriter
from carl_taichi.train.policy import Policy

POOL_SIZE = 12
STINT_STEPS = 256  # of the environment, before the opponent is chosen again
INHERITED = 0.25  # of its results, which the learner keeps when a version of it joins the pool


def seats(env: Any, past_share: float) -> tuple[Tensor, Tensor]:
    """The rows that the learner plays, and those of an earlier version: orange, in the first matches."""
    rows = torch.arange(env.num_envs, device=env.device)
    if not isinstance(env, SoccarVectorEnv):
        if past_share:
            raise ValueError(f"past_opponents needs a task with two teams, so it must be 0, got {past_share}")
        return rows, rows[:0]
    state = env.simulation.get_state()
    past = torch.zeros_like(state.car_present)
    past[: int(past_share * env.n_sim), state.n_blue :] = True
    return rows[(state.car_present & ~past).flatten()], rows[(state.car_present & past).flatten()]


class League:
    """Every process holds the same one. The learner comes last in `_goals` and `_ratings`."""

    def __init__(self, learner: Policy, rows: Tensor, env: SoccarVectorEnv) -> None:
        self.rows, self._learner, self._opponent = rows, learner, copy.deepcopy(learner).eval()
        self._write_features = FeatureWriter(learner.settings.features, rows, env.num_envs)
        self._one_a_match = rows[rows % env.n_cars == env.simulation.n_blue]
        self._features = torch.zeros(len(rows), learner.feature_size, device=rows.device)
        self._versions: list[dict[str, Tensor]] = []
        self._goals, self._ratings = np.zeros((1, 1)), np.zeros(1)  # [i, j]: that i scored against j
        self._joined_at = 0  # the run's steps when the newest version joined
        self.playing = self._stint_left = 0

    def prepare(self, steps: int) -> None:
        """Before each rollout."""
        settings = self._learner.settings
        if not self._versions or steps - self._joined_at >= settings.league_steps:
            self._add_version()
            self._joined_at, self._stint_left = steps, 0
        if self._stint_left <= 0:
            hardness = win_probability(self._ratings[:-1] - self._ratings[-1]) ** 2
            random = np.random.default_rng([settings.seed, steps])
            self.playing, self._stint_left = random.choice(len(hardness), p=hardness / hardness.sum()), STINT_STEPS
            self._opponent.load_state_dict(self._versions[self.playing], strict=False)
        self._stint_left -= settings.rollout

    def act(self, observation: Tensor, generator: torch.Generator) -> Tensor:
        opponent = self._opponent
        inputs = opponent.normalized(self._write_features(self._features, observation))
        return opponent.head.clip_actions(opponent.head.sample(opponent.hidden(inputs), generator)[0])

    def goals(self, sums: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """From a tally's sums."""
        counts = {"league/scored": sums["game/goals_against"], "league/conceded": sums["game/goals"]}
        return {name: count.index_select(0, self._one_a_match).sum() for name, count in counts.items()}

    def rated(self, statistics: dict[str, float], processes: int) -> dict[str, float]:
        """Takes the mean of `goals` out of `statistics`, and puts in the learner's rating. The first version's is 0."""
        self._goals[-1, self.playing] += processes * statistics.pop("league/scored")
        self._goals[self.playing, -1] += processes * statistics.pop("league/conceded")
        ratings = fit_ratings(self._goals)[0]
        self._ratings = ratings - ratings[0] + self._ratings[0]
        return statistics | {"league/rating": float(self._ratings[-1])}

    def state_dict(self) -> dict[str, Any]:
        results = {"goals": torch.from_numpy(self._goals), "ratings": torch.from_numpy(self._ratings)}
        return {"versions": self._versions, "joined_at": self._joined_at, **results}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._versions, self._joined_at = list(state["versions"]), int(state["joined_at"])
        players = len(self._versions) + 1
        self._goals = state["goals"].numpy().reshape(players, players)
        self._ratings = state["ratings"].numpy().reshape(players)

    def _add_version(self) -> None:
        """It takes over the learner's results. The oldest makes way."""
        weights = self._learner.state_dict().items()
        self._versions.append({name: each.clone() for name, each in weights if not name.startswith("critic.")})
        goals = np.pad(self._goals, (0, 1))
        goals[-1], goals[:, -1] = INHERITED * goals[-2], INHERITED * goals[:, -2]
        first = max(0, len(self._versions) - POOL_SIZE)
        self._versions, self._goals = self._versions[first:], goals[first:, first:].copy()
        self._ratings = np.append(self._ratings, self._ratings[-1])[first:]
