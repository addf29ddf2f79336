"""Between a `State` and RLGym's `GameState`s."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi import constants
from carl_taichi.constants.handling import BOOST_PER_SECOND, DODGE_DEAD_ZONE
from carl_taichi.fields.bodies import NONE
from carl_taichi.fields.match import Match
from carl_taichi.fields.rules import Rules
from carl_taichi.state.names import hidden
from carl_taichi.state.rotations import rotation_axes
from carl_taichi.state.view import State

INSTALL_RLGYM = "pip install --no-deps rlgym-api rlgym-rocket-league"
HITBOXES = ("octane", "dominus", "plank", "breakout", "hybrid", "merc")  # by RLGym's number
WHEELS_FOR_GROUND = 3

GameState = Any  # the package that has it pins NumPy 1, and so cannot be a dependency
Agents = Sequence[Hashable | None]  # of a match's cars, blue first; None for one that is absent

# Ours by theirs
MOTION = {"position": "position", "linear_velocity": "velocity", "angular_velocity": "angular_velocity"}
CAR_VALUES = {
    "demo_respawn_timer": "car_respawn_timer",
    "boost_amount": "car_boost",
    "boost_active_time": "car_boosting_time",
    "is_autoflipping": "car_is_auto_flipping",
    "autoflip_timer": "car_auto_flip_timer",
    "autoflip_direction": "car_auto_flip_direction",
    **{
        name: f"car_{name}"
        for name in """supersonic_time handbrake is_jumping has_jumped is_holding_jump jump_time has_flipped
        has_double_jumped air_time_since_jump flip_time""".split()
    },
}

# RLGym works out `is_flipping` and `has_flip` from two timers, which RocketSim adds up in float32. With the same
# rounding, they turn over in the same tick.
_SUMMED_TICKS = np.cumsum([0, *[constants.PHYS_DT] * 2 * constants.PHYS_TICKS_PER_SECOND], dtype=np.float32)


@functools.cache
def rlgym_api() -> Any:
    try:
        from rlgym.rocket_league import api
    except ImportError:
        raise ImportError(f"this needs RLGym's classes for Rocket League: {INSTALL_RLGYM}") from None
    return api


def to_game_states(
    state: State, agents: Sequence[Agents | None] | None = None, car_bodies: Sequence[str] | None = None
) -> list[GameState]:
    """One for each match. `agents` names each match's cars, by default "blue-0", "orange-0" and so on.

    `car_bodies` is the simulation's, and Octanes by default. `ball_touches` is 0 or 1, and the ball has no rotation.
    """
    converter = Converter(state, car_bodies)
    return [converter.game_state(match, agents[match] if agents else None) for match in range(converter.count)]


class Converter:
    """Brings a state to the host once, and makes the `GameState` of any of its matches."""

    def __init__(self, state: State, car_bodies: Sequence[str] | None = None) -> None:
        if not isinstance(state, State):
            raise TypeError(f"state must be a State, as get_state() gives, got {type(state).__name__}")

        def array(name: str) -> NDArray[Any]:
            values = getattr(state, name).detach().cpu().numpy()
            return values.astype(np.float32) if values.dtype.kind == "f" else values

        def stored(view: Any, name: str) -> NDArray[Any]:
            return hidden(view, name).stored(state.flat).detach().cpu().numpy().reshape(self.count)

        self.count, self._n_blue = len(state.ball_position), state.n_blue
        self._hitboxes = [HITBOXES.index(body) for body in car_bodies or ["octane"] * state.flat.n_cars]
        self._ball, self._cars = (
            {theirs: array(f"{body}_{ours}") for theirs, ours in MOTION.items()} for body in ("ball", "car")
        )
        self._cars["rotation_mtx"] = rotation_axes(state.car_rotation.detach().float()).mT.cpu().numpy()
        self._flip_torques = np.pad(array("car_flip_axis"), [(0, 0), (0, 0), (0, 1)])
        self._pad_timers = array("boost_pad_timer")[:, pads_by_y(state.pads)]

        values = {theirs: array(ours) for theirs, ours in CAR_VALUES.items()}
        values |= {name: _as_summed(values[name]) for name in ("flip_time", "air_time_since_jump")}
        values["ball_touches"] = array("car_ball_touches").astype(int)
        self._values = {name: each.tolist() for name, each in values.items()}
        wheels, on_ground = array("car_wheel_contact"), array("car_on_ground")[..., None]
        agree = (wheels.sum(axis=-1, keepdims=True) >= WHEELS_FOR_GROUND) == on_ground  # not so once a pose was set
        self._wheels = np.where(agree, wheels, on_ground).tolist()
        self._victims = np.where(array("car_bump_cooldown") > 0, array("car_bump_victim"), NONE).tolist()
        self._present = array("car_present").tolist()

        self.ticks: list[int] = array("episode_ticks").tolist()
        self._scored = ((stored(Match, "ball_in_goal") != 0) | (stored(Match, "goal") != 0)).tolist()
        self._gravity = (stored(Rules, "gravity_z") / constants.GRAVITY_Z).tolist()
        self._boost_use = (stored(Rules, "boost_used_per_tick") / constants.PHYS_DT / BOOST_PER_SECOND).tolist()

    def default_agents(self, match: int) -> Agents:
        return [
            (f"blue-{car}" if car < self._n_blue else f"orange-{car - self._n_blue}") if present else None
            for car, present in enumerate(self._present[match])
        ]

    def fingerprint(self, match: int) -> bytes:
        """It differs if a body has been moved."""
        return b"".join(each[match].tobytes() for each in (*self._ball.values(), *self._cars.values()))

    def game_state(self, match: int, agents: Agents | None = None) -> GameState:
        api, agents = rlgym_api(), agents or self.default_agents(match)
        game = api.GameState()
        game.tick_count, game.goal_scored = self.ticks[match], self._scored[match]
        game.config = api.GameConfig()
        game.config.gravity = round(self._gravity[match], 6)
        game.config.boost_consumption = round(self._boost_use[match], 6)
        game.config.dodge_deadzone = DODGE_DEAD_ZONE
        game.ball = _physics(self._ball, match)
        game.ball.rotation_mtx = np.eye(3, dtype=np.float32)
        game.boost_pad_timers = self._pad_timers[match].copy()
        game.cars = {agents[car]: self._car(match, car, agents) for car, on in enumerate(self._present[match]) if on}
        return game

    def _car(self, match: int, index: int, agents: Agents) -> Any:
        car, victim = rlgym_api().Car(), self._victims[match][index]
        car.team_num, car.hitbox_type = int(index >= self._n_blue), self._hitboxes[index]
        car.physics = _physics(self._cars, (match, index))
        car.wheels_with_contact = tuple(self._wheels[match][index])
        car.flip_torque = self._flip_torques[match, index].copy()
        car.bump_victim_id = None if victim == NONE else agents[victim]
        for name, values in self._values.items():
            setattr(car, name, values[match][index])
        return car


def pads_by_y(pads: Sequence[Sequence[float]]) -> list[int]:
    """Our number for each of RLGym's pads."""
    return sorted(range(len(pads)), key=lambda pad: constants.by_row(pads[pad]))


