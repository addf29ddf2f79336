"""Training. `run.py` is a run from start to end, `ppo.py` the algorithm, and `tasks.py` what can be trained."""

from carl_taichi.train.checkpoint import load_policy
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.policy import Policy
from carl_taichi.train.run import train

__all__ = ["Policy", "TrainConfig", "load_policy", "train"]
