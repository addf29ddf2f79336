"""Settings as the plain data that a checkpoint holds, and each older version of the format as the next."""

import dataclasses
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from carl_taichi.constants import ACTION_NVECS
from carl_taichi.constants.mutators import Mutators
from carl_taichi.env.layout import observation_layout
from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.gymnasium import WeightedReward
from carl_taichi.train.settings import Settings, term_name

ARENA_NAMES = ("soccar", "hoops", "dropshot", "rlgym")
AS_DICTS = {"mutators": Mutators, "observation": DefaultObs}  # options whose dataclass is plain data
NEEDED_TO_PLAY = ("network", "env.observation", "env.actions", "env.single_action_space")


class _Code(Exception):
    """A value is not plain data."""


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) or hasattr(value, "is_cuda"):
        return value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Mapping):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if type(value) in AS_DICTS.values():
        values = ((each, getattr(value, each.name)) for each in dataclasses.fields(value))
        chosen = {each.name: given for each, given in values if given is not each.default}
        return _plain(chosen)
    raise _Code


def _is_stock(reward: Any) -> bool:
    return type(reward) is WeightedReward and all(
        STOCK_REWARDS.get(name) is term for name, term in reward.terms.items()
    )


def stored(settings: Settings, steps: int) -> tuple[dict[str, Any], list[str]]:
    """The plain settings, and the names of those that are the user's code, such as "network" or "env.observation"."""
    from_code = []

    def plain_part(values: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        kept = {}
        for name, value in values.items():
            try:
                kept[name] = _plain(value)
            except _Code:
                from_code.append(prefix + name)
        return kept

    values, env = dict(vars(settings)), dict(settings.env)
    if functions := env.pop("reward_funcs", None):
        values["rewards"] = {name: each for part in functions for name, each in getattr(part, "weights", {}).items()}
        if len(functions) == 1 and _is_stock(functions[0]):
            values |= {"team_spirit": functions[0].team_spirit, "zero_sum": functions[0].zero_sum}
        else:
            from_code.append("rewards")
    elif any(map(callable, [*settings.rewards, *settings.rewards.values()])):
        values["rewards"] = {term_name(term): weight for term, weight in settings.weights_at(steps).items()}
        from_code.append("rewards")
    if isinstance(arena := env.get("arena"), str | os.PathLike) and arena not in ARENA_NAMES:
        env["arena"] = str(Path(arena).expanduser().absolute())  # the run may be resumed from another folder
    return plain_part(values | {"env": plain_part(env, "env.")}, ""), from_code


def restored(plain: Mapping[str, Any], from_code: Collection[str], chosen: Mapping[str, Any]) -> Settings:
    """With what it takes to play the policy filled in from `chosen`, which must hold it."""
    values, env = dict(plain), dict(plain["env"])
    for option, kind in AS_DICTS.items():
        if isinstance(env.get(option), Mapping):
            env[option] = kind(**env[option])
    for name in set(from_code) & set(NEEDED_TO_PLAY):
        if option := name.partition("env.")[2]:
            env[option] = chosen["env"][option]
        else:
            values[name] = chosen[name]
    values["env"] = env
    return Settings(**values)


def missing_code(from_code: Collection[str], chosen: Mapping[str, Any]) -> list[str]:
    given = {*chosen, *(f"env.{option}" for option in chosen.get("env", ()))}
    given |= {"rewards"} if "env.reward_funcs" in given else set()
    return [name for name in from_code if name not in given]


def from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held only the flags. The rest was in the source, and is spelled out here as it stood."""
    settings = {"learning_rate": 1e-3, **content["settings"], "env": {}}
    tensors = {
        name.replace("_moments.", "_stats.").replace("log_deviation", "log_std"): tensor
        for name, tensor in content["policy"].items()
    }
    if settings.get("task", "soccar") == "soccar":
        size = Settings(team_size=settings.get("team_size", 1)).team_size
        rewards = {"goal": 5, "ball_toward_goal": 0.1, "touch_strength": 0.5, "speed_toward_ball": 0.02}
        timing = {"frameskip": 8, "action_delay": 1, "max_ticks": 7200, "no_touch_timeout_seconds": 15}
        settings |= {
            "features": "ego-1",
            "rewards": rewards | {"facing_ball": 0.002},
            "team_spirit": 0.3,
            "random_starts": 0.75,
            "env": {"discrete_actions": True, **timing},
            "observation_shape": [observation_layout(2 * size, False).size],
            "actions": {"nvec": list(ACTION_NVECS)},
        }
    else:
        motors = len(tensors["head.log_std"])
        settings["observation_shape"] = [len(tensors["feature_stats.mean"])]
        settings["actions"] = {"low": [-1.0] * motors, "high": [1.0] * motors}
    return content | {"settings": settings, "policy": tensors, "from_code": [], "algorithm": {}}


MIGRATIONS = {1: from_version_1}
