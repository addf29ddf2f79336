"""The engines that ours is compared with, behind our own interfaces. Each needs its extra."""

from carl_taichi.reference.rocketsim import Reference

__all__ = ["Reference"]
