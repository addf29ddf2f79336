"""Hoops: a tossed ball, hits that lift it, and a goal under each rim. The nets are the arena's."""

from carl_taichi.constants import HIT_VERTICAL_SCALE, hoops
from carl_taichi.fields.bodies import Ball, Car
from carl_taichi.fields.contacts import Contact
from carl_taichi.fields.stage import stage
from carl_taichi.game.hits import push_ball
from carl_taichi.game.modes.soccar import Mode, lay_on_centre_spot
from carl_taichi.game.modes.toss import toss, wake_for_toss
from carl_taichi.runtime.tracing import func


@func
def _lay_ball(ball: Ball) -> None:
    lay_on_centre_spot(ball, hoops.BALL_RADIUS)


@stage
def _toss(ball: Ball) -> None:
    toss(ball, hoops.TOSS_SPEED)


@stage
def _lift_ball(contact: Contact) -> None:
    car = Car(contact, contact.body)
    lifts = car.on_ground and car.up.z > hoops.LIFTED_HIT_FROM_UP_Z
    push_ball(contact, hoops.LIFTED_HIT_VERTICAL_SCALE if lifts else HIT_VERTICAL_SCALE)


@func
def _is_in_hoop(ball: Ball) -> bool:
    across, along = ball.position.x, hoops.GOAL_SCALE_Y * abs(ball.position.y) - hoops.GOAL_OFFSET_Y
    return ball.position.z < hoops.GOAL_BELOW_Z and across * across + along * along < hoops.GOAL_RADIUS**2


HOOPS = Mode(
    lay_ball=_lay_ball, after_begin_ball=wake_for_toss, before_drag=_toss, hit_ball=_lift_ball, is_in_goal=_is_in_hoop
)
