"""RLGym 2, both ways: this simulator inside RLGym, and RLGym's classes inside this package's environments."""

from carl_taichi.adapters.rlgym.bridge import RLGymBridge
from carl_taichi.adapters.rlgym.carl import CARLActionParser, CARLObsBuilder
from carl_taichi.adapters.rlgym.compare import Comparison, compare_with_rlgym
from carl_taichi.adapters.rlgym.engine import TaichiEngine
from carl_taichi.adapters.rlgym.states import from_game_states, to_game_states

__all__ = [
    "CARLActionParser",
    "CARLObsBuilder",
    "Comparison",
    "RLGymBridge",
    "TaichiEngine",
    "compare_with_rlgym",
    "from_game_states",
    "to_game_states",
]
