"""From whatever a user names as an arena to meshes in uu, with z up."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from carl_taichi.meshes.clean import cleaned
from carl_taichi.meshes.cmf import read_cmf, read_cmf_folder
from carl_taichi.meshes.courts import COURTS, court_of, solid_planes, with_ball_only_parts_apart
from carl_taichi.meshes.description import description_beside, read_description
from carl_taichi.meshes.formats import SUFFIXES, is_trimesh_object, read_triangles, triangles_of
from carl_taichi.meshes.game_meshes import game_meshes
from carl_taichi.meshes.layout import LAYOUT_OPTIONS, Layout, checked_layout
from carl_taichi.meshes.mesh import MAX_COORDINATE, Mesh, Points, checked_mesh
from carl_taichi.util.checks import finite_number, one_of

GAME = "rlgym"  # the name of the game's own meshes
NAMES = (*COURTS, GAME)
EXPECTED = (
    "arena must be 'soccar', 'hoops', 'dropshot', 'rlgym', a mesh file, a folder of .cmf files, a trimesh object "
    "or an Arena"
)
TO_Z_UP = {"z": np.eye(3), "y": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])}  # the second undoes Blender's export
SMALLEST_SPAN = 400.0  # uu: two balls
OVERHANG = 100.0  # uu past a plane; the game's own meshes reach 28


def read_source(source: Any, options: dict[str, Any], court: str | None = None) -> tuple[list[Mesh], Layout]:
    """`options` are `Arena`'s. They win over a description beside the file, and that over the layout of `court`."""
    if isinstance(source, str) and source in NAMES:
        named = "soccar" if source == GAME else source
        if court not in (None, named):
            raise ValueError(
                f"arena={source!r} is for {named}, and this game mode is played on {court}'s. "
                "Leave `arena` out, or name a mesh file or a folder of .cmf files"
            )
        court = named
    defaults = COURTS[court or "soccar"].layout.options()
    if isinstance(source, str | os.PathLike) and source not in NAMES:
        try:
            return _read_path(_existing(source), defaults, options)
        except OSError as error:
            raise ValueError(f"{error.filename or source} cannot be read: {error.strerror}") from None
    options = defaults | options
    layout = _checked(options)
    if is_trimesh_object(source):
        return _imported(triangles_of(source, "the mesh"), "the mesh", options, layout), layout
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise TypeError(f"{EXPECTED}, got {type(source).__name__}")
    if isinstance(source, str):
        parts = game_meshes() if source == GAME else COURTS[source].parts()
    else:
        parts = [_part(part, number) for number, part in enumerate(source)]
    return [Mesh(_placed(part.vertices, "the arena", options), part.triangles) for part in parts], layout


def _part(part: Any, number: int) -> Mesh:
    pair = (part.vertices, part.triangles) if isinstance(part, Mesh) else part
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"arena part {number} must be a pair of vertices and triangles, got {type(part).__name__}")
    return checked_mesh(pair[0], pair[1], f"arena part {number}")


def _existing(source: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(source))
    if source == "" or not (os.path.isfile(path) or os.path.isdir(path)):
        raise ValueError(f"{EXPECTED}, got {os.fspath(source)!r}, which is no file or folder")
    return path


def _read_path(path: Path, defaults: dict[str, Any], given: dict[str, Any]) -> tuple[list[Mesh], Layout]:
    is_description = path.suffix.lower() == ".toml" and path.is_file()
    description = path if is_description else description_beside(path)
    described = read_description(description) if description else {}
    mesh_name = described.pop("mesh", None)
    try:
        _checked(described)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{description}: {error}") from None
    options = defaults | described | given
    layout = _checked(options)
    if is_description:
        if mesh_name in NAMES and not (path.parent / mesh_name).exists():
            return read_source(mesh_name, options)
        path = _mesh_of(path, mesh_name)
    if path.is_dir() or path.suffix.lower() == ".cmf":  # kept as they are, since RocketSim would keep them so
        own = path / court_of(layout)  # RocketSim's folder has one for each mode
        parts = (
            read_cmf_folder(own if own.is_dir() and own.name != "soccar" else path)
            if path.is_dir()
            else [read_cmf(path)]
        )
        return [Mesh(_placed(part.vertices, str(path), options), part.triangles) for part in parts], layout
    return _imported(read_triangles(path), str(path), options, layout), layout


def _mesh_of(description: Path, name: str | None) -> Path:
    if name is not None:
        path = description.parent / name.replace("\\", "/")
        if not os.path.exists(path):
            raise ValueError(f"{description} names the mesh {name!r}, but there is no {path}")
        return path
    beside = [
        path
        for path in description.parent.iterdir()
        if path.stem == description.stem and path.suffix.lower() in SUFFIXES
    ]
    if len(beside) != 1:
        raise ValueError(f'{description} has {len(beside)} meshes of its own name beside it; add a line mesh = "FILE"')
    return beside[0]


def _checked(options: dict[str, Any]) -> Layout:
    one_of("up", options.get("up", "z"), TO_Z_UP)
    if not 1e-6 <= finite_number("scale", options.get("scale", 1)) <= 1e6:
        raise ValueError(f"scale must be between 1e-06 and 1e+06, got {options['scale']}")
    return checked_layout({name: value for name, value in options.items() if name in LAYOUT_OPTIONS})


def _placed(points: Points, name: str, options: dict[str, Any]) -> Points:
    reach = float(np.abs(points).max()) * options.get("scale", 1)
    if reach > MAX_COORDINATE:
        raise ValueError(
            f"{name} reaches {reach:,.0f} uu, and the limit is {MAX_COORDINATE:,.0f}. "
            "A uu is a centimetre: if the mesh is in millimetres, set scale=0.1"
        )
    placed = points @ TO_Z_UP[options.get("up", "z")] * options.get("scale", 1)
    placed.flags.writeable = False
    return placed


def _imported(corners: Points, name: str, options: dict[str, Any], layout: Layout) -> list[Mesh]:
    """Refuses to guess where the units or the up axis look wrong and the options are silent."""
    corners = _placed(corners, name, options)
    lower, upper = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    span, doubts = upper - lower, []
    if "scale" not in options and span.max() < SMALLEST_SPAN:
        doubts.append(
            f"it is only {span.max():.4g} uu across, so it may be in metres: set scale=100 (or scale=1 if not)"
        )
    elif "scale" not in options and span.min() > 10_000 and span.max() > 50_000:
        doubts.append(
            f"it is {span.max():,.0f} uu across, so it may be in millimetres: set scale=0.1 (or scale=1 if not)"
        )
    if "up" not in options and lower[2] < -0.25 * span[2] and abs(lower[1]) < 0.1 * span[1]:
        doubts.append(
            "it stands on y = 0 and reaches far below z = 0, so it may have Y up: set up='y' (or up='z' if not)"
        )
    overhang = max((((point - corners) @ normal).max() for point, normal in layout.planes), default=0)
    if not doubts and "planes" not in options and overhang > OVERHANG:
        doubts.append(
            f"it reaches {overhang:,.0f} uu past soccar's floor, ceiling or side walls, which would cut it: "
            "set planes=[] (or list the planes that should bound it)"
        )
    if doubts:
        raise ValueError(f"{name}: {'; and '.join(doubts)}. Options go to Arena(), or in a TOML file beside the mesh")
    mesh = cleaned(corners, solid_planes(layout))
    if mesh is None:
        raise ValueError(f"{name} has no triangle with any area inside the bounding planes; planes=[] removes those")
    return with_ball_only_parts_apart(mesh, court_of(layout))
