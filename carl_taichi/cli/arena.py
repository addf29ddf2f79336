"""`carl-taichi arena check` and `arena export`."""

import argparse
from pathlib import Path
from typing import Any

from carl_taichi.cli.common import add_command, add_group, report
from carl_taichi.constants.modes import GAME_MODES

SOURCE_HELP = "a mesh file, its TOML description, a folder of .cmf files, soccar, hoops, dropshot or rlgym"


def add_to(commands: Any) -> None:
    jobs = add_group(commands, "arena", "check or convert an arena", "JOB")
    check = add_command(jobs, "check", "report on an arena; the status is 1 unless it encloses a pitch", run_check)
    check.add_argument("arena", metavar="FILE", help=SOURCE_HELP)
    check.add_argument("--picture", type=Path, metavar="OUT.png", help="draw it from above and from the side")
    export = add_command(jobs, "export", "write an arena as a mesh file or a folder of .cmf files", run_export)
    export.add_argument("out", type=Path, metavar="OUT", help="FILE.obj, .stl, .ply, .glb or .off, or a folder")
    export.add_argument("--arena", help=f"{SOURCE_HELP} (default: the game mode's built-in one)")
    for parser in (check, export):
        parser.add_argument("--scale", type=float, help="uu for each unit of the file: 100 for metres")
        parser.add_argument("--up", choices=("y", "z"), help="the file's vertical axis")
        parser.add_argument(
            "--game-mode", choices=GAME_MODES, help="gives the planes, pads and spots (default: soccar)"
        )


def run_check(options: argparse.Namespace) -> int:
    import numpy as np

    from carl_taichi.constants import BALL_RADIUS
    from carl_taichi.game.scene import prepare_arena
    from carl_taichi.meshes.arena import Arena
    from carl_taichi.meshes.leaks import find_leaks
    from carl_taichi.meshes.sketch import write_sketch

    arena = Arena(options.arena, scale=options.scale, up=options.up, game_mode=options.game_mode)
    if options.picture and options.picture.suffix.lower() != ".png":
        raise ValueError(f"--picture must end in .png, got {options.picture}")
    corners = np.concatenate([part.corners.reshape(-1, 3) for part in arena.parts])
    leaks, grid = find_leaks(arena), prepare_arena(arena, BALL_RADIUS).grid
    lists = np.diff(grid.starts)
    result: dict[str, Any] = {
        "triangles": arena.triangle_count,
        "parts": len(arena.parts),
        "planes": len(arena.planes),
        "bounds": [corners.min(axis=0).round(1).tolist(), corners.max(axis=0).round(1).tolist()],
        "closed": not (leaks.is_open or leaks.no_pitch),
        "no_pitch": leaks.no_pitch,
        "holes": leaks.holes,
        "stranded_spots": leaks.stranded_spots,
        "grid": {
            "cells": grid.cells.shape,
            "cell_size": grid.cells.size,
            "occupied_share": float((lists > 0).mean()),
            "mean_list": float(lists[lists > 0].mean()),
            "longest_list": int(lists.max()),
        },
    }
    if options.picture:
        write_sketch(arena, leaks.holes, options.picture)
    report(options, result, _describe(result))
    return int(not result["closed"])


def _describe(result: dict[str, Any]) -> list[str]:
    def places(points: list[list[float]]) -> str:
        return ", ".join(f"({', '.join(f'{value + 0:.0f}' for value in point)})" for point in points)

    grid, holes = result["grid"], "none that a ball could pass"
    if result["no_pitch"]:
        holes = f"it does not enclose a pitch: {result['no_pitch']}"
    elif not result["closed"]:
        holes = "a ball can leave " + (
            f"near {places(result['holes'])}" if result["holes"] else "through a wide opening"
        )
    lines = [
        f"triangles  {result['triangles']:,} in {result['parts']} parts, within {result['planes']} planes",
        "bounds     "
        + ", ".join(
            f"{axis} {low:.0f} to {high:.0f}" for axis, low, high in zip("xyz", *result["bounds"], strict=True)
        ),
        f"holes      {holes}",
        f"grid       {' x '.join(map(str, grid['cells']))} cells of {grid['cell_size']:.0f} uu; "
        f"{grid['occupied_share']:.0%} occupied, "
        f"with {grid['mean_list']:.1f} entries on average and {grid['longest_list']} at most",
    ]
    if stranded := places(result["stranded_spots"]):
        lines.append(f"warning    cars would start out of play at {stranded}: set kickoff_spots and respawn_spots")
    return lines


def run_export(options: argparse.Namespace) -> None:
    from carl_taichi.meshes.arena import Arena
    from carl_taichi.meshes.export import export_arena

    source = GAME_MODES[options.game_mode or "soccar"].court if options.arena is None else options.arena
    written = export_arena(Arena(source, scale=options.scale, up=options.up, game_mode=options.game_mode), options.out)
    report(options, {"written": [str(path) for path in written]}, [f"wrote {path}" for path in written])
