"""Composes the picture of an articulated world at one time."""

import math

import numpy as np

from carl_taichi.articulated.model import WORLD, Geom, Model
from carl_taichi.articulated.tree import Pose
from carl_taichi.meshes.mesh import unit
from carl_taichi.viewer import models
from carl_taichi.viewer.cameras import Orbit
from carl_taichi.viewer.hud import Hud
from carl_taichi.viewer.lens import Lens
from carl_taichi.viewer.palette import NIGHT, mix
from carl_taichi.viewer.pose_solids import solid
from carl_taichi.viewer.pose_track import PoseTrack
from carl_taichi.viewer.scene import Picture, View, hud_scale
from carl_taichi.viewer.shapes import NO_TRIANGLES, RGB, XYZ, Array, painted, sheet

DRAWN_REACH = 2700.0  # uu; any model is drawn this large, which suits the orbit camera's defaults
TO_VIEWER = [1, 0, 2]  # MuJoCo's axes are right-handed, and the viewer's are not
SIDE_VIEW = {"yaw": 0.0, "pitch": math.radians(13)}
TILES, FLOOR_COLOURS, SHADOW = 20, np.array([(0.20, 0.29, 0.40), (0.27, 0.37, 0.49)]), (0.10, 0.15, 0.22)


class PoseScene:
    """The camera follows the moving geoms, and keeps the height at which they begin."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._planes = [geom for geom in model.geoms if geom.kind == "plane"]
        drawn = [geom for geom in model.geoms if geom.kind not in ("plane", "mesh") and geom.colour[3] > 0]
        self._solids = {geom: solid(geom) for geom in drawn}
        self._followed = [geom for geom in self._solids if model.link_of(geom) != WORLD]
        self._home = np.mean([geom.centre for geom in self._followed] or [model.joints[0].anchor], axis=0)
        reaches = [math.dist(g.centre, self._home) + g.half_size[0] + max(g.half_size[1:]) for g in self._followed]
        reach = max(reaches, default=1.0)  # m
        self._scale, self._tile = DRAWN_REACH / reach, 2.0 ** round(math.log2(0.6 * reach))  # uu a metre; m

    def picture(
        self, track: PoseTrack, time: float, view: View, size: tuple[int, int], oversampling: int = 1
    ) -> Picture:
        now = track.at(time)
        pose = Pose(self._model, now["qpos"].astype(float))
        centres = {geom: pose.origin + pose.point(self._model.link_of(geom), geom.centre) for geom in self._solids}
        focus = np.mean([centres[geom] for geom in self._followed] or [self._home], axis=0)
        floor = self._planes[0] if self._planes else None
        if floor is not None:
            focus -= ((focus - self._home) @ _normal(floor)) * _normal(floor)
        pieces = [models.glowing(NO_TRIANGLES)]
        for geom, triangles in self._solids.items():
            axes = (pose.turns[self._model.link_of(geom)] @ geom.axes).T[:, TO_VIEWER]
            pieces.append(models.placed(triangles, (centres[geom] - focus)[TO_VIEWER], axes))
            pieces[-1][..., XYZ] *= self._scale
        solids = np.concatenate(pieces)
        lens = (view.orbit if view.camera == "orbit" else Orbit(**SIDE_VIEW, centre=np.zeros(3))).lens(size)
        backdrop = [NO_TRIANGLES, *(self._tiles(plane.centre - focus, _normal(plane), lens) for plane in self._planes)]
        if floor is not None:
            normal, points = _normal(floor)[TO_VIEWER], solids[..., XYZ]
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
        along = _axes_across(normal)
        middle = -(along @ origin) / self._tile
        steps = np.arange(-TILES, TILES + 1)
        cells = np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=-1) + middle.round()
        corners = sheet(cells)
        colours = FLOOR_COLOURS[(corners.min(axis=1).sum(axis=1) % 2).astype(int)]
        tiles = painted(self._drawn(origin + self._tile * corners @ along), colours[:, None])
        fade = (np.linalg.norm(corners - middle, axis=-1) / (TILES - 1)).clip(0, 1)
        tiles[..., RGB] = mix(tiles[..., RGB], NIGHT, fade)
        return lens.triangles(tiles)


def _normal(plane: Geom) -> Array:
    return plane.axes[:, 2]


def _axes_across(normal: Array) -> Array:
    """Two rows at right angles. For an upright normal they are the world's x and y."""
    first = unit(np.cross(np.eye(3)[1 if abs(normal[1]) < 0.9 else 2], normal))
    return np.array([first, np.cross(normal, first)])
