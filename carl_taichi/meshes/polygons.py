"""OBJ, OFF and PLY files whose faces are not all triangles.

trimesh cuts polygons into fans, which roofs over a concave one such as an end wall round its goal, and it
cannot read a binary PLY that mixes triangles and quads, which is what Blender saves.
"""

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from carl_taichi.meshes.mesh import MAX_TRIANGLES, Points, checked_mesh

MAX_CORNERS = 2000  # of one concave polygon
Polygons = tuple[list[Sequence[float]], list[Sequence[int]]]

_PLY_TYPES = {
    **dict(zip("char uchar short ushort int uint float double".split(), "bBhHiIfd", strict=True)),
    **dict(zip("int8 uint8 int16 uint16 int32 uint32 float32 float64".split(), "bBhHiIfd", strict=True)),
}


def declared_faces(kind: str, content: bytes) -> int | None:
    """How many faces the file says it has, for the formats that allow polygons."""
    if kind == "obj":
        return len(re.findall(rb"(?m)^[ \t]*f\b", content))
    if kind == "off":
        return int(_off_lines(content[:100_000])[0][1])
    if kind == "ply":
        found = re.search(rb"element\s+face\s+(\d+)", content.partition(b"end_header")[0])
        return int(found[1]) if found else 0
    return None


def read_polygons(kind: str, content: bytes) -> Points:
    """The file's faces as triangles, (n, 3, 3)."""
    vertices, faces = {"obj": _obj, "off": _off, "ply": _ply}[kind](content)
    by_size: dict[int, list[Sequence[int]]] = {}
    for face in faces:
        by_size.setdefault(len(face), []).append(face)
    if (fewest := min(by_size, default=0)) < 3:
        raise ValueError(f"a face has only {fewest} corners")
    if (count := sum((size - 2) * len(group) for size, group in by_size.items())) > MAX_TRIANGLES:
        raise ValueError(f"its faces make {count:,} triangles; the limit is {MAX_TRIANGLES:,}")
    points, pieces = np.array(vertices, np.float64), []
    for size, group in by_size.items():
        fan = [(0, corner, corner + 1) for corner in range(1, size - 1)]
        fans = checked_mesh(points, np.array(group, np.int64)[:, fan].reshape(-1, 3), "it").corners.reshape(
            len(group), -1, 3, 3
        )
        areas = np.cross(fans[:, :, 1] - fans[:, :, 0], fans[:, :, 2] - fans[:, :, 0])
        normals = areas.sum(axis=1)
        folds = (np.einsum("ptx,px->pt", areas, normals) < 0).any(axis=1)
        pieces.append(fans[~folds].reshape(-1, 3, 3))
        pieces += [_clip_ears(points[list(group[index])], normals[index]) for index in np.flatnonzero(folds)]
    return np.concatenate(pieces)


def _clip_ears(ring: Points, normal: Points) -> Points:
    if len(ring) > MAX_CORNERS:
        raise ValueError(f"a concave face has {len(ring):,} corners; the limit is {MAX_CORNERS:,}")
    triangles, failures = [], 0
    while len(ring) >= 3:
        ear, others = ring[:3], ring[3:]
        inward = np.cross(normal, np.roll(ear, -1, axis=0) - ear)
        inside = (np.einsum("pex,ex->pe", others[:, None] - ear, inward) >= 0).all(axis=1)
        is_a_corner = (others[:, None] == ear).all(axis=2).any(axis=1)
        # A polygon that crosses itself may have no ear at all; then any corner will do.
        if ((ear[2] - ear[0]) @ inward[0] > 0 and not (inside & ~is_a_corner).any()) or failures > len(ring):
            triangles.append(ear)
            ring, failures = np.delete(ring, 1, axis=0), 0
        else:
            failures += 1
        ring = np.roll(ring, -1, axis=0)
    return np.array(triangles)


def _obj(content: bytes) -> Polygons:
    """Of a file that has been cut down to its vertices and its faces' corners."""
    vertices: list[Sequence[float]] = []
    faces: list[Sequence[int]] = []
    for tag, *words in filter(None, map(bytes.split, content.splitlines())):
        if tag == b"v":
            vertices.append([float(word) for word in words[:3]])
        elif tag == b"f":
            faces.append([number - 1 if number >= 0 else number + len(vertices) for number in map(int, words)])
    return vertices, faces


def _off_lines(content: bytes) -> list[list[bytes]]:
    """The words of each line from the counts on."""
    body = re.sub(rb"#.*", b"", content).partition(b"OFF")[2]
    return [words for words in map(bytes.split, body.splitlines()) if words]


def _off(content: bytes) -> Polygons:
    counts, *lines = _off_lines(content)
    vertex_count, face_count = int(counts[0]), int(counts[1])
    faces = lines[vertex_count : vertex_count + face_count]
    if len(faces) < face_count or any(len(words) <= int(words[0]) for words in faces):
        raise ValueError(f"it ends before the last of its {face_count:,} faces")
    vertices: list[Sequence[float]] = [[float(word) for word in words[:3]] for words in lines[:vertex_count]]
    return vertices, [[int(word) for word in words[1 : int(words[0]) + 1]] for words in faces]


def _ply(content: bytes) -> Polygons:
    header, _, body = content.partition(b"end_header")
    take = _ply_numbers(header, body.partition(b"\n")[2])
    tables = {}
    for block in re.split(r"(?m)^element\s", header.decode("latin-1"))[1:]:
        name, count = block.split()[:2]
        columns = [line.split()[1:] for line in block.splitlines() if line.startswith("property")]
        tables[name] = [
            {
                words[-1]: take(words[2], int(take(words[1], 1)[0])) if words[0] == "list" else take(words[0], 1)[0]
                for words in columns
            }
            for _ in range(int(count) if columns else 0)
        ]
    faces: list[Sequence[int]] = [
        [*map(int, face.get("vertex_indices") or face["vertex_index"])] for face in tables["face"]
    ]
    return [(vertex["x"], vertex["y"], vertex["z"]) for vertex in tables["vertex"]], faces


def _ply_numbers(header: bytes, body: bytes) -> Callable[[str, int], Any]:
    """A function that takes the next numbers of a type from the body."""
    words: Iterator[bytes] | None = iter(body.split()) if b"format ascii" in header else None
    byte_order, place = ">" if b"big_endian" in header else "<", 0

    def take(kind: str, count: int) -> Sequence[float]:
        nonlocal place
        numbers: Sequence[float] = ()
        if words is not None:
            numbers = [float(word) for word in islice(words, count)]
        elif place + struct.calcsize(layout := f"{byte_order}{count}{_PLY_TYPES[kind]}") <= len(body):
            numbers, place = struct.unpack_from(layout, body, place), place + struct.calcsize(layout)
        if len(numbers) < count:
            raise ValueError("it ends before the last of its faces")
        return numbers

    return take
