"""What happened in a rollout, summed on the device.

The gameplay figures are reward terms with a weight of 0, so the step's kernel counts them.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from carl_taichi.env.terms.term import kernel_reward
from carl_taichi.gymnasium import WeightedReward
from carl_taichi.runtime.linalg import norm


@kernel_reward
def game_goals(step: Any) -> float:
    return max(step.events.goal, 0.0)


@kernel_reward
def game_goals_against(step: Any) -> float:
    return max(-step.events.goal, 0.0)


@kernel_reward
def game_touches(step: Any) -> float:
    return step.events.touch


@kernel_reward
def game_touch_height(step: Any) -> float:
    return step.events.touch * step.ball.position.z


@kernel_reward
def game_demolitions(step: Any) -> float:
    return step.events.demolition


@kernel_reward
def game_speed(step: Any) -> float:
    return 0.0 if step.car.demoed else norm(step.car.velocity)


@kernel_reward
def game_boost(step: Any) -> float:
    return step.car.boost


@kernel_reward
def game_air_share(step: Any) -> float:
    return not (step.car.on_ground or step.car.demoed)


COUNTED = (game_goals, game_goals_against, game_touches, game_demolitions)
GAMEPLAY = (*COUNTED, game_touch_height, game_speed, game_boost, game_air_share)
_KEYS = {term.__name__: term.__name__.replace("_", "/", 1) for term in GAMEPLAY}


def gameplay_figures() -> WeightedReward:
    """To add to an environment's `reward_funcs`."""
    return WeightedReward(dict.fromkeys(GAMEPLAY, 0.0))


class Tally:
    """Sums for each of the environment's rows. `means` are over the learner's `rows`."""

    def __init__(self, env: Any, rows: Tensor) -> None:
        self._env, self._rows, self._steps = env, rows, 0
        self._sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros(env.num_envs, device=env.device))
        self._term_names: list[str] = []
        self._terms: Tensor | None = None  # all in one, so that a step adds them in one operation

    def add(self, info: Mapping[str, Any]) -> None:
        sums, ended = self._sums, info["_final_info"]
        self._steps += 1
        sums["episode/count"].add_(ended)
        for key, value in info["final_info"].items():
            if key.startswith("episode_"):
                sums[key.replace("_", "/", 1)].addcmul_(value, ended)
        if runner := getattr(self._env, "runner", None):
            self._term_names, terms = runner.latest.term_names, runner.latest.terms
            self._terms = terms.clone() if self._terms is None else self._terms.add_(terms)
        for key in info:
            if key.startswith("reward/") and key.removeprefix("reward/") not in self._term_names:
                sums[key].add_(info[key])

    def sums(self) -> dict[str, Tensor]:
        keys = [_KEYS.get(name, f"reward/{name}") for name in self._term_names]
        terms = zip(keys, () if self._terms is None else self._terms, strict=True)
        return self._sums | {key: row for key, row in terms if not key.startswith("reward/info/")}

    def means(self) -> dict[str, Tensor]:
        """For one row in one step. It then starts again."""
        sums = self.sums()
        means = torch.stack(list(sums.values())).index_select(1, self._rows).mean(1) / self._steps
        self._sums.clear()
        self._steps, self._terms = 0, None
        return dict(zip(sums, means, strict=True))


def readable(means: dict[str, float], steps_per_second: float = 0.0) -> dict[str, float]:
    """The log's figures, from a tally's means. One with nothing to average over is left out."""
    episodes = means.pop("episode/count")
    counts = {name: episodes for name in means if name.startswith("episode/")}
    counts["game/touch_height"] = means.get("game/touches", 0.0)
    for name, count in counts.items():
        if (total := means.pop(name, None)) is not None and count:
            means[name] = total / count
    for key in means.keys() & {_KEYS[term.__name__] for term in COUNTED}:
        means[f"{key}_per_minute"] = means.pop(key) * steps_per_second * 60
    return dict(sorted(means.items()))
