"""The cars' part of the frames of a game's replay."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi import constants
from carl_taichi.constants.handling import BOOST_PER_SECOND
from carl_taichi.replay.actors import Actor, Actors, Update, held
from carl_taichi.replay.frames import Frames
from carl_taichi.replay.motion import TELEPORT_DISTANCE, Motion, motion_of
from carl_taichi.replay.players import Player
from carl_taichi.replay.walls import clearance

FULL_BYTE, CENTRED_BYTE = 255, 128  # boost runs from 0 to the first, and the controls rest at the second
SUPERSONIC_SPEED = 2200.0  # uu/s
GROUNDED_WITHIN = 25.0  # uu of the floor or a flat wall; a replay does not say what the wheels touch
LONGEST_WAIT_SECONDS = 5.0  # for a new car; a player who is without one for longer has left
BOOST_AMOUNT = ("TAGame.CarComponent_Boost_TA:ReplicatedBoost", "TAGame.CarComponent_Boost_TA:ReplicatedBoostAmount")
UNLIMITED_BOOST = (
    "TAGame.CarComponent_Boost_TA:UnlimitedBoostRefCount",
    "TAGame.CarComponent_Boost_TA:bUnlimitedBoost",
)

Parts = dict[str, Actor]  # a car's components, by the last word of their names: Boost, Jump, DoubleJump and Dodge


def fill_cars(frames: Frames, actors: Actors, players: list[Player], game_mode: str) -> list[str]:
    """Gives the caveats. A player without a car is marked as demolished, and stays where the last one was."""
    parts: dict[Actor | None, Parts] = defaultdict(dict)
    for part in actors.of_kind("CarComponent_"):
        for _, car in actors.links(part, "TAGame.CarComponent_TA:Vehicle"):
            parts[car][part.archetype.rpartition("_")[2]] = part
    columns = {car: column for column, player in enumerate(players) for car in player.cars}
    frames["car_demoed"][:], frames["car_present"] = True, np.zeros_like(frames["car_demoed"])
    for column, player in enumerate(players):
        has_car = np.zeros(len(actors.times), bool)
        for car in player.cars:
            motion = motion_of(car, actors.times, actors.net_version)
            has_car[motion.frames] = True
            for name, values in (motion.values | _inputs(car, parts[car], motion.frames, frames["time"])).items():
                frames[f"car_{name}"][motion.frames, column] = values
            frames["car_demoed"][motion.frames, column] = False
            frames["car_is_sent"][motion.frames, column] = motion.is_sent
            _fill_demolitions(frames, actors, car, motion, columns)
        _fill_absences(frames, column, has_car)
    frames["car_is_supersonic"][:] = np.linalg.norm(frames["car_velocity"], axis=-1) >= SUPERSONIC_SPEED
    frames["car_on_ground"][:] = clearance(frames["car_position"], game_mode) < GROUNDED_WITHIN
    if any(actors.having(name) for name in BOOST_AMOUNT):
        return []
    frames["car_boost"][:] = constants.BOOST_AT_SPAWN
    return ["it holds no boost amounts, so every car is shown with a kickoff's 33"]


def _inputs(car: Actor, parts: Parts, life: NDArray[np.intp], time: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """A replay does not hold pitch, yaw or roll."""

    def is_active(name: str) -> NDArray[Any]:  # a counter, which goes up as the part starts and as it stops
        updates = parts[name].updates("TAGame.CarComponent_TA:ReplicatedActive") if name in parts else []
        return held(updates, life, 0) % 2 == 1

    def stick(name: str) -> NDArray[Any]:
        byte = held(car.updates(f"TAGame.Vehicle_TA:Replicated{name}"), life, CENTRED_BYTE)
        return np.maximum((byte - CENTRED_BYTE) / (FULL_BYTE - CENTRED_BYTE), -1)

    boosting, jumping = is_active("Boost"), is_active("Jump") | is_active("DoubleJump") | is_active("Dodge")
    handbrake, none = held(car.updates("TAGame.Vehicle_TA:bReplicatedHandbrake"), life, False), np.zeros(len(life))
    controls = np.stack([stick("Throttle"), stick("Steer"), none, none, none, jumping, boosting, handbrake], axis=1)
    return {"controls": controls, "is_boosting": boosting, "boost": _boost(parts.get("Boost"), boosting, life, time)}


def _boost(tank: Actor | None, boosting: NDArray[Any], life: NDArray[np.intp], time: NDArray[Any]) -> NDArray[Any]:
    """The amount is sent now and then. In between, the game works out what boosting has used, and so do we."""
    if tank is None:
        return np.full(len(life), constants.BOOST_AT_SPAWN)
    sent: list[Update] = [
        (frame, (value["boost_amount"] if isinstance(value, dict) else value) * constants.BOOST_MAX / FULL_BYTE)
        for frame, value in tank.changes(*BOOST_AMOUNT)
    ]
    spending = boosting & (held(tank.updates(*UNLIMITED_BOOST), life, 0) == 0)
    used = np.concatenate([[0], np.cumsum(np.diff(time[life]) * spending[:-1])]) * BOOST_PER_SECOND
    if refills := tank.updates("TAGame.CarComponent_Boost_TA:RechargeRate"):  # in tanks a second
        last_use = np.maximum.accumulate(np.where(boosting, time[life], -np.inf))
        resting = time[life] - last_use > held(tank.updates("TAGame.CarComponent_Boost_TA:RechargeDelay"), life, 0.0)
        rates = constants.BOOST_MAX * held(refills, life, 0.0) * resting
        return _refilled(np.diff(used) - np.diff(time[life]) * rates[:-1], sent, life)
    since = np.maximum(held([(frame, frame) for frame, _ in sent], life, 0) - life[0], 0)
    return np.maximum(held(sent, life, constants.BOOST_AT_SPAWN) - (used - used[since]), 0)


def _refilled(spent: NDArray[Any], sent: list[Update], life: NDArray[np.intp]) -> NDArray[Any]:
    """Frame by frame, since a tank that refills meets both its limits between two of the amounts sent."""
    amounts, known = held(sent, life, constants.BOOST_MAX), dict(sent)
    for place, change in enumerate(spent.tolist(), 1):
        if life[place] not in known:
            amounts[place] = min(max(amounts[place - 1] - change, 0), constants.BOOST_MAX)
    return amounts


def _fill_demolitions(frames: Frames, actors: Actors, car: Actor, motion: Motion, columns: dict[Actor, int]) -> None:
    """The wreck stays in the replay until a new car takes its place, or it is itself moved to a respawn spot."""
    column, names = columns[car], [name for name in car.history if ":ReplicatedDemolish" in name]
    for frame, demolition in sorted((each for name in names for each in car.changes(name)), key=lambda each: each[0]):
        victim, attacker = (actors.named_by(demolition.get(role), frame) for role in ("victim", "attacker"))
        path = motion.values["position"][max(frame - motion.frames[0], 0) :]
        if victim is not car or frames["car_demoed"][frame, column]:
            continue
        jumps = np.linalg.norm(np.diff(path, axis=0), axis=1) > TELEPORT_DISTANCE
        end = frame + 1 + int(jumps.argmax()) if jumps.any() else car.end
        frames["car_demoed"][frame:end, column] = frames["event_demolished"][frame, column] = True
        if attacker is not None and attacker is not car and attacker in columns:
            frames["event_demolition"][frame, columns[attacker]] = True


def _fill_absences(frames: Frames, column: int, has_car: NDArray[np.bool_]) -> None:
    time, seen, every = frames["time"], np.flatnonzero(has_car), np.arange(len(has_car))
    before = seen[np.maximum(np.searchsorted(seen, every, side="right") - 1, 0)]
    after = seen[np.minimum(np.searchsorted(seen, every), len(seen) - 1)]
    is_between = (before < every) & (every < after) & (time[after] - time[before] < LONGEST_WAIT_SECONDS)
    # A replay may begin or end while a player waits for a car.
    is_at_start = (every < after) & (time[after] < LONGEST_WAIT_SECONDS)
    is_at_end = (before < every) & (time[-1] - time[before] < LONGEST_WAIT_SECONDS)
    frames["car_present"][:, column] = has_car | is_between | is_at_start | is_at_end
    for name in ("car_position", "car_rotation", "car_boost"):
        frames[name][:, column] = frames[name][before, column]
