"""The kickoff of Hoops and Dropshot: a ball that is left on the centre spot is tossed up."""

from carl_taichi.constants.modes import GAME_TOSS_SPEED, TOSS_DELAY_TICKS
from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import Ball
from carl_taichi.fields.modes import ModeState
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.stage import stage
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import squared, vec
from carl_taichi.runtime.tracing import func


@func
def _is_due(ball: Ball) -> bool:
    astray = squared(ball.velocity) + squared(ball.spin) + squared(ball.position * vec(1, 1, 0))
    return ModeState(ball).toss_ticks == TOSS_DELAY_TICKS and astray == 0.0


@stage
def wake_for_toss(ball: Ball) -> None:
    if _is_due(ball):
        ball.moves, ball.acceleration = True, Rules(ball).gravity()


@func
def toss(ball: Ball, rocketsims_speed: float) -> None:
    if _is_due(ball):
        ball.velocity += vec(0, 0, GAME_TOSS_SPEED if Header(ball).as_in_game else rocketsims_speed)
    state = ModeState(ball)
    state.toss_ticks = ti.min(state.toss_ticks, TOSS_DELAY_TICKS) + 1
