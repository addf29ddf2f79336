"""`info["reward/<name>"]`: each term's mean over the rows that played a step."""

import torch

from carl_taichi.core.backend import ti
from carl_taichi.core.kernel import kernel
from carl_taichi.core.tracing import Bytes, Floats
from carl_taichi.episodes.outputs import Flag
from carl_taichi.episodes.result import StepResult


def term_means(result: StepResult, *, by_row: bool) -> dict[str, torch.Tensor]:
    """`by_row` repeats each mean for every row."""
    if not result.term_names:
        return {}
    terms = result.terms
    if by_row and terms.is_cpu:
        _fill_with_means(means := torch.empty_like(terms), terms, result.arrays[-1])
    else:
        means = terms.sum(dim=1) / result.played.sum().clamp(min=1)
        means = means[:, None].expand_as(terms).contiguous() if by_row else means
    return {f"reward/{name}": mean for name, mean in zip(result.term_names, means.unbind(), strict=True)}


@kernel
def _fill_with_means(means: Floats, terms: Floats, flags: Bytes) -> None:
    """The physics has just emptied the CPU's caches, so the same in torch would add 5% to a step of 1,024 matches."""
    for _one_thread in range(1):
        played = 0
        for row in range(terms.shape[1]):
            played += flags[Flag.PLAYED, row]
        for term in range(terms.shape[0]):
            total = 0.0
            for row in range(terms.shape[1]):
                total += terms[term, row]
            mean = ti.cast(total / ti.max(played, 1), ti.f32)
            for row in range(terms.shape[1]):
                means[term, row] = mean
