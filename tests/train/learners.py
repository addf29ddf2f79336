"""A run's algorithm, without the run."""

from carl_taichi.train import TrainConfig
from carl_taichi.train.defaults import SOCCAR
from carl_taichi.train.group import ProcessGroup
from carl_taichi.train.ppo import PPO
from carl_taichi.train.tasks.soccar import SoccarEnv
from carl_taichi.train.transfer import new_policy


def ppo_of(device, **settings):
    config = TrainConfig(**settings).over(SOCCAR)
    env = SoccarEnv(config, device=device, num_threads=None, seed=0)
    return PPO(env, new_policy(env.spec, seed=0).to(device), config, ProcessGroup(device=device), seed=0)
