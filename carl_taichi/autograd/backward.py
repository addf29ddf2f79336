"""The backward pass of a tick: record it again from its checkpoint, then reverse its stages."""

from itertools import accumulate

import torch

from carl_taichi.autograd import kernels
from carl_taichi.autograd.impact import add_impact_time
from carl_taichi.autograd.tape import CURSORS, TABLES, Plan, cursors_start, latest_slots_start
from carl_taichi.fields.layout import flat_size
from carl_taichi.state.bridge import Bridge
from carl_taichi.state.flat import FlatState
from carl_taichi.state.tensors import on_default_stream

# A tape has room for a match's worst case, so a batch goes through it a part at a time.
TAPE_BYTES = {"cpu": 1 << 28, "cuda": 1 << 31}
_PLAN = Plan()


class Tape:
    """Work space that every tick of a rollout shares. It outlives a closed simulation."""

    def __init__(self, bridge: Bridge, time_of_impact: bool) -> None:
        self._time_of_impact = time_of_impact
        self._runtime, self._scene, self._device = bridge.batch.runtime, bridge.batch.scene, bridge.device
        self._n_sim, self._n_cars, self._dtype = bridge.batch.n_sim, bridge.batch.n_cars, bridge.dtype
        self._journal: torch.Tensor | None = None

    def _allocate(self, state: FlatState) -> None:
        def empty(*shape: int, real: bool) -> torch.Tensor:
            return torch.empty(shape, dtype=self._dtype if real else torch.int32, device=self._device)

        # Tracing the tick measures each stage's frame.
        ints, reals = empty(1, 1, real=False), empty(1, 1, real=True)
        kernels.record.trace(_PLAN, *self._scene, ints, reals, ints[0], ints, reals, reals, reals)
        calls, frames = _PLAN.most_calls(self._n_cars), _PLAN.frames.values()
        self._directories = list(
            accumulate((1 + most for most in calls), initial=cursors_start(self._n_cars) + CURSORS)
        )
        self._directory_tensor = torch.tensor(self._directories, dtype=torch.int32, device=self._device)
        entries = self._directories[-1] + sum(most * frame.log_size for most, frame in zip(calls, frames, strict=True))
        slots = flat_size(TABLES, self._n_cars, real=True)
        slots += sum(most * frame.slot_count for most, frame in zip(calls, frames, strict=True))

        row_bytes = 4 * entries + 2 * slots * state.reals.element_size()
        parts = -(-self._n_sim * row_bytes // TAPE_BYTES[self._device.type])
        self._rows = -(-self._n_sim // parts)
        self._journal = empty(self._rows, entries, real=False)
        self._journal[:, latest_slots_start(self._n_cars) : self._directories[0]] = 0
        self._values, self._gradients = empty(self._rows, slots, real=True), empty(self._rows, slots, real=True)
        self._differentiable = self._values.detach().requires_grad_()
        self._differentiable.grad = self._gradients

    def pull_back(self, checkpoints: FlatState, pull: torch.Tensor) -> torch.Tensor:
        """The gradient before the ticks that start from `checkpoints`, (ticks, n_sim, ...), given that after them."""
        self._runtime.check()
        if self._journal is None:
            self._allocate(checkpoints)
        pull = pull.clone(memory_format=torch.contiguous_format)
        for first in range(0, self._n_sim, self._rows):
            for tick in reversed(range(len(checkpoints.ints))):
                self._reverse_tick(checkpoints[tick, first : first + self._rows], pull[first : first + self._rows])
        return pull

    def _reverse_tick(self, state: FlatState, pull: torch.Tensor) -> None:
        tape = (self._directory_tensor, self._journal, self._values, self._gradients)
        with on_default_stream(self._device):
            kernels.record(_PLAN, *self._scene, state.ints, state.reals, *tape, pull)
            for stage, directory in reversed(list(zip(_PLAN.frames, self._directories, strict=False))):
                kernels.reverse(stage, *self._scene, len(pull), directory, self._journal, self._differentiable)
            if self._time_of_impact:
                add_impact_time(*self._scene, *tape[1:], pull)
        pull.copy_(self._gradients[: len(pull), : pull.shape[1]])
