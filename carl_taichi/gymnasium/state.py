"""As `carl.gymnasium.state`."""

from carl_taichi.constants import BOOST_PAD_POSITIONS, REGULATION_TICKS
from carl_taichi.env.carl_forms import CARLMatchReset, CARLResetState
from carl_taichi.env.observation import CARLObservation
from carl_taichi.env.terms.context import RewardContext, RewardResult
from carl_taichi.gymnasium.carl.vector import CarlEvents, CarlState

__all__ = [
    "BOOST_PAD_POSITIONS",
    "REGULATION_TICKS",
    "CARLMatchReset",
    "CARLObservation",
    "CARLResetState",
    "CarlEvents",
    "CarlState",
    "RewardContext",
    "RewardResult",
]
