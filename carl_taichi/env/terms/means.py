"""Each term's mean over the rows that played a step, for `info["reward/<name>"]`.

On the CPU the step's kernel ends by working them out: with the caches that the physics leaves, even NumPy would add
3% to a step. On a GPU, for torch rewards, and where one number a term is wanted, torch does.
"""

import numpy as np
import torch

from carl_taichi.episodes.outputs import Flag, Score
from carl_taichi.episodes.result import StepResult
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.lanes import LINE
from carl_taichi.runtime.tracing import Bytes, Floats, assign, func, run_of, traced


@traced
def _fill_line(scores: Floats, first: int, value: float) -> None:
    for place in run_of(scores, first, LINE):
        assign(place, value)


@func
def report_term_means(scores: Floats, flags: Bytes, rows: int) -> None:
    """After its terms, `scores` has room for as many means, each repeated for every row. It is whole lines wide."""
    terms, width, played = (scores.shape[0] - Score.FIRST_TERM) // 2, scores.shape[1], 0
    for row in range(rows):
        played += int(run_of(flags, Flag.PLAYED * width + row, 1)[0])
    for term in range(Score.FIRST_TERM, Score.FIRST_TERM + terms):
        sums = ti.Vector([0.0] * LINE, ti.f64)
        for line in range(rows // LINE):
            sums += ti.Vector(run_of(scores, term * width + line * LINE, LINE))
        for row in range(rows & -LINE, rows):
            sums[0] += scores[term, row]
        mean = ti.cast(sums.sum() / ti.max(played, 1), ti.f32)
        for line in range(width // LINE):
            _fill_line(scores, (terms + term) * width + line * LINE, mean)


def _means(result: StepResult) -> torch.Tensor:
    return result.terms.sum(dim=1) / result.played.sum().clamp(min=1)


def term_means(result: StepResult) -> dict[str, torch.Tensor]:
    means = _means(result) if result.term_names else ()
    return {f"reward/{name}": mean for name, mean in zip(result.term_names, means, strict=True)}


def term_means_by_row(result: StepResult, *, copy: bool) -> dict[str, torch.Tensor]:
    """Each is repeated for every row, and has a mask. `copy` is for a result that the next step overwrites."""
    if means := result.term_means:
        everywhere = np.empty(len(means[0]), bool)  # `np.ones` is written in Python, and slower
        everywhere.fill(True)
        mask, *rows = map(torch.from_numpy, (everywhere, *(map(np.ndarray.copy, means) if copy else means)))
    else:
        mask = torch.ones_like(result.done)
        rows = list(_means(result)[:, None].repeat(1, len(mask)))
    info = {}
    for name, row in zip(result.term_names, rows, strict=True):
        info[f"reward/{name}"], info[f"_reward/{name}"] = row, mask
    return info
