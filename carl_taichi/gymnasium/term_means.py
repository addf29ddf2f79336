"""`info["reward/<name>"]`: each term's mean over the rows that played a step."""

import numpy as np
import torch

from carl_taichi.episodes.outputs import Flag, Score
from carl_taichi.episodes.result import StepResult
from carl_taichi.gymnasium.base import Info


def _means(result: StepResult) -> torch.Tensor:
    return result.terms.sum(dim=1) / result.played.sum().clamp(min=1)


def term_means(result: StepResult) -> Info:
    means = _means(result) if result.term_names else ()
    return {f"reward/{name}": mean for name, mean in zip(result.term_names, means, strict=True)}


def term_means_by_row(result: StepResult) -> Info:
    """Each mean is repeated for every row, and has a mask."""
    if result.done.is_cpu:  # with the caches that the physics leaves, torch would add 5% to a step
        terms, played = result.scores.table[Score.FIRST_TERM :], int(np.count_nonzero(result.flags.rows[Flag.PLAYED]))
        means = np.empty_like(terms)
        means[:] = np.add.reduce(terms, 1, keepdims=True) / max(played, 1)
        *rows, mask = map(torch.from_numpy, (*means, np.ones(means.shape[1], bool)))
    else:
        rows, mask = list(_means(result)[:, None].repeat(1, len(result.done))), torch.ones_like(result.done)
    info = {}
    for name, row in zip(result.term_names, rows, strict=True):
        info[f"reward/{name}"], info[f"_reward/{name}"] = row, mask
    return info
