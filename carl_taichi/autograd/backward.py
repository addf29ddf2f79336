"""The backward pass: record some ticks again from their checkpoint, then reverse their stages.

A tape has room for a match's worst case, so a batch goes through it a part at a time. Where the CPU's launches can
be chained, each thread has a tape of a few matches and several ticks, which stays in its cache. Elsewhere launches
are dear, so one tape holds many matches and one tick.
"""

import functools
import itertools
import mmap
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from carl_taichi.autograd import kernels
from carl_taichi.autograd.impact import add_impact_time
from carl_taichi.autograd.tape import MAX_TAPE_TICKS, Plan
from carl_taichi.fields.bodies import Body
from carl_taichi.fields.stage import Stage
from carl_taichi.runtime import native
from carl_taichi.runtime.kernel import Kernel
from carl_taichi.runtime.lanes import GPU_BLOCK_SIZE, padded
from carl_taichi.state.bridge import Bridge
from carl_taichi.state.flat import FlatState
from carl_taichi.state.tensors import on_default_stream

TAPE_BYTES = {"cpu": 1 << 28, "cuda": 1 << 31}
# Compile time grows with the square of a kernel's length, and its stack with its branches. So only the bodies' own
# stages, which are plain, share a kernel.
GROUP_SIZE = {"cpu": 0, "cuda": 110}  # words of frames and slots
_CHAINED_PLAN = Plan(width=8, block_size=8, max_ticks=MAX_TAPE_TICKS)
_PLANS = {
    "cpu": Plan(width=1024, block_size=32),
    "cuda": Plan(width=16_384, block_size=GPU_BLOCK_SIZE, interleaved=True),
}

Launch = tuple[Kernel, tuple[Any, ...]]


@dataclass(frozen=True)
class Job:
    """What a tape does with each part of the batch."""

    ticks: int
    to_mutators: bool
    time_of_impact: bool


