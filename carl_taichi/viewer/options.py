"""What users can choose about a view. Importing this loads nothing heavy."""

from typing import Any

from carl_taichi.util.checks import whole_number

CAMERAS = ("broadcast", "orbit", "chase", "ball")
POSE_CAMERAS = CAMERAS[:2]  # for an articulated model
DEFAULT_SIZE = (1280, 720)  # pixels
SMALLEST_SIDE, LARGEST_SIDE = 64, 4096


def checked_size(name: str, size: Any) -> tuple[int, int]:
    if not isinstance(size, tuple | list) or len(size) != 2:
        raise TypeError(f"{name} must be a width and a height in pixels, got {size!r}")
    width, height = (whole_number(f"each side of {name}", side, SMALLEST_SIDE, LARGEST_SIDE) for side in size)
    return width, height
