"""`StepResult`, and where each step's comes from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from carl_taichi.episodes.buffers import Buffer, Pool
from carl_taichi.episodes.outputs import Count, Flag, Score
from carl_taichi.runtime.lanes import padded

ROW_ALIGNMENT = 64  # entries, which is a cache line of flags; JAX copies what is aligned less well


class StepResult:
    """One step, with an entry for each row. `final_observation` is from before any reset, and `observation` after.

    `terms` is (terms, rows), and `diagnostics` has each one's counts and whether they are above zero.
    """

    def __init__(self, buffers: Sequence[Buffer], term_names: Sequence[str], diagnostics: Sequence[str]) -> None:
        self.arrays = [each.argument for each in buffers]  # the two observations, and then the `report`
        self.report = self.arrays[2:]  # as `Outputs` takes them
        observation, final_observation, self.scores, counted, self.flags = buffers
        tensor, scores, counts, flags = observation.as_tensor, self.scores.rows, counted.rows, self.flags.rows
        self.observation, self.final_observation = tensor(observation.table), tensor(final_observation.table)
        self.reward, self.episode_return = tensor(scores[Score.REWARD]), tensor(scores[Score.EPISODE_RETURN])
        self.terminated, self.truncated = tensor(flags[Flag.TERMINATED]), tensor(flags[Flag.TRUNCATED])
        self.done, self.episode_length = tensor(flags[Flag.DONE]), tensor(counts[Count.EPISODE_LENGTH])
        totals, raised = map(tensor, counts[Count.FIRST_DIAGNOSTIC :]), map(tensor, flags[Flag.FIRST_DIAGNOSTIC :])
        self.diagnostics, self.term_names = list(zip(diagnostics, totals, raised, strict=True)), term_names
        self.reward_info: dict[str, Any] = {}  # what torch functions added

    was_reset = property(lambda self: self.flags.as_tensor(self.flags.rows[Flag.WAS_RESET]))
    played = property(lambda self: self.flags.as_tensor(self.flags.rows[Flag.PLAYED]))
    terms = property(lambda self: self.scores.as_tensor(self._term_rows))
    _term_rows = property(lambda self: self.scores.table[Score.FIRST_TERM :][: len(self.term_names)])

    def term_means(self) -> torch.Tensor:
        """Over the rows that played."""
        terms, played = self._term_rows, self.flags.rows[Flag.PLAYED]
        if isinstance(terms, np.ndarray):  # whose small sums cost a fraction of torch's
            return torch.from_numpy(np.einsum("tr->t", terms) / max(1, np.count_nonzero(played)))
        return terms.sum(dim=1) / played.count_nonzero().clamp(min=1)


class Results:
    """Hands out results to fill: a copy for each step, which is the caller's to keep, or always the same."""

    @torch.inference_mode(False)
    def __init__(
        self,
        observation_shape: tuple[int, int],
        term_names: Sequence[str],
        diagnostics: Sequence[str],
        device: torch.device,
    ) -> None:
        self.term_names, self._diagnostics = list(term_names), diagnostics
        rows, width = observation_shape[0], padded(observation_shape[0], ROW_ALIGNMENT)
        self._pools = [
            *(Pool(observation_shape, torch.float32, device, None) for _ in range(2)),
            Pool((Score.FIRST_TERM + len(term_names), width), torch.float32, device, rows),
            Pool((Count.FIRST_DIAGNOSTIC + len(diagnostics), width), torch.int32, device, rows),
            Pool((Flag.FIRST_DIAGNOSTIC + len(diagnostics), width), torch.bool, device, rows),
        ]
        self._reused = StepResult([pool.reused for pool in self._pools], self.term_names, diagnostics)

    def take(self, *, is_copy: bool) -> StepResult:
        if not is_copy:
            return self._reused
        return StepResult([pool.take() for pool in self._pools], self.term_names, self._diagnostics)
