"""Gymnasium vector environments, with one row for each car or articulated world."""

import importlib
from typing import TYPE_CHECKING, Any

from carl_taichi.env.carl_forms import CARLMatchReset, CARLResetState
from carl_taichi.env.observation import CARLObservation
from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.env.observe_rlgym1 import AdvancedObs, DefaultObsV1
from carl_taichi.env.terms import rewards
from carl_taichi.env.terms.context import Events, RewardContext, RewardResult
from carl_taichi.env.terms.drills import AerialStart, SaveStart, WallStart
from carl_taichi.env.terms.starts import FrameStart, KickoffStart, MirroredStart, MixedStart, RandomStart, Start
from carl_taichi.env.terms.weighted import WeightedReward, ZeroSum
from carl_taichi.gymnasium.carl.vector import CARLActionCodec, CarlEvents, CarlState, CARLTorchVectorEnv
from carl_taichi.gymnasium.vector import SoccarVectorEnv

if TYPE_CHECKING:
    from carl_taichi.gymnasium.articulated import ArticulatedVectorEnv
    from carl_taichi.gymnasium.recording import RecordMatches
    from carl_taichi.packs.starts import PackStart
    from carl_taichi.replay.replay_start import ReplayStart

__all__ = [
    "AdvancedObs",
    "AerialStart",
    "ArticulatedVectorEnv",
    "CARLActionCodec",
    "CARLMatchReset",
    "CARLObservation",
    "CARLResetState",
    "CARLTorchVectorEnv",
    "CarlEvents",
    "CarlState",
    "DefaultObs",
    "DefaultObsV1",
    "Events",
    "FrameStart",
    "KickoffStart",
    "MirroredStart",
    "MixedStart",
    "PackStart",
    "RandomStart",
    "RecordMatches",
    "ReplayStart",
    "RewardContext",
    "RewardResult",
    "SaveStart",
    "SoccarVectorEnv",
    "Start",
    "WallStart",
    "WeightedReward",
    "ZeroSum",
    "rewards",
]

# Loaded when they are first used, so that other programs start sooner
_HOMES = {
    "ArticulatedVectorEnv": "gymnasium.articulated",
    "PackStart": "packs.starts",
    "RecordMatches": "gymnasium.recording",
    "ReplayStart": "replay.replay_start",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"carl_taichi.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
