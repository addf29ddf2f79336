"""PPO. `ppo.py` is the algorithm, `run.py` a training run around it, and `tasks.py` what can be trained."""

from carl_taichi.train.checkpoint import load_policy
from carl_taichi.train.policy import Policy

__all__ = ["Policy", "load_policy"]
