"""What happened in a rollout, summed on the device."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor


class Tally:
    """Sums for each of the environment's rows. `means` are over the learner's `rows`."""

    def __init__(self, env: Any, rows: Tensor) -> None:
        self._env, self._rows, self._steps = env, rows, 0
        self.sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros(env.num_envs, device=env.device))

    def add(self, info: Mapping[str, Any]) -> None:
        sums, ended = self.sums, info["_final_info"]
        self._steps += 1
        sums["episode/count"].add_(ended)
        for name in ("return", "length"):
            sums[f"episode/{name}"].addcmul_(info["final_info"][f"episode_{name}"], ended)
        for key in info:
            if key.startswith("reward/"):
                sums[key].add_(info[key])

    def means(self) -> dict[str, Tensor]:
        """For one row in one step. It then starts again."""
        means = torch.stack(list(self.sums.values())).index_select(1, self._rows).mean(1) / self._steps
        result = dict(zip(self.sums, means, strict=True))
        self.sums.clear()
        self._steps = 0
        return result


def readable(means: dict[str, float]) -> dict[str, float]:
    """The log's figures, from a tally's means."""
    episodes = means.pop("episode/count")
    totals = {name: means.pop(name) for name in ("episode/return", "episode/length")}
    return means | {name: total / episodes for name, total in totals.items() if episodes}
