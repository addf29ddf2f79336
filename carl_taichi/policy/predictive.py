"""The `"predictive"` features: those of `"ego"`, with the ball's path, the goals and the nearest pads.

They end with the car's `Situation`, which is for the policy's head and not for its networks.
"""

from typing import Any, NamedTuple

from carl_taichi.constants import BOOST_PAD_POSITIONS, CAR_MAX_SPEED, NUM_BIG_PADS, NUM_BOOST_PADS, PHYS_DT
from carl_taichi.env.layout import ARENA_EXTENT
from carl_taichi.policy.ball_path import GRAVITY, BallPath
from carl_taichi.policy.columns import Columns, Number, Row, Vector
from carl_taichi.policy.ego import (
    BOOST,
    DEMOED,
    FORWARD,
    LEAD_SECONDS_PER_UU,
    NEAR,
    ON_GROUND,
    POSITION,
    SPIN,
    UP,
    VELOCITY,
    View,
)

HORIZONS_SECONDS = (0.4, 1.0, 2.0)
LONGEST_CHASE_SECONDS = 3.0
USUAL_SPEED = 1500.0  # uu/s, of a car on its way to the ball
REACH = 100.0  # uu between the centres, at which a car is upon the ball
TURTLED_BELOW = 100.0  # uu: a car on its roof rights itself with a jump
# For each big pad, the one across the pitch from it
ACROSS = [BOOST_PAD_POSITIONS.index((-x, y, z)) for x, y, z in BOOST_PAD_POSITIONS[:NUM_BIG_PADS]]


class Situation(NamedTuple):
    """Each is 1 or 0."""

    on_ground: Any
    in_air: Any
    has_no_boost: Any
    has_no_jump: Any
    is_mirrored: Any


