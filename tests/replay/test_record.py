import signal
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch

from carl_taichi import Arena, Mutators
from carl_taichi.gymnasium import CARLTorchVectorEnv, RecordMatches, SoccarVectorEnv, WeightedReward
from carl_taichi.play.scripted import chase
from carl_taichi.replay import Recording, load_recording
from carl_taichi.replay.frames import state_layout
from tests.replay.staged import ROOT
from tests.support import shoot


def make(n_sim=6, **options):
    return SoccarVectorEnv(n_sim, actions="controls", **options)


def coast(env, steps):
    for _ in range(steps):
        env.step(torch.zeros(env.num_envs, 8, device=env.unwrapped.device))


def test_the_file_holds_the_chosen_matches_and_the_batch_plays_as_without_it(tmp_path, device):
    contexts = []

    def height(context):
        contexts.append(context)
        return context.current.car_position[..., 2]

    plain, inner = make(device=device), make(device=device, reward_funcs=[height])
    env = RecordMatches(inner, tmp_path / "match.npz", [4, 1])
    generator = torch.Generator(plain.device).manual_seed(0)
    for _ in range(300):  # more than are unpacked at a time
        controls = chase(plain.simulation.get_state(), generator)
        assert torch.equal(plain.step(controls)[0], env.step(controls)[0])
    env.close()

    recording = load_recording(tmp_path / "match.npz")
    assert list(recording.matches) == [4, 1]
    assert recording.arena == plain.simulation.arena
    for match, frames in recording.matches.items():
        stepped = ~frames["cut"]
        np.testing.assert_allclose(frames["time"][stepped], np.arange(1, 301) / 15)
        for name in state_layout(2):
            expected = torch.stack([getattr(each.current, name)[match] for each in contexts]).cpu()
            if name.endswith("_score"):  # each goal ends an episode, and the recording adds them up
                expected = expected.cumsum(0)
            np.testing.assert_array_equal(frames[name][stepped], expected, name)
        for event in ("touch", "jump", "pickup"):
            expected = torch.stack([getattr(each.events, event)[match] for each in contexts]).cpu()
            np.testing.assert_array_equal(frames[f"event_{event}"][stepped], expected)
        assert frames["event_touch"].any()
        np.testing.assert_array_equal(frames["reward"][stepped], frames["car_position"][stepped, :, 2])


def test_a_rewards_terms_are_kept_by_name_before_their_weights(tmp_path):
    def height(context):
        return context.current.car_position[..., 2]

    env = RecordMatches(make(2, reward_funcs=[WeightedReward({"goal": 5, height: 0.5})]), tmp_path / "terms.npz", [1])
    shoot(env.unwrapped, 1)
    coast(env, 2)
    env.close()
    recording = load_recording(tmp_path / "terms.npz")
    frames = recording.matches[1]
    terms = dict(zip(recording.settings["reward_terms"], np.moveaxis(frames["reward_terms"], -1, 0), strict=True))
    assert terms["goal"].tolist() == [[0, 0], [1, -1], [0, 0], [0, 0]]
    np.testing.assert_array_equal(terms["height"], frames["car_position"][..., 2] * ~frames["cut"][:, None])
    np.testing.assert_allclose(frames["reward"], 5 * terms["goal"] + 0.5 * terms["height"], rtol=1e-6)
    assert frames["blue_score"].tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("mode", ["same_step", "next_step", "disabled"])
def test_a_goal_is_kept_and_the_kickoff_after_it_is_a_cut(tmp_path, mode):
    env = RecordMatches(make(1, autoreset_mode=mode), tmp_path / "goal.npz")
    env.unwrapped.simulation.set_state(ball_position=[[0, 5000, 200]], ball_velocity=[[0, 2000, 0]])
    coast(env, 2)
    if mode == "disabled":
        env.reset()
    coast(env, 3 if mode == "next_step" else 2)
    env.close()
    frames = load_recording(tmp_path / "goal.npz").matches[0]
    assert frames["goal"].tolist() == [0, 0, 1, 0, 0, 0]
    assert frames["cut"].tolist() == [True, False, False, True, False, False]
    assert frames["ball_position"][2, 1] > 5215
    assert frames["ball_position"][3, 1] == 0
    np.testing.assert_allclose(frames["time"] * 15, [0, 1, 2, 2, 3, 4])


