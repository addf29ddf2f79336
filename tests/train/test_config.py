"""`TrainConfig` and `train`: the user's own code, schedules, and what a checkpoint keeps of them."""

import dataclasses
import json
import runpy
import sys
import types

import pytest
import torch
from gymnasium import spaces
from torch import nn

import carl_taichi
from carl_taichi.cli import main
from carl_taichi.gymnasium import RandomStart, WeightedReward, ZeroSum
from carl_taichi.replay import load_recording
from carl_taichi.train import TrainConfig, load_policy, train
from carl_taichi.train.resolve import for_a_new_run
from tests.support import ROOT, result_of

SMALL = {"matches": 4, "rollout": 4, "minibatches": 2, "width": 4, "depth": 1, "device": "cpu", "threads": 1}


def small(**changes):
    return TrainConfig(**SMALL | ({"width": None, "depth": None} if "network" in changes else {}) | changes)


def stored(result):
    return torch.load(result["checkpoint"], weights_only=True)


@carl_taichi.kernel_reward
def reversing(step):
    return -step.car.velocity.dot(step.car.forward) / 1400


def network(inputs):
    return nn.Sequential(nn.Linear(inputs, 24), nn.LayerNorm(24), nn.Tanh())


@pytest.mark.slow
def test_a_users_reward_rises_across_a_resume(tmp_path):
    seen = []
    options = {"reward_funcs": [WeightedReward({reversing: 1})], "max_ticks": 128}
    config = small(matches=64, rollout=16, env=options, network=network, learning_rate=5e-3, callbacks=[seen.append])
    config = dataclasses.replace(config, random_starts=0, past_opponents=0, minibatches=4, epochs=2)
    for _ in range(2):
        result = train(config, tmp_path, steps=10 * 2048, resume=True)
    assert [each["steps"] for each in seen] == [2048 * count for count in range(1, 21)]
    first, before, after, last = (seen[index]["reward/reversing"] for index in (0, 9, 10, 19))
    assert first + 0.05 < before < after + 0.02
    assert last > after + 0.05
    assert sorted(stored(result)["from_code"]) == ["env.reward_funcs", "network"]


def test_a_checkpoint_that_needs_code_names_the_flag(tmp_path):
    config = small(network=network, learning_rate=lambda steps: 1e-3)
    train(config, tmp_path, steps=1)
    with pytest.raises(ValueError, match=r"your own network: .*--config"):
        load_policy(tmp_path)
    with pytest.raises(ValueError, match=r"your own learning_rate: .*--config"):
        train(TrainConfig(network=network), tmp_path, steps=1, resume=True)
    with pytest.raises(ValueError, match="does not fit the config's network"):
        load_policy(tmp_path, config=TrainConfig(network=lambda inputs: nn.Linear(inputs, 3)))
    assert isinstance(load_policy(tmp_path, config=config).actor[0][1], nn.LayerNorm)
    assert load_policy("bot", config=config).spec.network is None


def test_an_observation_and_actions_of_ones_own(tmp_path):
    table = torch.eye(8)[:3]
    options = {
        "observation": lambda state: torch.stack([state.car_position, state.car_velocity], dim=2),
        "actions": lambda actions: table[actions.long()],
        "single_action_space": spaces.Discrete(3),
        "no_touch_timeout_ticks": 16,
    }
    result = train(small(env=options), tmp_path, steps=1)
    assert result["episode/length"] == 2
    assert len(load_recording(result["recording"]).matches) == 1
    policy = load_policy(tmp_path, config=small(env=options))
    assert policy.act(torch.zeros(5, 7, 2, 3)).shape == (5, 7)
    assert policy.env_options["actions"] is options["actions"]


def test_schedules_follow_the_runs_steps_and_points_need_no_code(tmp_path):
    seen = []
    schedules = {"learning_rate": {0: 4e-3, 128: 0}, "rewards": {"boost": {32: 0, 64: 2}}}
    train(small(**schedules, callbacks=[seen.append]), tmp_path, steps=64)
    train(TrainConfig(threads=1, callbacks=[seen.append]), tmp_path, steps=64, resume=True)
    assert [each["ppo/learning_rate"] for each in seen] == pytest.approx([4e-3, 3e-3, 2e-3, 1e-3])
    assert [each["reward/total"] / each["reward/boost"] for each in seen] == pytest.approx([0, 0, 2, 2], abs=1e-5)


