"""The sample was saved from rlgym-ppo's own `DiscreteFF`, and `expected.npz` holds what that class gave."""

import itertools
import json
import shutil

import numpy as np
import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.gymnasium import DefaultObs, SoccarVectorEnv
from carl_taichi.play.matches import Matches
from carl_taichi.play.players import player_named
from carl_taichi.policy.checkpoint import Checkpoint
from carl_taichi.train import TrainConfig, load_policy, train
from tests.support import SAMPLES, result_of

SAMPLE = SAMPLES / "rlgym-ppo/PPO_POLICY.pt"
NAMED = f"{SAMPLE}:default"
EXPECTED = dict(np.load(SAMPLE.with_name("expected.npz")))
OBSERVATIONS = torch.tensor(EXPECTED["observations"]).float()


def with_book(folder, book):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "BOOK_KEEPING_VARS.json").write_text(book if isinstance(book, str) else json.dumps(book), "utf-8-sig")
    return shutil.copy(SAMPLE, folder)


def test_it_gives_the_actions_and_probabilities_that_it_does_there():
    policy = load_policy(NAMED)
    assert policy.act(OBSERVATIONS).tolist() == EXPECTED["actions"].tolist()
    sampled = policy.act(OBSERVATIONS[0].expand(40_000, -1), torch.Generator().manual_seed(0))
    np.testing.assert_allclose(sampled.bincount(minlength=90) / 40_000, EXPECTED["probabilities"], atol=0.01)


def test_its_observation_is_never_guessed_and_the_usual_ones_have_short_names():
    with pytest.raises(ValueError, match=r"which observation .* :default .* :quick-start"):
        load_policy(SAMPLE, config=TrainConfig(env={"frameskip": 4}))
    options = load_policy(f"{SAMPLE}:quick-start", config=TrainConfig(env={"frameskip": 4})).env_options
    assert options["frameskip"] == 4
    assert options["observation"].scales()[:9] == pytest.approx(
        [1 / 4096, 1 / 6000, 1 / 2044, *[1 / 2300] * 3, *[1 / 5.5] * 3]
    )


def test_standardised_inputs_use_the_first_ones_statistics_in_the_newest_checkpoint(tmp_path):
    with_book(tmp_path / "900", {"epoch": 1})
    with_book(tmp_path / "1000", {"obs_running_stats": {"mean": [0.5, *[9] * 91], "var": [1, *[7] * 91], "count": 5}})
    expected = load_policy(tmp_path / "900:default").act(((OBSERVATIONS - 0.5) / 0.5).clamp(-5, 5))
    newest = load_policy(f"{tmp_path}:default")
    assert newest.act(OBSERVATIONS).tolist() == expected.tolist() != EXPECTED["actions"].tolist()


def test_it_plays_with_the_observation_and_timing_that_a_config_gives(tmp_path):
    options = {"observation": DefaultObs(None, lin_vel_coef=1 / 2000), "action_delay": 7}
    env, sim = SoccarVectorEnv(4, actions="rlgym", device="cpu", **options), Simulation(4, device="cpu")
    env.simulation.set_state(
        ball_position=[[3000, 3000, 1500]] * 4,
        ball_angular_velocity=6 * torch.eye(4, 3) - 2,
        ball_velocity=4000 * torch.eye(4, 3) - 2000,
    )
    observation, policy = env.runner.observe(), load_policy(NAMED)
    sim.restore(env.simulation.snapshot())
    for _ in Matches(sim, [player_named(SAMPLE, greedy=True, config=TrainConfig(env=options))]).play(2):
        observation = env.step(policy.act(observation))[0]
    assert sim.get_state().car_velocity.norm(dim=-1).mean() > 50
    torch.testing.assert_close(sim.get_state().car_position, env.simulation.get_state().car_position, atol=0.1, rtol=0)


