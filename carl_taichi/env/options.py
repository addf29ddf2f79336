"""An environment's choice of observation, and the user's own end conditions."""

from collections.abc import Callable
from typing import Any

import torch

from carl_taichi.core.checks import function_name, list_of_functions, one_of, switch, whole_number
from carl_taichi.env.episodes import End, Option
from carl_taichi.env.layout import RLGYM_CAR_SIZE, RLGYM_SHARED_SIZE, observation_layout
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.state.view import State

MAX_PADDING = 8  # so that the largest batch's observations can be indexed in 32 bits
EndCondition = Callable[[State], torch.Tensor]


def observation_options(
    kind: str, teams: tuple[int, int], padding: int | None, normalize: bool, invert: bool, previous_controls: bool
) -> tuple[int, int]:
    """The kernel's `options`, and the size of an observation."""
    options = (
        Option.NORMALIZE * switch("normalize", normalize)
        | Option.INVERT_ORANGE * switch("invert_orange", invert)
        | Option.PREVIOUS_CONTROLS * switch("previous_controls", previous_controls)
    )
    if one_of("observation", kind, ("carl", "rlgym")) == "carl":
        return options, observation_layout(sum(teams), bool(previous_controls)).size
    if previous_controls:
        raise ValueError("previous_controls=True needs observation='carl', got 'rlgym'")
    team_slots = 0 if padding is None else whole_number("zero_padding", padding, max(teams), MAX_PADDING)
    options |= Option.RLGYM | Option.NORMALIZE | team_slots << Option.TEAM_SLOTS_SHIFT
    return options, RLGYM_SHARED_SIZE + RLGYM_CAR_SIZE * (2 * team_slots or sum(teams))


class EndConditions:
    def __init__(self, termination_funcs: Any, truncation_funcs: Any) -> None:
        self._conditions = [
            *((function, End.TERMINATE) for function in list_of_functions("termination_funcs", termination_funcs)),
            *((function, End.TRUNCATE) for function in list_of_functions("truncation_funcs", truncation_funcs)),
        ]

    def __bool__(self) -> bool:
        return bool(self._conditions)

    def requests(self, state: State) -> torch.Tensor:
        """`End` bits for each match. Any car that a condition marks ends its match."""
        (n_sim, n_cars), device = state.car_boost.shape, state.car_boost.device
        requests = torch.zeros(n_sim, dtype=torch.uint8, device=device)
        for function, end in self._conditions:
            name = f"the result of end condition {function_name(function)!r}"
            ended = as_tensor(name, function(state))
            if ended.dtype != torch.bool:
                raise TypeError(f"{name} must be boolean, got {ended.dtype}")
            check_shape(name, ended, (n_sim,), (n_sim, n_cars))
            requests |= ended.to(device).reshape(n_sim, -1).any(dim=1).byte() * end
        return requests
