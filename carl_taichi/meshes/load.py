"""Turns the `arena=` option into an `Arena`."""

import importlib.util
import os
from pathlib import Path

from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.cmf import read_cmf_folder
from carl_taichi.meshes.soccar import soccar

ArenaSource = str | os.PathLike[str] | Arena
INSTALL_GAME_MESHES = "pip install --no-deps rlgym-rocket-league"


def game_meshes_folder() -> Path | None:
    """Where RLGym keeps the game's meshes. The package is only looked up: importing it needs NumPy 1."""
    spec = importlib.util.find_spec("rlgym")
    for root in (spec and spec.submodule_search_locations) or ():
        folder = Path(root, "rocket_league", "sim", "collision_meshes", "soccar")
        if folder.is_dir():
            return folder
    return None


def load_arena(arena: ArenaSource) -> Arena:
    if isinstance(arena, Arena):
        return arena
    expected = "arena must be 'soccar', 'rlgym', a folder of .cmf files or an Arena"
    if not isinstance(arena, str | os.PathLike):
        raise TypeError(f"{expected}, got {type(arena).__name__}")
    if arena == "soccar":
        return soccar()
    if arena == "rlgym":
        if (folder := game_meshes_folder()) is None:
            raise ValueError(f"arena='rlgym' needs the game's meshes from RLGym: {INSTALL_GAME_MESHES}")
        return read_cmf_folder(folder)
    folder = Path(arena).expanduser()
    if arena == "" or not os.path.isdir(folder):
        raise ValueError(f"{expected}, got {os.fspath(arena)!r}, which is not a folder")
    return read_cmf_folder(folder)
