"""Which cars play, in matches that have room for more."""

from typing import Any

import torch

from carl_taichi.fields.match import TEAMS
from carl_taichi.state.flat import FlatState
from carl_taichi.state.names import NAMES
from carl_taichi.state.tensors import as_tensor


def checked_team_sizes(team_sizes: Any, n_blue: int, n_orange: int) -> tuple[tuple[int, int], ...]:
    sizes = as_tensor("team_sizes", team_sizes).cpu()
    if sizes.is_floating_point() or sizes.dtype == torch.bool:
        raise TypeError(f"team_sizes must be integers, got {sizes.dtype}")
    if sizes.shape[1:] != (2,) or not len(sizes):
        raise ValueError(f"team_sizes must have shape (n_sim, 2), got {tuple(sizes.shape)}")
    if (wrong := ((sizes < 0) | (sizes > torch.tensor([n_blue, n_orange]))).any(1)).any():
        match = int(wrong.nonzero()[0])
        raise ValueError(
            f"team_sizes must be from 0 to n_blue={n_blue} and from 0 to n_orange={n_orange}, "
            f"got {sizes[match].tolist()} for match {match}"
        )
    return tuple(map(tuple, sizes.tolist()))


def absent_counts(flat: FlatState) -> torch.Tensor:
    """A view of shape (..., 2): how many of the blue cars, and of the orange ones, do not play."""
    return flat.table(TEAMS, real=False)[..., 0, :]


def team_sizes(flat: FlatState, n_blue: int) -> torch.Tensor:
    blue_absent, orange_absent = absent_counts(flat).unbind(-1)
    return torch.stack([n_blue - blue_absent, flat.n_cars - n_blue - orange_absent], dim=-1)


def cars_present(flat: FlatState, n_blue: int) -> torch.Tensor:
    cars, absent = torch.arange(flat.n_cars, device=flat.ints.device), absent_counts(flat)
    return cars < torch.where(cars < n_blue, n_blue - absent[..., :1], flat.n_cars - absent[..., 1:])


def keep_absent_cars_out(flat: FlatState, n_blue: int) -> None:
    """They show as demolished, whatever was set, so that all which passes over such cars passes over them."""
    NAMES["car_demoed"].stored(flat).masked_fill_(~cars_present(flat, n_blue), 1)
