"""As `carl.gymnasium.action`."""

from carl_taichi.constants import ACTION_NVECS
from carl_taichi.gymnasium.carl.vector import CARLActionCodec

__all__ = ["ACTION_NVECS", "CARLActionCodec"]