def test_a_resumed_run_keeps_its_arena_rewards_and_mutators(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.toml").write_text('version = 1\nmesh = "soccar"\ngoal_line = 3000\n')
    options = {
        "reward_funcs": [WeightedReward({"air": 3}, zero_sum=True)],
        "mutators": carl_taichi.Mutators(gravity_z=-9),
    }
    train(small(arena="short.toml", env=options), "run", steps=1)
    monkeypatch.chdir(tmp_path / "run")
    result = train(TrainConfig(threads=1), ".", steps=1, resume=True)
    settings = stored(result)["settings"]
    assert (settings["rewards"], settings["zero_sum"]) == ({"air": 3}, True)
    assert load_policy(".").env_options["mutators"].gravity_z == -9
    assert load_recording(result["recording"]).arena.layout.goal_line == 3000


def test_the_recording_is_of_the_training_environment_itself(tmp_path):
    batches, paid = set(), []

    def counting(context):
        batches.add(len(context.actions))
        paid.append(len(paid))
        return torch.full(context.actions.shape[:2], float(paid[-1]))

    def start(mask):
        batches.add(len(mask))

    options = {"reset_state_provider": start, "mutators": carl_taichi.Mutators(ball_radius=[200, 91, 92, 93])}
    result = train(small(rewards={counting: 1}, team_spirit=0, env=options, rollout=250), tmp_path, steps=2001)
    frames = load_recording(result["recording"]).matches[0]
    assert (batches, len(frames["time"]), set(frames["ball_radius"])) == ({4}, 450, {200})
    assert frames["reward"][~frames["cut"], 0][-20:].tolist() == paid[-20:]


def test_a_terms_own_team_spirit_is_not_applied_twice(tmp_path):
    def first_car(context):
        return torch.eye(4)[0].expand(len(context.actions), 4)

    result = train(
        small(team_size=2, team_spirit=1, rewards={ZeroSum(first_car, team_spirit=0.5): 1, first_car: 2}),
        tmp_path,
        steps=1,
    )
    assert load_recording(result["recording"]).matches[0]["reward"][1].tolist() == [1.75, 1.25, -0.5, -0.5]


def test_a_setting_goes_over_every_spelling_of_it():
    base = TrainConfig(team_sizes=(1, 2), layers=(8, 4), env={"no_touch_timeout_ticks": 5, "reward_funcs": [reversing]})
    merged = TrainConfig(team_size=3, depth=3, rewards={"air": 1}, env={"no_touch_timeout_seconds": 1}).over(base)
    assert merged.env == {"n_blue": 3, "n_orange": 3, "team_sizes": None, "no_touch_timeout_ticks": 120}
    assert (merged.hidden_sizes, merged.rewards) == ((8, 8, 8), {"air": 1})


def test_a_callbacks_mistake_loses_nothing(tmp_path):
    with pytest.raises(KeyError):
        train(small(callbacks=[lambda statistics: statistics["stesp"]]), tmp_path)
    assert [path.name for path in tmp_path.glob("*.pt")] == ["step-000000000032.pt"]


def test_a_run_starts_from_another_policys_weights(tmp_path):
    bot = load_policy("bot")
    result = train(TrainConfig(matches=4, rollout=4, learning_rate=0, start_from="bot", threads=1), tmp_path, steps=1)
    assert result["steps"] == 32
    torch.testing.assert_close(load_policy(tmp_path).actor.state_dict(), bot.actor.state_dict())
    with pytest.raises(ValueError, match=r"actions must stay .* --start-from"):
        train(TrainConfig(env={"actions": "rlgym"}), tmp_path, steps=1, resume=True)


@pytest.mark.parametrize(
    ("given", "error", "says"),
    [
        ({"matches": 0}, ValueError, "matches must be between"),
        ({"learning_rate": "fast"}, TypeError, "learning_rate must be a number"),
        ({"gamma": {0: 0.9, 10: 2}}, ValueError, "gamma must be between"),
        ({"entropy": lambda steps: -1}, ValueError, "entropy at step 0 must be between"),
        ({"team_sizes": [1, 9]}, ValueError, "each of team_sizes"),
        ({"rewards": {"gaol": 1}}, ValueError, "gaol"),
        ({"rewards": {"goal": 1}, "env": {"reward_funcs": [reversing]}}, ValueError, "not both"),
        ({"env": {"n_sim": 3}}, ValueError, "set the config's matches"),
        ({"network": nn.Linear(1, 1)}, TypeError, "function that makes the layers"),
        ({"network": lambda inputs: nn.Linear(1, 1)}, ValueError, "network must take rows of"),
        ({"callbacks": print}, TypeError, "callbacks must be a list"),
        ({"task": "hopper", "past_opponents": 0.5}, ValueError, "past_opponents has no effect on the task hopper"),
        ({"task": "hopper", "rewards": {"goal": 1}}, ValueError, "rewards has no effect"),
        ({"task": "aerial", "algorithm": "shac", "clip": 0.1}, ValueError, "clip has no effect"),
        ({"team_spirit": 0.5, "env": {"reward_funcs": [reversing]}}, ValueError, "team_spirit would have no effect"),
        ({"zero_sum": True, "env": {"reward_funcs": [reversing]}}, ValueError, "zero_sum would have no effect"),
        ({"random_starts": 1, "env": {"reset_state_provider": RandomStart()}}, ValueError, "random_starts would have"),
        ({"network": network, "width": 8}, ValueError, "width would have no effect"),
        ({"env": {"observation": "rlgym", "normalize": False}}, ValueError, "normalize has no effect"),
        ({"env": {"zero_padding": 2}}, ValueError, "zero_padding has no effect"),
    ],
)
def test_a_bad_config_is_named(given, error, says, tmp_path):
    with pytest.raises(error, match=says):
        train(small(**given), tmp_path, steps=1)


@pytest.mark.slow
def test_the_example_trains_under_flags_and_plays(tmp_path, capsys):
    example = "--config", ROOT / "examples/train_custom.py"
    flags = "--matches 4 --rollout 4 --steps 1 --threads 1 --gamma 0:0.9,1e6:0.99".split()
    result = result_of(capsys, "train", *example, "--out", tmp_path, *flags)
    assert (result["steps"], "reward/high_touch" in result) == (32, True)
    assert stored(result)["settings"]["gamma"] == {0: 0.9, 1e6: 0.99}
    assert result_of(capsys, "eval", tmp_path, *example, "--games", 2, "--seconds", 1)["games"] == 2
    assert main(["eval", str(tmp_path)]) == 2
    assert "--config" in capsys.readouterr().err


def test_the_wandb_example_sends_plain_numbers(tmp_path, monkeypatch):
    sent = {}
    run = types.SimpleNamespace(log=lambda statistics, step: sent.update({step: json.dumps(statistics)}))
    monkeypatch.setitem(sys.modules, "wandb", types.SimpleNamespace(run=None, init=lambda project: run))
    config = runpy.run_path(ROOT / "examples/train_wandb.py")["config"]
    train(dataclasses.replace(config, **SMALL), tmp_path, steps=64)
    assert list(sent) == [32, 64]


def test_a_gpus_schedules_last_as_many_updates(monkeypatch):
    monkeypatch.setattr("carl_taichi.runtime.cuda.first_gpu", lambda: types.SimpleNamespace(multiprocessors=40))
    cpu, gpu = (for_a_new_run(TrainConfig(), device, None) for device in ("cpu", "cuda"))
    assert (gpu.matches, gpu.league_steps, gpu.env) == (10 * cpu.matches, 10 * cpu.league_steps, cpu.env)
    assert gpu.each_at("rewards", 100_000_000) == pytest.approx(cpu.each_at("rewards", 10_000_000))
