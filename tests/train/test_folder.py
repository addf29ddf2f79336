"""A run's folder explains itself, and its log is right."""

import json
import random
import tomllib

import numpy as np
import pytest
import torch

from carl_taichi.cli import main
from carl_taichi.gymnasium import DefaultObs, RandomStart
from carl_taichi.train import TrainConfig, load_policy, train
from tests.support import nothing, result_of, shell_words

SMALL = {"matches": 8, "rollout": 4, "minibatches": 2, "past_opponents": 0, "device": "cpu", "threads": 1}
ITERATION = 8 * 2 * 4


def entries(folder):
    return [json.loads(line) for line in (folder / "progress.jsonl").read_text().splitlines()]


def test_the_folder_has_its_settings_and_a_copy_of_the_config_that_is_never_run(tmp_path, capsys):
    source = f"open({str(tmp_path / 'runs')!a}, 'a').write('x')\n"
    source += f"from carl_taichi.train import *\nconfig = TrainConfig(**{SMALL})"
    (tmp_path / "mine.py").write_text(source)
    run, flags = tmp_path / "run", ["--steps", "1", "--gamma", "0:0.9,1e6:0.99"]
    result_of(capsys, "train", "--out", run, "--config", tmp_path / "mine.py", *flags)
    result_of(capsys, "train", "--out", run, "--resume", "--steps", 1, "--threads", 1)
    result_of(capsys, "eval", run, "--games", 1, "--seconds", 1)
    assert ((run / "run-config.py").read_text(), (tmp_path / "runs").read_text()) == (source, "x")
    settings = tomllib.loads((run / "run-settings.toml").read_text())
    assert (settings["matches"], settings["gamma"], settings["layers"]) == (8, "0:0.9,1000000:0.99", [128, 128])
    assert (settings["match"]["teams"], settings["agent"]["action_delay"]) == ("1v1", 1)


def test_a_resume_prints_and_logs_what_changed_and_nothing_else(tmp_path, capsys):
    def config(rewards, ball_speed, **others):
        env = {"reset_state_provider": RandomStart(ball_speed=ball_speed)}
        return TrainConfig(**SMALL, rewards=rewards | {nothing: 1}, env=env, **others)

    train(config({"air": 1, "boost": 2}, 100), tmp_path, steps=1)
    assert "changed" not in train(config({"air": 1, "boost": 2}, 100), tmp_path, steps=1, resume=True)
    train(config({"air": 3}, 200, physics="rocketsim"), tmp_path, steps=1, resume=True)
    changed = entries(tmp_path)[-1]["changed"]
    assert len(changed.pop("env.reset_state_provider")) == 2
    assert changed == {"rewards.air": [1, 3], "rewards.boost": [2, None], "match.physics": ["game", "rocketsim"]}
    assert "changed rewards.boost: 2.0 -> none" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new"),
    [({}, {"invert_orange": False}), ({"observation": "rlgym"}, {"observation": DefaultObs(boost_coef=1)})],
)
def test_a_resume_refuses_inputs_of_the_same_shape_and_another_meaning(old, new, tmp_path):
    train(TrainConfig(**SMALL, env=old), tmp_path, steps=1)
    with pytest.raises(ValueError, match=r"the observation .* must stay"):
        train(TrainConfig(**SMALL, env=new), tmp_path, steps=1, resume=True)


def test_the_printed_way_to_go_on_changes_nothing(tmp_path, capsys):
    config = f"from carl_taichi.train import *\nconfig = TrainConfig(**{SMALL}, zero_sum=True, entropy=0.1, seed=3)"
    (tmp_path / "mine.py").write_text(config)
    flags = "--steps 1 --no-zero-sum --entropy 0:0.0123456789,5e6:0 --seed 0 --rewards goal=1 air=-0.5 --team-sizes 1,2"
    assert main(["train", "--out", str(tmp_path / "run"), "--config", str(tmp_path / "mine.py"), *flags.split()]) == 0
    go_on = shell_words(capsys.readouterr().out.splitlines()[-1].partition("carl-taichi ")[2])
    assert "changed" not in result_of(capsys, *go_on)


def test_a_log_without_its_checkpoints_is_never_emptied(tmp_path):
    train(TrainConfig(**SMALL), tmp_path, steps=1)
    before = entries(tmp_path)
    next(tmp_path.glob("*.pt")).unlink()
    for resume in (False, True):
        with pytest.raises(ValueError, match="but no checkpoint"):
            train(TrainConfig(**SMALL), tmp_path, steps=1, resume=resume)
    assert entries(tmp_path) == before


