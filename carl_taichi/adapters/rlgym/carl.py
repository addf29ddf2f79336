"""CARL's observation and actions for RLGym, so that a policy trained here plays there and in rlgym-rlbot."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from rlgym.api import ActionParser, ObsBuilder

from carl_taichi import constants
from carl_taichi.constants import ACTION_NVECS, BOOST_PAD_POSITIONS, PADS_BY_Y
from carl_taichi.constants.actions import CARL_SLOTS, FIRST_BUTTON
from carl_taichi.constants.handling import SECOND_JUMP_SECONDS
from carl_taichi.env import layout
from carl_taichi.env.actions import controls_from_discrete
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.util.checks import switch, whole_number

_RLGYM_PAD = np.argsort(PADS_BY_Y)  # of each of ours
_PADS = np.array(BOOST_PAD_POSITIONS)
_TWICE_THE_ARENA = 2 * np.array(layout.ARENA_EXTENT)


def _motion(body: Any) -> list[Any]:
    return [body.position, body.linear_velocity, body.angular_velocity]


class CARLObsBuilder(ObsBuilder):  # type: ignore[misc]
    """Gives what `SoccarVectorEnv` does with the same two options."""

    def __init__(self, *, normalize: bool = True, invert_orange: bool = True) -> None:
        self._normalize, self._invert = switch("normalize", normalize), switch("invert_orange", invert_orange)
        self._size = -1  # RLGym's word for not yet known

    def get_obs_space(self, agent: Any) -> tuple[str, int]:
        return "real", self._size

    def reset(self, agents: Sequence[Any], initial_state: Any, shared_info: Any) -> None:
        self._size = layout.observation_layout(len(initial_state.cars), False).size

    def build_obs(self, agents: Sequence[Any], state: Any, shared_info: Any) -> dict[Any, NDArray[np.float32]]:
        return {agent: self._observe(state.cars[agent], state) for agent in agents}

    def _observe(self, ego: Any, state: Any) -> NDArray[np.float32]:
        mirrored = self._invert and ego.is_orange
        cars = sorted(state.cars.values(), key=lambda car: (car is not ego, car.team_num != ego.team_num))
        own, *others = bodies = [car.inverted_physics if mirrored else car.physics for car in cars]
        ball = state.inverted_ball if mirrored else state.ball
        timers = state.inverted_boost_pad_timers if mirrored else state.boost_pad_timers

        blocks: list[tuple[Any, Any]] = [(np.hstack(_motion(ball)), layout.BALL_DIVISORS)]  # values, and their divisor
        for car, body in zip(cars, bodies, strict=True):
            flags = car.on_ground, car.is_demoed, car.has_flipped, car.has_double_jumped, car.is_boosting
            values = np.hstack([*_motion(body), body.forward, body.up, car.boost_amount, flags])
            blocks.append((values, layout.CAR_DIVISORS))
        blocks.append((timers[_RLGYM_PAD] <= 0, 1))
        blocks.append((np.linalg.norm(_PADS - own.position, axis=1), layout.ARENA_DIAGONAL))
        for body in (ball, *others):
            top_speed = constants.BALL_MAX_SPEED if body is ball else constants.CAR_MAX_SPEED
            blocks.append((body.position - own.position, _TWICE_THE_ARENA))
            blocks.append((body.linear_velocity - own.linear_velocity, top_speed + constants.CAR_MAX_SPEED))
        own_goal_y = constants.END_WALL_Y if ego.is_orange and not mirrored else -constants.END_WALL_Y
        for y in (own_goal_y, -own_goal_y):
            blocks.append((np.array([0, y, constants.GOAL_CENTRE_Z]) - ball.position, _TWICE_THE_ARENA))
        window = ego.has_flip * (SECOND_JUMP_SECONDS - ego.air_time_since_jump)
        jumps = ego.has_flip, window, ego.has_jumped, ego.is_jumping, ego.is_flipping, ego.flip_time
        blocks.append((np.array([*jumps, ego.demo_respawn_timer]), 1))
        scaled = [values / divisor if self._normalize else values for values, divisor in blocks]
        return np.concatenate(scaled).astype(np.float32)


class CARLActionParser(ActionParser):  # type: ignore[misc]
    """Takes CARL's seven actions, and holds them for `frameskip` ticks."""

    def __init__(self, *, frameskip: int = 8, discrete_actions: bool = True) -> None:
        self._frameskip = whole_number("frameskip", frameskip, 1, constants.REGULATION_TICKS)
        self._discrete = switch("discrete_actions", discrete_actions)

    def get_action_space(self, agent: Any) -> tuple[str, Any]:
        return ("multi_discrete", ACTION_NVECS) if self._discrete else ("continuous", len(ACTION_NVECS))

    def reset(self, agents: Sequence[Any], initial_state: Any, shared_info: Any) -> None:
        pass

    def parse_actions(self, actions: Mapping[Any, Any], state: Any, shared_info: Any) -> dict[Any, NDArray[np.float32]]:
        return {agent: np.tile(self._controls(action), (self._frameskip, 1)) for agent, action in actions.items()}

    def _controls(self, action: Any) -> NDArray[np.float32]:
        tensor = as_tensor("an action", action).detach().cpu()
        check_shape("an action", tensor, (len(ACTION_NVECS),))
        if self._discrete:
            return controls_from_discrete(tensor).numpy()
        controls = torch.nan_to_num(tensor.float()[list(CARL_SLOTS)], 0, 0, 0).clamp(-1, 1)
        controls[FIRST_BUTTON:] = controls[FIRST_BUTTON:] >= 0.5
        return controls.numpy()
