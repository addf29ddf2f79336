"""The recipes, and the bots that came of them."""

import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.cli import main
from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.train import load_policy, load_recipe
from carl_taichi.train.recipes.teams import taken_kickoff
from tests.support import ROOT, result_of, shell_words

SMALL = "--matches 8 --rollout 4 --minibatches 2 --threads 1 --steps 1".split()


@pytest.mark.slow
def test_the_recipes_train_resume_and_carry_a_duels_weights_into_teams(tmp_path, capsys):
    duel, teams = tmp_path / "duel", tmp_path / "teams"
    assert main(["train", "--recipe", "strong", "--out", str(duel), *SMALL]) == 0
    again = shell_words(capsys.readouterr().out.split("go on:")[1].strip())[1:]
    result = result_of(capsys, *again)
    assert (result["resumed"], "changed" in result) == (True, False)
    assert (duel / "run-config.py").read_bytes() == load_recipe("strong").source.read_bytes()

    flags = "--recipe", "teams", "--start-from", duel, "--learning-rate", 0, "--out", teams
    assert "teacher/loss" not in result_of(capsys, "train", *flags, *SMALL)
    old, new = load_policy(duel), load_policy(teams)
    new.feature_stats, observation = old.feature_stats, SoccarVectorEnv(8, device="cpu").reset()[0]
    torch.testing.assert_close(*(each.distribution(each.inputs(observation)).log_probs for each in (old, new)))


def test_only_each_teams_nearest_car_is_paid_for_a_quick_kickoff():
    with Simulation(1, 2, 2, device="cpu") as sim:
        sim.set_state(
            car_position=[[[0, y, 17] for y in (-4000, -2000, 3000, 4500)]],
            car_velocity=[[[0, speed, 0] for speed in (2300, 1150, -2300, -2300)]],
        )
        pay = taken_kickoff.between(sim.get_state(), sim.get_state())
    assert pay[0].tolist() == pytest.approx([0, 0.5, 1, 0], abs=1e-3)


def test_an_unknown_recipe_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match="strong"):
        load_recipe("strongest")


@pytest.mark.parametrize("name", ["bot", "bot-teams"])
def test_a_shipped_file_holds_the_policy_alone(name):
    path = ROOT / f"carl_taichi/policy/{name}.pt"
    content = torch.load(path, weights_only=True)
    assert (content["adam"], content["algorithm"], path.stat().st_size < 1e6) == ({}, {}, True)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_the_shipped_bot_beats_the_scripted_one_in_every_team_size(size, capsys):
    result = result_of(capsys, "eval", "bot", "--against", "chase", "--team-size", size, "--games", 16, "--seconds", 30)
    assert result["goals_per_minute"] > 2 * result["goals_against_per_minute"]


def test_the_shipped_bot_plays_uneven_teams():
    env = SoccarVectorEnv(4, 2, 1, others="bot", device="cpu")
    env.reset(seed=0)
    touched = torch.zeros(4, dtype=torch.bool)
    for _ in range(45):
        env.step(torch.zeros(env.action_space.shape))
        touched |= env.simulation.get_state().car_ball_touches[:, 2] > 0
    assert touched.all(), "it takes the kickoff within 3 s, even from the furthest spot"


@pytest.mark.parametrize("pack", ["aerials", "saves"])
def test_the_shipped_bot_clears_half_of_a_pack(pack, capsys):
    assert result_of(capsys, "eval", "bot", "--pack", pack, "--games", 8)["success_rate"] >= 0.5
