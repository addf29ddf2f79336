"""Time, the ball, the pitch and the rules. Lengths are in uu, and durations in ticks unless named otherwise.

The values are RocketSim 2.2.1's. Its timers add up 1/120 s in float32, which makes some last a tick
longer than their nominal time; the tick counts here are the ones that it really gives.
A name that starts with GAME_ is for `physics="game"`, and docs/accuracy.md has the evidence for it.
"""

import math
from collections.abc import Sequence

PHYS_TICKS_PER_SECOND = 120
PHYS_DT = 1 / PHYS_TICKS_PER_SECOND
REGULATION_TICKS = 5 * 60 * PHYS_TICKS_PER_SECOND
GRAVITY_Z = -650.0  # uu/s^2

PHYSICS = ("game", "rocketsim")

MAX_TEAM_SIZE = 4
MAX_CARS = 2 * MAX_TEAM_SIZE
ACTION_NVECS = (3, 3, 3, 2, 2, 3, 2)  # steer and yaw, pitch, throttle, powerslide, boost, roll, jump

CAR_MASS = 180.0
CAR_MAX_SPEED = 2300.0  # uu/s
CAR_MAX_ANG_SPEED = 5.5  # rad/s
BOOST_MAX = 100.0
BOOST_AT_SPAWN = 100 / 3

BALL_MASS = 30.0
BALL_RADIUS = 91.25
BALL_INERTIA_SHARE = 0.4  # of mass times radius squared
BALL_MAX_SPEED = 6000.0  # uu/s
BALL_MAX_ANG_SPEED = 6.0  # rad/s
BALL_DRAG = 0.03  # share of its speed lost in a second
BALL_REST_GAP = 1.9  # above the floor: a contact with a gap stops the ball as a touching one does
BALL_REST_Z = BALL_RADIUS + BALL_REST_GAP

CONTACT_RANGE_SHARE = 0.02  # a gap narrower than this share of a body's size is a contact
BALL_RANGE_PADDING = 4.0  # added to the radius for that

# (friction, restitution) of each kind of contact
BALL_ON_ARENA = (0.35, 0.6)
ARENA_SURFACE = (0.6, 0.3)  # the ball gets the lesser friction and the greater restitution
CAR_ON_ARENA = (0.3, 0.3)
CAR_ON_BALL = (2.0, 0.0)
CAR_ON_CAR = (0.09, 0.1)

# The game's extra push on a ball that is hit
HIT_MAX_SPEED = 4600.0  # uu/s
HIT_SHARE_BY_SPEED = ((500, 0.65), (2300, 0.55), (4600, 0.30))
HIT_VERTICAL_SCALE = 0.35
HIT_FORWARD_SCALE = 0.65
HIT_INTERVAL_TICKS = 2

# Bumps: the victim's change of velocity by closing speed, all in uu/s
BUMP_ON_GROUND = ((0, 5 / 6), (1400, 1100), (2200, 1530))
BUMP_IN_AIR = ((0, 5 / 6), (1400, 1390), (2200, 1945))
BUMP_LIFT = ((0, 1 / 3), (1400, 278), (2200, 417))
BUMPER_FROM = 64.5  # only a point this far ahead of a car's origin strikes
# The game asks instead where the victim's box is: the tangents of the widest angles from the attacker's nose
GAME_BUMP_YAW_TANGENT, GAME_DEMOLITION_YAW_TANGENT = math.tan(math.radians(70)), math.tan(math.acos(0.7))
GAME_STRIKE_PITCH_TANGENT = 0.75
BUMP_COOLDOWN_SECONDS = 0.25
RESPAWN_SECONDS = 3.0

SIDE_WALL_X = 4096.0
END_WALL_Y = 5120.0
CEILING_Z = 2048.0
GOAL_LINE_Y = 5124.25  # the whole ball must be past it
GOAL_CENTRE_Z = 321.3875

# Blue's spots, as (x, y, yaw). Orange's are the same, turned half a circle about the centre.
KICKOFF_SPOTS = (
    (-2048.0, -2560.0, math.pi / 4),
    (2048.0, -2560.0, 3 * math.pi / 4),
    (-256.0, -3840.0, math.pi / 2),
    (256.0, -3840.0, math.pi / 2),
    (0.0, -4608.0, math.pi / 2),
)
RESPAWN_SPOTS = tuple((x, -4608.0, math.pi / 2) for x in (-2304.0, -2688.0, 2304.0, 2688.0))
MAX_SPOTS = 8  # of each kind
KICKOFF_Z = 17.0
RESPAWN_Z = 36.0


def by_row(pad: Sequence[float]) -> tuple[int, float]:
    """The key that sorts pads by y and then x. Pads a few uu apart in y, as at 1,024 and 1,036, share a row."""
    return round(pad[1] / 64), pad[0]


_BIG_PADS = ((-3584, 0), (3584, 0), (-3072, 4096), (3072, 4096), (-3072, -4096), (3072, -4096))
_SMALL_PADS_IN_ONE_QUARTER = (
    (0, 4240), (1792, 4184), (940, 3308), (0, 2816), (3584, 2484), (1788, 2300), (2048, 1036), (0, 1024), (1024, 0),
)  # fmt: skip
_SMALL_PADS = sorted(
    {(sx * x, sy * y) for x, y in _SMALL_PADS_IN_ONE_QUARTER for sx in (-1, 1) for sy in (-1, 1)},
    key=by_row,
)
# CARL's order: the big pads, then the small ones by row.
BOOST_PAD_POSITIONS = tuple(
    (float(x), float(y), z) for pads, z in ((_BIG_PADS, 73.0), (_SMALL_PADS, 70.0)) for x, y in pads
)
NUM_BOOST_PADS = len(BOOST_PAD_POSITIONS)
NUM_BIG_PADS = len(_BIG_PADS)
PADS_BY_Y = tuple(sorted(range(NUM_BOOST_PADS), key=lambda pad: by_row(BOOST_PAD_POSITIONS[pad])))  # RLGym's order

# Each as (big, small)
PAD_BOOST = (100.0, 12.0)
PAD_COOLDOWN_SECONDS = (10.0, 4.0)
PAD_RADIUS = (208.0, 144.0)
GAME_PAD_RADIUS = (208.0, 176.0)
PAD_BOX_HALF_WIDTH = (160.0, 120.0)
PAD_HALF_HEIGHT = 95.0
PAD_BOX_HEIGHT = 64.0
