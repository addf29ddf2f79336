"""Scripted drivers, for demonstrations and benchmarks. Each maps a `State` to controls for every car."""

from collections.abc import Callable

import torch

from carl_taichi.constants import BALL_RADIUS
from carl_taichi.constants.actions import CONTROL_COUNT, FIRST_BUTTON
from carl_taichi.state.view import State

Driver = Callable[[State, torch.Generator], torch.Tensor]

LEAD_SECONDS_PER_UU = 1 / 2500  # how far ahead of a moving ball to aim
LONGEST_LEAD_SECONDS = 0.8
LONGEST_RUN_UP = 900.0  # uu behind the ball
STRIKE_RANGE = 330.0  # uu along the floor


def idle(state: State, generator: torch.Generator) -> torch.Tensor:
    return torch.zeros((*state.car_boost.shape, CONTROL_COUNT), device=state.car_boost.device)


def random(state: State, generator: torch.Generator) -> torch.Tensor:
    """Like an untrained policy: each axis at -1, 0 or 1, and each button down half the time."""
    draws = torch.rand((*state.car_boost.shape, CONTROL_COUNT), generator=generator, device=generator.device)
    return torch.cat([(3 * draws[..., :FIRST_BUTTON]).floor() - 1, draws[..., FIRST_BUTTON:].round()], dim=-1)


def chase(state: State, generator: torch.Generator) -> torch.Tensor:
    """Runs up to the ball on a line with the goal, and dodges into it."""
    position, forward, right = state.car_position, state.car_forward, state.car_right
    distance = (state.ball_position[:, None] - position)[..., :2].norm(dim=-1, keepdim=True)
    lead = (distance * LEAD_SECONDS_PER_UU).clamp(max=LONGEST_LEAD_SECONDS)
    ball = state.ball_position[:, None] + lead * state.ball_velocity[:, None]
    to_goal = -ball
    to_goal[..., :2] += state.team_sign[:, None] * ball.new_tensor(state.arena.goal_centre[:2])
    run_up = (0.35 * distance).clamp(0.6 * BALL_RADIUS, LONGEST_RUN_UP)
    way = ball - run_up * torch.nn.functional.normalize(to_goal, dim=-1) - position
    way[..., 2] = -position[..., 2]  # so that a car on a wall heads back down
    turn = torch.atan2((way * right).sum(-1), (way * forward).sum(-1))

    whim = torch.rand(turn.shape, generator=generator, device=generator.device)
    in_range = (distance[..., 0] < STRIKE_RANGE) & (turn.abs() < 0.8) & (state.ball_position[:, None, 2] < 300)
    flying, upside_down = ~state.car_on_ground, state.car_up[..., 2] < -0.5
    dodging = in_range & flying & state.car_has_flip_or_jump
    steer = (2.5 * turn + 0.2 * (whim - 0.5)).clamp(-1, 1)
    controls = {
        "throttle": torch.ones_like(turn),
        "steer": steer,
        "pitch": torch.where(dodging, -1.0, (-2 * forward[..., 2]).clamp(-1, 1)),
        "yaw": steer,
        "roll": (2 * right[..., 2]).clamp(-1, 1) * ~dodging,
        "jump": (in_range & (whim < 0.6) | upside_down & state.car_has_world_contact) & ~state.car_is_holding_jump,
        "boost": (turn.abs() < 0.35) & ~flying & ~state.car_is_supersonic,
        "handbrake": turn.abs() > 1.6,
    }
    return torch.stack([value.float() for value in controls.values()], dim=-1)


DRIVERS: dict[str, Driver] = {"idle": idle, "random": random, "chase": chase}
