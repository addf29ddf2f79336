"""Dropshot's own numbers: RocketSim 2.2.1's, and for the walls and the ceiling the game's. Lengths are in uu."""

import math

BALL_RADIUS = 100.2565
TOSS_SPEED = 985.0  # uu/s
GOAL_DEPTH = 1.75  # ball radii below the tiles
RECHARGE_PER_SECOND, RECHARGE_DELAY_TICKS = 10.0, 30

CAR_FLOOR_Z, CEILING_Z = 1.5, 2020.2
WALL_DISTANCE, CORNER_DISTANCE = 4592.0, 5075.0  # from the centre

# Orange's tiles lie in rows along x, each a tile shorter than the last. Blue's are at minus their positions.
TILE_RADIUS = 442.5  # to a corner
TILE_SPACING, ROW_SPACING = 766.43, 663.75
FIRST_ROW_Y = 127.368  # where that row is cut off, too
ROWS, LONGEST_ROW = 7, 13
TILES = tuple((row, place) for row in range(2 * ROWS) for place in range(LONGEST_ROW - row % ROWS))  # blue's first
TILE_POSITIONS = tuple(
    (
        side * (place - (LONGEST_ROW - 1 - row % ROWS) / 2) * TILE_SPACING,
        side * (FIRST_ROW_Y + row % ROWS * ROW_SPACING),
        0.0,
    )
    for row, place in TILES
    for side in [1 if row >= ROWS else -1]
)
WHOLE, DAMAGED, OPEN = range(3)

CHARGING_SPEED = 500.0  # uu/s into the ball; a softer hit adds nothing
CHARGE_LEVELS = (2500.0, 11000.0)  # from which the ball is at level 2, and at level 3
DAMAGE_REACH = 1.2 * TILE_SPACING  # for each level above the first
DAMAGING_SPEED = 250.0  # uu/s downward
DAMAGE_INTERVAL_TICKS = 12

KICKOFF_SPOTS = (
    (-1867.0, -2380.0, math.pi / 4),
    (1867.0, -2380.0, 3 * math.pi / 4),
    (-256.0, -3576.0, math.pi / 2),
    (256.0, -3576.0, math.pi / 2),
    (0.0, -4088.0, math.pi / 2),
)
RESPAWN_SPOTS = tuple((side * x, y, math.pi / 2) for side in (-1, 1) for x, y in ((2176.0, -3410.0), (1152.0, -3100.0)))
