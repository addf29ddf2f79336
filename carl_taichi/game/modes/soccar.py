"""`Mode`: the steps of a tick that a game mode may replace, each with soccar's as its default."""

from collections.abc import Callable
from dataclasses import dataclass

from carl_taichi.collide.detect import BallShape
from carl_taichi.collide.place import place_contact, place_wheel_on_body
from carl_taichi.constants import BALL_RADIUS, BALL_REST_GAP
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import Ball, Car, Wheel
from carl_taichi.fields.contacts import Contact
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.schema import View
from carl_taichi.game.heatseeker import serve
from carl_taichi.game.hits import hit_ball
from carl_taichi.runtime.linalg import vec
from carl_taichi.runtime.tracing import func, traced


@traced
def _nothing(view: View) -> None:
    pass


@traced
def _never(ball: Ball) -> bool:
    return False


@func
def lay_on_centre_spot(ball: Ball, usual_radius: float) -> None:
    """In RocketSim every mode's ball starts at the height of soccar's, so a larger one is sunk into the floor."""
    sunk = 0.0 if Header(ball).as_in_game else usual_radius - BALL_RADIUS
    ball.position = vec(0, 0, Rules(ball).ball_radius - sunk + BALL_REST_GAP)


@func
def _lay_ball(ball: Ball) -> None:
    lay_on_centre_spot(ball, BALL_RADIUS)
    if Header(ball).ball_seeks:
        serve(ball)


@func
def _is_behind_line(ball: Ball) -> bool:
    rules = Rules(ball)
    return abs(ball.position.y) > rules.goal_base_threshold_y + rules.ball_radius


@dataclass(frozen=True, kw_only=True)
class Mode(BallShape):
    """In the order in which they run."""

    lay_ball: Callable[[Ball], None] = _lay_ball  # at kickoff
    after_begin_ball: Callable[[Ball], None] = _nothing
    place_wheel_on_body: Callable[[Wheel], None] = place_wheel_on_body
    after_boost: Callable[[Car], None] = _nothing
    before_drag: Callable[[Ball], None] = _nothing
    place_contact: Callable[[Contact], None] = place_contact
    hit_ball: Callable[[Contact], None] = hit_ball
    after_move_ball: Callable[[Ball], None] = _nothing
    is_in_goal: Callable[[Ball], bool] = _is_behind_line
    may_leave_arena: Callable[[Ball], bool] = _never
