"""Gradients through the game, for `torch.autograd`."""

from carl_taichi.autograd.env import DifferentiableEnv, Outcome, Skill
from carl_taichi.autograd.trajectory import rollout

__all__ = ["DifferentiableEnv", "Outcome", "Skill", "rollout"]
