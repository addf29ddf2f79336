"""A pool of the policy's earlier versions, as opponents and as the scale of its rating.

Each goal is a game. Opponents are chosen by prioritised fictitious self-play: the harder, the more often. Only one
plays at a time, so the league costs one more pass through the actor.
"""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from carl_taichi.play.ratings import fit_ratings, win_probability
from carl_taichi.policy.policy import Policy
from carl_taichi.train.actions import ActionWriter
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.tasks.base import TrainEnv

POOL_SIZE = 12
OPPONENT_INTERVAL = 256  # of the environment, before the opponent is chosen again
INHERITED = 0.25  # of its results, which the learner keeps when a version of it joins the pool


class League:
    """Every process holds the same one. The learner comes last in `_goals` and `_ratings`."""

    def __init__(self, learner: Policy, env: TrainEnv, config: TrainConfig) -> None:
        self.rows = rows = env.opponent_rows
        self._learner, self._config = learner, config
        self._opponent = copy.deepcopy(learner, {id(learner.spec): learner.spec}).eval()
        self._write_features = learner.feature_writer(rows, env.num_envs)
        self._write_actions = ActionWriter(rows, learner.action_space)
        self._one_a_match = rows[rows % env.env.n_cars == env.env.simulation.n_blue]
        self._features = torch.zeros(len(rows), learner.feature_size, device=rows.device)
        self._versions: list[dict[str, Tensor]] = []
        self._goals, self._ratings = np.zeros((1, 1)), np.zeros(1)  # [i, j]: that i scored against j
        self.rating_error = self._oldest_error = 0.0  # standard errors, from the run's first version
        self._joined_at = 0  # the run's steps when the newest version joined
        self.playing = self._steps_to_switch = 0

    def prepare(self, steps: int) -> None:
        """Before each rollout."""
        config = self._config
        if not self._versions or steps - self._joined_at >= config.league_steps:
            self._add_version()
            self._joined_at, self._steps_to_switch = steps, 0
        if self._steps_to_switch <= 0:
            hardness = win_probability(self._ratings[:-1] - self._ratings[-1]) ** 2
            random = np.random.default_rng([config.seed, steps])
            self.playing, self._steps_to_switch = (
                random.choice(len(hardness), p=hardness / hardness.sum()),
                OPPONENT_INTERVAL,
            )
            self._opponent.load_state_dict(self._versions[self.playing], strict=False)
            self._normalize = self._opponent.normalizer(self._opponent.feature_size)
        self._steps_to_switch -= config.rollout

    def act(self, observation: Tensor, generator: torch.Generator, played: Tensor) -> None:
        inputs = self._normalize(self._write_features(self._features, observation))
        self._write_actions(self._opponent, inputs, self._opponent.hidden(inputs), generator, played)

    def goals(self, sums: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """From a rollout's sums by row."""
        counts = {"league/scored": sums["game/goals_against"], "league/conceded": sums["game/goals"]}
        return {name: count.index_select(0, self._one_a_match).sum() for name, count in counts.items()}

    def rating_after(self, scored: float, conceded: float) -> float:
        """The learner's, with these goals against the version that is playing. The first version's is 0."""
        self._goals[-1, self.playing] += scored
        self._goals[self.playing, -1] += conceded
        ratings, errors = fit_ratings(self._goals, anchor=0)
        self._ratings, self.rating_error = ratings + self._ratings[0], math.hypot(self._oldest_error, errors[-1])
        return float(self._ratings[-1])

    def state_dict(self) -> dict[str, Any]:
        results = {"goals": torch.from_numpy(self._goals), "ratings": torch.from_numpy(self._ratings)}
        return {"versions": self._versions, "joined_at": self._joined_at, "oldest_error": self._oldest_error, **results}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._versions, self._joined_at = list(state["versions"]), int(state["joined_at"])
        players, self._oldest_error = len(self._versions) + 1, float(state.get("oldest_error", 0.0))
        self._goals = state["goals"].numpy().reshape(players, players)
        self._ratings = state["ratings"].numpy().reshape(players)

    def _add_version(self) -> None:
        """It takes over the learner's results. The oldest makes way."""
        weights = self._learner.state_dict().items()
        self._versions.append({name: each.clone() for name, each in weights if not name.startswith("critic.")})
        goals = np.pad(self._goals, (0, 1))
        goals[-1], goals[:, -1] = INHERITED * goals[-2], INHERITED * goals[:, -2]
        first = max(0, len(self._versions) - POOL_SIZE)
        if first:  # the next becomes the scale's origin, and brings its own error
            self._oldest_error = math.hypot(self._oldest_error, fit_ratings(self._goals, anchor=0)[1][first])
        self._versions, self._goals = self._versions[first:], goals[first:, first:].copy()
        self._ratings = np.append(self._ratings, self._ratings[-1])[first:]
