"""CARL's and RLGym's observations in NumPy, for one car of one match."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from carl_taichi.export.runner import constants as game

MOTION = ("position", "velocity", "angular_velocity")
CAR_VECTORS = (*MOTION, "forward", "up")
CAR_FLAGS = ("on_ground", "demoed", "has_flipped", "has_double_jumped", "is_boosting")
PREVIOUS_CONTROLS = [0, 1, 3, 2, 4, 5, 6, 7]  # yaw comes before pitch
HALF_TURN = np.array([-1, -1, 1])
PADS = np.array(game.BOOST_PAD_POSITIONS)
OPPOSITE_PADS = np.linalg.norm(PADS[:, None] * HALF_TURN - PADS, axis=-1).argmin(axis=1)


def _teams(state: Any, car: int) -> tuple[list[int], list[int]]:
    """The car itself with its team-mates, and its opponents."""
    same = state.team_sign == state.team_sign[car]
    return [car, *(mate for mate in np.flatnonzero(same).tolist() if mate != car)], np.flatnonzero(~same).tolist()


def _of_car(state: Any, car: int, names: Any) -> list[Any]:
    return [getattr(state, f"car_{name}")[car] for name in names]


def carl(state: Any, car: int, options: Mapping[str, Any]) -> Any:
    mirrored = options["invert_orange"] and state.team_sign[car] < 0
    turn, pads = (HALF_TURN, OPPOSITE_PADS) if mirrored else (1, slice(None))
    own_team, opponents = _teams(state, car)

    def block(each: int) -> Any:
        vectors = [turn * vector for vector in _of_car(state, each, CAR_VECTORS)]
        return np.hstack([*vectors, state.car_boost[each], *_of_car(state, each, CAR_FLAGS)]) * state.car_present[each]

    ball = np.hstack([turn * getattr(state, f"ball_{name}") for name in MOTION])
    ball_divisors, car_divisors = np.array(game.BALL_DIVISORS), np.array(game.CAR_DIVISORS)
    others, ego = own_team[1:] + opponents, block(car)
    own_goal = turn * np.array([0, -state.team_sign[car] * game.END_WALL_Y, game.GOAL_CENTRE_Z])
    window = state.car_has_flip_or_jump[car] * max(0, game.SECOND_JUMP_SECONDS - state.car_air_time_since_jump[car])
    jumps = _of_car(state, car, ("has_jumped", "is_jumping", "is_flipping", "flip_time", "respawn_timer"))
    blocks: list[tuple[Any, Any]] = [  # values, and their divisors
        (ball, ball_divisors),
        *((block(each), car_divisors) for each in (car, *others)),
        (state.boost_pad_active[pads], 1),
        (np.linalg.norm(PADS[pads] - state.car_position[car], axis=1), game.ARENA_DIAGONAL),
        (ball[:6] - ego[:6], ball_divisors[:6] + car_divisors[:6]),
        *(((block(each)[:6] - ego[:6]) * state.car_present[each], 2 * car_divisors[:6]) for each in others),
        *((goal - ball[:3], 2 * ball_divisors[:3]) for goal in (own_goal, own_goal * HALF_TURN)),
        (np.array([state.car_has_flip_or_jump[car], window, *jumps]), 1),
        (state.car_controls[car, PREVIOUS_CONTROLS] if options["previous_controls"] else np.zeros(0), 1),
    ]
    return np.hstack([values / divisors if options["normalize"] else values for values, divisors in blocks])


def rlgym(state: Any, car: int, options: Mapping[str, Any]) -> Any:
    mirrored = options["invert_orange"] and state.team_sign[car] < 0
    turn = HALF_TURN if mirrored else 1
    *motion_scales, (pad_scale, boost_scale) = np.split(np.array(options["scales"]), [3, 6, 9])

    def motion(vectors: list[Any]) -> list[Any]:
        return [turn * scale * vector for scale, vector in zip(motion_scales, vectors, strict=True)]

    def block(each: int) -> Any:
        position, *velocities = motion(_of_car(state, each, MOTION))
        axes = [turn * axis for axis in _of_car(state, each, ("forward", "up"))]
        rest = _of_car(state, each, ("respawn_timer", "on_ground", "is_boosting", "is_supersonic"))
        values = np.hstack([position, *axes, *velocities, boost_scale * state.car_boost[each], *rest])
        return values * state.car_present[each]

    def padded(team: list[int]) -> list[Any]:
        return [*map(block, team), np.zeros(game.RLGYM_CAR_SIZE * max(0, (options["zero_padding"] or 0) - len(team)))]

    own_team, opponents = _teams(state, car)
    flip_ticks = round(state.car_flip_time[car] / game.PHYS_DT)
    return np.hstack(
        [
            *motion([getattr(state, f"ball_{name}") for name in MOTION]),
            pad_scale * state.boost_pad_timer[list(game.PADS_BY_Y)][:: -1 if mirrored else 1],
            *_of_car(state, car, ("is_holding_jump", "handbrake", "has_jumped", "is_jumping", "has_flipped")),
            state.car_has_flipped[car] and flip_ticks < game.FLIP_TICKS,
            state.car_has_double_jumped[car],
            state.car_has_flip_or_jump[car] and not (state.car_on_ground[car] or state.car_is_holding_jump[car]),
            state.car_air_time_since_jump[car],
            *padded(own_team),
            *padded(opponents),
        ]
    )


def rlgym1(state: Any, car: int, options: Mapping[str, Any]) -> Any:
    mirrored = options["invert_orange"] and state.team_sign[car] < 0
    turn = np.tile(HALF_TURN if mirrored else np.ones(3), 3)
    scales, offset_size = turn * options["scales"][:9], 6 if options["has_offsets"] else 0
    ball, ego = (
        scales * np.hstack([getattr(state, f"ball_{name}") for name in MOTION]),
        scales * np.hstack(_of_car(state, car, MOTION)),
    )

    def block(each: int) -> Any:
        motion, axes = (
            scales * np.hstack(_of_car(state, each, MOTION)),
            np.hstack(_of_car(state, each, ("forward", "up"))),
        )
        flags = _of_car(state, each, ("on_ground", "has_flip_or_jump", "demoed"))
        own = [motion[:3], turn[:6] * axes, motion[3:], state.car_boost[each] / game.BOOST_MAX, *flags]
        offsets = (ball - motion)[:offset_size], (motion - ego)[: offset_size * (each != car)]
        return np.hstack([offsets[0], *own, offsets[1]]) * state.car_present[each]

    pads = state.boost_pad_active[list(game.PADS_BY_Y)][:: -1 if mirrored else 1]
    return np.hstack(
        [ball, state.car_controls[car], pads, *(block(each) for team in _teams(state, car) for each in team)]
    )