def _physics(arrays: Mapping[str, NDArray[Any]], index: Any) -> Any:
    body = rlgym_api().PhysicsObject()
    for name, values in arrays.items():
        setattr(body, name, values[index].copy())
    return body


def _as_summed(seconds: NDArray[Any]) -> NDArray[Any]:
    ticks = np.rint(seconds * constants.PHYS_TICKS_PER_SECOND).astype(int)
    return np.where(ticks < len(_SUMMED_TICKS), _SUMMED_TICKS.take(ticks, mode="clip"), seconds)


def base_state(pad_count: int) -> GameState:
    """What a state mutator is given to fill in."""
    api = rlgym_api()
    game = api.GameState()
    game.tick_count, game.goal_scored, game.ball, game.cars = 0, False, api.PhysicsObject(), {}
    game.config = api.GameConfig()
    game.config.gravity, game.config.boost_consumption, game.config.dodge_deadzone = 1, 1, DODGE_DEAD_ZONE
    game.boost_pad_timers = np.zeros(pad_count, np.float32)
    return game


def teams_of(game: GameState) -> tuple[list[Hashable], list[Hashable]]:
    """Blue's agents and orange's, each in the order of `game.cars`. Together, that is the order of our cars."""
    for agent, car in game.cars.items():
        if car.team_num not in (0, 1):
            raise ValueError(f"the team_num of car {agent!r} must be 0 or 1, got {car.team_num!r}")
    blue = [agent for agent, car in game.cars.items() if car.is_blue]
    return blue, [agent for agent in game.cars if agent not in blue]