class Backward:
    """The backward passes of one simulation. It outlives a closed one."""

    def __init__(self, bridge: Bridge) -> None:
        batch = bridge.batch
        self.scene, self.n_cars = batch.scene, batch.n_cars
        self._device, self._dtype, self._n_sim = bridge.device, bridge.dtype, batch.n_sim
        self._back_end = "cpu" if batch.runtime.device == "cpu" else "cuda"
        self._chained = self._back_end == "cpu" and native.obstacle() is None
        self._plan = _CHAINED_PLAN if self._chained else _PLANS[self._back_end]
        self._threads = min(batch.lanes, batch.runtime.threads) if self._chained else 1
        self._runtime, self._lock = batch.runtime, threading.Lock()
        self.max_ticks = self._plan.max_ticks
        # The launches are made up once, so their inputs and their result have fixed places.
        self._state = bridge.empty(batch.n_sim)
        self._pull, self._result = torch.empty_like(self._state.reals), torch.empty_like(self._state.reals)
        self._runs: dict[tuple[Tape, Job], Callable[[], None]] = {}

    @functools.cached_property
    def tapes(self) -> list["Tape"]:
        """One for each thread."""
        kernel, arguments = self._record(Tape(self._plan, 1, [1], 1, self._dtype, self._device), ticks=0)
        kernel.trace(*arguments)  # which measures the frames
        bounds, slots = self._plan.room(self.n_cars, self.max_ticks)
        fitting = TAPE_BYTES[self._back_end] // (4 * bounds[-1] + 2 * slots * self._dtype.itemsize)
        parts = -(-self._n_sim // min(max(1, fitting), self._plan.width))
        size = -(-self._n_sim // parts)
        return [
            Tape(self._plan, size, bounds, slots, self._dtype, self._device) for _ in range(min(parts, self._threads))
        ]

    def pull_back(self, state: FlatState, pull: torch.Tensor, job: Job) -> torch.Tensor:
        """The gradient of the reals of `state`, given that of the state after the job's ticks."""
        assert job.ticks <= (1 if job.time_of_impact else self.max_ticks)
        self._runtime.check()

        def work(tape: Tape) -> None:
            run = self._runs[tape, job]
            for first in firsts:
                tape.first.fill_(min(first, self._n_sim - tape.size))  # the last part overlaps, and so is full
                run()

        with self._lock, on_default_stream(self._device):
            for tape in self.tapes:
                if (tape, job) not in self._runs:
                    self._runs[tape, job] = self._in_order(self._launches(tape, job))
            self._state.ints.copy_(state.ints)
            self._state.reals.copy_(state.reals)
            self._pull.copy_(pull)
            firsts = iter(range(0, self._n_sim, self.tapes[0].size))  # the threads share it
            native.run_together([functools.partial(work, tape) for tape in self.tapes])
            return self._result.clone()

    def _record(self, tape: "Tape", ticks: int) -> Launch:
        saved = self._state.ints, self._state.reals, self._pull.view(-1)
        return kernels.record, (self._plan, *self.scene, tape.size, tape.first, ticks, *saved, *tape.end_to_end)

    def _launches(self, tape: "Tape", job: Job) -> Iterator[Launch]:
        yield self._record(tape, job.ticks)
        groups = _groups(self._plan, GROUP_SIZE[self._back_end], job.to_mutators)
        for tick, group in itertools.product(reversed(range(job.ticks)), groups):
            yield kernels.reverse, (group, *self.scene, tape.size, tick, tape.journal, tape.with_gradients, tape.values)
        if job.time_of_impact:
            pull = self._pull.view(-1), self._pull.shape[1]
            yield add_impact_time, (self._plan, *self.scene, tape.size, tape.first, *pull, *tape.end_to_end)
        yield kernels.collect, (self._plan, tape.size, tape.first, tape.gradients, self._result)

    def _in_order(self, launches: Iterable[Launch]) -> Callable[[], None]:
        return native.in_order([kernel.prepare(*arguments) for kernel, arguments in launches], chained=self._chained)


class Tape:
    """Room to record `size` matches, from the batch's match `first[0]` on. `tape.py` has the layout."""

    def __init__(
        self, plan: Plan, size: int, log_bounds: list[int], slots: int, dtype: torch.dtype, device: torch.device
    ) -> None:
        self.size, self.first = size, torch.zeros(1, dtype=torch.int32, device=device)
        self._widths = padded(log_bounds[-1]), padded(slots)
        shapes = [(width, size) if plan.interleaved else (size, width) for width in self._widths]
        self.journal = _zeros(*shapes[0], torch.int32, device)
        self.values, self.gradients = (_zeros(*shapes[1], dtype, device) for _ in range(2))
        self.journal_by_match = self.journal.T if plan.interleaved else self.journal
        self.journal_by_match[:, : len(log_bounds) - 1] = self.first.new_tensor(log_bounds[:-1])
        self.with_gradients = self.values.detach().requires_grad_()
        self.with_gradients.grad = self.gradients

    @property
    def end_to_end(self) -> tuple[Any, ...]:
        """The arrays and their widths, as `MatchRow` takes them."""
        return self.journal.view(-1), self._widths[0], self.values.view(-1), self.gradients.view(-1), self._widths[1]


def _groups(plan: Plan, group_size: int, to_mutators: bool) -> list[kernels.StageRun]:
    """The stages that store reals, last first, in runs of at most `group_size` words or of one stage."""
    runs: list[list[Stage[Any]]] = []
    room = 0
    for stage, frame in reversed(plan.frames.items()):
        if frame.slot_count:
            words = frame.log_size + frame.slot_count if issubclass(stage.view, Body) else group_size + 1
            if words > room:
                runs.append([])
                room = group_size
            runs[-1].append(stage)
            room -= words
    return [
        kernels.StageRun(plan, tuple(run), to_mutators and any(plan.frames[stage].reads_mutators for stage in run))
        for run in runs
    ]


def _zeros(rows: int, columns: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    if device.type == "cpu":  # a map's pages take no memory until they are used, and most of a tape's never are
        return torch.frombuffer(mmap.mmap(-1, rows * columns * dtype.itemsize), dtype=dtype).view(rows, columns)
    return torch.zeros((rows, columns), dtype=dtype, device=device)


_backwards: weakref.WeakKeyDictionary[Bridge, Backward] = weakref.WeakKeyDictionary()


def backward_of(bridge: Bridge) -> Backward:
    """It is kept, with its tapes, for as long as the simulation and its scene are."""
    if bridge not in _backwards or _backwards[bridge].scene is not bridge.batch.scene:
        _backwards[bridge] = Backward(bridge)
    return _backwards[bridge]
