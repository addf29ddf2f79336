"""Training. `run.py` is a run from start to end, `ppo.py` the algorithm, and `tasks/` what can be trained."""

from typing import TYPE_CHECKING

import lazy_loader

from carl_taichi.train.config import TrainConfig
from carl_taichi.train.recipes import load_recipe

if TYPE_CHECKING:
    from carl_taichi.train.run import Policy, load_policy, train, wrap_policy

__all__ = ["Policy", "TrainConfig", "load_policy", "load_recipe", "train", "wrap_policy"]
__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs={"run": __all__})  # so that --help needs no torch
