"""Looks for broken matches, for the loops that step a simulation without an environment's kernels."""

import torch

from carl_taichi.fields.match import Match
from carl_taichi.fields.store import InFields, Store
from carl_taichi.game.faults import is_broken
from carl_taichi.runtime.kernel import stock_kernel
from carl_taichi.runtime.tracing import Ints, Reals
from carl_taichi.state.bridge import Bridge


@stock_kernel
def _find_faults(store: Store, ints: Ints, reals: Reals, broken: Ints) -> None:
    for index in range(broken.shape[0]):
        match = Match(InFields(store, ints, reals, index))
        broken[index] = is_broken(match)
        match.faults += broken[index]


def find_faults(bridge: Bridge) -> torch.Tensor:
    """Marks the matches in which a body is not finite, or has left the arena. Each adds one to its `faults`."""
    bridge.launch(_find_faults, broken := torch.empty_like(bridge.all_matches))
    return broken != 0
