"""`carl-taichi doctor`."""

import argparse
import importlib.metadata
import importlib.util
import os
import platform
from typing import Any

from carl_taichi import __version__
from carl_taichi.cli.common import add_command, hardware, report


def add_to(commands: Any) -> None:
    add_command(commands, "doctor", "say what is in use, and how to mend what is missing", run)


def run(options: argparse.Namespace) -> None:
    from carl_taichi.core import runtime
    from carl_taichi.core.cache import cache_folder
    from carl_taichi.meshes.sources import INSTALL_GAME_MESHES, game_meshes_folder
    from carl_taichi.reference import INSTALL_ROCKETSIM, rocketsim_is_installed
    from carl_taichi.replay.game_replay import INSTALL_REPLAY_READER
    from carl_taichi.state.tensors import choose_device, cuda_obstacle
    from carl_taichi.viewer.export import INSTALL_VIDEO
    from carl_taichi.viewer.requirements import display_obstacle, vulkan_obstacle

    device, cache, meshes = choose_device("auto"), cache_folder(), game_meshes_folder()
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("taichi", "torch", "gymnasium"))
    cached_bytes = sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())
    cache_is_writable = os.access(next(folder for folder in (cache, *cache.parents) if folder.exists()), os.W_OK)
    no_vulkan, no_display = vulkan_obstacle(), display_obstacle()
    findings = {
        "versions": (True, f"carl_taichi {__version__}, Python {platform.python_version()}, {versions}"),
        "back_end": (True, f"{device}: {hardware(device)}, {runtime.available_cores()} CPU threads"),
        "cuda": _finding(
            cuda_obstacle() is None,
            "available",
            f"{cuda_obstacle()}. It needs an NVIDIA driver and a CUDA build of torch",
        ),
        "vulkan": _finding(no_vulkan is None, "available", f"only for the viewer: {no_vulkan}"),
        "display": _finding(no_display is None, "available", f"only for the viewer's window: {no_display}"),
        "kernel_cache": _finding(
            cache_is_writable, f"{cache}, {cached_bytes / 1e6:.1f} MB", f"{cache} is read-only. Set CARL_TAICHI_CACHE"
        ),
        "game_meshes": _finding(meshes is not None, str(meshes), f"only for arena='rlgym': {INSTALL_GAME_MESHES}"),
        "video": _extra("av", f"only for GIF and MP4: {INSTALL_VIDEO}"),
        "game_replays": _extra("subtr_actor", f"only for .replay files: {INSTALL_REPLAY_READER}"),
        "rocketsim": _finding(rocketsim_is_installed(), "installed", f"only for benchmarks: {INSTALL_ROCKETSIM}"),
    }
    result = {"device": device, **{name: {"ok": ok, "detail": detail} for name, (ok, detail) in findings.items()}}
    lines = (f"{'ok' if ok else 'missing':9}{name.replace('_', ' '):14}{text}" for name, (ok, text) in findings.items())
    report(options, result, lines)


def _finding(ok: bool, if_so: str, if_not: str) -> tuple[bool, str]:
    return bool(ok), if_so if ok else if_not


def _extra(module: str, if_missing: str) -> tuple[bool, str]:
    return _finding(importlib.util.find_spec(module) is not None, "installed", if_missing)
