"""Gathers the frames from which an episode can start, out of replays, recordings and folders of replays."""

import os
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from carl_taichi.replay.recording import Recording
from carl_taichi.replay.start_cache import chosen_folder, read_through_cache, trim
from carl_taichi.replay.usable import Kind, Table, usable_frames
from carl_taichi.util.checks import switch, whole_number
from carl_taichi.util.files import AnyPath, as_path

Source = AnyPath | Recording

STAND_INS = {"heatseeker": "soccar"}  # its ball and its arena are soccar's
NAMES_SHOWN = 5


class StartFrames:
    """Reads replays, recordings and folders of `.replay` files, and keeps the frames in which all is in play.

    Every `stride`th such frame is kept. `cache` is True, False or a folder. A file that cannot be read is skipped,
    with a warning that names it.
    """

    def __init__(
        self, files: Source | Sequence[Source], *, stride: int = 1, cache: bool | AnyPath = True, progress: bool = True
    ) -> None:
        stride, folder = whole_number("stride", stride, 1, 10**6), chosen_folder(cache)
        self._pieces: dict[Kind, list[Table]] = defaultdict(list)
        self.skipped: dict[Path, str] = {}  # each file, and why
        doubted: dict[str, list[str]] = defaultdict(list)
        sources, is_hidden = _sources(files), not switch("progress", progress)
        for source in tqdm(sources, "Reading replays", unit="file", delay=1, disable=is_hidden or len(sources) == 1):
            if isinstance(source, Recording):
                tables, caveats = usable_frames(source), list[str]()
            else:
                try:
                    tables, caveats = read_through_cache(source, folder)
                except ValueError as error:
                    self.skipped[source] = str(error)
                    continue
            for kind, table in tables.items():
                self._pieces[kind].append({name: np.ascontiguousarray(each[::stride]) for name, each in table.items()})
            for caveat in caveats:
                doubted[caveat].append(str(source))
        if folder is not None:
            trim(folder)
        if not self._pieces:
            reasons = _some(list(self.skipped.values()), "; ")
            raise ValueError(
                reasons or "files must hold a frame in which the ball and all the cars are in play, got none"
            )
        for reason in self.skipped.values():
            warnings.warn(f"skipped a file: {reason}", stacklevel=3)
        for caveat, names in doubted.items():
            warnings.warn(f"{_some(names, ', ')}: {caveat}", stacklevel=3)

    @property
    def kinds(self) -> list[Kind]:
        return sorted(self._pieces)

    def table(self, n_blue: int, n_orange: int, game_mode: str = "soccar") -> Table:
        """The frames in which just these teams are in the match. Blue's cars come first."""
        kinds = [(n_blue, n_orange, mode) for mode in (game_mode, STAND_INS.get(game_mode, game_mode))]
        if not (pieces := self._pieces.get(kinds[0]) or self._pieces.get(kinds[1])):
            held = " and ".join(map(_kind_name, self.kinds))
            raise ValueError(f"ReplayStart needs frames of {_kind_name(kinds[0])}, and its files hold only {held}")
        if len(pieces) > 1:  # name by name, so that the pieces and the whole are never both in memory
            pieces[:] = [{name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}]
        return dict(pieces[0])


def _sources(files: Any) -> list[Path | Recording]:
    if not isinstance(files, Sequence | os.PathLike | Recording):
        raise TypeError(f"files must be a path or a list of paths, got {type(files).__name__}")
    sources: list[Path | Recording] = []
    for file in [files] if isinstance(files, str | os.PathLike | Recording) else files:
        if isinstance(file, Recording):
            sources.append(file)
        elif (path := as_path("path", file)).is_dir():
            found = [each for each in path.rglob("*") if each.suffix.lower() == ".replay" and not each.is_dir()]
            if not (found := [each for each in found if not each.name.startswith("._")]):  # those are macOS's notes
                raise ValueError(f"there is no .replay file in {path}, nor in a folder under it")
            sources += sorted(found)
        elif not path.exists():
            raise ValueError(f"cannot open {path}: there is no such file")
        else:
            sources.append(path)
    return sources


def _some(texts: list[str], between: str) -> str:
    more = f" and {len(texts) - NAMES_SHOWN:,} more" if len(texts) > NAMES_SHOWN else ""
    return between.join(texts[:NAMES_SHOWN]) + more


def _kind_name(kind: Kind) -> str:
    return f"{kind[0]}v{kind[1]}" + ("" if kind[2] == "soccar" else f" {kind[2]}")
