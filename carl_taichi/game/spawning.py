"""Kickoffs and respawns."""

from carl_taichi.config import constants
from carl_taichi.core.backend import ti
from carl_taichi.core.linalg import vec
from carl_taichi.core.tracing import func
from carl_taichi.fields.arena import Spot
from carl_taichi.fields.bodies import BODY, CAR, CAR_CONTROLS, CAR_EVENTS, WHEEL, WHEELS_PER_CAR, Ball, Car
from carl_taichi.fields.match import MATCH, PAD, Match, Pad
from carl_taichi.fields.schema import restore_initial
from carl_taichi.fields.stage import stage

KICKOFF_SPOTS = len(constants.KICKOFF_SPOTS)
RESPAWN_SPOTS = len(constants.RESPAWN_SPOTS)


@func
def _spawn(car: Car, spot: Spot, height: float) -> None:
    restore_initial(car, BODY)
    restore_initial(car, CAR)
    for corner in ti.static(range(WHEELS_PER_CAR)):
        restore_initial(car.wheel(corner), WHEEL)
    place, facing = spot.position, spot.rotation
    if car.is_orange():  # half a turn about the centre of the pitch
        place, facing = -place, vec(0, 0, facing.w, -facing.z)
    car.position, car.rotation = vec(place.x, place.y, height), facing


@stage
def await_respawn(car: Car) -> None:
    car.respawn_ticks -= 1
    if car.respawn_ticks <= 0:
        _spawn(car, Spot(car, KICKOFF_SPOTS + Match(car).draw(RESPAWN_SPOTS)), constants.RESPAWN_Z)


@func
def kick_off(match: Match) -> None:
    """A new match, with no trace of the last. One shuffle of the spots serves both teams."""
    restore_initial(match, MATCH)
    for index in range(constants.NUM_BOOST_PADS):
        restore_initial(Pad(match, index), PAD)
    ball = Ball(match)
    restore_initial(ball, BODY)
    ball.position = vec(0, 0, constants.BALL_REST_Z)

    spots = ti.Vector([spot for spot in range(KICKOFF_SPOTS)])  # noqa: C416 (Taichi has no `list`)
    for place in range(KICKOFF_SPOTS - 1):
        chosen = place + match.draw(KICKOFF_SPOTS - place)
        spots[place], spots[chosen] = spots[chosen], spots[place]
    for index in range(match.n_cars):
        car = Car(match, index)
        _spawn(car, Spot(car, spots[index - match.n_blue if car.is_orange() else index]), constants.KICKOFF_Z)
        restore_initial(car, CAR_CONTROLS)
        restore_initial(car, CAR_EVENTS)
