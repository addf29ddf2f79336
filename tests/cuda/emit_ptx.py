"""Compiles a workload's kernels for CUDA, and writes their PTX. Usage: python -m tests.cuda.emit_ptx WORKLOAD FOLDER

Taichi runs on the stand-in driver, and torch on the CPU. No kernel runs, so no result means anything.
"""

import atexit
import dataclasses
import functools
import re
import sys
from pathlib import Path

import torch

import carl_taichi
from carl_taichi import gymnasium as gym
from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.runtime import runtime
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Floats
from tests.cuda.stand_in_driver import Driver

MATCHES = 64


def step(env):
    env.reset(seed=0)
    env.step(torch.zeros(env.action_space.shape))


def soccar():
    step(env := gym.SoccarVectorEnv(MATCHES, device="cpu"))
    env.simulation.predict_ball(2)
    rewards = [gym.WeightedReward(dict.fromkeys(STOCK_REWARDS, 1.0))]
    starts = gym.MixedStart({gym.KickoffStart(): 1, gym.RandomStart(): 3})
    gym.SoccarVectorEnv(MATCHES, reward_funcs=rewards, reset_state_provider=starts, observation="rlgym", device="cpu")


def articulated():
    step(gym.ArticulatedVectorEnv(MATCHES, task="halfcheetah", device="cpu"))


def gradients():
    sim = carl_taichi.Simulation(MATCHES, device="cpu")
    controls = torch.zeros(1, MATCHES, 2, 8, requires_grad=True)
    carl_taichi.autograd.rollout(sim, controls, ticks=1).car_position.sum().backward()


def faulty():
    """What the check is there to catch."""

    @kernel
    def sound(x: Floats) -> None:
        for index in range(x.shape[0]):
            x[index] = x[index] * 0.1 + 1

    @kernel
    def in_float64(x: Floats) -> None:
        for index in range(x.shape[0]):
            x[index] = ti.cast(ti.cast(x[index], ti.f64) * ti.f64(0.1) + 1, ti.f32)

    @kernel
    def with_a_long_stack(x: Floats) -> None:
        for index in range(x.shape[0]):
            table = ti.Vector.zero(ti.f32, 32)
            table[int(x[0])] = x[1]
            x[index] = table[int(x[index])]

    runtime.start("cuda")
    for each in (sound, in_float64, with_a_long_stack):
        each(torch.zeros(2))


def main(workload, folder):
    torch.empty = torch.zeros  # since no kernel fills them, and the host may look
    driver, start = Driver(), runtime.start
    atexit.register(lambda kept=driver: runtime.stop())  # while the driver can still answer Taichi's last calls
    # Under another name than "cuda", it gets the kernels for GPUs, and tensors on the host.
    on_stand_in = functools.cache(lambda: dataclasses.replace(start("cuda"), device="stand-in"))
    runtime.start = lambda *_: on_stand_in()
    {each.__name__: each for each in (soccar, articulated, gradients, faulty)}[workload]()
    for number, ptx in enumerate(driver.modules):
        if name := re.search(r"\.entry (\w+?)_c\d+_\d+_", ptx):  # Taichi's own runtime has no such entry
            Path(folder, f"{number:03}.{name[1]}.ptx").write_text(ptx)


if __name__ == "__main__":
    main(*sys.argv[1:])