def test_a_job_that_died_before_its_first_checkpoint_starts_again(tmp_path):
    calls = []

    def dying(context):
        calls.append(1 / (len(calls) != 6))
        return context.events.goal

    with pytest.raises(ZeroDivisionError):
        train(TrainConfig(**SMALL, rewards={dying: 1}), tmp_path, resume=True)
    assert train(TrainConfig(**SMALL), tmp_path, steps=1, resume=True)["steps"] == ITERATION
    assert len(list(tmp_path.glob("progress*.jsonl"))) == 2


def test_checkpoints_thin_out_across_resumes(tmp_path):
    for iterations in (20, 1, 1, 3, 1):
        train(TrainConfig(**SMALL), tmp_path, steps=iterations * ITERATION, resume=True)
    assert sorted(int(path.stem[5:]) // ITERATION for path in tmp_path.glob("*.pt")) == [20, 25, 26]


def one_short_match():
    """The first match's episodes last 2 steps, and the others' 24."""
    ends = [lambda state: (state.episode_ticks >= 16) & (torch.arange(8) == 0)]
    return TrainConfig(**SMALL, random_starts=0, env={"termination_funcs": ends, "max_episode_steps": 24})


def test_an_entry_counts_each_episode_once_and_a_resume_leaves_no_dip(tmp_path):
    train(one_short_match(), tmp_path, steps=6 * ITERATION)
    assert "episode/length" not in train(one_short_match(), tmp_path, steps=1, resume=True)
    train(one_short_match(), tmp_path, steps=6 * ITERATION, resume=True)
    *fresh, _, resumed = entries(tmp_path)
    steps, episodes = (
        sum(each["episode/count"] * each["episode/length"] ** power for each in fresh) for power in (1, 0)
    )
    assert (steps, episodes) == pytest.approx((8 * 24, 12 + 7))
    assert resumed["episode/length"] == pytest.approx(8 * 24 / (12 + 7))


def test_a_terms_name_cannot_replace_another_metric(tmp_path):
    def total(context):
        return torch.ones(8, 2)

    def game_speed(context):
        return torch.full((8, 2), -2.0)

    result = train(TrainConfig(**SMALL, rewards={total: 1, game_speed: 3}), tmp_path, steps=1)
    assert sorted(value for name, value in result.items() if name.startswith("reward/")) == [-5, -2, 1]
    assert (result["reward/total"], result["game/speed"] > 0) == (-5, True)


def test_faults_are_logged_and_too_many_stop_the_run(tmp_path):
    def outside(share):
        def start(mask):
            far = mask & (torch.arange(8) < 8 * share)
            return {
                "simulation_indices": far.nonzero().flatten(),
                "ball_position": torch.tensor([[9e3, 0, 500]] * 8)[far],
            }

        return TrainConfig(**SMALL, env={"reset_state_provider": start})

    result = train(outside(1 / 8), tmp_path, steps=1)
    assert (result["physics/faults"], result["physics/dropped_contacts"]) == (4, 0)
    with pytest.raises(ValueError, match="32 of 40 episodes ended in a fault"):
        train(outside(1), tmp_path, resume=True)
    assert len(list(tmp_path.glob("*.pt"))) == 2


def test_a_seed_repeats_a_run_whose_code_draws_from_the_global_generators(tmp_path):
    def noise(context):
        return torch.rand(8, 2) + random.random() + np.random.rand()

    def network(inputs):
        return torch.nn.Sequential(torch.nn.Linear(inputs, 8), torch.nn.Dropout())

    config, weights = TrainConfig(**SMALL, rewards={noise: 1}, network=network), []
    for name in "ab":
        noise(None)
        before = torch.get_rng_state(), random.getstate()
        train(config, tmp_path / name, steps=2 * ITERATION)
        assert (torch.equal(torch.get_rng_state(), before[0]), random.getstate()) == (True, before[1])
        weights.append(load_policy(tmp_path / name, config=config).state_dict())
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_only_the_command_changes_how_the_process_allocates(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr("carl_taichi.cli.train.keep_freed_memory", lambda: calls.append("mallopt"))
    train(TrainConfig(**SMALL), tmp_path, steps=1)
    assert calls == []
    assert (main(["train", "--out", str(tmp_path), "--resume", "--steps", "1"]), calls) == (0, ["mallopt"])
