"""The GGUI window, and the only module that talks to it. The light is already in the colours."""

import contextlib
import math
import tempfile
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from carl_taichi.runtime import runtime
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.ggui import draw_mesh, draw_triangles
from carl_taichi.state.tensors import any_device
from carl_taichi.viewer.lens import FAR, NEAR
from carl_taichi.viewer.palette import NIGHT
from carl_taichi.viewer.requirements import require, silenced
from carl_taichi.viewer.scene import Picture
from carl_taichi.viewer.shapes import Array

HELD_KEYS = (*"wasdqex ", "Shift", "Up", "Down", "Left", "Right", "LMB", "RMB")
FRAMES_A_SECOND = 60


@dataclass(frozen=True)
class Input:
    """What the user did since the last picture. A key that was tapped in between counts as held."""

    pressed: tuple[str, ...] = ()
    held: frozenset[str] = frozenset()
    cursor: tuple[float, float] = (0.0, 0.0)  # pixels


class Screen:
    def __init__(self, size: tuple[int, int], *, visible: bool, frame_limit: int = FRAMES_A_SECOND) -> None:
        require(display=visible)
        runtime.start(any_device())
        try:
            with silenced():
                self._window = ti.ui.Window("carl-taichi", size, show_window=visible, fps_limit=frame_limit)
        except RuntimeError as error:
            raise OSError(f"the Vulkan driver could not make a window: {error}") from error
        self._canvas, self._scene, self._camera = self._window.get_canvas(), self._window.get_scene(), ti.ui.Camera()
        self._canvas.set_background_color(NIGHT)
        # It never moves: the bodies come as the lens sees them.
        self._camera.position(0, 0, 0)
        self._camera.lookat(0, 0, -1)
        self._camera.up(0, 1, 0)
        self._camera.z_near(NEAR)
        self._camera.z_far(FAR)
        self._in_use: list[Array] = []  # GGUI is given only their addresses

    @property
    def is_open(self) -> bool:
        return bool(self._window.running)

    @property
    def size(self) -> tuple[int, int]:
        width, height = self._window.get_window_shape()
        return max(width, 1), max(height, 1)

    def read_input(self) -> Input:
        pressed = tuple(event.key for event in self._window.get_events(ti.ui.PRESS))
        self._window.get_events(ti.ui.RELEASE)  # they would pile up
        held = frozenset(key for key in HELD_KEYS if key in pressed or self._window.is_pressed(key))
        (x, y), (width, height) = self._window.get_cursor_pos(), self.size
        return Input(pressed, held, (x * width, (1 - y) * height))

    def show(self, picture: Picture) -> None:
        self._draw(picture)
        self._window.show()

    def capture(self, picture: Picture, oversampling: int = 1) -> NDArray[np.uint8]:
        """As (height, width, 3), with each square of `oversampling` pixels averaged."""
        self._draw(picture)
        columns = self._window.get_image_buffer_as_numpy()
        if oversampling > 1:
            offsets = range(oversampling)
            columns = sum(columns[x::oversampling, y::oversampling] for x in offsets for y in offsets)
        columns *= 255 / oversampling**2
        columns += 0.5
        # Turning whole pixels, and then copying each colour alone, is several times faster than doing both at once.
        turned = np.ascontiguousarray(columns.astype(np.uint8).view(np.uint32)[..., 0].T[::-1])
        channels = turned[..., None].view(np.uint8)
        return np.stack([channels[..., colour] for colour in range(3)], axis=-1)

    def _draw(self, picture: Picture) -> None:
        self._in_use.clear()
        width, height = picture.lens.size
        self._draw_flat(picture.backdrop, width, height)
        self._camera.fov(math.degrees(picture.lens.field_of_view))
        self._scene.set_camera(self._camera)
        self._scene.ambient_light((1, 1, 1))
        if len(picture.bodies):
            draw_mesh(self._scene, self._vertices(picture.bodies, (1, 1, -1), (0, 0, 0)))
        self._canvas.scene(self._scene)
        self._draw_flat(picture.hud.triangles(), width, height)

    def _draw_flat(self, triangles: Array, width: int, height: int) -> None:
        """On a software driver these cost less than half as much a pixel as the scene's."""
        if len(triangles):
            draw_triangles(self._canvas, self._vertices(triangles, (1 / width, -1 / height, 0), (0, 1, 0)))

    def _vertices(self, triangles: Array, scale: tuple[float, ...], offset: tuple[float, ...]) -> Array:
        """In GGUI's layout: position, normal, texture coordinates, colour."""
        points = triangles.reshape(-1, 7)
        vertices = np.empty((len(points), 12), np.float32)
        vertices[:, 3:8], vertices[:, 8:] = 1, points[:, 3:]
        for axis in range(3):
            vertices[:, axis] = points[:, axis] * scale[axis] + offset[axis]
        self._in_use.append(vertices)
        return vertices

    def close(self) -> None:
        # On its way out GGUI writes `imgui.ini` into the working folder.
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            self._window.destroy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
