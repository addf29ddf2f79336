"""The situations of Snowday and Hoops."""

import numpy as np

from carl_taichi.bench.situations import MIDFIELD, at_the_wall, lasting
from carl_taichi.bench.staging import CAR_REST_Z, UP, Stage
from carl_taichi.constants import BALL_REST_Z, hoops
from carl_taichi.meshes.mesh import Points

PUCK_REST_Z = 34.0
RIM_CENTRE = np.array([0, hoops.RIM_Y, hoops.RIM_Z])


def _slide(stage: Stage, place: Points, velocity: Points) -> None:
    stage.ball(place + PUCK_REST_Z * UP, velocity, stage.ball_of(0.1) + stage.between(-5, 5) * UP)


@lasting(2, game_mode="snowday")
def puck_slides(stage: Stage) -> None:
    _slide(stage, stage.between(*MIDFIELD), stage.between(100, 900) * stage.heading())


@lasting(1.5, game_mode="snowday")
def puck_tumbles(stage: Stage) -> None:
    stage.ball(stage.between(*MIDFIELD) + stage.between(125, 500) * UP, stage.ball_of(700), stage.ball_of(6))


@lasting(0.7, game_mode="snowday")
def puck_up_ramps(stage: Stage) -> None:
    foot, outward = at_the_wall(stage)
    _slide(stage, foot - 650 * outward, stage.between(900, 2200) * outward + 500 * stage.heading())


@lasting(0.6, game_mode="snowday")
def puck_hits(stage: Stage) -> None:
    place = stage.between(*MIDFIELD)
    _slide(stage, place, 120 * stage.heading())
    stage.drive_at(0, place + stage.ball_of(100), stage.heading(), 400, stage.between(800, 2200))


@lasting(0.4, game_mode="snowday")
def wheels_on_puck(stage: Stage) -> None:
    place = stage.between(*MIDFIELD)
    _slide(stage, place, 50 * stage.heading())
    stage.car(0, place + stage.between((-30, -30, 100), (30, 30, 120)), stage.heading())


def _on_court(stage: Stage) -> None:
    """Whatever a situation does not place waits in blue's corners."""
    stage.ball((-2300, -1500, hoops.BALL_RADIUS + 1))
    for car, side in enumerate((-1, 1)):
        stage.car(car, (side * 2000, -2600, CAR_REST_Z), (1, 0, 0))


@lasting(2, game_mode="hoops")
def hoops_tosses(stage: Stage) -> None:
    _on_court(stage)
    stage.ball(BALL_REST_Z * UP)
    stage.drive_at(0, stage.ball_of(120), stage.heading(), stage.between(300, 900), stage.between(300, 1400))


@lasting(2, game_mode="hoops")
def hoops_walls(stage: Stage) -> None:
    _on_court(stage)
    stage.ball(stage.between((-2000, -1000, 120), (2000, 1500, 1500)), stage.ball_of(3000), stage.ball_of(6))


@lasting(1.2, game_mode="hoops")
def hoops_rim_and_net(stage: Stage) -> None:
    _on_court(stage)
    start = RIM_CENTRE + stage.between(0, 1000) * stage.heading(-np.pi, 0) + stage.between(200, 500) * UP
    stage.ball(start, stage.ball_of(700) - 500 * UP, stage.ball_of(6))


@lasting(1.2, game_mode="hoops")
def hoops_driving(stage: Stage) -> None:
    """Over the pads and through the net."""
    _on_court(stage)
    stage.drive_at(0, RIM_CENTRE + stage.ball_of(400), stage.heading(0.6, 2.5), stage.between(1100, 2200), 1100)