def test_setting_a_state_cuts_only_that_match(tmp_path):
    env = RecordMatches(make(2), tmp_path / "set.npz")
    coast(env, 2)
    env.unwrapped.simulation.set_state([1], ball_position=[[900, 0, 500]])
    coast(env, 1)
    env.close()
    matches = load_recording(tmp_path / "set.npz").matches
    assert [np.flatnonzero(matches[match]["cut"]).tolist() for match in (0, 1)] == [[0], [0, 3]]


def test_the_arenas_layout_the_mode_and_each_matchs_ball_are_kept(tmp_path):
    arena = Arena("soccar", big_pads=[(0, 900, 73)], small_pads=[], goal_line=4000)
    env = make(2, arena=arena, game_mode="heatseeker", mutators=Mutators(ball_radius=[60, 200]))
    coast(env := RecordMatches(env, tmp_path / "match.npz"), 1)
    env.close()
    recording = load_recording(tmp_path / "match.npz")
    assert (recording.arena, recording.settings["game_mode"]) == (arena, "heatseeker")
    assert [frames["ball_radius"].tolist() for frames in recording.matches.values()] == [[60, 60], [200, 200]]


def test_every_makes_a_series_and_close_writes_the_unfinished_one(tmp_path):
    env = RecordMatches(make(), tmp_path / "{run}-{step}.npz", steps=3, every=5)
    coast(env, 12)
    env.close()
    ticks = {path.name: load_recording(path).matches[0]["episode_ticks"].tolist() for path in tmp_path.iterdir()}
    assert ticks == {"{run}-0.npz": [0, 8, 16, 24], "{run}-5.npz": [40, 48, 56, 64], "{run}-10.npz": [80, 88, 96]}


def test_it_wraps_the_carl_environment_and_gymnasiums_wrappers(tmp_path):
    registered = gymnasium.make_vec("carl_taichi/Soccar-v0", num_envs=2)
    for inner in (CARLTorchVectorEnv(1), gymnasium.wrappers.vector.TransformReward(registered, lambda old: old + 7)):
        env = RecordMatches(inner, tmp_path / "match.npz")
        env.reset()
        reward = env.step(env.action_space.sample())[1]
        env.close()
        assert load_recording(tmp_path / "match.npz").matches[0]["reward"][-1].tolist() == reward.tolist()


def test_a_full_disk_warns_during_training_and_raises_on_close(tmp_path, monkeypatch):
    def refuse(recording, path):
        raise OSError("no space left")

    monkeypatch.setattr(Recording, "save", refuse)
    env = RecordMatches(make(), tmp_path / "{step}.npz", steps=1, every=1)
    with pytest.warns(RuntimeWarning, match="no space left"):
        coast(env, 2)
    with pytest.raises(OSError, match="no space left"):
        env.close()
    assert env.unwrapped.closed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matches": [6]}, "matches must be between 0 and 5"),
        ({"matches": []}, "matches must name between 1"),
        ({"steps": 10**9}, "steps must be between"),
        ({"steps": 10, "every": 5}, "every must be between 10"),
        ({"steps": 10, "every": 10}, "each recording would replace the last"),
        ({"path": ROOT}, "it is a folder"),
        ({"path": ROOT / "README.md" / "match.npz"}, "is not a folder"),
    ],
)
def test_bad_options_are_refused_before_any_step(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        RecordMatches(make(), **{"path": tmp_path / "match.npz"} | options)


KILLED_IN_THE_SECOND_WRITE = """
import os, signal, sys, numpy, torch
from carl_taichi.gymnasium import RecordMatches, SoccarVectorEnv

def die(file, **arrays):
    file.write(b"PK half")
    file.flush()
    os.kill(os.getpid(), signal.SIGKILL)

env = RecordMatches(SoccarVectorEnv(1, actions="controls", device="cpu"), sys.argv[1], steps=5, every=5)
for step in range(7):
    env.step(torch.zeros(2, 8))
env._writer.join()
numpy.savez_compressed = die  # the second recording is written as the program ends
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX's signals")
def test_a_killed_run_leaves_its_earlier_recording_whole(tmp_path):
    run = subprocess.run([sys.executable, "-c", KILLED_IN_THE_SECOND_WRITE, tmp_path / "{step}.npz"], cwd=ROOT)
    assert run.returncode == -signal.SIGKILL
    assert [path.name for path in tmp_path.glob("*.npz")] == ["0.npz"]
    assert load_recording(tmp_path / "0.npz").matches[0]["episode_ticks"].tolist() == [0, 8, 16, 24, 32, 40]
