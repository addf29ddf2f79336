"""A batched Rocket League simulator for reinforcement learning.

Importing this package starts nothing: Taichi and torch are loaded with the first name that needs them.
"""

import gymnasium as _gymnasium
import lazy_loader as _lazy

from carl_taichi import runtime as _runtime  # noqa: F401  (it only notes the time, before any other module is read)

__version__ = "0.1.0"
__getattr__, __dir__, _names = _lazy.attach_stub(__name__, __file__)  # __init__.pyi lists them
__all__ = [name for name in _names if name not in ("autograd", "gymnasium", "replay", "train")]  # no subpackage

_gymnasium.register(
    "carl_taichi/Soccar-v0",
    entry_point="carl_taichi.adapters.single:SoccarEnv",
    vector_entry_point="carl_taichi.gymnasium.vector:make_registered",
)
for _name in ("HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid"):
    _gymnasium.register(
        f"carl_taichi/{_name}-v0",
        entry_point="carl_taichi.adapters.single:ArticulatedEnv",
        vector_entry_point="carl_taichi.gymnasium.articulated:make_registered",
        max_episode_steps=1000,
        kwargs={"task": _name.lower()},
    )
