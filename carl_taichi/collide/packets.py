"""The arena's triangles in packets of eight, with each coordinate's values side by side, for tests in SIMD.

Packet i holds rows 8i to 8i + 7 of the faces. In place of a row that a car cannot meet, it has a distant triangle.
"""

import numpy as np

from carl_taichi.collide.grid import Faces
from carl_taichi.fields.arena import Header, PacketEntry
from carl_taichi.fields.schema import View
from carl_taichi.meshes.mesh import Points
from carl_taichi.runtime.linalg import vec
from carl_taichi.runtime.tracing import Static, bind, traced

PACKET_SIZE = 8
DISTANT = np.array([(0, 0, -1e9), (0, 0, 1), (1, 0, 0), (0, 1, 0)]).ravel()
PLACE_MASK = (1 << 28) - 1  # it changes nothing, but shows LLVM that a packet's loads are consecutive


def packets(faces: Faces, planes: int) -> Points:
    count = len(faces["a"])
    rows = np.tile(DISTANT, (-(-count // PACKET_SIZE) * PACKET_SIZE, 1))
    solid = np.flatnonzero((faces["members"] == 0) & (faces["ball_only"] == 0) & (np.arange(count) >= planes))
    a, b, c, normal = (faces[name][solid] for name in ("a", "b", "c", "normal"))
    twice_area = (np.cross(b - a, c - a) * normal).sum(axis=1, keepdims=True)
    rows[solid] = np.hstack([a, normal, np.cross(c - a, normal) / twice_area, np.cross(normal, b - a) / twice_area])
    return rows.reshape(-1, PACKET_SIZE, len(DISTANT)).swapaxes(1, 2).ravel()


@traced
def packet_size(view: View) -> int:
    """How many triangles are tested at a time. A GPU's thread has no SIMD of its own."""
    return PACKET_SIZE if view.storage.in_simd else 1


class PackedTriangle(Static):
    """Triangle `first + lane`. They are in one packet.

    `toward_b` and `toward_c` are the gradients of its barycentric coordinates, which are zero at `a`.
    """

    def __init__(self, header: Header, first: int, lane: int) -> None:
        packet, skipped = first & -PACKET_SIZE, first & PACKET_SIZE - 1
        start = bind((header.packets + packet * len(DISTANT) + skipped & PLACE_MASK) + lane)
        values = [PacketEntry(header, start + PACKET_SIZE * part).value for part in range(len(DISTANT))]
        vectors = (bind(vec(*values[at : at + 3])) for at in range(0, len(values), 3))
        self.a, self.normal, self.toward_b, self.toward_c = vectors
