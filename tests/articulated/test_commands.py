import json
from pathlib import Path

import pytest
import torch

from carl_taichi.bench import cheetah
from carl_taichi.cli import main
from carl_taichi.gymnasium import ArticulatedVectorEnv
from carl_taichi.replay import load_recording
from carl_taichi.train import TrainConfig, load_policy, train
from tests.articulated.models import CHEETAH, edited


@pytest.fixture
def result_of(capsys):
    def result_of(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    threads = torch.get_num_threads()
    yield result_of
    torch.set_num_threads(threads)


@pytest.mark.slow
def test_a_policy_learns_here_and_earns_as_much_in_mujoco(result_of, mujoco, tmp_path, capsys):
    trained = result_of("train", "--task", "halfcheetah", "--out", tmp_path, "--steps", 300_000, "--threads", 1)
    assert len(load_recording(trained["recording"]).matches[0]["time"]) == 450
    ours, theirs = (result_of("eval", tmp_path, "--games", 8, "--engine", each) for each in ("taichi", "mujoco"))
    assert ours["length"] == theirs["length"] == 1000
    assert min(ours["return"], theirs["return"]) > 200  # an untrained policy gets about -250
    assert abs(ours["return"] - theirs["return"]) < 4 * (ours["return_error"] + theirs["return_error"])
    assert main(["eval", str(tmp_path), "--against", "chase"]) == 2
    assert "is for soccar" in capsys.readouterr().err


def test_the_benchmark_says_what_it_skipped(result_of, mujoco, monkeypatch, capsys):
    monkeypatch.setattr(cheetah, "MOST_PROCESSES", 2)
    monkeypatch.setattr(cheetah, "find_spec", lambda name: None)
    arguments = ["bench", "cheetah", "--envs", "2", "40", "--milliseconds", "30", "--device", "cpu"]
    result = result_of(*arguments)
    ran = [
        [row[name] is not None for name in ("carl_taichi", "async_vector_env", "envpool")] for row in result["by_envs"]
    ]
    assert ran == [[True, True, False], [True, False, False]]
    assert (result["by_threads"][0]["envs"], result["by_threads"][0]["threads"]) == (40, 1)
    assert main(arguments) == 0
    output = capsys.readouterr().out
    assert "skipped above 2" in output
    assert cheetah.INSTALL_PEERS in output


def test_the_ant_trains_and_is_benchmarked(result_of, mujoco, tmp_path, monkeypatch):
    trained = result_of("train", "--task", "ant", "--out", tmp_path, "--steps", 1, "--matches", 8, "--threads", 1)
    assert load_recording(trained["recording"]).matches[0]["qpos"].shape == (33, 15)
    assert result_of("eval", tmp_path, "--games", 1, "--engine", "mujoco")["task"] == "ant"
    monkeypatch.setattr(cheetah, "find_spec", lambda name: None)
    result = result_of("bench", "ant", "--envs", 4, "--milliseconds", 30, "--device", "cpu", "--clock", "cpu")
    assert (result["task"], result["by_envs"][0]["async_vector_env"]) == ("Ant", None)
    assert [(row["envs"], row["carl_taichi"] is not None) for row in result["by_envs"]] == [(4, True)]


@pytest.mark.parametrize("engine", ["taichi", "mujoco"])
def test_eval_scores_the_runs_own_robot_by_its_own_rules(engine, result_of, mujoco, tmp_path):
    (file := tmp_path / "my-own-name.xml").write_text(edited(CHEETAH, ('timestep="0.01"', 'timestep="0.002"')))
    rules = {"model_path": file, "ctrl_cost_weight": 0, "forward_reward_weight": 0, "max_episode_steps": 7}
    config = TrainConfig(task="halfcheetah", matches=8, env=rules, threads=1)
    checkpoint = Path(train(config, tmp_path / "run", steps=1)["checkpoint"])
    file.unlink()
    result = result_of("eval", checkpoint, "--games", 2, "--engine", engine)
    assert (result["return"], result["length"], result["model"]) == (0, 7, "the run's own model")
    assert ArticulatedVectorEnv(1, task="halfcheetah", **load_policy(checkpoint).env_options).dt == pytest.approx(0.01)
    assert b"my-own-name" not in checkpoint.read_bytes()
