"""Each adapter under the real library's own checks."""

import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from carl_taichi.adapters.pettingzoo import SoccarParallelEnv
from carl_taichi.adapters.sb3 import SB3VecEnv
from carl_taichi.gymnasium import ArticulatedVectorEnv, CARLTorchVectorEnv, RandomStart, RewardResult, SoccarVectorEnv
from tests.support import ROOT, shoot


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"discrete_actions": True, "others": "bot", "reset_state_provider": RandomStart()},
        {"observation": "rlgym", "actions": "rlgym", "n_blue": 2, "n_orange": 0, "others": "random"},
    ],
)
def test_gymnasiums_check_env(options):
    check_env(gymnasium.make("carl_taichi/Soccar-v0", **options).unwrapped, skip_render_check=True)


def test_the_single_environment_drives_one_car_and_ends():
    env = gymnasium.make("carl_taichi/Soccar-v0", others="idle", discrete_actions=True)
    env.reset(seed=0)
    env.step([0, 0, 2, 0, 1, 0, 0])
    assert env.unwrapped.simulation.get_state().car_controls.tolist() == [[[1, 0, 0, 0, 0, 0, 1, 0], [0] * 8]]
    shoot(env.unwrapped, 0)
    assert env.step(np.zeros(7, int))[1:] == (1, True, False, {"episode_return": 1, "episode_length": 2})
    with pytest.raises(ValueError, match="action must have shape"):
        env.step([0])
    with pytest.raises(ValueError, match="must play 2v1"):
        gymnasium.make("carl_taichi/Soccar-v0", n_blue=2, others=ROOT / "carl_taichi/policy/bot.pt")


@pytest.mark.filterwarnings("error")
def test_pettingzoos_parallel_api():
    parallel_api_test(SoccarParallelEnv(2, 1, max_ticks=400), num_cycles=200)
    parallel_seed_test(lambda: SoccarParallelEnv(actions="rlgym", max_ticks=400), num_cycles=100)


def test_pettingzoo_gives_each_team_its_reward():
    env = SoccarParallelEnv(actions="rlgym")
    env.reset()
    shoot(env, 0)
    _, rewards, terminated, _, _ = env.step({"orange_0": 8, "blue_0": 8})
    assert (rewards, all(terminated.values()), env.agents) == ({"blue_0": 1, "orange_0": -1}, True, [])


def test_stable_baselines_learns_through_its_wrappers():
    env = VecNormalize(SB3VecEnv(SoccarVectorEnv(8, discrete_actions=True, max_ticks=80)))
    model = PPO("MlpPolicy", env, n_steps=16, n_epochs=1, seed=0, device="cpu").learn(512)
    assert [episode["l"] for episode in model.ep_info_buffer] == [10] * 48


def test_stable_baselines_takes_an_articulated_model():
    env = SB3VecEnv(ArticulatedVectorEnv(8, task="halfcheetah", max_episode_steps=10))
    model = PPO("MlpPolicy", env, n_steps=16, n_epochs=1, seed=0, device="cpu").learn(128)
    assert [episode["l"] for episode in model.ep_info_buffer] == [10] * 8


def test_stable_baselines_can_bootstrap():
    env = SB3VecEnv(inner := SoccarVectorEnv(3, actions="rlgym", copy_outputs=False))
    first = env.reset()
    shoot(inner, 0)
    inner.truncate([False, True, False])
    observations, rewards, done, infos = env.step(np.full(6, 18))
    assert (rewards.tolist(), done.tolist()) == ([1, -1, 0, 0, 0, 0], [True] * 4 + [False] * 2)
    assert [info.get("TimeLimit.truncated") for info in infos[::2]] == [False, True, None]
    assert infos[0]["terminal_observation"][1] > 0.8 > observations[0, 1]
    assert not np.array_equal(first[4], observations[4])
    with pytest.raises(ValueError, match="same_step"):
        SB3VecEnv(SoccarVectorEnv(1, autoreset_mode="next_step"))
    with pytest.raises(TypeError, match="CARLTorchVectorEnv"):
        SB3VecEnv(CARLTorchVectorEnv(1))


def test_stable_baselines_sees_infos_true_returns_and_masks():
    def reward(context):
        return RewardResult(torch.full((2, 2), 3.0), {"boost": context.current.car_boost})

    inner = SoccarVectorEnv(2, discrete_actions=True, max_ticks=32, reward_funcs=[reward])
    env = VecNormalize(SB3VecEnv(inner))
    env.reset()
    inner.simulation.set_state(car_boost=[[0, 10], [20, 30]])
    assert [info["boost"] for info in env.step(np.zeros((4, 7), int))[3]] == [0, 10, 20, 30]
    assert get_action_masks(env)[:, 12].tolist() == [False, True, True, True]
    assert evaluate_policy(MaskablePPO("MlpPolicy", env, device="cpu"), env, n_eval_episodes=4) == (12, 0)


def test_a_termination_at_the_time_limit_is_not_bootstrapped():
    env = SB3VecEnv(ArticulatedVectorEnv(1, task="walker2d", max_episode_steps=1, healthy_z_range=(9.0, 10.0)))
    env.reset()
    assert env.step(np.zeros((1, 6), np.float32))[3][0]["TimeLimit.truncated"] is False


def test_pickled_copies_of_a_pettingzoo_environment_play_apart():
    original = SoccarParallelEnv(2, 1, reset_state_provider=RandomStart())
    first, second = (pickle.loads(pickle.dumps(original)) for _ in range(2))
    assert first.possible_agents == ["blue_0", "blue_1", "orange_0"]
    assert (first.reset()[0]["blue_0"] != second.reset()[0]["blue_0"]).any()


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_one_articulated_world():
    check_env(gymnasium.make("carl_taichi/Hopper-v0").unwrapped, skip_render_check=True)
    env = gymnasium.make("carl_taichi/HalfCheetah-v0", max_episode_steps=2)
    env.reset(seed=0)
    assert [env.step(env.action_space.sample())[3] for _ in range(2)] == [False, True]
