"""Where a ball will be if nobody touches it, in closed form, so that it is cheap and an exported bot has it too.

It flies in a box with soccar's goals. Drag, spin and the arena's curves are left out.
"""

from carl_taichi.constants import (
    BALL_INERTIA_SHARE,
    BALL_ON_ARENA,
    BALL_RADIUS,
    BALL_REST_Z,
    CEILING_Z,
    END_WALL_Y,
    GOAL_CENTRE_Z,
    GRAVITY_Z,
    SIDE_WALL_X,
)
from carl_taichi.policy.columns import Columns, Number, Row, Vector

FRICTION, RESTITUTION = BALL_ON_ARENA
GRAVITY = -GRAVITY_Z  # uu/s^2
GOAL_CLEARANCE_X = 800.0  # uu from the middle, within which the whole ball passes the posts
ROLLING_SHARE = 1 / (1 + BALL_INERTIA_SHARE)  # of its speed, which a sliding ball keeps


class BallPath:
    """Lengths are in uu."""

    def __init__(self, row: Columns | Row, position: Vector, velocity: Vector) -> None:
        self._row, self._position, self._velocity = row, row.parts(position), row.parts(velocity)
        (vx, vy, vz), height = self._velocity, row.at_least(self._position[2] - BALL_REST_Z, 0.0)
        self._impact = row.sqrt(vz * vz + 2 * GRAVITY * height)  # uu/s
        self.seconds_to_land = row.kept((vz + self._impact) / GRAVITY)
        lost = FRICTION * (1 + RESTITUTION) * self._impact / (row.sqrt(vx * vx + vy * vy) + 1.0)
        self._speed_kept = row.at_least(1 - lost, ROLLING_SHARE)

    def at(self, seconds: Number) -> Vector:
        """It bounces twice on the floor and then rolls, and bounces once on a wall."""
        row, (x, y, z), (vx, vy, vz) = self._row, self._position, self._velocity
        falling = row.at_most(self.seconds_to_land, seconds)
        landed, rise = row.kept(seconds - falling), RESTITUTION * self._impact
        landed_again = row.kept(landed - 2 * rise / GRAVITY)
        bounce = row.select(landed_again <= 0, _height(rise, landed), _height(RESTITUTION * rise, landed_again))
        z = row.select(landed <= 0, z + _height(vz, falling), BALL_REST_Z + row.at_least(bounce, 0.0))

        travel = row.kept(falling + self._speed_kept * landed)
        x, y = self._off_walls(x + vx * travel, SIDE_WALL_X), row.kept(y + vy * travel)
        is_on_target = (x * x < GOAL_CLEARANCE_X**2) & (z < 2 * GOAL_CENTRE_Z)
        y = row.select(is_on_target, y, self._off_walls(y, END_WALL_Y))
        return row.joined(x, y, row.at_most(z, CEILING_Z - BALL_RADIUS))

    def _off_walls(self, place: Number, wall: float) -> Number:
        row, place = self._row, self._row.kept(place)
        beyond = place - row.at_least(row.at_most(place, wall - BALL_RADIUS), BALL_RADIUS - wall)
        return row.kept(place - (1 + RESTITUTION) * beyond)


def _height(speed: Number, seconds: Number) -> Number:
    return seconds * (speed - 0.5 * GRAVITY * seconds)
