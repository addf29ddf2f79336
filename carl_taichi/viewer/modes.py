"""How each game mode looks: its ball, its floor, and what stands on that."""

import numpy as np

from carl_taichi.constants import dropshot, hoops
from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.courts import ball_only_parts
from carl_taichi.meshes.hoops import RIM_RADIUS
from carl_taichi.meshes.layout import SOCCAR_PLANES
from carl_taichi.meshes.mesh import area_vectors, unit
from carl_taichi.viewer import models
from carl_taichi.viewer.lens import Lens
from carl_taichi.viewer.palette import DIM, GRASS, ICE, NIGHT, WHITE, WOOD, Colour, colour_of_half, mix
from carl_taichi.viewer.pitch import HoopsPitch, Pitch
from carl_taichi.viewer.shapes import Array, circle, contour, fan, painted, sheet
from carl_taichi.viewer.stadium import Stadium
from carl_taichi.viewer.track import Instant

BASKETBALL = (0.95, 0.47, 0.16)
NET_MESH = 75.0  # uu
RIM_BOUNDS = (1000.0, 600.0)  # uu; a part of a Hoops court within this |x| and z is a rim


class Look:
    """Soccar's."""

    ground: Colour = GRASS
    pitch: type[Pitch] = Pitch

    def __init__(self, arena: Arena) -> None:
        self.stadium = Stadium(arena, self.pitch, self.ground)

    def backdrop(self, now: Instant, lens: Lens, line_width: float) -> Array:
        return self.stadium.backdrop(lens, line_width)

    def ball(self, now: Instant) -> Array:
        return models.ball_model(float(now["ball_radius"]), self.ball_colour(now))

    def ball_colour(self, now: Instant) -> Colour:
        return WHITE

    def solids(self) -> list[Array]:
        """What may hide a body."""
        return []


class SnowdayLook(Look):
    ground = ICE

    def ball(self, now: Instant) -> Array:
        return models.puck_model(float(now["ball_radius"]))


class HoopsLook(Look):
    ground, pitch = WOOD, HoopsPitch

    def __init__(self, arena: Arena) -> None:
        nets = ball_only_parts(arena.parts, "hoops")
        small = [part for part in arena.parts if (np.abs(part.vertices[:, ::2]) < RIM_BOUNDS).all()]
        rims = [part.corners for part in small if part not in nets]
        walls = [part for part in arena.parts if part not in nets + small]
        super().__init__(Arena(walls or arena.parts, **arena.options()))
        self._rims = [_rim(corners) for corners in rims]
        lines = np.concatenate([np.zeros((0, 2, 3)), *(_strings(net.corners) for net in nets)])
        self._nets = painted(lines, mix(colour_of_half(lines[..., 1]), WHITE, 0.55))

    def backdrop(self, now: Instant, lens: Lens, line_width: float) -> Array:
        return np.concatenate([super().backdrop(now, lens, line_width), lens.lines(self._nets, line_width)])

    def ball_colour(self, now: Instant) -> Colour:
        return BASKETBALL

    def solids(self) -> list[Array]:
        return self._rims


def _rim(corners: Array) -> Array:
    model = models.glowing(painted(corners, mix(colour_of_half(corners[..., 1]), WHITE, 0.2)))
    model[..., models.NORMAL] = unit(area_vectors(corners))[:, None]
    return model


def _strings(net: Array) -> Array:
    """Two sets that cross, winding round the hoop."""
    round_about = RIM_RADIUS * np.arctan2(net[..., 0], hoops.RIM_Y - np.abs(net[..., 1]))
    levels = 2 * NET_MESH * np.arange(-14, 15)
    return np.concatenate([contour(net, round_about + way * net[..., 2] - at) for way in (-1, 1) for at in levels])


class DropshotLook(Look):
    """A whole tile is dark, a damaged one is lit, and an open one is a black hole with a bright edge."""

    def __init__(self, arena: Arena) -> None:
        self.stadium = Stadium(arena, pitch=None)
        centres, hexagon = np.array(dropshot.TILE_POSITIONS), circle(dropshot.TILE_RADIUS, 6)[:, [1, 0, 2]]
        edge, face = fan((0, 0, 0), 0.985 * hexagon), fan((0, 0, 0), 0.9 * hexagon)
        team = colour_of_half(centres[:, 1])[:, None, None]
        shades = {
            dropshot.WHOLE: (mix(NIGHT, team, 0.42), mix(DIM, team, 0.16)),
            dropshot.DAMAGED: (mix(team, WHITE, 0.35), mix(DIM, team, 0.75)),
            dropshot.OPEN: (team, 0 * team),
        }
        points = centres[:, None, None] + np.concatenate([edge, face])
        side = np.sign(centres[:, 1])[:, None, None]
        points[..., 1] = side * np.maximum(side * points[..., 1], dropshot.FIRST_ROW_Y)
        x, y = np.abs(points[..., 0]), np.abs(points[..., 1])  # the outermost run on under the ramps
        points /= np.maximum(1, np.maximum(y, (3**0.5 * x + y) / 2) / (dropshot.WALL_DISTANCE - 200))[..., None]
        self._tiles = np.zeros((len(shades), *points.shape[:-1], 7), np.float32)
        for damage, colours in shades.items():
            self._tiles[damage] = painted(points, np.repeat(np.concatenate(colours, axis=1), len(edge), axis=1))
        half_width = dropshot.CORNER_DISTANCE - 250
        strip = [[(x, y * dropshot.FIRST_ROW_Y, 0) for x in (-half_width, half_width)] for y in (-1, 1)]
        self._strip = painted(sheet(np.array(strip)), mix(DIM, WHITE, 0.25))

    def backdrop(self, now: Instant, lens: Lens, line_width: float) -> Array:
        damage = now.values.get("tile_damage", dropshot.WHOLE * np.ones(len(dropshot.TILES), int))
        tiles = self._tiles[damage.clip(dropshot.WHOLE, dropshot.OPEN), np.arange(len(damage))].reshape(-1, 3, 7)
        return self.stadium.backdrop(lens, line_width, np.concatenate([tiles, self._strip]))

    def ball_colour(self, now: Instant) -> Colour:
        """A charged ball takes the colour of the team that aimed it."""
        level, side = (int(now.values.get(f"dropshot_{name}", 0)) for name in ("charge_level", "target_side"))
        red, green, blue = mix(WHITE, colour_of_half(-side), abs(side) * (1.0 if level > 2 else 0.6)).tolist()
        return red, green, blue


def look_of(arena: Arena, game_mode: str) -> Look:
    """A replay that was imported into soccar's arena looks like soccar."""
    if game_mode == "snowday":
        return SnowdayLook(arena)
    looks = {"hoops": HoopsLook, "dropshot": DropshotLook}
    return Look(arena) if arena.planes == SOCCAR_PLANES else looks.get(game_mode, Look)(arena)
