"""Gradients through the game, for `torch.autograd`."""

from carl_taichi.autograd.trajectory import rollout

__all__ = ["rollout"]
