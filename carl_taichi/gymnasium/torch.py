"""As `carl.gymnasium.torch`."""

from carl_taichi.gymnasium.carl import CARLTorchVectorEnv

__all__ = ["CARLTorchVectorEnv"]
