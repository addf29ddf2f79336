"""Writes what a game mode adds to an observation. `layout.MODE_BLOCKS` has the sizes."""

from carl_taichi.collide.tiles import tiles_in
from carl_taichi.constants.dropshot import CHARGE_LEVELS, OPEN, ROWS
from carl_taichi.env.observe import Writer
from carl_taichi.fields.bodies import Car
from carl_taichi.fields.modes import ModeState, TileRow
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import axes_of, sign
from carl_taichi.runtime.tracing import func, traced


@func
def _observe_puck(ego: Car, out: Writer) -> None:
    """Its two faces are alike, so the axis is the one that points up."""
    axis = axes_of(ModeState(ego).ball_rotation).up
    out.vector(axis * sign(axis.z))


@func
def _observe_tiles(ego: Car, out: Writer) -> None:
    """Turned half a circle, each of orange's tiles lies where blue's of the same number does."""
    state, top = ModeState(ego), CHARGE_LEVELS[-1]
    out.plain(ti.min(state.charge, top) * out.scale(top), -state.target_side if out.mirrored else state.target_side)
    for nth in range(2 * ROWS):
        row = TileRow(ego, (nth + ROWS) % (2 * ROWS) if out.mirrored else nth)
        for place in range(tiles_in(nth)):
            out.plain(row.damage_at(place) * out.scale(OPEN))


@traced
def observe_mode(ego: Car, out: Writer) -> None:
    if write := {"snowday": _observe_puck, "dropshot": _observe_tiles}.get(ego.storage.variant):
        write(ego, out)