def save_mlp(path, *sizes):
    layers = [each for pair in itertools.pairwise(sizes) for each in (torch.nn.Linear(*pair), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers[:-1])
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save({f"model.{name}": each for name, each in model.state_dict().items()}, path)
    return model


def test_its_critic_and_its_step_count_go_into_a_run_that_starts_from_it(tmp_path):
    returns = {"mean": [5], "var": [90], "count": 11}  # a standard deviation of 3
    with_book(tmp_path / "old", {"cumulative_timesteps": 10**9, "reward_running_stats": returns})
    critic, policy = save_mlp(tmp_path / "old/PPO_VALUE_NET.pt", 92, 5, 6, 7, 1), load_policy(f"{tmp_path}/old:default")
    torch.testing.assert_close(policy.value(policy.inputs(OBSERVATIONS)), 3 * critic(OBSERVATIONS)[:, 0])
    config = TrainConfig(matches=4, rollout=4, past_opponents=0, threads=1, start_from=f"{tmp_path}/old:default")
    steps = [train(config, tmp_path / "new", steps=1, resume=True)["steps"] for _ in range(2)]
    assert (steps, load_policy(tmp_path / "new").critic[2].out_features) == ([10**9 + 32, 10**9 + 64], 6)
    save_mlp(tmp_path / "old/PPO_VALUE_NET.pt", 91, 5, 1)
    with pytest.raises(ValueError, match="no critic for its 92 inputs"):
        load_policy(f"{tmp_path}/old:default")


def test_the_newest_checkpoint_of_an_rlgym_learn_run_opens_whole(tmp_path, capsys):
    for stamp in (999, 1000):
        actor = save_mlp(tmp_path / f"{stamp}/ppo_learner/actor.pt", 92, 8, 90)
        critic = save_mlp(tmp_path / f"{stamp}/ppo_learner/critic.pt", 92, 4, 1)
        (tmp_path / f"{stamp}/ppo_agent.json").write_text(json.dumps({"cumulative_timesteps": 7 * stamp}))
    policy = load_policy(f"{tmp_path}:default")
    assert (policy.act(OBSERVATIONS).tolist(), policy.history.steps) == (actor(OBSERVATIONS).argmax(1).tolist(), 7000)
    torch.testing.assert_close(policy.value(OBSERVATIONS), critic(OBSERVATIONS)[:, 0])
    assert "BOOK" not in capsys.readouterr().err


@pytest.mark.parametrize(("preset", "inputs", "size"), [("rlgym1", 89, 1), ("advanced", 107, 1), ("advanced", 231, 3)])
def test_rlgym_1s_observations_have_short_names_and_its_delay(preset, inputs, size, tmp_path):
    save_mlp(tmp_path / "PPO_POLICY.pt", inputs, 8, 90)
    Checkpoint(load_policy(f"{tmp_path}:{preset}")).save(tmp_path / "ours.pt")
    policy = load_policy(tmp_path / "ours.pt")
    env = SoccarVectorEnv(1, size, size, **policy.env_options)
    assert (env.single_observation_space.shape, env.action_delay, policy.spec.match.n_blue) == ((inputs,), 7, size)


def test_a_file_can_name_a_policy_with_a_config_of_its_own(tmp_path):
    lines = "from carl_taichi.train import *", "config = TrainConfig(env={'observation': 'rlgym', 'frameskip': 4})"
    (tmp_path / "a.py").write_text("\n".join([*lines, f"old = load_policy({str(SAMPLE)!r}, config=config)"]))
    assert (player_named(f"{tmp_path}/a.py:old").frameskip, player_named(NAMED).frameskip) == (4, 8)


@pytest.mark.slow
def test_it_is_rated_and_starts_a_run(tmp_path, capsys):
    flags = "--steps 1 --matches 4 --rollout 2 --minibatches 1 --learning-rate 0 --device cpu".split()
    result_of(capsys, "train", "--out", tmp_path, "--start-from", NAMED, *flags)
    assert load_policy(tmp_path).act(OBSERVATIONS).tolist() == EXPECTED["actions"].tolist()
    rated = result_of(capsys, "rate", NAMED, tmp_path, "bot", "--games", 4, "--seconds", 30)
    assert rated["ratings"][0]["name"] == "bot"


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"model.0.weight": torch.zeros(12, 89)}, "89 inputs.*--config"),
        ({"model.4.weight": torch.zeros(21, 8), "model.4.bias": torch.zeros(21)}, "21 outputs"),
        ({"model.4.weight": torch.zeros(1, 8), "model.4.bias": torch.zeros(1)}, "critic"),
        ({"model.2.weight": torch.zeros(8, 5)}, "do not fit"),
        ({"model.2.bias": torch.full((8,), torch.nan)}, "not all finite"),
        ({"model.1.weight": torch.zeros(12)}, "not those of"),
    ],
)
def test_another_network_is_refused_with_the_cause(changes, says, tmp_path):
    torch.save(torch.load(SAMPLE, weights_only=True) | changes, tmp_path / "PPO_POLICY.pt")
    with pytest.raises(ValueError, match=f"cannot open .*PPO_POLICY.pt: .*{says}"):
        load_policy(f"{tmp_path}:default")


@pytest.mark.parametrize("book", ['{"obs_running', "[]", {"obs_running_stats": {"mean": [0] * 5}}])
def test_a_damaged_book_is_not_passed_over(book, tmp_path):
    with pytest.raises(ValueError, match=r"BOOK_KEEPING_VARS\.json is damaged"):
        load_policy(f"{with_book(tmp_path, book)}:default")
