"""The sample was saved from rlgym-ppo's own `DiscreteFF`, and `expected.npz` holds what that class gave."""

import json
import shutil

import numpy as np
import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.gymnasium import DefaultObs, SoccarVectorEnv
from carl_taichi.play.matches import Matches
from carl_taichi.play.players import player_named
from carl_taichi.train import TrainConfig, load_policy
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
    options = {"observation": DefaultObs(None, pos_coef=[1 / 4096, 1 / 6000, 1 / 2044]), "action_delay": 7}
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
