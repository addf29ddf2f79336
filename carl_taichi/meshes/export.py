"""Writes an arena as a mesh file or as a folder of `.cmf` files, with a description beside it where it needs one."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.clean import ON_PLANE
from carl_taichi.meshes.cmf import write_cmf_folder
from carl_taichi.meshes.courts import COURTS, court_of, solid_planes
from carl_taichi.meshes.description import (
    FORMAT_VERSION,
    IN_FOLDER,
    description_beside,
    description_text,
    read_description,
)
from carl_taichi.meshes.layout import Triple
from carl_taichi.meshes.mesh import Mesh, Points, area_vectors, has_area, open_sides, unit, welded
from carl_taichi.util.files import replacing

WRITTEN_SUFFIXES = (".obj", ".stl", ".ply", ".glb", ".off")


def whole_surface(arena: Arena) -> Mesh:
    """All the parts as one mesh, with triangles for the planes too."""
    mesh = welded(np.concatenate([part.corners for part in arena.parts]))
    return welded(np.concatenate([mesh.corners, *_covers(mesh, solid_planes(arena.layout))]))


def _covers(mesh: Mesh, planes: Sequence[tuple[Triple, Triple]]) -> list[Points]:
    """For each plane, a fan that closes the mesh's rim on it; or, if there is no such rim, a rectangle."""
    rims, covers = mesh.vertices[open_sides(mesh.triangles)], []
    for point, normal in planes:
        rim = rims[(np.abs((rims - point) @ normal) <= ON_PLANE).all(axis=1)]
        hub = rim.mean(axis=(0, 1)) if len(rim) else point
        fan = np.concatenate([np.broadcast_to(hub, (len(rim), 1, 3)), rim[:, ::-1]], axis=1)
        is_loop = len(rim) and np.allclose((rim[:, 1] - rim[:, 0]).sum(axis=0), 0, atol=ON_PLANE)
        if is_loop and (area_vectors(fan) @ normal > 0).all():
            covers.append(fan)
            continue
        along = unit(np.cross(normal, np.eye(3)[np.abs(normal).argmin()]))
        axes = np.array([along, np.cross(normal, along)])
        places = (mesh.vertices - point) @ axes.T
        (s0, t0), (s1, t1) = places.min(axis=0), places.max(axis=0)
        rectangle = (np.array([(s0, t0), (s1, t0), (s1, t1), (s0, t1)]) @ axes + point)[[[0, 1, 2], [0, 2, 3]]]
        covers.append(rectangle[has_area(rectangle)])
    return covers


def export_arena(arena: Arena, path: Path) -> list[Path]:
    """Gives the paths written. One without a mesh's suffix is a folder that `RocketSim.init` takes."""
    suffix, options = path.suffix.lower(), arena.options()
    if suffix in WRITTEN_SUFFIXES:
        import trimesh

        description = path.with_suffix(".toml")
        _check_description_is_ours(path, options)
        surface = whole_surface(arena)
        content = trimesh.Trimesh(surface.vertices, surface.triangles, process=False).export(file_type=suffix[1:])
        with replacing(path) as file:
            file.write(content.encode() if isinstance(content, str) else content)
    elif suffix in ("", ".cmf") or path.is_dir():
        description = path / IN_FOLDER
        _check_description_is_ours(path, options)
        court = court_of(arena.layout)  # RocketSim has its planes built in, and no others
        extra = _covers(
            whole_surface(arena), [each for each in arena.planes if each not in COURTS[court].layout.planes]
        )
        write_cmf_folder(
            [*arena.parts, *(welded(cover) for cover in extra if len(cover))],
            path if path.name == court else path / court,
        )
    else:
        raise ValueError(
            f"cannot write {path}: it must end in {', '.join(WRITTEN_SUFFIXES)}, or be a folder for .cmf files"
        )
    if not options:
        return [path]
    with replacing(description) as file:
        file.write(description_text(options).encode())
    return [path, description]


def _described(path: Path) -> dict[str, Any]:
    return {"version": FORMAT_VERSION, **read_description(path)}


def _check_description_is_ours(path: Path, options: dict[str, Any]) -> None:
    """Another would be lost, or would be applied to the new mesh when it is read."""
    found = description_beside(path) if path.parent.is_dir() else None
    if found is not None and tomllib.loads(description_text(options)) != _described(found):
        raise ValueError(f"cannot write {path}: {found} describes another arena. Choose another name, or remove it")
