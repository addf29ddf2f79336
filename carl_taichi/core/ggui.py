"""GGUI's compiled half, which draws NumPy arrays.

Its Python half takes only fields, of a fixed length, and compiles a kernel for each, only to copy them into such an
array. A vertex is twelve float32: position, normal, texture coordinates and colour. GGUI keeps only the array's
address, so the array must live until the picture is shown.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.core.backend import get_field_info, ti

_NO_TINT = (1.0, 1.0, 1.0)


def has_vulkan() -> bool:
    return bool(ti._lib.core.GGUI_AVAILABLE and ti._lib.core.with_vulkan())


def draw_mesh(scene: Any, vertices: NDArray[np.float32]) -> None:
    describe, count = get_field_info, len(vertices)
    scene.scene.mesh(describe(vertices), True, describe(None), _NO_TINT, True, count, 0, count, 0, False)


def draw_triangles(canvas: Any, vertices: NDArray[np.float32]) -> None:
    canvas.canvas.triangles(get_field_info(vertices), get_field_info(None), True, _NO_TINT)
