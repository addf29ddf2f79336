"""What happened in training: sums that stay on the device during a rollout, and the metrics that they give."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from carl_taichi.train.group import ProcessGroup
from carl_taichi.util.checks import unused_name

SETTLED_SHARE = 0.95  # of the rows, which must have ended an episode before the log's episodes are typical
PER_MINUTE = ("game/goals", "game/goals_against", "game/touches", "game/demolitions")

Ratios = Mapping[str, tuple[Tensor, Tensor]]  # a total, and what it is over


@dataclass
class Metrics:
    """Totals, and how many things each is over. Merging iterations so counts each episode, or touch, once.

    A total with no count is reported as it is.
    """

    totals: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    counts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    latest: dict[str, float] = field(default_factory=dict)  # values that a later one replaces
    is_settled: bool = False  # until then, only the short episodes have had time to end

    def add(self, name: str, total: float, count: float | None = 1) -> None:
        self.totals[name] += total
        if count is not None:
            self.counts[name] += count

    def merge(self, later: "Metrics") -> None:
        for name, total in later.totals.items():
            self.add(name, total, later.counts.get(name))
        self.latest |= later.latest
        self.is_settled = later.is_settled

    def values(self) -> dict[str, float]:
        """One with nothing to average over is left out."""
        counts = {name: self.counts.get(name, 1) for name in sorted(self.totals)}
        return {name: self.totals[name] / count for name, count in counts.items() if count} | self.latest


@dataclass(frozen=True)
class Transition:
    """One step of a task's environment, with an entry for each row."""

    observation: Tensor
    final_observation: Tensor  # before any reset
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    done: Tensor
    episode: Mapping[str, Tensor]  # return, length and perhaps success, which count where it is done
    diagnostics: Mapping[str, Tensor]  # faults and perhaps dropped_contacts, since the environment was made
    terms: Tensor | None = None  # (terms, rows)
    extras: Mapping[str, Tensor] = field(default_factory=dict)  # what the user's rewards report, by the log's names


class RolloutSums:
    """Sums for each of the environment's rows. The metrics are over the learner's `rows`."""

    def __init__(self, rows: Tensor, num_envs: int, rows_each: int, steps_per_second: float) -> None:
        self.rows, self._rows_each, self._steps_per_minute = rows, rows_each, 60 * steps_per_second
        self._sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros(num_envs, device=rows.device))
        self._has_ended = torch.zeros(num_envs, dtype=torch.bool, device=rows.device)
        self._terms: Tensor | None = None  # all in one, so that a step adds them in one operation
        self._diagnostics: Mapping[str, Tensor] = {}
        self._reported: dict[str, float] = defaultdict(float)
        self.steps = 0  # since the last `take`
        self.term_keys: list[str | None] = []  # each term's name in the log, if it has one

    def add(self, step: Transition) -> None:
        self.steps, self._diagnostics = self.steps + 1, step.diagnostics
        self._sums["episodes"].add_(step.done)
        for name, value in step.episode.items():
            self._sums[f"episode/{name}"].addcmul_(value, step.done)
        for name, value in step.extras.items():
            self._sums[name].add_(value)
        if step.terms is not None:
            self._terms = step.terms.clone() if self._terms is None else self._terms.add_(step.terms)

    def by_row(self) -> dict[str, Tensor]:
        terms = zip(self.term_keys, () if self._terms is None else self._terms, strict=True)
        return self._sums | {key: row for key, row in terms if key is not None}

    def take(self, means: Mapping[str, Tensor], group: ProcessGroup, ratios: Ratios | None = None) -> Metrics:
        """With the algorithm's own `means`, over all the processes and in one wait. It then starts again."""
        ratios = ratios or {}
        by_row, matches = self.by_row(), slice(None, None, self._rows_each)
        self._has_ended |= by_row["episodes"] > 0
        row_means = torch.stack(list(by_row.values())).index_select(1, self.rows).mean(1)
        counts = {name: each[matches].sum() for name, each in self._diagnostics.items()}
        counts |= {"ended": by_row["episodes"][matches].sum(), "settled": self._has_ended.float().mean()}
        counts |= {
            name + end: each for name, pair in ratios.items() for end, each in zip(("", " over"), pair, strict=True)
        }
        fetched = torch.cat([torch.stack([each.float() for each in (*means.values(), *counts.values())]), row_means])
        values = dict(zip((*means, *counts, *by_row), group.average(fetched).tolist(), strict=True))

        metrics, steps = Metrics(is_settled=values.pop("settled") >= SETTLED_SHARE), self.steps
        episodes, touches = values.pop("episodes"), values.get("game/touches", 0.0)
        metrics.add("episode/count", round(values.pop("ended") * group.size), None)
        for name in self._diagnostics:
            total = round(values.pop(name) * group.size)
            metrics.add(f"physics/{name}", total - self._reported[name], None)
            self._reported[name] = total
        for name in ratios:
            metrics.add(name, values.pop(name), values.pop(f"{name} over"))
        for name, value in values.items():
            if name in PER_MINUTE:
                metrics.add(f"{name}_per_minute", value * self._steps_per_minute, steps)
            elif name == "game/touch_height":
                metrics.add(name, value, touches)
            else:
                metrics.add(name, value, 1 if name in means else episodes if name.startswith("episode/") else steps)
        self._sums.clear()
        self.steps, self._terms = 0, None
        return metrics


def reward_keys(names: list[str]) -> list[str]:
    """Each term's name in the log. None is another's, or `reward/total`."""
    taken = ["total"]
    for name in names:
        taken.append(unused_name(name, taken))
    return [f"reward/{name}" for name in taken[1:]]
