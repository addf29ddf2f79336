"""Dropshot's tiles, one number each, from and to the words in which their rows are stored."""

import torch

from carl_taichi.constants.dropshot import DAMAGED, OPEN, TILES, WHOLE
from carl_taichi.fields.modes import BITS_PER_TILE, TILE_MASK, TILE_ROW
from carl_taichi.state.flat import FlatState


def _words(flat: FlatState) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """A view of the rows' words, and each tile's row and shift."""
    rows, places = torch.tensor(TILES, dtype=torch.int32).to(flat.ints.device, non_blocking=True).T
    return flat.table(TILE_ROW, real=False)[..., 0], rows, BITS_PER_TILE * places


def read_tiles(flat: FlatState) -> torch.Tensor:
    words, rows, shifts = _words(flat)
    return words[..., rows] >> shifts & TILE_MASK


def write_tiles(flat: FlatState, damage: torch.Tensor) -> None:
    if (wrong := (damage != WHOLE) & (damage != DAMAGED) & (damage != OPEN)).any():
        raise ValueError(f"tile_damage must be 0 (whole), 1 (damaged) or 2 (open), got {damage[wrong][0].item():g}")
    words, rows, shifts = _words(flat)
    words.zero_().index_add_(-1, rows, damage.to(torch.int32) << shifts)
