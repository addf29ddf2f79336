"""GGUI's compiled half, which draws NumPy arrays.

Its Python half takes only fields, of a fixed length, and compiles a kernel for each, only to copy them into such an
array. A vertex is twelve float32: position, normal, texture coordinates and colour. GGUI keeps only the array's
address, so the array must live until the picture is shown.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.runtime.backend import get_field_info, ti

_NO_TINT = (1.0, 1.0, 1.0)
_IDENTITY = np.eye(4, dtype=np.float32)[None]


def has_vulkan() -> bool:
    return bool(ti._lib.core.GGUI_AVAILABLE and ti._lib.core.with_vulkan())


def draw_mesh(scene: Any, vertices: NDArray[np.float32]) -> None:
    """With no transform, GGUI's shader multiplies unset memory by zero, and a NaN there would hide the mesh."""
    points, indices, transform = map(get_field_info, (vertices, None, _IDENTITY))
    count = len(vertices)
    scene.scene.mesh_instance(points, True, indices, _NO_TINT, True, transform, 1, 0, count, 0, count, 0, False)


def draw_triangles(canvas: Any, vertices: NDArray[np.float32]) -> None:
    canvas.canvas.triangles(get_field_info(vertices), get_field_info(None), True, _NO_TINT)
