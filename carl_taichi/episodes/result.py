"""`StepResult`, and the memory that a kernel writes it into."""

import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray

from carl_taichi.episodes.outputs import Count, Flag, Score

SMALLEST_RECYCLED_BYTES = 1 << 17
MOST_FREE_BLOCKS = 4


class StepResult:
    """One step, with an entry for each row. `final_observation` is from before any restart, and `observation` after.

    `terms` is (terms, rows), and `diagnostics` has each one's counts and whether they are above zero.
    """

    def __init__(
        self, arrays: Sequence[torch.Tensor], rows: int, term_names: Sequence[str], diagnostics: Sequence[str]
    ) -> None:
        self.arrays = (*arrays[:-1], arrays[-1].view(torch.uint8))  # as `Outputs` takes them
        self.observation, self.final_observation, scores, counts, flags = arrays
        if scores.shape[1] > rows:
            scores, counts, flags = scores[:, :rows], counts[:, :rows], flags[:, :rows]
        self._scores, self.term_names = scores, term_names
        self.reward, self.episode_return = scores[Score.REWARD], scores[Score.EPISODE_RETURN]
        self.episode_length, *totals = counts.unbind()
        self.terminated, self.truncated, self.done, self.restarted, self.played, *raised = flags.unbind()
        self.diagnostics = list(zip(diagnostics, totals, raised, strict=True))
        self.reward_info: dict[str, Any] = {}  # what torch functions added

    @property
    def terms(self) -> torch.Tensor:
        return self._scores[Score.FIRST_TERM :]


class Results:
    """Hands out results to fill: a `fresh` one for each step, which is the caller's to keep, or always the same."""

    def __init__(
        self,
        observation_shape: tuple[int, int],
        rows: int,
        term_names: Sequence[str],
        diagnostics: Sequence[str],
        device: torch.device,
        alignment: int = 1,
    ) -> None:
        """Each row of the scores, counts and flags begins at a multiple of `alignment` entries."""
        self.term_names = list(term_names)
        self._names, rows = (rows, self.term_names, diagnostics), -(-rows // alignment) * alignment
        shapes = {
            torch.float32: [observation_shape, observation_shape, (Score.FIRST_TERM + len(term_names), rows)],
            torch.int32: [(Count.FIRST_DIAGNOSTIC + len(diagnostics), rows)],
            torch.bool: [(Flag.FIRST_DIAGNOSTIC + len(diagnostics), rows)],
        }
        recycles = device.type == "cpu" and 4 * observation_shape[0] * observation_shape[1] >= SMALLEST_RECYCLED_BYTES
        self._free = [deque[NDArray[Any]](maxlen=MOST_FREE_BLOCKS) for _ in range(2 if recycles else 0)]
        with torch.inference_mode(False):
            self._zeros = [
                torch.zeros(shape, dtype=dtype, device=device) for dtype in shapes for shape in shapes[dtype]
            ]
            self._reused = StepResult(self._zeros, *self._names)

    def take(self, *, fresh: bool) -> StepResult:
        if not fresh:
            return self._reused
        arrays = [self._recycled(free) for free in self._free]
        arrays += map(torch.empty_like, self._zeros[len(arrays) :])
        return StepResult(arrays, *self._names)

    def _recycled(self, free: deque[NDArray[Any]]) -> torch.Tensor:
        """Observations, in memory that is used again once the last view of it is gone.

        malloc returns large blocks to the system, and faulting their pages in again takes longer than to fill them.
        On a GPU torch recycles memory itself.
        """
        block = free.pop() if free else torch.empty_like(self._zeros[0]).numpy()
        lent = block.view()  # the tensor's storage keeps it alive
        weakref.finalize(lent, free.append, block)
        return torch.from_numpy(lent)
