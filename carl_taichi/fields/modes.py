"""The state that only Hoops, Snowday or Dropshot uses. Soccar's tick never reads it."""

from carl_taichi.constants.dropshot import ROWS
from carl_taichi.fields.schema import Integer, Lifetime, Quaternion, Real, Table, View
from carl_taichi.runtime.tracing import traced

MODE = Table("mode", Lifetime.STATE, lambda n_cars: 1)
TILE_ROW = Table("tile_row", Lifetime.STATE, lambda n_cars: 2 * ROWS)  # blue's, from the middle outward, then orange's
BITS_PER_TILE = 2
TILE_MASK = (1 << BITS_PER_TILE) - 1


class ModeState(View):
    tables = (MODE,)

    ball_rotation = Quaternion(MODE, (0, 0, 0, 1))  # of the puck; a sphere's is not kept
    toss_ticks = Integer(MODE)  # since the ball was placed, counted until the toss is past
    charge = Real(MODE)  # the sum of the hits' speeds since the last damage, in uu/s
    target_side = Integer(MODE)  # the sign of y of the only half that a charged ball damages, or 0
    damage_cooldown_ticks = Integer(MODE)


class TileRow(View):
    tables = (TILE_ROW,)

    damage = Integer(TILE_ROW)  # two bits a tile

    @traced
    def damage_at(self, place: int) -> int:
        return self.damage >> BITS_PER_TILE * place & TILE_MASK
