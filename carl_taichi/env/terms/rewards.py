"""The built-in rewards. They are kernel terms like any user's, so each is also an example."""

from typing import Any

from carl_taichi.constants import BALL_MAX_SPEED, BOOST_MAX, CAR_MAX_SPEED, CEILING_Z
from carl_taichi.env.terms.term import KernelReward, kernel_reward
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp, dot, norm, unit

DODGE_GAIN = 500.0  # uu/s, of a dodge forward
JUMP_HEIGHT, AERIAL_HEIGHT = 100.0, 600.0  # uu: what the shortest jump reaches, and what no double jump does
ON_THE_SPOT = 1.0  # uu from the centre, within which nobody has yet moved the ball


@kernel_reward
def goal(step: Any) -> float:
    return step.events.goal


@kernel_reward
def goal_speed(step: Any) -> float:
    return step.events.goal * norm(step.ball.velocity) / BALL_MAX_SPEED


@kernel_reward
def touch(step: Any) -> float:
    return step.events.touch


@kernel_reward
def touch_strength(step: Any) -> float:
    change = norm(step.ball.velocity - step.previous.ball.velocity)
    return step.events.touch * min(change / CAR_MAX_SPEED, 1.0)


@kernel_reward
def aerial_touch(step: Any) -> float:
    height = min(step.ball.position.z / CEILING_Z, 1.0)
    return height if step.events.touch and not step.car.on_ground else 0.0


@kernel_reward
def aerial_approach(step: Any) -> float:
    """A touch in the air is too rare to be found by chance, and this leads to it."""
    speed = dot(step.car.velocity, unit(step.ball.position - step.car.position))
    height = min(step.car.position.z, step.ball.position.z) - JUMP_HEIGHT
    share = clamp(height / (AERIAL_HEIGHT - JUMP_HEIGHT), 0.0, 1.0)
    return 0.0 if step.car.on_ground or step.car.demoed else share * max(speed, 0.0) / CAR_MAX_SPEED


@kernel_reward
def flip_reset(step: Any) -> float:
    return step.events.flip_reset


@kernel_reward
def dodge_toward_ball(step: Any) -> float:
    """Most dodges at random do harm, so without it a policy gives them up before it has learned to aim them."""
    gain = dot(step.car.velocity - step.previous.car.velocity, unit(step.ball.position - step.previous.car.position))
    return step.events.dodge * clamp(gain / DODGE_GAIN, -1.0, 1.0)


@kernel_reward
def wavedash(step: Any) -> float:
    landed = step.car.on_ground and not step.previous.car.on_ground and not step.previous.car.demoed
    return landed and (step.events.dodge or step.previous.car.is_flipping)


@kernel_reward
def speed_toward_ball(step: Any) -> float:
    speed = dot(step.car.velocity, unit(step.ball.position - step.car.position))
    return 0.0 if step.car.demoed else speed / CAR_MAX_SPEED


@kernel_reward
def kickoff_speed(step: Any) -> float:
    ball = step.ball.position
    return speed_toward_ball(step) if abs(ball.x) + abs(ball.y) < ON_THE_SPOT else 0.0


@kernel_reward
def facing_ball(step: Any) -> float:
    return 0.0 if step.car.demoed else dot(step.car.forward, unit(step.ball.position - step.car.position))


@kernel_reward
def ball_toward_goal(step: Any) -> float:
    return dot(step.ball.velocity, unit(step.opponent_goal - step.ball.position)) / BALL_MAX_SPEED


@kernel_reward
def ball_goal_alignment(step: Any) -> float:
    to_ball, to_goal = step.ball.position - step.car.position, step.opponent_goal - step.ball.position
    return 0.0 if step.car.demoed else dot(unit(to_ball), unit(to_goal))


@kernel_reward
def boost(step: Any) -> float:
    return ti.sqrt(step.car.boost / BOOST_MAX)


@kernel_reward
def boost_gained(step: Any) -> float:
    """The root makes a pad worth more to an empty tank. The boost that a respawn brings is not counted."""
    gain = ti.sqrt(step.car.boost / BOOST_MAX) - ti.sqrt(step.previous.car.boost / BOOST_MAX)
    return step.events.pickup * max(gain, 0.0)


@kernel_reward
def air(step: Any) -> float:
    return not (step.car.on_ground or step.car.demoed)


@kernel_reward
def bump(step: Any) -> float:
    hit_an_opponent = step.cars[step.car.bump_victim].team_sign != step.car.team_sign
    return (1.0 if step.events.bump and hit_an_opponent else 0.0) - step.events.bumped


@kernel_reward
def demolition(step: Any) -> float:
    return step.events.demolition - step.events.demolished


STOCK_REWARDS = {name: term for name, term in globals().items() if isinstance(term, KernelReward)}
