"""The log's `game/` metrics. They are reward terms with a weight of 0, so the step's kernel counts them."""

from typing import Any

from carl_taichi.env.terms.term import kernel_reward
from carl_taichi.runtime.linalg import norm


@kernel_reward
def game_goals(step: Any) -> float:
    return max(step.events.goal, 0.0)


@kernel_reward
def game_goals_against(step: Any) -> float:
    return max(-step.events.goal, 0.0)


@kernel_reward
def game_touches(step: Any) -> float:
    return step.events.touch


@kernel_reward
def game_touch_height(step: Any) -> float:
    return step.events.touch * step.ball.position.z


@kernel_reward
def game_demolitions(step: Any) -> float:
    return step.events.demolition


@kernel_reward
def game_speed(step: Any) -> float:
    return 0.0 if step.car.demoed else norm(step.car.velocity)


@kernel_reward
def game_boost(step: Any) -> float:
    return step.car.boost


@kernel_reward
def game_air_share(step: Any) -> float:
    return not (step.car.on_ground or step.car.demoed)


GAMEPLAY = {name.replace("_", "/", 1): term for name, term in globals().items() if name.startswith("game_")}
