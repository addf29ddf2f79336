"""Hoops' own numbers: RocketSim 2.2.1's, and for the arena's shape the game's. Lengths are in uu."""

import math

BALL_RADIUS = 96.3831
TOSS_SPEED = 1000.0  # uu/s
LIFTED_HIT_VERTICAL_SCALE = 0.5425  # of a hit by a car on its wheels
LIFTED_HIT_FROM_UP_Z = 0.1

SIDE_WALL_X, END_WALL_Y, CEILING_Z = 8900 / 3, 3581.0, 1820.0
CORNER_WALL = 5782.4  # x + y
RIM_Y, RIM_Z = 2969.0, 364.0  # the hoop's centre, as observations have it
NET_VERTICES = 505  # by which RocketSim tells a net from the arena's other meshes

# A goal is the ball's centre below a height, in an ellipse.
GOAL_BELOW_Z = 270.0
GOAL_SCALE_Y, GOAL_OFFSET_Y, GOAL_RADIUS = 0.9, 2770.0, 716.0


def _mirrored(places: tuple[tuple[int, int], ...], z: float) -> tuple[tuple[float, float, float], ...]:
    by_row = sorted({(sy * y, sx * x) for x, y in places for sx in (-1, 1) for sy in (-1, 1)})
    return tuple((float(x), float(y), z) for y, x in by_row)


BIG_PADS = _mirrored(((2176, 2944), (2432, 0)), 72.0)
SMALL_PADS = _mirrored(((0, 2816), (1280, 2304), (1536, 1024), (512, 512)), 64.0)
KICKOFF_SPOTS = tuple(
    (x, y, math.pi / 2)
    for x, y in ((-1536.0, -3072.0), (1536.0, -3072.0), (-256.0, -2816.0), (256.0, -2816.0), (0.0, -3200.0))
)
RESPAWN_SPOTS = tuple((x, -3072.0, math.pi / 2) for x in (-1920.0, -1152.0, 1920.0, 1152.0))
