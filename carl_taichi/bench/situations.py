"""One family of situations for each mechanic of the game."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from carl_taichi.bench.staging import CAR_REST_Z, UP, Stage
from carl_taichi.constants import BALL_REST_Z, BOOST_PAD_POSITIONS
from carl_taichi.meshes.mesh import Points, unit

MIDFIELD = ((-1500, -2000, 0), (1500, 2000, 0))
GOAL_FRAME = ((700, 5120, 0), (1000, 5120, 750))


@dataclass(frozen=True)
class Mechanic:
    arrange: Callable[[Stage], None]
    seconds: float
    game_mode: str

    def staged(self, count: int, seed: int) -> Stage:
        stage = Stage(count, self.seconds, [seed, *self.arrange.__name__.encode()])
        self.arrange(stage)
        return stage


MECHANICS: dict[str, Mechanic] = {}


def lasting(seconds: float, game_mode: str = "soccar") -> Callable[[Callable[[Stage], None]], None]:
    def register(arrange: Callable[[Stage], None]) -> None:
        MECHANICS[arrange.__name__] = Mechanic(arrange, seconds, game_mode)

    return register


def at_the_wall(stage: Stage) -> tuple[Points, Points]:
    """A point at the foot of a side wall, a corner or an end wall, and the way out through it."""
    outward = stage.heading(-0.3, 1.25)
    walls = np.array([(1 / 4096, 0, 0), (1 / 8064, 1 / 8064, 0), (0, 1 / 5120, 0)])
    nearness = outward @ walls.T
    return outward / nearness.max(axis=1, keepdims=True), unit(walls[nearness.argmax(axis=1)])


def _pad(stage: Stage) -> Points:
    return stage.rng.choice(
        [pad for pad in BOOST_PAD_POSITIONS if abs(pad[0]) < 3600 and abs(pad[1]) < 3000], stage.count
    )


@lasting(3)
def ball_bounces(stage: Stage) -> None:
    stage.ball(stage.between((-500, -500, 100), (500, 500, 900)), stage.ball_of(900), stage.ball_of(6))


@lasting(2)
def ball_off_walls(stage: Stage) -> None:
    foot, outward = at_the_wall(stage)
    stage.ball(
        foot - 900 * outward + stage.between(100, 1500) * UP, 2500 * outward + stage.ball_of(1500), stage.ball_of(6)
    )


@lasting(2)
def ball_up_ramps(stage: Stage) -> None:
    foot, outward = at_the_wall(stage)
    stage.ball(foot - 800 * outward + BALL_REST_Z * UP, stage.between(900, 2400) * outward + 600 * stage.heading())


@lasting(1)
def ball_off_ceiling(stage: Stage) -> None:
    foot, outward = at_the_wall(stage)
    stage.ball(
        foot - stage.between(400, 1500) * outward + 1400 * UP,
        2000 * UP + 900 * outward + stage.ball_of(500),
        stage.ball_of(6),
    )


@lasting(0.6)
def ball_off_goal_frame(stage: Stage) -> None:
    way = stage.heading(1.0, 2.1)
    stage.ball(stage.between(*GOAL_FRAME) + 100 * UP - 500 * way, stage.between(1500, 3500) * way, stage.ball_of(6))


@lasting(1.5)
def ball_inside_goal(stage: Stage) -> None:
    stage.ball(stage.between((-600, 5200, 120), (600, 5300, 450)), 1500 * stage.heading(0.3, 2.8) + stage.ball_of(600))


@lasting(2)
def driving(stage: Stage) -> None:
    stage.drive_at(0, np.zeros(3), stage.heading(), 0, stage.between(-800, 1500))
    stage.wiggle(0, "throttle", "steer")


@lasting(2)
def powersliding(stage: Stage) -> None:
    stage.drive_at(0, np.zeros(3), stage.heading(), 0, stage.between(500, 1600))
    stage.wiggle(0, "steer", "handbrake", "boost")


@lasting(1)
def boost_pads(stage: Stage) -> None:
    stage.drive_at(0, _pad(stage) + stage.ball_of(200), stage.heading(), 240, stage.between(0, 500))
    stage.start["car_boost"][:, 0] = stage.between(0, 100)[:, 0]
    stage.wiggle(0, "boost")


@lasting(0.3)
def pads_in_contention(stage: Stage) -> None:
    pad, way = _pad(stage), stage.heading()
    for car, side in enumerate((-1, 1)):
        stage.drive_at(car, pad + side * 70 * np.cross(UP, way), way, stage.between(220, 300), 900)


@lasting(1.6)
def jumps(stage: Stage) -> None:
    stage.drive_at(0, stage.between(*MIDFIELD), stage.heading(), 0, stage.between(0, 1000))
    stage.hold(0, 0.1, 0.17, jump=1)
    stage.hold(0, 0.17, 0.4, jump=stage.between(0, 1))
    stage.hold(0, 0.5, 0.6, jump=stage.between(0, 1))


@lasting(1.2)
def dodges_and_cancels(stage: Stage) -> None:
    way = stage.heading()
    stage.car(0, stage.between(*MIDFIELD) + 900 * UP, way, way * stage.between(-1500, 2000))
    stage.hold(0, 0.1, 0.2, jump=1)
    stage.wiggle(0, "pitch", "yaw", "roll")


@lasting(1)
def dodges_into_floor(stage: Stage) -> None:
    way = stage.heading()
    stage.car(
        0, stage.between(*MIDFIELD) + stage.between(50, 90) * UP, way, 900 * way - 250 * UP, UP + stage.ball_of(0.6)
    )
    stage.hold(0, 0.03, 0.1, jump=1, pitch=-1, yaw=stage.between(-1, 1))
    stage.hold(0, throttle=1, handbrake=stage.between(0, 1))


@lasting(1.2)
def air_control(stage: Stage) -> None:
    stage.tumble(0, stage.between(*MIDFIELD) + 1200 * UP, stage.ball_of(300))
    stage.wiggle(0, "throttle", "pitch", "yaw", "roll", "boost")


@lasting(2)
def wall_rides(stage: Stage) -> None:
    foot, outward = at_the_wall(stage)
    stage.drive_at(0, foot, unit(outward + 0.6 * stage.heading()), 900, stage.between(800, 1500))
    stage.hold(0, 0.8, steer=stage.between(-0.4, 0.4))


@lasting(1.5)
def ceiling_rides(stage: Stage) -> None:
    climb = unit(UP + stage.between((0, -0.5, 0), (0, 0.5, 0)))
    stage.car(0, stage.between((4079, -2000, 900), (4079, 2000, 1200)), climb, 1800 * climb, (-1, 0, 0))
    stage.hold(0, throttle=1, boost=1)


@lasting(1.2)
def driving_in_goal(stage: Stage) -> None:
    stage.drive_at(
        0, stage.between((-500, 5600, 0), (500, 5600, 0)), stage.heading(0.8, 2.3), 300, stage.between(500, 1400)
    )


@lasting(1.5)
def on_the_roof(stage: Stage) -> None:
    stage.car(0, stage.between(*MIDFIELD) + 55 * UP, stage.heading(), stage.ball_of(200), stage.ball_of(0.15) - UP)
    stage.hold(0, 0.6, 0.7, jump=stage.between(0, 1))
    stage.hold(0, 0.8, throttle=stage.between(0, 1) > 0.5)


@lasting(0.6)
def crashes_on_floor(stage: Stage) -> None:
    stage.tumble(0, stage.between(*MIDFIELD) + 150 * UP, stage.ball_of(400) - 700 * UP)


@lasting(0.6)
def crashes_on_walls(stage: Stage) -> None:
    foot, outward = at_the_wall(stage)
    stage.tumble(0, foot - 450 * outward + stage.between(200, 800) * UP, 1500 * outward + stage.ball_of(500))


@lasting(0.5)
def crashes_on_goal_frame(stage: Stage) -> None:
    way = stage.heading(1.2, 1.9)
    stage.tumble(0, stage.between(*GOAL_FRAME) + 120 * UP - 300 * way, 1300 * way)


@lasting(1)
def kickoff_touches(stage: Stage) -> None:
    stage.ball(BALL_REST_Z * UP)
    stage.drive_at(0, stage.ball_of(90), stage.heading(), 400, stage.between(800, 2300))


@lasting(0.7)
def aerial_hits(stage: Stage) -> None:
    ball, way = stage.between(*MIDFIELD) + 1000 * UP, unit(stage.ball_of(1))
    stage.ball(ball, stage.ball_of(200), stage.ball_of(6))
    stage.car(
        0, ball - 300 * way + stage.ball_of(40), way, stage.between(800, 1500) * way, np.cross(way, stage.ball_of(1))
    )


@lasting(1.5)
def dribbling(stage: Stage) -> None:
    way, speed = stage.heading(), stage.between(200, 1000)
    stage.drive_at(0, np.zeros(3), way, 0, speed)
    stage.ball(155 * UP + stage.between(0, 30) * way + 10 * stage.heading(), speed * way)
    stage.hold(0, throttle=stage.between(0.02, 0.3), steer=stage.between(-0.1, 0.1))


@lasting(0.5)
def wheels_on_ball(stage: Stage) -> None:
    ball, up = stage.between(*MIDFIELD) + 1000 * UP, unit(stage.ball_of(1))
    stage.ball(ball, stage.ball_of(30), stage.ball_of(3))
    stage.car(0, ball + 140 * up, stage.ball_of(1), -stage.between(150, 500) * up, up + stage.ball_of(0.15))


@lasting(0.6)
def wheels_on_car(stage: Stage) -> None:
    place = stage.between(*MIDFIELD)
    stage.car(1, place + CAR_REST_Z * UP, stage.heading())
    stage.car(0, place + 95 * UP + 25 * stage.heading(), stage.heading(), -100 * UP)


@lasting(0.5)
def pinches(stage: Stage) -> None:
    ball, way = stage.between((3995, -2000, 500), (4000, 2000, 1200)), stage.heading(-0.8, 0.8)
    stage.ball(ball, stage.ball_of(50) + 100 * UP)
    stage.car(0, ball - 250 * way + stage.ball_of(40), way, stage.between(1400, 2300) * way)


@lasting(0.6)
def two_cars_on_ball(stage: Stage) -> None:
    way = stage.heading()
    stage.ball(BALL_REST_Z * UP)
    stage.drive_at(0, stage.ball_of(40), way, 400, 1500)
    stage.drive_at(1, stage.ball_of(40), unit(0.3 * stage.heading() - way), stage.between(385, 415), 1500)


def _ram(stage: Stage, speed: Points) -> None:
    victim = stage.between(*MIDFIELD)
    stage.drive_at(1, victim, stage.heading(), 0, stage.between(0, 200))
    stage.drive_at(0, victim + stage.ball_of(50), stage.heading(), 320, speed)


@lasting(0.7)
def bumps(stage: Stage) -> None:
    _ram(stage, stage.between(500, 2000))


@lasting(0.7)
def demolitions(stage: Stage) -> None:
    _ram(stage, stage.between(2210, 2300))


@lasting(0.5)
def cars_meet_in_air(stage: Stage) -> None:
    middle, way = stage.between(*MIDFIELD) + 1000 * UP, unit(stage.ball_of(1))
    for car, side in enumerate((-1, 1)):
        stage.tumble(car, middle + side * 160 * way + stage.ball_of(20), -side * stage.between(400, 1000) * way)


@lasting(4, game_mode="heatseeker")
def heatseeker(stage: Stage) -> None:
    ball = stage.between((-3000, 0, 150), (3000, 3500, 150))
    stage.ball(ball, stage.ball_of(30))
    stage.drive_at(0, ball + stage.ball_of(60), stage.heading(0.2, 2.9), 300, 1500)
    stage.hold(0, 0.3, throttle=0)
