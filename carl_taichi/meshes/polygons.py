"""OBJ, OFF and PLY files, whose faces need not be triangles.

trimesh cuts polygons into fans, which roofs over a concave one such as an end wall round its goal, and it
cannot read a binary PLY that mixes triangles and quads, which is what Blender saves.
"""

import io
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


def read_polygons(kind: str, content: bytes) -> Points:
    """The file's faces as triangles, (n, 3, 3)."""
    vertices, faces = POLYGON_READERS[kind](content)
    if not faces:
        raise ValueError("it has no faces" + ", and may be a point cloud" * bool(len(vertices)))
    by_size: dict[int, list[Sequence[int]]] = {}
    for face in faces:
        by_size.setdefault(len(face), []).append(face)
    if (fewest := min(by_size)) < 3:
        raise ValueError(f"a face has only {fewest} corners")
    _check_count(sum((size - 2) * len(group) for size, group in by_size.items()))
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
        pieces += [
            _clip_ears(points[np.array(group[index], np.int64)], normals[index]) for index in np.flatnonzero(folds)
        ]
    return np.concatenate(pieces)


def _check_count(triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise ValueError(f"its faces make {triangles:,} triangles; the limit is {MAX_TRIANGLES:,}")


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
    lines = re.findall(rb"(?m)^[ \t]*([vf][ \t](?:[^#\n]*\\[ \t]*\n)*[^#\n]*)", content)
    content = re.sub(rb"\\[ \t]*\n|/[-\d/]*", b" ", b"\n".join(lines))  # joins continued lines, and drops normals
    vertices: list[Sequence[float]] = []
    faces: list[Sequence[int]] = []
    for tag, *words in filter(None, map(bytes.split, content.splitlines())):
        if tag == b"v":
            vertices.append([float(word) for word in words[:3]])
        elif tag == b"f":
            faces.append([number - 1 if number >= 0 else number + len(vertices) for number in map(int, words)])
    return vertices, faces


def _off(content: bytes) -> Polygons:
    body = re.sub(rb"#.*", b"", content).partition(b"OFF")[2]
    counts, *lines = filter(None, map(bytes.split, body.splitlines()))
    vertex_count, face_count = int(counts[0]), int(counts[1])
    _check_count(face_count)
    faces = lines[vertex_count : vertex_count + face_count]
    if len(faces) < face_count or any(len(words) <= int(words[0]) for words in faces):
        raise ValueError(f"it ends before the last of its {face_count:,} faces")
    vertices: list[Sequence[float]] = [[float(word) for word in words[:3]] for words in lines[:vertex_count]]
    return vertices, [[int(word) for word in words[1 : int(words[0]) + 1]] for words in faces]


def _ply(content: bytes) -> Polygons:
    header, _, body = content.partition(b"end_header")
    take, tables = _ply_numbers(header, body.partition(b"\n")[2]), {}
    for block in re.split(r"(?m)^element\s", header.decode("latin-1"))[1:]:
        name, count = block.split()[0], int(block.split()[1])
        _check_count(count * (name == "face"))
        columns = [line.split()[1:] for line in block.splitlines() if line.startswith("property")]
        # Each column as the code of its length, if it is a list, and that of its numbers
        codes = [(_PLY_TYPES[words[1]] if words[0] == "list" else "", _PLY_TYPES[words[-2]]) for words in columns]
        if any(length for length, _ in codes):
            rows = [
                [take(code * min(int(take(length)[0]), len(body) + 1) if length else code) for length, code in codes]
                for _ in range(count)
            ]
        else:
            row_codes = "".join(code for _, code in codes)
            rows = [take(row_codes) for _ in range(count if codes else 0)]
        tables[name] = {words[-1]: [row[place] for row in rows] for place, words in enumerate(columns)}
    faces = tables.get("face", {})
    vertices: list[Sequence[float]] = list(zip(*(tables["vertex"][axis] for axis in "xyz"), strict=True))
    return vertices, faces.get("vertex_indices") or faces.get("vertex_index", [])


def _ply_numbers(header: bytes, body: bytes) -> Callable[[str], Any]:
    """A function that takes the next numbers from the body, one for each of some `struct` codes."""
    words: Iterator[bytes] | None = iter(body.split()) if b"format ascii" in header else None
    byte_order, stream = ">" if b"big_endian" in header else "<", io.BytesIO(body)

    def take(codes: str) -> Sequence[float]:
        if words is not None and len(numbers := list(map(float, islice(words, len(codes))))) == len(codes):
            return numbers
        size = struct.calcsize(byte_order + codes)
        if words is not None or len(packed := stream.read(size)) < size:
            raise ValueError("it ends before the last of its faces")
        return struct.unpack(byte_order + codes, packed)

    return take


POLYGON_READERS = {"obj": _obj, "off": _off, "ply": _ply}
