"""The game's collision meshes, as RocketSim reads them.

A `.cmf` file is little-endian and unpadded: an int32 count of triangles, an int32 count of vertices, three
int32 indices a triangle, then three float32 a vertex, in units of 50 uu.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from carl_taichi.meshes.mesh import MAX_TRIANGLES, Mesh, checked_mesh
from carl_taichi.util.files import replacing

UU_PER_UNIT = 50.0
HEADER_BYTES = 8
TRIPLE_BYTES = 12


def read_cmf(path: Path, room: int = MAX_TRIANGLES) -> Mesh:
    """Refuses a file of more than `room` triangles before reading its body."""
    try:
        with path.open("rb") as file:
            header, size = file.read(HEADER_BYTES), path.stat().st_size
            if len(header) < HEADER_BYTES:
                raise ValueError(f"{path} is {'cut short' if header else 'empty'}: a .cmf file starts with two counts")
            triangles, vertices = (int(count) for count in np.frombuffer(header, "<i4"))
            expected = HEADER_BYTES + TRIPLE_BYTES * (triangles + vertices)
            if triangles < 0 or vertices < 0 or size != expected:
                raise ValueError(
                    f"{path} is damaged or not a .cmf file: it counts {triangles:,} triangles and "
                    f"{vertices:,} vertices, which does not fit its {size:,} bytes"
                )
            if triangles > room or vertices > 3 * MAX_TRIANGLES:
                raise ValueError(f"{path} takes the arena past the limit of {MAX_TRIANGLES:,} triangles")
            indices = np.fromfile(file, "<i4", 3 * triangles).reshape(-1, 3)
            points = np.fromfile(file, "<f4", 3 * vertices).reshape(-1, 3)
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    with np.errstate(invalid="ignore"):  # a signalling NaN is reported below, like any other
        return checked_mesh(points.astype(np.float64) * UU_PER_UNIT, indices, str(path))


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


def _cmf_files(folder: Path) -> list[Path]:
    def with_numbers_by_value(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name.lower())

    if not folder.is_dir():
        return []
    # macOS leaves a hidden "._name" beside each file that it copies to another file system.
    found = (path for path in folder.iterdir() if path.suffix.lower() == ".cmf" and not path.name.startswith("."))
    return sorted(found, key=with_numbers_by_value)
