"""Gymnasium vector environments, with one row for each car or articulated world."""

from carl_taichi.env.starts import CARLMatchReset, CARLResetState
from carl_taichi.gymnasium.articulated import ArticulatedVectorEnv
from carl_taichi.gymnasium.carl import CARLTorchVectorEnv
from carl_taichi.gymnasium.observation import CARLObservation
from carl_taichi.gymnasium.recording import RecordMatches
from carl_taichi.gymnasium.rewards import Events, RewardContext, RewardResult
from carl_taichi.gymnasium.stock_rewards import WeightedReward
from carl_taichi.gymnasium.stock_starts import KickoffStart, MirroredStart, MixedStart, RandomStart, ReplayStart, Start
from carl_taichi.gymnasium.vector import SoccarVectorEnv

__all__ = [
    "ArticulatedVectorEnv",
    "CARLMatchReset",
    "CARLObservation",
    "CARLResetState",
    "CARLTorchVectorEnv",
    "Events",
    "KickoffStart",
    "MirroredStart",
    "MixedStart",
    "RandomStart",
    "RecordMatches",
    "ReplayStart",
    "RewardContext",
    "RewardResult",
    "SoccarVectorEnv",
    "Start",
    "WeightedReward",
]
