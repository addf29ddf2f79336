"""What the log, the plot and a checkpoint's recording say of the rewards and of the play."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from carl_taichi.gymnasium import ZeroSum
from carl_taichi.play.ratings import ELO_PER_LOGIT
from carl_taichi.replay import load_recording
from carl_taichi.train import TrainConfig, league, train
from carl_taichi.train.curves import read_curves
from tests.support import result_of
from tests.train.learners import ppo_of

SMALL = {"matches": 8, "rollout": 4, "minibatches": 1, "past_opponents": 0, "mixed_precision": False}


def blue(context):
    return (context.current.team_sign > 0).float().expand(8, -1)


def side(context):
    return context.current.team_sign.expand(8, -1)


def test_a_terms_size_is_after_its_weight_and_does_not_cancel(device):
    rewards = {side: {0: -3, 64: -5}, ZeroSum(blue): 0.5, "air": 0}
    ppo = ppo_of(device, **SMALL, rewards=rewards, env={"reward_scale": 2})
    for weight in (-6, -10):
        figures = ppo.iterate().values()
        assert figures["reward/side"] == figures["reward/zero_sum_blue"] == 0
        assert {name: value for name, value in figures.items() if name.startswith("reward_")} == {
            "reward_size/side": -weight,
            "reward_size/zero_sum_blue": 1,
            "reward_size/air": 0,
            "reward_weight/side": weight,
            "reward_weight/zero_sum_blue": 1,
            "reward_weight/air": 0,
        }


def test_the_log_has_the_shots_of_the_learners_teams_only(device):
    ppo = ppo_of(device, **SMALL | {"past_opponents": 0.5}, random_starts=0)
    ends = torch.tensor([1, 1, -1])[:, None] * torch.tensor([[0.0, 1, 0]])  # the last match's orange is the league's
    ball, cars = 4000 * ends + torch.tensor([0, 0, 1500]), torch.tensor([[2000.0, 0, 17]]).repeat(3, 2, 1)
    ball[:, 2], hitters = 300, ([0, 1, 2], [0, 0, 1])
    cars[hitters], velocities = ball - 160 * ends, torch.zeros(3, 2, 3)
    velocities[hitters] = 2000 * ends
    start = {"ball_position": ball, "car_position": cars, "car_velocity": velocities}
    ppo.env.env.simulation.set_state([0, 6, 7], **start, car_boost=torch.zeros(3, 2))
    figures = ppo.iterate().values()
    assert figures["game/shots_per_minute"] == pytest.approx(2 / (12 * 4 / 900))
    assert figures["game/empty_boost_share"] == pytest.approx(4 / 12)
    assert "game/double_commits_per_minute" not in figures
    assert ppo.iterate().values()["game/shots_per_minute"] == 0


def test_the_ratings_error_is_the_binomial_one_and_keeps_that_of_versions_that_have_left(monkeypatch):
    monkeypatch.setattr(league, "POOL_SIZE", 1)
    ppo = ppo_of("cpu", **SMALL | {"past_opponents": 0.5}, league_steps=100)
    for version in (1, 2, 3):
        ppo.league.prepare(100 * version)
        ppo.league.rating_after(5000, 5000)
        assert ppo.league.rating_error == pytest.approx(ELO_PER_LOGIT * (version / 2500) ** 0.5, rel=0.01)
        ppo.league.load_state_dict(ppo.league.state_dict())
    assert ppo.iterate().values()["league/rating_error"] > 0


def test_a_checkpoints_recording_explains_its_rewards(tmp_path):
    config = TrainConfig(**SMALL, rewards={"boost": {0: 1, 64: 3}, side: 2}, team_spirit=0, device="cpu")
    frames = load_recording(train(config, tmp_path, steps=128)["recording"]).matches[0]
    assert frames["reward_weights"][[1, 5], 0].tolist() == [[1, 2], [3, 2]]
    np.testing.assert_allclose((frames["reward_terms"] * frames["reward_weights"]).sum(-1), frames["reward"], rtol=1e-5)
    np.testing.assert_allclose(frames["control_probabilities"][~frames["cut"]].sum(-1), 1, rtol=1e-5)
    assert frames["value"][~frames["cut"]].all()
    assert "observation" not in np.load(next(tmp_path.glob("*.npz")))


def test_each_resume_is_marked_with_what_changed(tmp_path, capsys):
    for settings in ({}, {}, {"clip": 0.1}):
        train(TrainConfig(**SMALL, device="cpu", **settings), tmp_path, steps=1, resume=True)
    assert read_curves(tmp_path / "progress.jsonl", "steps").resumes == [
        (64, "nothing changed"),
        (128, "clip 0.2 -> 0.1"),
    ]
    result_of(capsys, "plot", tmp_path, "--only", "kl", "--out", tmp_path / "a.svg")
    assert "resume 2 at 128 steps: clip 0.2 -&gt; 0.1" in (tmp_path / "a.svg").read_text()
    assert "resume 1 at" not in (tmp_path / "a.svg").read_text()


def test_a_log_that_begins_with_a_resume_marks_it_there_and_not_at_zero(tmp_path):
    (tmp_path / "log").write_text(json.dumps({"steps": 5000, "seconds": 1, "resumed": True, "ppo/kl": 0.1}))
    assert read_curves(tmp_path / "log", "steps").resumes == [(5000, "nothing changed")]


def test_the_terms_shares_fill_a_panel(tmp_path, capsys):
    entries = [{"steps": steps, "seconds": 1, "reward_size/a": 6, "reward_size/_$b^{$": 2} for steps in (1, 2)]
    entries[1] |= {"reward_weight/a": 1, "changed": {"x": "$x^{$", "$y^{$": [1, None]}}
    (tmp_path / "progress.jsonl").write_text("\n".join(map(json.dumps, entries)))
    assert result_of(capsys, "plot", tmp_path)["figures"] == ["reward_shares"]
    pixels = {
        colour: count for count, colour in Image.open(tmp_path / "progress.png").convert("RGB").getcolors(1 << 16)
    }
    assert pixels[31, 119, 180] / pixels[255, 127, 14] == pytest.approx(3, rel=0.05)
    assert result_of(capsys, "plot", tmp_path, "--only", "weight")["figures"] == ["reward_weight/a"]
