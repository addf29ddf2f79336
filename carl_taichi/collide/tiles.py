"""The ball on Dropshot's tiles. Each is a flat hexagon, and gives a contact of its own, whose `face` is the tile."""

from carl_taichi.collide.detect import find_ball_on_arena
from carl_taichi.collide.manifold import add_contact
from carl_taichi.collide.prism import closest_in_polygon
from carl_taichi.constants.dropshot import FIRST_ROW_Y, LONGEST_ROW, OPEN, ROW_SPACING, ROWS, TILE_RADIUS, TILE_SPACING
from carl_taichi.fields.bodies import NONE, Ball
from carl_taichi.fields.contacts import Contact, Kind
from carl_taichi.fields.modes import TileRow
from carl_taichi.fields.rules import Rules, ball_contact_range
from carl_taichi.fields.stage import stage
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import norm, vec
from carl_taichi.runtime.tracing import Static, Vec, bind, func, traced


class Tile(Static):
    """Numbered `row * LONGEST_ROW + place`."""

    def __init__(self, number: int) -> None:
        self.row, self.place = bind(number // LONGEST_ROW), bind(number % LONGEST_ROW)
        self.side, outward = bind(ti.select(self.row < ROWS, -1, 1)), bind(self.row % ROWS)
        across = (self.place - 0.5 * (tiles_in(self.row) - 1)) * TILE_SPACING
        self.centre = bind(self.side * vec(across, FIRST_ROW_Y + outward * ROW_SPACING, 0))


@traced
def tiles_in(row: int) -> int:
    return LONGEST_ROW - row % ROWS


@func
def _from_tile(tile: Tile, point: Vec) -> Vec:
    """To a point from the tile's nearest. A tile of the first row ends at its centre."""
    over = vec(point.x, tile.side * ti.max(tile.side * point.y, FIRST_ROW_Y), 0) - tile.centre
    return point - tile.centre - closest_in_polygon(over, TILE_RADIUS, 6, 0.0)


@func
def find_ball_on_tiles_and_arena(ball: Ball) -> None:
    """The contact with the nearest tile has the feature 1."""
    centre, radius = ball.position, Rules(ball).ball_radius
    reach = radius + ball_contact_range(radius)
    nearest, least_distance = NONE, reach
    for row in range(2 * ROWS if abs(centre.z) < reach else 0):
        is_near = abs(centre.y - Tile(row * LONGEST_ROW).centre.y) < TILE_RADIUS + reach
        for place in range(tiles_in(row) if is_near else 0):
            tile = Tile(row * LONGEST_ROW + place)
            if abs(centre.x - tile.centre.x) < TILE_RADIUS + reach and TileRow(ball, row).damage_at(place) != OPEN:
                distance = norm(_from_tile(tile, centre))
                if distance < reach:
                    added = add_contact(ball, Kind.BALL_ARENA, NONE, row * LONGEST_ROW + place, 0)
                    if distance < least_distance:
                        nearest, least_distance = added, distance
    if nearest != NONE:
        Contact(ball, nearest).feature = 1
    find_ball_on_arena(ball)


@stage
def place_ball_on_tile(contact: Contact) -> None:
    radius, offset = Rules(contact).ball_radius, _from_tile(Tile(contact.face), Ball(contact).position)
    distance = norm(offset)
    normal = offset / distance
    contact.normal_row().direction, contact.arm, contact.gap = normal, -radius * normal, distance - radius
