"""The `"ego"` and `"teams"` features: CARL's observation in the car's own axes.

A network takes far longer to learn that rotation than anything else that it needs to reach the ball.
"""

from typing import Any

from carl_taichi.constants import BALL_MAX_SPEED, CAR_MAX_SPEED, NUM_BIG_PADS
from carl_taichi.env.layout import ARENA_EXTENT, CAR_DIVISORS, LAYOUT_BY_SIZE, MODE_BLOCKS
from carl_taichi.policy.columns import Columns, Number, Row, Vector

NEAR = 500.0  # uu: the scale on which the ball's exact place matters
FAR = ARENA_EXTENT[1]
LEAD_SECONDS_PER_UU = 1 / 4000  # of distance to the ball: how far ahead of it a car may want to aim
CAR = len(CAR_DIVISORS)
POSITION, VELOCITY, SPIN, FORWARD, UP, BOOST = range(0, 18, 3)  # in a body's block
ON_GROUND, DEMOED = BOOST + 1, BOOST + 2
POOLED_CAR_SIZE = 20  # of each other car, in `pooled`


class View:
    """CARL's observation, as one car sees it. Each feature is a number, or a few."""

    def __init__(self, row: Columns | Row, size: int) -> None:
        layout = LAYOUT_BY_SIZE[size]
        self.row, self.at = row, {name: block.start for name, block in layout.blocks.items()}
        self.of_mode = [
            block for name, block in layout.blocks.items() if any(name in own for own in MODE_BLOCKS.values())
        ]
        self.ball, self.ego = self.at["ball"], self.at["cars"]
        self.others = [self.ego + CAR * place for place in range(1, layout.n_cars)]
        forward, up = row.vector(self.ego + FORWARD), row.vector(self.ego + UP)
        self.local = row.rotation(forward, row.cross(up, forward), up)
        self.to_ball = self.way(self.ego, self.ball)
        self.distance = row.norm(self.to_ball)
        self.ball_velocity = row.vector(self.ball + VELOCITY) * (BALL_MAX_SPEED / CAR_MAX_SPEED)
        self.shot, self.danger = (
            self.unit(row.scaled(row.vector(self.at[f"{whose}_goal_relative"]), ARENA_EXTENT))
            for whose in ("opponent", "own")
        )

    def way(self, start: int, end: int) -> Vector:
        """From one body to another, in uu."""
        return self.row.scaled(self.row.vector(end) - self.row.vector(start), ARENA_EXTENT)

    def unit(self, vector: Vector) -> Vector:
        return vector * (1.0 / self.row.norm(vector))

    def in_own_axes(self) -> list[Any]:
        motion = self.row.vector(self.ego + VELOCITY), self.row.vector(self.ego + SPIN)
        ball = self.to_ball / (self.distance + 1.0), self.to_ball / (self.distance + NEAR), self.ball_velocity
        return [self.local(vector) for vector in (*ball, *motion, self.shot, self.danger)]

    def ball_as_it_is(self) -> list[Any]:
        return [NEAR / (self.distance + NEAR), self.row.numbers(self.ball, 6)]

    def pads_and_jumps(self) -> list[Any]:
        pads = self.row.numbers(self.at["boost_pad_active"], NUM_BIG_PADS)
        return [pads, self.row.numbers(self.at["ego_has_flip_or_jump"], 6)]

    def race(self, car: int) -> list[Number]:
        """How near the ball a car is, how fast it closes, and how well it is placed to shoot along `shot`."""
        way = self.way(car, self.ball)
        distance = self.row.norm(way)
        direction = way / (distance + 1.0)
        closing = self.row.dot(direction, self.row.vector(car + VELOCITY))
        return [distance / (distance + 4 * NEAR), closing, self.row.dot(direction, self.shot)]

    def own(self) -> list[Any]:
        lead = self.unit(self.to_ball + self.ball_velocity * (self.distance * (CAR_MAX_SPEED * LEAD_SECONDS_PER_UU)))
        ball = [self.local(lead), *self.race(self.ego), *self.ball_as_it_is()]
        car = self.row.numbers(self.ego, SPIN), self.row.numbers(self.ego + FORWARD, 10)  # up to has_flipped
        of_mode = [self.row.numbers(block.start, block.stop - block.start) for block in self.of_mode]
        return [*self.in_own_axes(), *ball, *car, *self.pads_and_jumps(), *of_mode]

    def other(self, car: int) -> list[Any]:
        row = self.row
        seen = [self.local(self.way(self.ego, car) / FAR), self.local(row.vector(car + VELOCITY))]
        return [*seen, *self.race(car), *(row.numbers(car + block, 3) for block in (POSITION, FORWARD, BOOST))]

    def presence(self, car: int) -> Number:
        """1, or 0 for an absent car, which has no forward axis."""
        return self.row.dot(self.row.vector(car + FORWARD), self.row.vector(car + FORWARD))

    def pooled(self) -> list[Any]:
        """Each other car's numbers end with two marks, for a mate and an opponent."""
        features, mates = [], len(self.others) // 2
        for place, car in enumerate(self.others):
            present = self.presence(car)
            features += [*self.other(car), present * float(place < mates), present * float(place >= mates)]
        return features


def ego_1(view: View) -> list[Any]:
    """Of version 1's checkpoints."""
    row, others = view.row, view.others
    return [
        *view.in_own_axes(),
        *(view.local(view.way(view.ego, car) / FAR) for car in others),
        *(view.local(row.vector(car + VELOCITY)) for car in others),
        *view.ball_as_it_is(),
        row.numbers(view.ego, CAR),
        *(row.numbers(car + block, 3) for car in others for block in (POSITION, FORWARD, BOOST)),
        *view.pads_and_jumps(),
    ]


def ego(view: View) -> list[Any]:
    return [*view.own(), *(feature for car in view.others for feature in view.other(car))]


def teams(view: View) -> list[Any]:
    return [*view.own(), *view.pooled()]
