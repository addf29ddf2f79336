"""`PackStart`: episodes that begin at a training pack's shots."""

from collections.abc import Mapping
from typing import Any

from carl_taichi.env.terms.starts import FrameStart
from carl_taichi.packs import TrainingPack
from carl_taichi.play.attempts import attempt_starts
from carl_taichi.util.checks import whole_number
from carl_taichi.util.files import AnyPath

MOST_STARTS = 1 << 20
VARIATION_SEED = 1 << 32  # apart from those of `eval --pack`, so that it does not try what was trained on


class PackStart(FrameStart):
    """Any shot of a pack, or of the file or built-in pack of that name, in one of `variations` draws of its spreads."""

    def __init__(self, pack: TrainingPack | AnyPath, *, variations: int = 100) -> None:
        self.pack = pack if isinstance(pack, TrainingPack) else TrainingPack.load(pack)
        self._variations = whole_number("variations", variations, 1, MOST_STARTS // len(self.pack.shots))
        self._tables: dict[tuple[int, int, str], Mapping[str, Any]] = {}

    def frames_for(self, n_blue: int, n_orange: int, game_mode: str) -> Mapping[str, Any]:
        if (kind := (n_blue, n_orange, game_mode)) not in self._tables:
            self._tables[kind] = attempt_starts(self.pack, self._variations, *kind, VARIATION_SEED)
        return self._tables[kind]
