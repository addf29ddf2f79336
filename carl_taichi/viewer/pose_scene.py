"""Composes the picture of an articulated world at one time."""

import math

import numpy as np

from carl_taichi.articulated.model import WORLD, Model
from carl_taichi.articulated.tree import Pose
from carl_taichi.meshes.mesh import unit
from carl_taichi.viewer import models
from carl_taichi.viewer.cameras import Orbit
from carl_taichi.viewer.hud import Hud
from carl_taichi.viewer.lens import Lens
from carl_taichi.viewer.palette import NIGHT, mix
from carl_taichi.viewer.pose_track import PoseTrack
from carl_taichi.viewer.scene import Picture, View, hud_scale
from carl_taichi.viewer.shapes import NO_TRIANGLES, RGB, XYZ, Array, circle, painted, sheet

DRAWN_REACH = 2700.0  # uu; any model is drawn this large, which suits the orbit camera's defaults
TO_VIEWER = [1, 0, 2]  # MuJoCo's axes are right-handed, and the viewer's are not
SIDE_VIEW = {"yaw": 0.0, "pitch": math.radians(13)}
TILES, FLOOR_COLOURS, SHADOW = 20, np.array([(0.20, 0.29, 0.40), (0.27, 0.37, 0.49)]), (0.10, 0.15, 0.22)
SIDES, CAP_RINGS = 16, 5


class PoseScene:
    """The camera follows the moving geoms, and keeps the height at which they begin."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._planes = [geom for geom in model.geoms if geom.is_plane]
        self._solids = [geom for geom in model.geoms if not geom.is_plane]
        self._followed = [geom for geom in self._solids if model.link_of(geom) != WORLD]
        self._home = np.mean([geom.centre for geom in self._followed] or [model.joints[0].anchor], axis=0)
        reaches = [math.dist(g.centre, self._home) + math.hypot(*g.axis) + g.radius for g in self._followed]
        reach = max(reaches, default=1.0)  # m
        self._scale, self._tile = DRAWN_REACH / reach, 2.0 ** round(math.log2(0.6 * reach))  # uu a metre; m

    def picture(
        self, track: PoseTrack, time: float, view: View, size: tuple[int, int], oversampling: int = 1
    ) -> Picture:
        now = track.at(time)
        pose = Pose(self._model, now["qpos"].astype(float))
        placed = {geom: pose.geom(geom) for geom in self._solids}
        focus = np.mean([pose.origin + placed[geom][0] for geom in self._followed] or [self._home], axis=0)
        floor = self._planes[0] if self._planes else None
        if floor is not None:
            focus -= ((focus - self._home) @ floor.axis) * floor.axis
        pieces = [models.glowing(NO_TRIANGLES)]
        for geom, (centre, axis) in placed.items():
            drawn = self._drawn(np.array([pose.origin + centre - focus, axis]))
            pieces.append(_capsule(drawn[0], drawn[1], self._scale * geom.radius, geom.colour))
        solids = np.concatenate(pieces)
        lens = (view.orbit if view.camera == "orbit" else Orbit(**SIDE_VIEW, centre=np.zeros(3))).lens(size)
        backdrop = [NO_TRIANGLES, *(self._tiles(plane.centre - focus, plane.axis, lens) for plane in self._planes)]
        if floor is not None:
            normal, points = floor.axis[TO_VIEWER], solids[..., XYZ]
            heights = (points - self._drawn(floor.centre - focus)) @ normal
            backdrop.append(lens.triangles(painted(points - heights[..., None] * normal, SHADOW)))
        hud = Hud(size, hud_scale(size, oversampling))
        figures = {"distance": now["qpos"][0], "speed": now["speed"], "reward": now["reward"], "return": now["return"]}
        hud.readout(self._model.name, {name: float(value) for name, value in figures.items()})
        return Picture(lens, np.concatenate(backdrop), lens.seen(models.lit(solids, lens)), hud)

    def _drawn(self, offset: Array) -> Array:
        return self._scale * offset[..., TO_VIEWER]

    def _tiles(self, origin: Array, normal: Array, lens: Lens) -> Array:
        """A chequered patch of a plane, round the focus, that fades into the night. `origin` is from the focus."""
        along = _axes_round(normal)[:2]
        middle = -(along @ origin) / self._tile
        steps = np.arange(-TILES, TILES + 1)
        cells = np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=-1) + middle.round()
        corners = sheet(cells)
        colours = FLOOR_COLOURS[(corners.min(axis=1).sum(axis=1) % 2).astype(int)]
        tiles = painted(self._drawn(origin + self._tile * corners @ along), colours[:, None])
        fade = (np.linalg.norm(corners - middle, axis=-1) / (TILES - 1)).clip(0, 1)
        tiles[..., RGB] = mix(tiles[..., RGB], NIGHT, fade)
        return lens.triangles(tiles)


def _axes_round(axis: Array) -> Array:
    """Three rows at right angles, the last along the axis. For an upright axis they are the world's."""
    last = unit(axis) if axis.any() else np.eye(3)[2]
    first = unit(np.cross(np.eye(3)[1 if abs(last[1]) < 0.9 else 2], last))
    return np.array([first, np.cross(last, first), last])


def _capsule(centre: Array, axis: Array, radius: float, colour: Array) -> Array:
    quarter = np.linspace(0, math.pi / 2, CAP_RINGS)
    latitudes, ends = np.concatenate([quarter - math.pi / 2, quarter]), np.repeat((-1, 1), CAP_RINGS)
    normals = np.array([circle(math.cos(angle), SIDES) + math.sin(angle) * np.eye(3)[2] for angle in latitudes])
    normals = normals @ _axes_round(axis)
    points = painted(centre + ends[:, None, None] * axis + radius * normals, colour)
    return sheet(np.concatenate([points, normals], axis=-1, dtype=np.float32))
