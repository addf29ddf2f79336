"""Reads mesh files and trimesh's objects, as plain triangles."""

import codecs
import contextlib
import io
import logging
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from carl_taichi.meshes.description import decoded
from carl_taichi.meshes.gltf import unreadable_feature
from carl_taichi.meshes.mesh import MAX_TRIANGLES, Points, checked_mesh
from carl_taichi.meshes.polygons import POLYGON_READERS, read_polygons

SUFFIXES = (".obj", ".stl", ".ply", ".glb", ".gltf", ".off")
MAX_FILE_BYTES = 400_000_000  # an ASCII STL of the most triangles that an arena may have
STL_HEADER_BYTES, STL_TRIANGLE_BYTES = 84, 50


def is_trimesh_object(source: Any) -> bool:
    return any(kind.__module__.startswith("trimesh.") for kind in type(source).__mro__)


def read_triangles(path: Path) -> Points:
    """Every triangle in the file, as (n, 3, 3), with the transforms of a scene applied."""
    import trimesh

    kind, size = path.suffix.lower()[1:], path.stat().st_size
    if kind not in trimesh.exchange.load.mesh_formats():
        raise ValueError(f"{path} is not a mesh file that can be read; save it as {', '.join(SUFFIXES)}")
    if not 0 < size <= MAX_FILE_BYTES:
        raise ValueError(f"{path} is empty" if size == 0 else f"{path} is past the limit of {MAX_FILE_BYTES:,} bytes")
    content = _normalised(path, kind, path.read_bytes())
    with _blamed_on(path):
        feature = _unreadable_feature(kind, content)
    if feature:
        raise ValueError(f"{path} {feature}")
    with _blamed_on(path):
        if kind in POLYGON_READERS:
            return read_polygons(kind, content)
        loaded = trimesh.load_scene(io.BytesIO(content), kind, _resolver(path), process=False, skip_materials=True)
    return triangles_of(loaded, str(path))


def _unreadable_feature(kind: str, content: bytes) -> str | None:
    if kind in ("gltf", "glb"):
        return unreadable_feature(kind, content)
    if kind == "obj" and re.search(rb"(?m)^[ \t]*surf[ \t]", content):
        return "has a free-form surface: export it with NURBS converted to polygons"
    if kind == "ply" and re.search(rb"element\s+tristrips", content.partition(b"end_header")[0]):
        return "has triangle strips: export it with plain faces"
    return None


def _resolver(path: Path) -> Any:
    """Finds the files that a mesh names. glTF writes those names as URIs, in which a space is %20."""
    import trimesh

    class Resolver(trimesh.resolvers.FilePathResolver):  # type: ignore[misc]
        def get(self, name: str) -> bytes:
            return super().get(name if (path.parent / name).is_file() else unquote(name))

    return Resolver(path)


@contextlib.contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    """Parsers raise whatever they trip over, and trimesh logs much besides."""
    log = logging.getLogger("trimesh")
    was_disabled, log.disabled = log.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ImportError as error:
        raise ValueError(f"{path} needs another package to be read: {error}") from None
    except FileNotFoundError as error:
        raise ValueError(f"{path} needs the file {error} beside it") from None
    except KeyError as error:
        raise ValueError(f"{path} is damaged or cut short: it has no {error}") from None
    except Exception as error:
        raise ValueError(f"{path} is damaged or cut short: {str(error) or type(error).__name__}") from None
    finally:
        log.disabled = was_disabled


def triangles_of(loaded: Any, name: str) -> Points:
    placed = [(np.eye(4), loaded)]
    if hasattr(loaded, "graph"):
        nodes = (loaded.graph[node] for node in loaded.graph.nodes_geometry)
        placed = [(transform, loaded.geometry[geometry]) for transform, geometry in nodes]
    surfaces = [(transform, mesh) for transform, mesh in placed if len(getattr(mesh, "faces", ()))]
    if not surfaces:
        has_points = any(len(getattr(geometry, "vertices", ())) for _, geometry in placed)
        raise ValueError(f"{name} has no triangles" + (": it is a point cloud, or cut short" if has_points else ""))
    if (count := sum(len(mesh.faces) for _, mesh in surfaces)) > MAX_TRIANGLES:
        raise ValueError(f"{name} has {count:,} triangles; the limit is {MAX_TRIANGLES:,}")
    corners = [
        checked_mesh(mesh.vertices, mesh.faces, name).corners @ move[:3, :3].T + move[:3, 3] for move, mesh in surfaces
    ]
    if not all(np.isfinite(piece).all() for piece in corners):
        raise ValueError(f"{name} has a transform that is not finite")
    return np.concatenate(corners)


def _normalised(path: Path, kind: str, content: bytes) -> bytes:
    """Text becomes plain UTF-8. An STL must be whole, since trimesh reads one that is cut short without a word."""
    is_text = kind in ("obj", "off", "gltf") or content.startswith(
        (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    )
    if kind == "stl":
        count = int.from_bytes(content[STL_HEADER_BYTES - 4 : STL_HEADER_BYTES], "little")
        if len(content) == STL_HEADER_BYTES + count * STL_TRIANGLE_BYTES:
            return content
        if not re.search(r"(?i)endsolid[^\n]*\s*\Z", decoded(content).rstrip("\0\x1a")[-1000:]):
            raise ValueError(f"{path} is damaged or cut short: it is neither a whole binary STL nor a whole text one")
    if is_text or kind == "stl" or (kind == "ply" and b"format ascii" in content[:1000]):
        return decoded(content).encode()
    return content
