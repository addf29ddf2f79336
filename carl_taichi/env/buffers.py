"""The tensors that `conclude` fills."""

import weakref
from collections import deque
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from carl_taichi.env.episodes import Count, Mark, Moment
from carl_taichi.state.bridge import Bridge
from carl_taichi.state.flat import FlatState

SMALLEST_RECYCLED_BYTES = 1 << 19
MOST_FREE_BLOCKS = 4


class Recycler:
    """Memory for copies of one tensor, used again once the last view of a copy is gone.

    malloc returns large blocks to the system, and faulting their pages in again takes several times as long as
    the copy. On a GPU torch recycles memory itself.
    """

    def __init__(self, like: torch.Tensor) -> None:
        self._like, self._free = like, deque[NDArray[Any]](maxlen=MOST_FREE_BLOCKS)
        self._is_worthwhile = like.is_cpu and like.nbytes >= SMALLEST_RECYCLED_BYTES

    def copy(self, tensor: torch.Tensor) -> torch.Tensor:
        if not self._is_worthwhile:
            return tensor.clone()
        block = self._free.pop() if self._free else np.empty_like(self._like.numpy())
        lent = block.view()  # the tensor's storage keeps it alive
        weakref.finalize(lent, self._free.append, block)
        return torch.from_numpy(lent).copy_(tensor)


class Moments:
    """A row for each match at each `Moment`.

    The two differ only where a match was restarted, so the kernel packs no other match's transition. Those are
    copied from the latest rows when they are asked for, or before the latest rows change.
    """

    def __init__(self, both: torch.Tensor, restarted: torch.Tensor) -> None:
        self.memory, (self._transition, self.latest) = both.view(-1), both.unbind()
        self._restarted, self._recycler = restarted, Recycler(self.latest)
        self._is_complete = self._some_differ = False

    def were_packed(self, *, with_restarts: bool) -> None:
        self._is_complete, self._some_differ = False, with_restarts

    def at(self, moment: int, *, copy: bool = False) -> torch.Tensor:
        if moment == Moment.TRANSITION and not self._is_complete:
            if copy:
                return self._completed(None)
            self._completed(self._transition)
            self._is_complete = True
        rows = self._transition if moment == Moment.TRANSITION else self.latest
        return self._recycler.copy(rows) if copy else rows

    def transition_of(self, matches: torch.Tensor) -> torch.Tensor:
        if self._is_complete or not self._some_differ:
            return (self._transition if self._is_complete else self.latest)[matches]
        return torch.where(self._restarted[matches, None], self._transition[matches], self.latest[matches])

    def _completed(self, out: torch.Tensor | None) -> torch.Tensor:
        if self._some_differ and not self.latest.is_cpu:
            return torch.where(self._restarted[:, None], self._transition, self.latest, out=out)
        # On the CPU a plain copy is several times as fast as `where`, and finding the rows waits for nothing.
        rows = self._restarted.numpy().nonzero()[0] if self._some_differ else ()
        kept = self._transition[rows] if len(rows) else None
        out = self._recycler.copy(self.latest) if out is None else out.copy_(self.latest)
        if kept is not None:
            out[rows] = kept
        return out


class Buffers:
    def __init__(self, bridge: Bridge, obs_dim: int) -> None:
        n_sim, self._n_cars, device = bridge.batch.n_sim, bridge.batch.n_cars, bridge.device
        entries, flat = n_sim * (1 + self._n_cars), bridge.empty(2, n_sim)
        rewards = torch.zeros(entries, dtype=torch.float32, device=device)
        marks = torch.zeros((Mark.COUNT, entries), dtype=torch.uint8, device=device)
        self.rewards, self.car_rewards = rewards[:n_sim], rewards[n_sim:]
        self.marks = marks.view(torch.bool)[:, :n_sim].unbind()
        self.car_marks = marks.view(torch.bool)[: Mark.END_REQUESTED, n_sim:]
        self.end_requests = marks[Mark.END_REQUESTED, :n_sim]
        self.car_counts = torch.zeros((Count.COUNT, entries - n_sim), dtype=torch.int32, device=device)
        observations = torch.zeros((2, n_sim, self._n_cars * obs_dim), dtype=torch.float32, device=device)
        self._packed = [Moments(each, self.marks[Mark.RESTARTED]) for each in (observations, flat.ints, flat.reals)]
        self.observations, self._ints, self._reals = self._packed
        self.arguments = (obs_dim, *(each.memory for each in self._packed), rewards, marks, self.car_counts)

    def were_packed(self, *, with_restarts: bool) -> None:
        for moments in self._packed:
            moments.were_packed(with_restarts=with_restarts)

    def complete_transition(self) -> None:
        for moments in self._packed:
            moments.at(Moment.TRANSITION)

    def flat(self, moment: int, *, copy: bool = False) -> FlatState:
        return FlatState(self._ints.at(moment, copy=copy), self._reals.at(moment, copy=copy), self._n_cars)

    def transition_of(self, matches: torch.Tensor) -> FlatState:
        return FlatState(self._ints.transition_of(matches), self._reals.transition_of(matches), self._n_cars)
