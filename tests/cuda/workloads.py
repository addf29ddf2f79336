"""Workloads whose kernels test_compile.py measures, on CUDA. Usage: python -m tests.cuda.workloads NAME"""

import sys

import torch

import carl_taichi
from carl_taichi import gymnasium as gym
from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.runtime import runtime
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Floats

MATCHES = 4


def step(env):
    env.reset(seed=0)
    env.step(torch.zeros(env.action_space.shape, device="cuda"))


def soccar():
    step(env := gym.SoccarVectorEnv(MATCHES, device="cuda"))
    env.simulation.predict_ball(2)
    rewards = [gym.WeightedReward(dict.fromkeys(STOCK_REWARDS, 1.0))]
    starts = gym.MixedStart({gym.KickoffStart(): 1, gym.RandomStart(): 3})
    gym.SoccarVectorEnv(MATCHES, reward_funcs=rewards, reset_state_provider=starts, observation="rlgym", device="cuda")


def articulated():
    step(gym.ArticulatedVectorEnv(MATCHES, task="halfcheetah", device="cuda"))


def gradients():
    sim = carl_taichi.Simulation(MATCHES, device="cuda")
    controls = torch.zeros(1, MATCHES, 2, 8, device="cuda", requires_grad=True)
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
        each(torch.zeros(2, device="cuda"))


if __name__ == "__main__":
    {each.__name__: each for each in (soccar, articulated, gradients, faulty)}[sys.argv[1]]()
