"""`Arena`: the place where matches are played."""

import functools
import hashlib
import json
import warnings
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from carl_taichi.constants import END_WALL_Y, GOAL_CENTRE_Z, GOAL_LINE_Y
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.meshes.game_meshes import NoGameMeshes
from carl_taichi.meshes.layout import Layout, Triple
from carl_taichi.meshes.mesh import MAX_TRIANGLES, Mesh, has_area
from carl_taichi.meshes.open_space import find_open_space
from carl_taichi.meshes.sources import GAME, NAMES, read_source
from carl_taichi.util.checks import one_of

MAX_PARTS = 4096


class Arena:
    """Triangle meshes, with bounding planes, goals, pads and spawn spots. docs/arenas.md has the details.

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
        goal_centre: ArrayLike | None = None,
        open_space: ArrayLike | None = None,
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
            "goal_centre": goal_centre,
            "open_space": open_space,
        }
        court = None if game_mode is None else GAME_MODES[one_of("game_mode", game_mode, GAME_MODES)].court
        given = {name: value for name, value in options.items() if value is not None}
        parts, self._layout = read_source(source, given, court)
        self._parts = tuple(parts)
        is_named = isinstance(source, str) and source in NAMES and scale in (None, 1) and up in (None, "z")
        self.name: str | None = source if is_named else None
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
        """`planes`, `goal_line`, `big_pads`, `small_pads`, `kickoff_spots`, `respawn_spots` and so on, as given."""
        return self._layout

    @property
    def planes(self) -> Sequence[tuple[Triple, Triple]]:
        return self._layout.planes

    @property
    def goal_centre(self) -> Triple:
        """Of the goal that blue attacks. Orange's is half a turn about the centre spot."""
        return self._layout.goal_centre or (0.0, self._layout.goal_line - (GOAL_LINE_Y - END_WALL_Y), GOAL_CENTRE_Z)

    @functools.cached_property
    def open_space(self) -> Triple:
        """The half width, half length and height of a box round the centre spot that is clear of every surface."""
        return self._layout.open_space or find_open_space(self.parts, self._layout)

    @property
    def triangle_count(self) -> int:
        return sum(len(part.triangles) for part in self.parts)

    def options(self) -> dict[str, Any]:
        """The options that differ from soccar's: `Arena(arena.parts, **arena.options()) == arena`."""
        return self._layout.options()

    @functools.cached_property
    def digest(self) -> str:
        """A SHA-256 of the triangles and the layout, which tells arenas apart in files."""
        layout = json.loads(json.dumps(self.options()), parse_int=float, parse_float=lambda text: float(text) + 0.0)
        parts = [hashlib.sha256((part.corners + 0.0).tobytes()).hexdigest() for part in self.parts]
        return hashlib.sha256(json.dumps([layout, parts], sort_keys=True).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Arena) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return f"<Arena{name} of {self.triangle_count:,} triangles in {len(self.parts)} parts>"


@functools.cache
def _named(name: str, court: str) -> Arena:
    return Arena(name, game_mode=court)


def soccar() -> Arena:
    return _named("soccar", "soccar")


@functools.cache
def _default_soccar() -> Arena:
    try:
        return _named(GAME, "soccar")
    except NoGameMeshes as error:
        warnings.warn(f"the built-in arena is used in place of the game's: {error}", stacklevel=3)
        return soccar()


def load_arena(arena: Any, game_mode: str = "soccar") -> Arena:
    """What the `arena=` option names. Where an `Arena` has soccar's planes, pads or spots, it gets the mode's.

    None is the game's meshes if the mode is played on soccar's, and "soccar" is the built-in arena of any mode.
    """
    court = GAME_MODES[game_mode].court
    if arena is None:
        return _default_soccar() if court == "soccar" else _named(court, court)
    if isinstance(arena, str) and arena in NAMES:
        return _named(court if arena == "soccar" else arena, court)
    if not isinstance(arena, Arena):
        return Arena(arena, game_mode=game_mode)
    if court == "soccar" or arena.name == court:
        return arena
    return Arena(arena.parts, game_mode=game_mode, **arena.options())