def hitbox_of(game: GameState, agent: Hashable) -> str:
    if (number := game.cars[agent].hitbox_type) not in range(len(HITBOXES)):
        raise ValueError(f"the hitbox_type of car {agent!r} must be from 0 to {len(HITBOXES) - 1}, got {number!r}")
    return HITBOXES[int(number)]


def from_game_states(
    games: Sequence[GameState],
    agents: Sequence[Agents] | None = None,
    pads: Sequence[Sequence[float]] = constants.BOOST_PAD_POSITIONS,
) -> dict[str, NDArray[Any]]:
    """What `set_state` takes, with a row for each. `agents` gives each one's cars in our order, by default blue first.

    The hitboxes, `config` and `tick_count` are not among these. `pads` is the arena's.
    """
    if not isinstance(games, Sequence) or not games:
        raise TypeError(f"games must be a list of one or more GameStates, got {type(games).__name__}")
    seating = agents or [[*blue, *orange] for blue, orange in map(teams_of, games)]
    if len(sizes := {len(each) for each in seating}) > 1:
        raise ValueError(f"games must all have the same number of cars, got {sorted(sizes)}")
    rows = [_values(game, each, pads) for game, each in zip(games, seating, strict=True)]
    return {name: np.array([row[name] for row in rows], np.float64) for name in rows[0]}


def _values(game: GameState, agents: Agents, pads: Sequence[Sequence[float]]) -> dict[str, Any]:
    values = {f"ball_{ours}": _given(game.ball, theirs, "the ball") for theirs, ours in MOTION.items()}
    if np.shape(timers := _given(game, "boost_pad_timers", "the state")) != (len(pads),):
        raise ValueError(f"boost_pad_timers must have shape ({len(pads)},), got {np.shape(timers)}")
    values["boost_pad_timer"] = np.zeros(constants.NUM_BOOST_PADS)
    values["boost_pad_timer"][pads_by_y(pads)] = timers
    if playing := [agent for agent in agents if agent is not None]:  # an absent car's values have no effect
        cars = [_car_values(game, playing[0] if agent is None else agent, agents) for agent in agents]
        values |= {name: [car[name] for car in cars] for name in cars[0]}
    return values


def _car_values(game: GameState, agent: Hashable, agents: Agents) -> dict[str, Any]:
    car, name = game.cars[agent], f"car {agent!r}"
    values = {ours: _given(car, theirs, name) for theirs, ours in CAR_VALUES.items()}
    body, _ = _given(car, "physics", name), _given(car, "wheels_with_contact", name)
    values |= {f"car_{ours}": _given(body, theirs, name) for theirs, ours in MOTION.items()}
    return values | {
        "car_forward": _given(body, "rotation_mtx", name)[:, 0],
        "car_up": body.up,
        "car_flip_axis": _given(car, "flip_torque", name)[:2],
        "car_on_ground": car.on_ground,
        "car_demoed": car.is_demoed,
        "car_is_boosting": car.is_boosting,
        "car_is_supersonic": car.is_supersonic,
        "car_is_flipping": car.is_flipping,
        "car_bump_victim": NONE if car.bump_victim_id is None else agents.index(car.bump_victim_id),
    }


def _given(holder: Any, attribute: str, name: str) -> Any:
    try:
        value = getattr(holder, attribute)
    except ValueError:  # RLGym's answer for a rotation that was given in none of its forms
        value = None
    if value is None:
        raise ValueError(f"{name} has no {attribute}: a state mutator must set it")
    return value
