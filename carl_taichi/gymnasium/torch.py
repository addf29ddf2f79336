"""As `carl.gymnasium.torch`."""

from carl_taichi.gymnasium.carl.vector import CARLTorchVectorEnv

__all__ = ["CARLTorchVectorEnv"]
