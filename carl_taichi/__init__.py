"""A batched Rocket League simulator for reinforcement learning.

Importing this package starts nothing: Taichi and torch are loaded with the first name that needs them.
"""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium as _gymnasium

from carl_taichi.constants import (
    ACTION_NVECS,
    BALL_MAX_ANG_SPEED,
    BALL_MAX_SPEED,
    BOOST_MAX,
    BOOST_PAD_POSITIONS,
    CAR_MAX_ANG_SPEED,
    CAR_MAX_SPEED,
    NUM_BOOST_PADS,
    PHYS_DT,
    PHYS_TICKS_PER_SECOND,
    REGULATION_TICKS,
)
from carl_taichi.constants.carl import (
    ACTION_BOOST_LOGIT,
    ACTION_JUMP_LOGIT,
    ACTION_LOGITS,
    ACTION_POWERSLIDE_LOGIT,
    CONTINUOUS_ACTION_HIGH,
    CONTINUOUS_ACTION_LOW,
    OBS_EGO_BOOST_INDEX,
    OBS_EGO_DODGE_TIME_INDEX,
    OBS_EGO_FLIP_INDEX,
    OBS_EGO_ON_GROUND_INDEX,
    OBS_PREVIOUS_CONTROLS,
)

if TYPE_CHECKING:
    from carl_taichi.constants.mutators import Mutators
    from carl_taichi.env.native import Env
    from carl_taichi.env.terms.term import kernel_end, kernel_observation, kernel_reward
    from carl_taichi.meshes.arena import Arena
    from carl_taichi.simulation import Simulation, init
    from carl_taichi.state.snapshot import Snapshot
    from carl_taichi.state.view import State

__version__ = "0.1.0"
__all__ = [
    "ACTION_BOOST_LOGIT",
    "ACTION_JUMP_LOGIT",
    "ACTION_LOGITS",
    "ACTION_NVECS",
    "ACTION_POWERSLIDE_LOGIT",
    "BALL_MAX_ANG_SPEED",
    "BALL_MAX_SPEED",
    "BOOST_MAX",
    "BOOST_PAD_POSITIONS",
    "CAR_MAX_ANG_SPEED",
    "CAR_MAX_SPEED",
    "CONTINUOUS_ACTION_HIGH",
    "CONTINUOUS_ACTION_LOW",
    "NUM_BOOST_PADS",
    "OBS_EGO_BOOST_INDEX",
    "OBS_EGO_DODGE_TIME_INDEX",
    "OBS_EGO_FLIP_INDEX",
    "OBS_EGO_ON_GROUND_INDEX",
    "OBS_PREVIOUS_CONTROLS",
    "PHYS_DT",
    "PHYS_TICKS_PER_SECOND",
    "REGULATION_TICKS",
    "Arena",
    "Env",
    "Mutators",
    "Simulation",
    "Snapshot",
    "State",
    "init",
    "kernel_end",
    "kernel_observation",
    "kernel_reward",
]

_HOMES = {
    "Arena": "meshes.arena",
    "Env": "env.native",
    "Mutators": "config.mutators",
    "Simulation": "simulation",
    "Snapshot": "state.snapshot",
    "State": "state.view",
    "init": "simulation",
    **dict.fromkeys(("kernel_end", "kernel_observation", "kernel_reward"), "env.terms.term"),
}
_SUBPACKAGES = ("autograd", "gymnasium", "replay", "train")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]


_gymnasium.register(
    "carl_taichi/Soccar-v0",
    entry_point="carl_taichi.adapters.single:SoccarEnv",
    vector_entry_point="carl_taichi.gymnasium.vector:make_registered",
)
for _name in ("HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid"):
    _gymnasium.register(
        f"carl_taichi/{_name}-v0",
        entry_point="carl_taichi.adapters.single:ArticulatedEnv",
        vector_entry_point="carl_taichi.gymnasium.articulated:make_registered",
        max_episode_steps=1000,
        kwargs={"task": _name.lower()},
    )
