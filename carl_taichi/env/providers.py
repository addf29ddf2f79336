"""An environment's `reset_state_provider`: a table for its kernel, or a function whose answer `set_state` is given."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from carl_taichi.env.carl_forms import CARLResetState, internal_state_values
from carl_taichi.env.terms.starts import Kickoff, Start, compiled_choices, start_table
from carl_taichi.simulation import Simulation
from carl_taichi.state.tensors import as_tensor, match_indices

ResetProvider = Callable[[torch.Tensor], CARLResetState | Mapping[str, Any] | None]


class Starts:
    def __init__(self, given: ResetProvider | Start | None, simulation: Simulation, generator: torch.Generator) -> None:
        self._given, self._simulation, self._generator = given, simulation, generator
        choices = compiled_choices(given, simulation) if isinstance(given, Start) else None
        self.is_compiled, self.table = choices is not None, start_table(choices or [], simulation.device)
        self.is_in_torch = given is not None and not self.is_compiled
        self._has_frames = any(frames is not None for _, frames in choices or [])

    def finish(self, was_reset: torch.Tensor) -> None:
        """Does what the kernel could not for the matches that were reset."""
        provider: Any = self._draw if isinstance(self._given, Start) else self._given
        if self._has_frames:  # only wheel rays can tell which cars of a frame are on the ground
            self._simulation.bridge.find_ground()
        elif self.is_in_torch and (start := provider(was_reset.clone())) is not None:
            try:
                indices, values = start_values(start, was_reset)
                self._simulation.set_state(indices, **values)
            except (TypeError, ValueError) as error:
                raise type(error)(f"reset_state_provider: {error}") from None

    def _draw(self, was_reset: torch.Tensor) -> dict[str, Any]:
        assert isinstance(self._given, Start)
        indices, bridge = was_reset.nonzero().flatten(), self._simulation.bridge
        state = bridge.named(bridge.read(indices.int()))
        kickoff = Kickoff(state, indices)
        return {"simulation_indices": indices, **self._given.draw(kickoff, state.n_blue, self._generator)}


def start_values(start: Any, was_reset: torch.Tensor) -> tuple[torch.Tensor, dict[str, Any]]:
    """The matches to set and their values, from a provider's answer for the matches in the mask `was_reset`."""
    if not isinstance(start, CARLResetState | Mapping):
        raise TypeError(f"it must return None, a mapping or a CARLResetState, got {type(start).__name__}")
    values = start.by_name() if isinstance(start, CARLResetState) else dict(start)
    values = {name: value for name, value in values.items() if value is not None}
    if "car_internal_state" in values:
        values |= internal_state_values("car_internal_state", values.pop("car_internal_state"))

    if "simulation_indices" in values:
        indices = match_indices(values.pop("simulation_indices"), len(was_reset), was_reset.device)
        if not (allowed := was_reset[indices]).all():
            raise ValueError(
                f"simulation_indices must be among the matches that were reset, got {indices[~allowed][0]}"
            )
        return indices, values
    indices = was_reset.nonzero().flatten()
    for name, value in values.items():
        tensor = as_tensor(name, value).to(was_reset.device)
        values[name] = tensor[indices] if tensor.shape[:1] == was_reset.shape else tensor
    return indices, values
