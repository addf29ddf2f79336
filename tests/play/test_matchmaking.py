"""Each command plays what was trained, says so, and gives each player its own code."""

import os
import shutil
from pathlib import Path

import gymnasium
import pytest
import torch

from carl_taichi import Arena, Mutators
from carl_taichi.cli import main
from carl_taichi.replay import load_recording
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.train import TrainConfig, load_policy, train
from tests.support import ROOT, SAMPLES, result_of

TINY = {"matches": 4, "rollout": 2, "minibatches": 1, "device": "cpu", "threads": 1}
SHORT = "--games 2 --seconds 1 --threads 1".split()
CONFIG = """
import torch
from carl_taichi.train import TrainConfig

class Seeing:
    def __init__(self):
        self.kickoffs = 0

    def reset(self, mask):
        self.kickoffs += 1

    def __call__(self, state):
        assert self.kickoffs <= 2, "two players share it"
        return torch.cat([state.{name} / 2300, torch.zeros(*state.car_boost.shape, 89)], dim=-1)

config = TrainConfig(env=dict(observation=Seeing()), **{tiny})
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """One with all of its match changed, in a folder that has moved since; and two that see differently."""
    home = tmp_path_factory.mktemp("my-own-name")
    for suffix in ("obj", "toml"):
        shutil.copy(ROOT / f"meshes/court.{suffix}", home)
    env = {"mutators": Mutators(ball_radius=[120, 150, 120, 150]), "car_body": ["merc", "plank"]}
    train(TrainConfig(**TINY, arena=home / "court.obj", env=env), home / "odd", steps=1)
    for run, name in {"a": "car_position", "b": "car_velocity"}.items():
        (home / f"{run}.py").write_text(CONFIG.format(name=name, tiny=TINY))
        assert main(["train", "--config", str(home / f"{run}.py"), "--out", str(home / run), "--steps", "1"]) == 0
    (home / "court.obj").unlink()
    return home.rename(home.with_name("moved"))


@pytest.fixture(autouse=True)
def _among_the_runs(runs, monkeypatch):
    monkeypatch.chdir(runs)


def refusal(capsys, *arguments):
    assert main([*map(str, arguments), *SHORT]) == 2
    return capsys.readouterr().err.splitlines()[-1]


def test_a_checkpoint_holds_its_arena_and_no_path():
    assert load_policy("odd").env_options["arena"] == Arena(ROOT / "meshes/court.obj")
    assert not [path for path in Path("odd").iterdir() if b"my-own-name" in path.read_bytes()]


def test_demo_and_others_play_the_runs_match(capsys):
    result_of(capsys, "demo", "--blue", "odd", "-n", 3, "--seconds", 1, "--no-view", "--out", "odd.npz")
    recording = load_recording("odd.npz")
    assert [frames["ball_radius"][0] for frames in recording.matches.values()] == [120, 150, 120]
    assert (recording.settings["car_bodies"], recording.arena) == (["merc", "plank"], Arena(ROOT / "meshes/court.obj"))
    match = gymnasium.make("carl_taichi/Soccar-v0", others="odd", car_body="hybrid").unwrapped.simulation.match
    assert (match.mutators.ball_radius, match.car_body, match.arena) == ((120,), "hybrid", recording.arena)


def test_eval_says_what_it_plays(capsys):
    assert main(["eval", "odd", *SHORT]) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("match: 1v1 soccar"))
    assert all(words in line for words in ("triangles", "merc/plank", "ball_radius=by match"))


def test_players_whose_matches_differ_are_refused_until_a_flag_decides(capsys):
    assert "different matches: arena" in refusal(capsys, "eval", "odd", "--against", "bot")
    assert "different matches: car_body" in refusal(capsys, "rate", "odd", "bot", "--arena", "soccar")
    for host, body in (("odd", ["merc", "plank"]), ("bot", "octane")):
        result = result_of(capsys, "eval", "odd", "--against", "bot", "--match-of", host, *SHORT)
        assert result["match"]["car_body"] == body


def test_the_shipped_bot_joins_an_older_checkpoints_game_and_a_new_run_does_not(capsys):
    old = SAMPLES / "checkpoint-v2.pt"
    match = result_of(capsys, "eval", "bot", "--against", old, *SHORT)["match"]
    assert (match["arena"], match["physics"]) == ("soccar", "rocketsim")
    assert "physics game against rocketsim" in refusal(capsys, "eval", "a", "--against", old, "--config", "a.py")


def test_each_team_repeats_its_bodies_when_it_grows():
    match = MatchSpec(n_blue=2, n_orange=1, car_body=["merc", "plank", "hybrid"]).with_teams(3, 2)
    assert match.car_bodies == ("merc", "plank", "merc", "hybrid", "hybrid")


def test_another_runs_config_is_refused_and_each_player_may_have_its_own(capsys):
    assert "other values" in refusal(capsys, "rate", "a", "b", "--config", "b.py")
    for configs in (("a.py", "b.py"), ("b.py", "a.py"), ("b=b/run-config.py", "a.py")):
        flags = [word for config in configs for word in ("--config", config)]
        assert len(result_of(capsys, "rate", "a", "b", *flags, *SHORT)["ratings"]) == 2


def test_each_player_has_an_observation_object_of_its_own(capsys):
    assert len(result_of(capsys, "rate", "a", "a", f".{os.sep}a", "--config", "a.py", *SHORT)["pairings"]) == 3


def test_an_outside_bot_does_not_take_its_opponents_observation(capsys):
    outside = SAMPLES / "rlgym-ppo"
    assert "another player's config" in refusal(capsys, "eval", "a", "--against", outside, "--config", "a.py")
    assert result_of(capsys, "eval", "a", "--against", f"{outside}:default", "--config", "a.py", *SHORT)["games"] == 2


@pytest.mark.slow
def test_eval_reports_faults(capsys, tmp_path):
    thrown_out = {
        "mutators": Mutators(gravity_y=1e5),
        "arena": Arena([(torch.eye(3) * 900, [(0, 1, 2)])], goal_line=1e5),
    }
    train(TrainConfig(**TINY | {"matches": 1}, random_starts=0, env=thrown_out), tmp_path, steps=1)
    assert result_of(capsys, "eval", tmp_path, "--games", 2, "--seconds", 200, "--threads", 1)["faults"] > 0
