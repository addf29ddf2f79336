"""The backward pass of a tick: record it again from its checkpoint, then reverse its stages."""

import numpy as np
import torch

from carl_taichi.autograd import kernels
from carl_taichi.autograd.impact import add_impact_time
from carl_taichi.autograd.tape import LOG_START, SLOT_START, Plan
from carl_taichi.core.lanes import padded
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

    def _zeros(self, *shape: int, real: bool) -> torch.Tensor:
        dtype = self._dtype if real else torch.int32
        if self._device.type == "cpu":  # NumPy's are not touched until they are used, and most of a tape never is
            return torch.from_numpy(np.zeros(shape, torch.empty(0, dtype=dtype).numpy().dtype))
        return torch.zeros(shape, dtype=dtype, device=self._device)

    def _allocate(self) -> None:
        ints, reals = self._zeros(1, 1, real=False), self._zeros(1, 1, real=True)
        kernels.record.trace(_PLAN, *self._scene, ints, reals, ints, ints, reals, reals)  # which measures the frames
        regions = _PLAN.regions(self._n_cars)
        self._regions = torch.tensor(regions, dtype=torch.int32, device=self._device)
        entries, slots = regions[-1][LOG_START], regions[-1][SLOT_START]
        parts = -(-self._n_sim * (4 * entries + 2 * slots * reals.element_size()) // TAPE_BYTES[self._device.type])
        self._part_size = -(-self._n_sim // parts)
        self._journal = self._zeros(entries, padded(self._part_size), real=False)
        self._values, self._gradients = (self._zeros(slots, padded(self._part_size), real=True) for _ in range(2))
        self._differentiable = self._values.detach().requires_grad_()
        self._differentiable.grad = self._gradients

    def pull_back(self, checkpoints: FlatState, pull: torch.Tensor) -> torch.Tensor:
        """The gradient before the ticks that start from `checkpoints`, (ticks, n_sim, ...), given that after them."""
        self._runtime.check()
        if self._journal is None:
            self._allocate()
        result = torch.empty_like(pull)
        for first in range(0, self._n_sim, self._part_size):
            part = slice(first, first + self._part_size)
            of_state = self._gradients[: pull.shape[1], : len(pull[part])]
            of_state.copy_(pull[part].T)
            for tick in reversed(range(len(checkpoints.ints))):
                self._reverse_tick(checkpoints[tick, part], of_state)
            result[part] = of_state.T
        return result

    def _stages_called(self, count: int) -> list[bool]:
        """Whether each stage may have run in the recorded tick. To look would mean waiting for a GPU."""
        if self._journal is None or not self._journal.is_cpu:
            return [True] * len(_PLAN.frames)
        calls = self._journal.numpy()[self._regions[:-1, LOG_START].numpy(), :count]
        return (calls.max(axis=1) > 0).tolist()

    def _reverse_tick(self, state: FlatState, of_state: torch.Tensor) -> None:
        after = of_state.clone(memory_format=torch.contiguous_format) if self._time_of_impact else None
        tape, count = (self._journal, self._values, self._gradients), len(state.ints)
        with on_default_stream(self._device):
            kernels.record(_PLAN, *self._scene, state.ints, state.reals, self._regions, *tape)
            called = self._stages_called(count)
            for number, (stage, frame) in reversed(list(enumerate(_PLAN.frames.items()))):
                if frame.slot_count and called[number]:
                    kernels.reverse(
                        stage, *self._scene, count, number, self._regions, self._journal, self._differentiable
                    )
            if after is not None:
                add_impact_time(*self._scene, *tape, after)
