"""From the world to the screen."""

import math

import numpy as np

from carl_taichi.meshes.mesh import unit
from carl_taichi.viewer.shapes import UP, XYZ, Array, clip, clip_lines

NEAR, FAR = 12.0, 400_000.0  # uu
POINTS_AT_A_TIME = 16_384  # for more, BLAS starts threads that spin on the cores that a software driver needs


class Lens:
    """A camera's pose and view. Pixels are counted from the top left corner."""

    def __init__(self, eye: Array, target: Array, field_of_view: float, size: tuple[int, int], up: Array = UP) -> None:
        """`field_of_view` is vertical, in radians."""
        self.eye, self.field_of_view, self.size = eye.astype(np.float32), field_of_view, size
        ahead = unit(target - eye)
        # The game's axes are left-handed: a car's right is up x forward, and so must the screen's be.
        right = unit(np.cross(up, ahead))
        self.axes = np.array([right, np.cross(ahead, right), ahead], np.float32)
        self.focal_pixels = size[1] / 2 / math.tan(field_of_view / 2)

    def tilted_down(self, pixels: float) -> "Lens":
        """So that the middle of the view rises by that much."""
        _, up, ahead = self.axes
        return Lens(self.eye, self.eye + self.focal_pixels * ahead - pixels * up, self.field_of_view, self.size, up)

    def seen(self, shape: Array) -> Array:
        """With each point as right, up and depth."""
        result = shape.astype(np.float32)
        flat = result.reshape(-1, shape.shape[-1])
        for first in range(0, len(flat), POINTS_AT_A_TIME):
            points = flat[first : first + POINTS_AT_A_TIME, XYZ]
            points[:] = (points - self.eye) @ self.axes.T
        return flat.reshape(shape.shape)

    def pixel(self, point: Array) -> tuple[float, float] | None:
        """None for a point behind the camera."""
        seen = self.seen(point[None])
        return tuple(self._project(seen)[0, :2].tolist()) if seen[0, 2] > NEAR else None

    def triangles(self, triangles: Array) -> Array:
        """In pixels."""
        seen = self.seen(triangles)
        return self._on_screen(self._project(clip(seen, seen[..., 2] - NEAR)))

    def lines(self, lines: Array, width: float) -> Array:
        """As triangles in pixels, `width` pixels wide at any distance."""
        seen = self.seen(lines)
        ends = self._on_screen(self._project(clip_lines(seen, seen[..., 2] - NEAR)))
        sideways = unit(ends[:, 1, :2] - ends[:, 0, :2])[:, None, ::-1] * np.array((width / 2, -width / 2), np.float32)
        corners = ends[:, [0, 0, 1, 0, 1, 1]]
        corners[..., :2] += sideways * np.array((1, -1, -1, 1, -1, 1), np.float32)[:, None]
        return corners.reshape(-1, 3, ends.shape[-1])

    def _project(self, seen: Array) -> Array:
        scale = self.focal_pixels / seen[..., 2]
        seen[..., 0] = self.size[0] / 2 + seen[..., 0] * scale
        seen[..., 1] = self.size[1] / 2 - seen[..., 1] * scale
        return seen

    def _on_screen(self, shapes: Array) -> Array:
        x, y = shapes[..., 0].T, shapes[..., 1].T
        sides = (x < 0) * 1 | (x > self.size[0]) * 2 | (y < 0) * 4 | (y > self.size[1]) * 8
        return shapes[(sides[0] & sides[1] & sides[-1]) == 0]
