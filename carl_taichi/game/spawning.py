"""Kickoffs and respawns."""

from carl_taichi import constants
from carl_taichi.fields.arena import Header, Spot
from carl_taichi.fields.bodies import BODY, CAR, CAR_CONTROLS, CAR_EVENTS, WHEEL, WHEELS_PER_CAR, Ball, Car
from carl_taichi.fields.contacts import KEPT, KEPT_PER_CAR, KeptPoint
from carl_taichi.fields.match import MATCH, Match, Pad
from carl_taichi.fields.modes import MODE, ModeState
from carl_taichi.fields.rules import Rules
from carl_taichi.fields.schema import restore_initial
from carl_taichi.fields.stage import stage
from carl_taichi.game.modes import mode_of
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import vec
from carl_taichi.runtime.tracing import func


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
    car.boost = Rules(car).car_spawn_boost_amount


@stage
def await_respawn(car: Car) -> None:
    car.respawn_ticks -= 1
    if car.respawn_ticks <= 0:
        header = Header(car)
        _spawn(car, Spot(car, header.kickoff_spots + Match(car).draw(header.respawn_spots)), constants.RESPAWN_Z)


@func
def kick_off(match: Match) -> None:
    """A new match, with no trace of the last. One shuffle of the spots serves both teams."""
    restore_initial(match, MATCH)
    for index in range(constants.NUM_BOOST_PADS):
        Pad(match, index).cooldown_ticks = int(
            index >= Header(match).pad_count
        )  # one that the arena lacks never clears
    ball = Ball(match)
    restore_initial(ball, BODY)
    restore_initial(ModeState(match), MODE)
    mode_of(match).lay_ball(ball)

    header = Header(match)
    spots = ti.Vector([spot for spot in range(constants.MAX_SPOTS)])  # noqa: C416 (Taichi has no `list`)
    for place in range(header.kickoff_spots - 1):
        chosen = place + match.draw(header.kickoff_spots - place)
        spots[place], spots[chosen] = spots[chosen], spots[place]
    for index in range(match.n_cars):
        car = Car(match, index)
        _spawn(car, Spot(car, spots[index - match.n_blue if car.is_orange() else index]), constants.KICKOFF_Z)
        car.demoed = not match.is_present(index)
        restore_initial(car, CAR_CONTROLS)
        restore_initial(car, CAR_EVENTS)
    if ti.static(match.storage.persistent):
        for index in range(KEPT_PER_CAR * match.n_cars):
            restore_initial(KeptPoint(match, index), KEPT)
