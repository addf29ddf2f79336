"""Plays the same steps on the back end that is named, in a process of its own. Prints JSON.

Vulkan is not a back end for users: Taichi copies every tensor through the host there. But it runs the kernels
as a GPU does, with a thread and a lane for each match, and through a compiler other than LLVM's for the CPU.
"""

import json
import sys

import torch

from carl_taichi import simulation
from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.runtime.backend import ti

MATCHES, STEPS = 96, 12


def main(back_end, start):
    if back_end == "vulkan":
        ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=False)
        simulation.choose_device = lambda device: "vulkan"
    env = SoccarVectorEnv(MATCHES, actions="controls", normalize=False, max_ticks=8 * STEPS, device="cpu")
    env.simulation.restore(simulation.Snapshot.load(start))
    env.simulation.set_state(episode_ticks=torch.zeros(MATCHES))
    generator = torch.Generator().manual_seed(0)
    for _ in range(STEPS):
        observation, _, terminated, truncated, info = env.step(torch.rand(2 * MATCHES, 8, generator=generator))
    result = {"final": info["final_obs"], "restart": observation, "done": terminated | truncated}
    print(json.dumps({name: value.tolist() for name, value in result.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
