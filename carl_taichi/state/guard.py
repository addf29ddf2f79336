"""`Guard`: makes a value that is not finite, or an action that is out of range, an error on every device."""

import functools
import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from carl_taichi.state.tensors import check_finite


class Guard:
    """With `at_once` a check raises, and names the entry. That would wait for a GPU.

    So there a check only sets a sticky flag, and starts its copy to pinned memory. The next check raises if the copy
    has arrived, and `check` waits for it.
    """

    def __init__(self, at_once: bool) -> None:
        self.at_once = at_once
        self._flags: dict[str, tuple[torch.Tensor, torch.Tensor]] = {}  # by message: the flag, and the host's copy
        self._bounds: dict[bytes, torch.Tensor] = {}

    def finite(self, name: str, values: torch.Tensor) -> None:
        if not values.is_floating_point():
            return
        if not self.at_once:
            self._flag(f"{name} must be finite", (0 * values).sum().isnan())  # in half of `isfinite`'s launches
        elif not math.isfinite(values.sum().item()):  # far quicker than a test of each
            check_finite(name, values)

    def actions(self, name: str, actions: torch.Tensor, space: spaces.Space[object] | None) -> None:
        """A continuous action outside its range is no error: it is clamped."""
        self.finite(name, actions)
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return
        low = np.asarray(space.start)
        high = low + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
        if self.at_once:
            values = actions.numpy(force=True)
            lows, highs = _filled(values.shape, *(tuple(each.ravel().tolist()) for each in (low, high)), low.shape)
            if (outside := (values < lows) | (values > highs)).any():
                found = f"got {values[outside][0]} at {np.argwhere(outside)[0].tolist()}"
                raise ValueError(f"{name} must be between {low.tolist()} and {high.tolist()}, {found}")
        else:
            if (key := low.tobytes() + high.tobytes()) not in self._bounds:
                self._bounds[key] = torch.from_numpy(np.stack([low, high])).to(actions.device, non_blocking=True)
            outside_any = (actions != actions.clamp(*self._bounds[key])).any()
            self._flag(f"{name} must be between {low.tolist()} and {high.tolist()}", outside_any)

    def check(self) -> None:
        """Raises all the mistakes so far as one error, since one bad action may set several flags. It waits."""
        if raised := [message for message, (flag, _) in self._flags.items() if flag]:
            self._flags.clear()
            found = "; ".join(raised)
            raise ValueError(f"{found}, and was not in an earlier step: check_inputs=True finds the entry")

    @torch.inference_mode(False)
    def _flag(self, message: str, is_wrong: torch.Tensor) -> None:
        if any(on_host for _, on_host in self._flags.values()):
            self.check()
        if message not in self._flags:
            flag = torch.zeros((), dtype=torch.bool, device=is_wrong.device)
            self._flags[message] = flag, flag.to("cpu", non_blocking=True, copy=True).zero_()  # torch pins such a copy
        flag, on_host = self._flags[message]
        on_host.copy_(flag.logical_or_(is_wrong), non_blocking=True)


@functools.lru_cache(maxsize=4)
def _filled(shape: tuple[int, ...], low: Any, high: Any, slots: tuple[int, ...]) -> list[Any]:
    """The bounds in the actions' own shape. NumPy is ten times as slow if it must broadcast a short last axis."""
    return [np.broadcast_to(np.reshape(each, slots), shape).astype(np.int32, order="C") for each in (low, high)]