class PredictiveView(View):
    """With `mirror`, a car at a negative x sees the match with left and right changed over."""

    def __init__(self, row: Columns | Row, size: int, mirror: bool) -> None:
        super().__init__(row, size)
        self.is_mirrored = row.select(row.number(self.ego + POSITION) < 0, float(mirror), 0.0)
        self.side = row.kept(1 - 2 * self.is_mirrored)
        forward, up = row.vector(self.ego + FORWARD), row.vector(self.ego + UP)
        self.local = row.rotation(forward, row.kept(row.cross(up, forward) * self.side), up)
        self.position = row.scaled(row.vector(self.ego + POSITION), ARENA_EXTENT)
        self.velocity = row.kept(row.vector(self.ego + VELOCITY) * CAR_MAX_SPEED)
        self.on_ground = row.number(self.ego + ON_GROUND)

    def in_world_axes(self, first: int) -> list[Number]:
        return [self.row.number(first) * self.side, self.row.numbers(first + 1, 2)]

    def squashed(self, vector: Vector, scale: float) -> Any:
        """In the car's axes. It is in proportion to a vector shorter than `scale`, and a longer one's direction."""
        vector = self.row.kept(vector)
        return self.local(vector * self.row.kept(1.0 / (self.row.norm(vector) + scale)))

    def own(self) -> list[Any]:
        return [*self._ball(), *self._car(), *self._goals(), *self._path(), *self._pads()]

    def other(self, car: int) -> list[Any]:
        seen = [self.squashed(self.way(self.ego, car), 2 * NEAR), self.local(self.row.vector(car + VELOCITY))]
        place = [*self.in_world_axes(car + POSITION), *self.in_world_axes(car + FORWARD)]
        return [*seen, *self.race(car), *place, self.row.numbers(car + BOOST, 3)]

    def rival(self) -> list[Any]:
        """The opponent that is nearest to the ball, of those in play."""

        def distance(car: int) -> Number:
            return self.row.kept(self.race(car)[0] + self.row.number(car + DEMOED) - 2 * self.presence(car))

        first, *others = self.others[len(self.others) // 2 :]
        features, least = self.other(first), distance(first)
        for car in others:
            is_nearer = self.row.kept((own := distance(car)) < least)
            features = [self.row.select(is_nearer, *pair) for pair in zip(self.other(car), features, strict=True)]
            least = self.row.at_most(least, own)
        return features

    def situation(self) -> Situation:
        row, ego = self.row, self.ego
        can_dodge = row.number(self.at["ego_flip_window_remaining"]) > 1.5 * PHYS_DT  # it takes hold a tick later
        is_turtled = (row.number(ego + UP + 2) < 0) & (row.parts(self.position)[2] < TURTLED_BELOW)
        has_no_jump = row.select((self.on_ground > 0) | can_dodge | is_turtled, 0.0, 1.0)
        has_no_boost = row.select(row.number(ego + BOOST) > 0, 0.0, 1.0)
        return Situation(self.on_ground, 1 - self.on_ground, has_no_boost, has_no_jump, self.is_mirrored)

    def _ball(self) -> list[Any]:
        velocity = self.row.kept(self.ball_velocity * CAR_MAX_SPEED)
        lead = self.to_ball + velocity * (self.distance * LEAD_SECONDS_PER_UU)
        ways = (self.to_ball, 1.0), (self.to_ball, NEAR), (lead, 1.0), (velocity - self.velocity, NEAR)
        return [
            *(self.squashed(*each) for each in ways),
            self.local(self.ball_velocity),
            *self.race(self.ego),
            NEAR / (self.distance + NEAR),
            *self.in_world_axes(self.ball + POSITION),
            *self.in_world_axes(self.ball + VELOCITY),
            self.row.sqrt(self.row.number(self.ball + POSITION + 2)),
        ]

    def _car(self) -> list[Any]:
        row, ego = self.row, self.ego
        return [
            self.local(row.vector(ego + VELOCITY)),
            self.local(row.vector(ego + SPIN) * self.side),  # a mirror turns each rotation the other way
            *(part for block in (POSITION, VELOCITY, FORWARD, UP) for part in self.in_world_axes(ego + block)),
            row.sqrt(row.number(ego + POSITION + 2)),
            row.sqrt(row.number(ego + BOOST)),
            row.numbers(ego + BOOST, 4),  # up to has_flipped
            row.numbers(self.at["ego_has_flip_or_jump"], 6),
            *(row.numbers(block.start, block.stop - block.start) for block in self.of_mode),
        ]

    def _goals(self) -> list[Any]:
        from_ball = (self.row.vector(self.at[f"{whose}_goal_relative"]) * 2 for whose in ("opponent", "own"))
        from_car = (self.squashed(self.to_ball + self.row.scaled(each, ARENA_EXTENT), 2 * NEAR) for each in from_ball)
        return [self.local(self.shot), self.local(self.danger), *from_car]

    def _path(self) -> list[Any]:
        """Where the car could meet the ball, and by how much it would miss it at several times if it coasted."""
        row = self.row
        path = BallPath(row, self.position + self.to_ball, self.ball_velocity * CAR_MAX_SPEED)

        def miss(ball: Vector, seconds: Number) -> Vector:
            x, y, z = row.parts(ball - self.position - self.velocity * seconds)
            return row.joined(x, y, z + (1 - self.on_ground) * (0.5 * GRAVITY * seconds * seconds))

        guess = path.at(row.at_most(self.distance / USUAL_SPEED, LONGEST_CHASE_SECONDS))
        gap = row.at_least(row.norm(guess - self.position) - REACH, REACH / 2)
        chase = row.at_most(gap / (0.5 * row.norm(self.velocity) + 0.6 * USUAL_SPEED), LONGEST_CHASE_SECONDS)
        meeting = path.at(chase)
        features = [
            self.squashed(meeting - self.position, 2 * REACH),
            self.squashed(miss(meeting, chase) / (chase * chase), NEAR),  # the way to boost, in the air
            row.parts(meeting)[2] / (2 * NEAR),
            chase,
            row.at_most(path.seconds_to_land, HORIZONS_SECONDS[-1]),
        ]
        for seconds in HORIZONS_SECONDS:
            x, y, z = row.parts(ball := path.at(seconds))
            features += [self.squashed(miss(ball, seconds), NEAR * seconds), z / (2 * NEAR)]
        return [*features, x * self.side / ARENA_EXTENT[0], y / ARENA_EXTENT[1]]

    def _pads(self) -> list[Any]:
        """Which big pads are full, and the way to the nearest full pad of each size."""
        row, first, (x, y, z) = self.row, self.at["boost_pad_active"], self.row.parts(self.position)
        full = [row.number(first + pad) for pad in range(NUM_BIG_PADS)]
        features = [row.select(self.is_mirrored > 0, full[across], full[pad]) for pad, across in enumerate(ACROSS)]
        for start, stop in ((0, NUM_BIG_PADS), (NUM_BIG_PADS, NUM_BOOST_PADS)):
            xs, ys, _ = zip(*BOOST_PAD_POSITIONS[start:stop], strict=True)
            dx, dy = row.kept(row.constants(xs) - x), row.kept(row.constants(ys) - y)
            nearness = row.kept((2 * NEAR) ** 2 / (dx * dx + dy * dy + REACH**2))
            weights = row.kept(row.vector(first + start, stop - start) * nearness * nearness)
            weighted = row.kept(weights * nearness)  # so steep that their mean is nearly the nearest
            way = row.joined(row.dot(weighted, dx), row.dot(weighted, dy), 0 * z) / (row.dot(weights, nearness) + 1e-9)
            features.append(self.squashed(way, NEAR)[:2])
        return features


def predictive(view: PredictiveView) -> list[Any]:
    return [*view.own(), *(feature for car in view.others for feature in view.other(car)), *view.situation()]


def predictive_teams(view: PredictiveView) -> list[Any]:
    """They begin as those of a 1v1 match do, so a policy's weights carry over from one."""
    return [*view.own(), *view.rival(), *view.pooled(), *view.situation()]
