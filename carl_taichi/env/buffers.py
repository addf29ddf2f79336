"""The tensors that `conclude` fills."""

from collections.abc import Sequence

import numpy as np
import torch

from carl_taichi.env.copies import Copier
from carl_taichi.env.episodes import Count, Mark, Moment
from carl_taichi.state.bridge import Bridge
from carl_taichi.state.flat import FlatState


class Moments:
    """Each match's rows at each `Moment`.

    The two differ only where a match was restarted, so the kernel packs no other match's transition. Those are
    copied from the latest rows when they are asked for, or before the latest rows change.
    """

    def __init__(self, both: torch.Tensor, restarted: torch.Tensor) -> None:
        """`restarted` has a flag for each row."""
        self.memory, (self._transition, self.latest) = both.view(-1), both.unbind()
        self._restarted, self._copiers = restarted, (Copier(self._transition), Copier(self.latest))
        self._restarted_array = restarted.numpy() if restarted.is_cpu else None
        self._is_complete = self._some_differ = False

    def were_packed(self, *, with_restarts: bool) -> None:
        self._is_complete, self._some_differ = False, with_restarts

    def at(self, moment: int, *, copy: bool = False) -> torch.Tensor:
        if moment == Moment.TRANSITION and not self._is_complete:
            if copy:
                return self._completed(None)
            self._completed(self._transition)
            self._is_complete = True
        if copy:
            return self._copiers[moment].whole()
        return self._transition if moment == Moment.TRANSITION else self.latest

    def transition_of(self, matches: torch.Tensor) -> torch.Tensor:
        if self._is_complete or not self._some_differ:
            return (self._transition if self._is_complete else self.latest)[matches]
        return torch.where(self._restarted[matches, None], self._transition[matches], self.latest[matches])

    def _completed(self, out: torch.Tensor | None) -> torch.Tensor:
        if self._restarted_array is None:
            return torch.where(self._restarted[:, None] & self._some_differ, self._transition, self.latest, out=out)
        # On the CPU a plain copy is several times as fast as `where`, and finding the rows waits for nothing.
        rows = self._restarted_array.nonzero()[0] if self._some_differ else ()
        kept = self._transition.numpy()[rows] if len(rows) else None
        if out is None:
            out = self._copiers[Moment.LATEST].whole()
        else:
            np.copyto(out.numpy(), self.latest.numpy())
        if kept is not None:
            out.numpy()[rows] = kept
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
        self._results = (self.car_rewards, self.car_marks.unbind(), self.car_counts.unbind())
        self._copiers = [Copier(each) for each in (self.car_rewards, self.car_marks, self.car_counts)]
        observations = torch.zeros((2, n_sim * self._n_cars, obs_dim), dtype=torch.float32, device=device)
        self.observations = Moments(observations, self.car_marks[Mark.RESTARTED])
        self._ints, self._reals = (Moments(each, self.marks[Mark.RESTARTED]) for each in (flat.ints, flat.reals))
        self._packed = (self.observations, self._ints, self._reals)
        self.arguments = (obs_dim, *(each.memory for each in self._packed), rewards, marks, self.car_counts)

    def results(self, *, copy: bool) -> tuple[torch.Tensor, Sequence[torch.Tensor], Sequence[torch.Tensor]]:
        """By car: the rewards, the rows of `Mark` that the kernel writes, and the rows of `Count`."""
        rewards, marks, counts = self._copiers
        return (rewards.whole(), marks.rows(), counts.rows()) if copy else self._results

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
