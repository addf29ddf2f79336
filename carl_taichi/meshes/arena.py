"""`Arena`: the place where matches are played."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.meshes.courts import COURTS
from carl_taichi.meshes.layout import Layout, Triple
from carl_taichi.meshes.mesh import MAX_TRIANGLES, Mesh, has_area
from carl_taichi.meshes.sources import read_source
from carl_taichi.util.checks import one_of

MAX_PARTS = 4096


class Arena:
    """Triangle meshes, with bounding planes, goal lines, pads and spawn spots. docs/arenas.md has the details.

    `source` is "soccar", "hoops", "dropshot", "rlgym", a mesh file, its TOML description, a folder of .cmf files, a
    trimesh mesh or scene, or a list of (vertices, triangles) pairs. An option left as None comes from the description
    beside the file, or else from the built-in arena of `game_mode`, or soccar's. Two arenas that play alike are equal.
    """

    def __init__(
        self,
        source: Any = "soccar",
        *,
        scale: float | None = None,
        up: str | None = None,
        planes: ArrayLike | None = None,
        goal_line: float | None = None,
        big_pads: ArrayLike | None = None,
        small_pads: ArrayLike | None = None,
        kickoff_spots: ArrayLike | None = None,
        respawn_spots: ArrayLike | None = None,
        game_mode: str | None = None,
    ) -> None:
        options = {
            "scale": scale,
            "up": up,
            "planes": planes,
            "goal_line": goal_line,
            "big_pads": big_pads,
            "small_pads": small_pads,
            "kickoff_spots": kickoff_spots,
            "respawn_spots": respawn_spots,
        }
        court = None if game_mode is None else GAME_MODES[one_of("game_mode", game_mode, GAME_MODES)].court
        given = {name: value for name, value in options.items() if value is not None}
        parts, self._layout = read_source(source, given, court)
        self._parts = tuple(parts)
        if len(parts) > MAX_PARTS or self.triangle_count > MAX_TRIANGLES:
            raise ValueError(
                f"an arena may have {MAX_TRIANGLES:,} triangles in {MAX_PARTS:,} parts, "
                f"got {self.triangle_count:,} in {len(parts):,}"
            )
        if not any(has_area(part.corners).any() for part in parts):
            raise ValueError("arena must have a triangle with some area, got none")

    @property
    def parts(self) -> Sequence[Mesh]:
        return self._parts

    @property
    def layout(self) -> Layout:
        """`planes`, `goal_line`, `big_pads`, `small_pads`, `kickoff_spots` and `respawn_spots`."""
        return self._layout

    @property
    def planes(self) -> Sequence[tuple[Triple, Triple]]:
        return self._layout.planes

    @property
    def triangle_count(self) -> int:
        return sum(len(part.triangles) for part in self.parts)

    def options(self) -> dict[str, Any]:
        """The options that differ from soccar's: `Arena(arena.parts, **arena.options()) == arena`."""
        return self._layout.options()

    @functools.cached_property
    def _identity(self) -> tuple[Any, ...]:
        return self._layout, *(hashlib.sha256((part.corners + 0.0).tobytes()).digest() for part in self.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Arena) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"<Arena of {self.triangle_count:,} triangles in {len(self.parts)} parts>"


@functools.cache
def _built_in(name: str, game_mode: str) -> Arena:
    return Arena(name, game_mode=game_mode)


def soccar() -> Arena:
    return _built_in("soccar", "soccar")


def load_arena(arena: Any, game_mode: str = "soccar") -> Arena:
    """What the `arena=` option names. Where an `Arena` has soccar's planes, pads or spots, it gets the mode's."""
    court = GAME_MODES[game_mode].court
    if isinstance(arena, Arena):
        return arena if court == "soccar" else Arena(arena.parts, game_mode=game_mode, **arena.options())
    if arena is None or (isinstance(arena, str) and arena in COURTS):
        return _built_in(arena or court, game_mode)
    return Arena(arena, game_mode=game_mode)
