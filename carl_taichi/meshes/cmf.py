"""The game's collision meshes, as RocketSim reads them.

A `.cmf` file is little-endian and unpadded: an int32 count of triangles, an int32 count of vertices, three
int32 indices a triangle, then three float32 a vertex, in units of 50 uu.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from carl_taichi.meshes.mesh import MAX_TRIANGLES, Mesh, checked_mesh
from carl_taichi.util.files import replacing

UU_PER_UNIT = 50.0
HEADER_BYTES = 8
TRIPLE_BYTES = 12


def read_cmf(path: Path, room: int = MAX_TRIANGLES) -> Mesh:
    """Refuses a file that is too large for `room` triangles before reading it."""
    try:
        if path.stat().st_size > HEADER_BYTES + TRIPLE_BYTES * (room + 3 * MAX_TRIANGLES):
            raise ValueError(f"{path} takes the arena past the limit of {MAX_TRIANGLES:,} triangles")
        return parse_cmf(path.read_bytes(), str(path), room)
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None


def parse_cmf(content: bytes, name: str, room: int = MAX_TRIANGLES) -> Mesh:
    if len(content) < HEADER_BYTES:
        raise ValueError(f"{name} is {'cut short' if content else 'empty'}: a .cmf file starts with two counts")
    triangles, vertices = np.frombuffer(content, "<i4", 2).tolist()
    if min(triangles, vertices) < 0 or len(content) != HEADER_BYTES + TRIPLE_BYTES * (triangles + vertices):
        raise ValueError(
            f"{name} is damaged or not a .cmf file: it counts {triangles:,} triangles and "
            f"{vertices:,} vertices, which does not fit its {len(content):,} bytes"
        )
    if triangles > room:
        raise ValueError(f"{name} takes the arena past the limit of {MAX_TRIANGLES:,} triangles")
    triples = np.frombuffer(content, "<i4", offset=HEADER_BYTES).reshape(-1, 3)
    with np.errstate(invalid="ignore"):  # a signalling NaN is reported below, like any other
        return checked_mesh(triples[triangles:].view("<f4").astype(np.float64) * UU_PER_UNIT, triples[:triangles], name)


def read_cmf_folder(folder: Path) -> list[Mesh]:
    """The folder's meshes in the order of their names. It may also be the one above, as RocketSim takes it."""
    files = _cmf_files(folder) or _cmf_files(folder / "soccar")
    if not files:
        raise ValueError(f"arena must be a folder of .cmf files, but {folder} has none")
    parts: list[Mesh] = []
    room = MAX_TRIANGLES
    for path in files:
        parts.append(read_cmf(path, room))
        room -= len(parts[-1].triangles)
    return parts


def write_cmf_folder(parts: Sequence[Mesh], folder: Path) -> None:
    if _cmf_files(folder):
        raise ValueError(f"{folder} already holds .cmf files, which would become part of the arena")
    for number, part in enumerate(parts):
        counts = np.array([len(part.triangles), len(part.vertices)], "<i4")
        pieces = (counts, part.triangles.astype("<i4"), (part.vertices / UU_PER_UNIT).astype("<f4"))
        with replacing(folder / f"mesh_{number}.cmf") as file:
            file.writelines(piece.tobytes() for piece in pieces)


def in_order_of_names(paths: Iterable[Path]) -> list[Path]:
    """With numbers by their value: mesh_2 comes before mesh_10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name.lower()))


def _cmf_files(folder: Path) -> list[Path]:
    # macOS leaves a hidden "._name" beside each file that it copies to another file system.
    return in_order_of_names(path for path in folder.glob("[!.]*") if path.suffix.lower() == ".cmf")
