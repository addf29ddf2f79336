"""The aerial and dribble tasks, and SHAC."""

import json

import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.autograd import DifferentiableEnv
from carl_taichi.cli import main
from carl_taichi.replay import load_recording
from carl_taichi.train import TrainConfig, load_policy, train
from carl_taichi.train.shac import ClipActions, lambda_returns
from carl_taichi.train.tasks.skills import SKILLS

SMALL = {"matches": 8, "rollout": 4, "width": 8, "minibatches": 2, "device": "cpu", "threads": 1}


def printed(capsys, *arguments):
    capsys.readouterr()
    assert main([*map(str, arguments), "--json", "--device", "cpu", "--threads", "1"]) == 0
    return json.loads(capsys.readouterr().out)


def test_lambda_returns_mix_the_n_step_returns_and_stop_at_an_episodes_end():
    rewards, values = torch.tensor([[1.0, 1], [2, 2], [4, 4]]), torch.tensor([[10.0, 10], [20, 20], [40, 40]])
    done = torch.tensor([[False, False], [False, True], [False, False]])
    one, two, three = 1 + 0.9 * 10, 1 + 0.9 * 2 + 0.81 * 20, 1 + 0.9 * 2 + 0.81 * 4 + 0.729 * 40
    returns = lambda_returns(rewards, values, done, gamma=0.9, td_lambda=0.5)
    assert returns[0].tolist() == pytest.approx([one / 2 + two / 4 + three / 4, one / 2 + two / 2])
    assert returns[1:, 1].tolist() == pytest.approx([2 + 0.9 * 20, 4 + 0.9 * 40])


def test_a_clipped_action_can_come_back_and_one_row_cannot_drown_the_rest():
    actions = torch.tensor([[2.0], [2.0], [-2.0], [0.5], [0.0], [0.0]], requires_grad=True)
    clipped = ClipActions.apply(actions)
    clipped.backward(torch.tensor([[1.0], [-1.0], [-1.0], [1.0], [1e6], [torch.nan]]))
    assert clipped.flatten().tolist() == [1, 1, -1, 0.5, 0, 0]
    assert actions.grad.flatten().tolist() == pytest.approx([1, 0, -1, 1, 5, 0])


def test_an_idle_car_stays_out_of_the_aerial_balls_reach(device):
    env = DifferentiableEnv(Simulation(256, 1, 0, device=device), SKILLS["aerial"], autoreset=False)
    idle, gaps = torch.tensor([0.0, 0, 0, -1], device=device).expand(256, -1), []
    for _ in range(28):
        env.step(idle)
        gaps.append((env.state.ball_position - env.state.car_position[:, 0]).norm(dim=1))
    assert torch.stack(gaps).min() > 300


@pytest.mark.parametrize("skill", SKILLS)
def test_demo_shows_a_learned_skill_that_luck_does_not_match(skill, tmp_path, capsys):
    out = tmp_path / "skill.npz"
    result = printed(capsys, "demo", "--skill", skill, "-n", 256, "--seconds", 8, "--no-view", "--out", out)
    assert result["success_rate"] > 0.8
    assert max(result["idle_success_rate"], result["random_success_rate"]) < 0.1
    frames = load_recording(out).matches[0]
    assert frames["event_touch"].any()
    assert frames["cut"].sum() >= 2


@pytest.mark.parametrize("algorithm", ["shac", "ppo"])
def test_a_run_resumes_and_is_evaluated(algorithm, tmp_path, capsys):
    first = train(TrainConfig(task="aerial", algorithm=algorithm, **SMALL), tmp_path, steps=64)
    weights = load_policy(tmp_path).head.output.weight
    second = train(TrainConfig(device="cpu", threads=1), tmp_path, steps=64, resume=True)
    assert (first["steps"], second["steps"]) == (64, 128)
    assert f"{algorithm}/gradient_norm" in second
    assert not torch.equal(load_policy(tmp_path).head.output.weight, weights)
    result = printed(capsys, "eval", tmp_path, "--games", 16)
    assert (result["task"], result["episodes"]) == ("aerial", 16)
    assert result["length"] * 8 / 120 == pytest.approx(result["seconds"])
    assert printed(capsys, "eval", tmp_path, "--games", 16, "--seed", 1)["return"] != result["return"]


@pytest.mark.slow
def test_shac_learns_to_fly_to_the_ball(tmp_path, capsys):
    train(TrainConfig(task="aerial", algorithm="shac", device="cpu", threads=1), tmp_path, steps=130_000)
    assert printed(capsys, "eval", tmp_path, "--games", 256)["success_rate"] > 0.5


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"task": "hopper", "algorithm": "shac"}, "shac needs a task with gradients"),
        ({"task": "aerial", "team_size": 2}, "team_size has no effect on the task aerial"),
        ({"task": "dribble", "game_mode": "hoops"}, "game_mode is not an option"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, says, tmp_path):
    with pytest.raises(ValueError, match=says):
        train(TrainConfig(**SMALL | settings), tmp_path, steps=1)
