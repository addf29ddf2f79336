"""Plays a trained policy in Rocket League itself, through RLBot v5. docs/rlgym.md has the set-up.

The checkpoint is named by the environment variable CARL_TAICHI_CHECKPOINT, since RLBot starts this file.
"""

import os
from typing import Any

import numpy as np
import torch
from rlgym_rlbot import RLGymBot

from carl_taichi.adapters.rlgym import CARLActionParser, CARLObsBuilder
from carl_taichi.train import load_policy


class TrainedBot(RLGymBot):
    def __init__(self, checkpoint: str) -> None:
        # rlgym-rlbot's default timing is the one tick of delay that `carl-taichi train` uses.
        super().__init__(CARLObsBuilder(), CARLActionParser(), default_agent_id="carl_taichi/trained")
        self.policy, self.generator = load_policy(checkpoint), torch.Generator()

    def get_action(self, obs: np.ndarray, game_state: Any, packet: Any) -> np.ndarray:
        return self.policy.act(obs, self.generator).numpy()


if __name__ == "__main__":
    torch.set_num_threads(1)  # the game needs the other cores
    TrainedBot(os.environ.get("CARL_TAICHI_CHECKPOINT", "bot")).run()
