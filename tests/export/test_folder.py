"""`carl-taichi export`, and the bot that it writes."""

import contextlib
import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from rlbot import flat
from rlbot.config import load_player_config

from carl_taichi import Mutators, Simulation
from carl_taichi.adapters.rlgym import to_game_states
from carl_taichi.cli import main
from carl_taichi.constants.actions import RLGYM_ACTIONS
from carl_taichi.env.actions import controls_from_discrete
from carl_taichi.env.observer import Observer
from carl_taichi.env.specs import AgentSpec
from carl_taichi.export.graphs import observation_graph
from carl_taichi.export.match import check_fits_the_game
from carl_taichi.export.runner.bot import PolicyBot
from carl_taichi.export.runner.brain import session
from carl_taichi.play.players import player_named
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.train import load_policy
from carl_taichi.train.config import load_config
from tests.export.game import as_list, packet, played, running
from tests.support import ROOT, SAMPLES, result_of

pytestmark = pytest.mark.slow

NAME = 'Zoë\'s "bot" \\ 🚀'
TINY = "--steps 1 --matches 4 --rollout 2 --minibatches 1 --device cpu".split()
OWN_TORCH_CODE = """
import gymnasium, torch
from carl_taichi.train import TrainConfig

def observe(state):
    way = (state.ball_position[:, None] - state.car_position) / 1000
    return torch.cat([(way * state.car_right).sum(-1, keepdim=True), way, state.car_is_boosting[..., None]], dim=-1)

def to_controls(actions):
    return torch.cat([100 * actions, 100 * actions], dim=-1) + 0.3

env = {"observation": observe, "actions": to_controls, "single_action_space": gymnasium.spaces.Box(-1, 1, (4,))}
network = lambda inputs: torch.nn.Sequential(torch.nn.Linear(inputs, 8), torch.nn.LayerNorm(8), torch.nn.GELU())
config = TrainConfig(env=env | {"frameskip": 6, "action_delay": 4}, network=network)
"""
OWN_KERNEL = """
import carl_taichi
from carl_taichi.train import TrainConfig

@carl_taichi.kernel_observation
def observe(step):
    return [(step.ball.position - step.car.position) / 1000, step.car.boost]

config = TrainConfig(env={"observation": observe})
"""
WRAPPED = """
import torch
from carl_taichi.gymnasium import AdvancedObs
from carl_taichi.train import wrap_policy

class Likeliest(torch.nn.Linear):
    def forward(self, observations):
        return super().forward(observations.mul(9).sin()).argmax(1)

torch.manual_seed(0)
policy = wrap_policy(Likeliest(107, 90), observation=AdvancedObs(), actions="rlgym", action_delay=7)
"""
TWIN = """
def observe(state, car):
    return [*(state.ball_position - state.car_position[car]) / 1000, state.car_boost[car]]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "my bot"
    assert main(["export", "bot", str(path), "--name", NAME, "--greedy"]) == 0
    return path


def self_play(name, ticks, size=1, config=None, **options):
    with Simulation(1, size, size, device="cpu", **options) as sim:
        return played(sim, [player_named(name, greedy=True, config=config)], 0, ticks, seen=Observer(AgentSpec(), sim))[
            0
        ]


def share_as_in_training(answer, match, car):
    """The answer to a tick's packet is in force during the tick after the next packet."""
    answers = [answer(packet(match, tick)) for tick in range(len(match["car_boost"]) - 2)]
    assert len(np.unique(answers, axis=0)) > 3
    return np.isclose(answers, match["car_controls"][2:, car], atol=1e-3).all(axis=1).mean()


def in_process(folder, index):
    bot = PolicyBot(Path(folder))
    bot.index = index
    return lambda message: as_list(bot.get_output(message))


def test_rlbot_reads_the_folder(folder):
    bot = load_player_config(folder / "bot.toml", team=1).variety
    assert (bot.name, bot.agent_id[:-8], bot.loadout.car_id) == (NAME, "carl_taichi/zo-s-bot-", 23)
    assert tomllib.loads((folder / "bot.toml").read_text("utf-8"))["details"]["tags"] == ["1v1"]
    assert tomllib.loads((folder / "bot.toml").read_text("utf-8"))["settings"]["run_command"].endswith("python bot.py")
    assert b"carl_taichi/policy" not in (folder / "policy.onnx").read_bytes()


def test_the_onnx_file_gives_the_policys_actions_for_any_batch(folder):
    graph, seen = session(folder / "policy.onnx"), self_play("bot", 600)["seen"].reshape(-1, 144)
    for rows in (seen, seen[:1]):
        assert (graph.run(None, {"observation": rows})[0] == load_policy("bot").act(rows).numpy()).all(
            axis=1
        ).mean() > 0.999


def test_without_torch_or_taichi_the_bot_answers_a_server_as_the_policy_played(folder):
    match = self_play("bot", 1000)
    with running(folder, index=1, team=1) as answer:
        assert answer(packet(match, 200, first_frame=0)) != [0] * 8
        assert answer(packet(match, 0, phase=flat.MatchPhase.Replay, first_frame=997)) == [0] * 8
        assert share_as_in_training(answer, match, car=1) > 0.99


def test_the_first_action_is_held_through_the_countdown_but_for_its_jump(folder, monkeypatch):
    bot, match = PolicyBot(folder), self_play("bot", 40)
    bot.index, choices = 0, iter([[-1] * 5 + [0] * 3, [1] * 8, [0] * 8])
    monkeypatch.setattr(bot.brain, "controls", lambda state, car: next(choices))

    def answer(tick, phase, frame):
        return as_list(
            bot.get_output(packet(match, tick, phase=getattr(flat.MatchPhase, phase), first_frame=frame - tick))
        )

    settling, *settled = (answer(tick, "Countdown", frame) for frame, tick in enumerate([30, 0, 0, 0]))
    assert (settling[0], settled) == (-1, [[1, 1, 1, 1, 1, 0, 1, 1]] * 3)
    assert [answer(tick, "Kickoff", 4 + tick) for tick in range(9)] == [[1] * 8] * 8 + [[0] * 8]


def test_pads_that_a_map_lacks_count_as_active(folder):
    bot, match = PolicyBot(folder), self_play("bot", 1)
    bot.index, whole = 0, packet(match, 0)
    bare = flat.GamePacket(players=whole.players, balls=whole.balls, match_info=whole.match_info)
    assert as_list(bot.get_output(bare)) == in_process(folder, 0)(whole)


def test_eval_plays_a_folder_through_its_packets_as_it_plays_the_policy(folder, capsys):
    flags = "--against", "chase", "--games", 8, "--seconds", 5
    exported, own = (result_of(capsys, "eval", *name, *flags) for name in ([folder], ["bot", "--greedy"]))
    assert exported["touches_per_minute"] == pytest.approx(own["touches_per_minute"], rel=0.2)
    positions = [self_play(name, 240)["car_position"][-1] for name in (folder, "bot")]
    np.testing.assert_allclose(*positions, atol=1)


def test_a_wrapped_module_is_exported_with_an_id_of_its_own(folder, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(WRAPPED)
    result = result_of(capsys, "export", f"{tmp_path}/mine.py:policy", tmp_path / "bot", "--name", NAME)
    assert result["agent_id"] != json.loads((folder / "policy.json").read_text())["agent_id"]
    assert share_as_in_training(in_process(tmp_path / "bot", 1), self_play(f"{tmp_path}/mine.py:policy", 200), 1) > 0.97


@pytest.mark.parametrize(
    ("options", "says", "can_be_set_up"),
    [
        ({"game_mode": "hoops"}, "is for hoops", False),
        ({"arena": ROOT / "meshes/court.toml"}, "other boost pads and goals", False),
        ({"mutators": Mutators(gravity_z=[-600, -500], demo_mode="disabled")}, "gravity_z, demo_mode", True),
        ({"mutators": Mutators(unlimited_flips=True, gravity_z=[-700, -600])}, "the mutators unlimited_flips,", True),
    ],
)
def test_a_policy_that_learned_another_game_is_refused(options, says, can_be_set_up):
    with pytest.raises(ValueError, match=says):
        check_fits_the_game(MatchSpec(**options), custom_match=False)
    with contextlib.nullcontext() if can_be_set_up else pytest.raises(ValueError, match=says):
        check_fits_the_game(MatchSpec(**options), custom_match=True)


def test_a_policy_for_any_team_size_plays_a_smaller_match(tmp_path, capsys):
    result_of(capsys, "train", "--out", tmp_path / "run", "--team-sizes", "1,2", *TINY)
    result_of(capsys, "export", tmp_path / "run", tmp_path / "bot", "--team-size", 3, "--greedy")
    assert share_as_in_training(in_process(tmp_path / "bot", 3), self_play(tmp_path / "run", 300, size=2), 3) > 0.97


def test_a_sampling_bot_draws_from_an_rlgym_ppo_policys_distribution(tmp_path, capsys):
    result = result_of(capsys, "export", SAMPLES / "rlgym-ppo:default", tmp_path / "bot")
    assert (result["observation"], result["zero_padding"]) == ("rlgym", 1)
    expected = np.load(SAMPLES / "rlgym-ppo/expected.npz")
    rows = np.repeat(expected["observations"][:1].astype(np.float32), 20_000, axis=0)
    actions, controls = session(tmp_path / "bot/policy.onnx").run(None, {"observation": rows})
    assert set(actions) == {expected["actions"][0]}
    np.testing.assert_allclose(controls.mean(0), expected["probabilities"] @ np.array(RLGYM_ACTIONS), atol=0.04)


def test_a_users_torch_network_observation_actions_and_timing_go_along(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(OWN_TORCH_CODE)
    result_of(capsys, "train", "--out", "run", "--config", "mine.py", *TINY)
    assert main(["export", "run", "bot"]) == 2
    assert ("--config" in capsys.readouterr().err, Path("bot").exists()) == (True, False)
    assert result_of(capsys, "export", "run", "bot", "--config", "mine.py", "--greedy")["observation"] == "traced"
    match = self_play("run", 200, config=load_config("mine.py"))
    assert share_as_in_training(in_process("bot", 0), match, 0) == 1


def test_a_kernel_observation_needs_a_twin_that_agrees_with_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(OWN_KERNEL)
    Path("twin.py").write_text(TWIN)
    Path("wrong.py").write_text(TWIN.replace("boost[car]", "boost[car] / 100"))
    result_of(capsys, "train", "--out", "run", "--config", "mine.py", *TINY)
    export = ["export", "run", "bot", "--config", "mine.py", "--greedy"]
    assert (main(export), Path("bot").exists()) == (2, False)
    assert "could not start" in capsys.readouterr().err
    assert main([*export, "--observation", "wrong.py"]) == 2
    assert "wrong.py gives 0.3" in capsys.readouterr().err
    result_of(capsys, *export, "--observation", "twin.py")
    bot, match = PolicyBot(Path("bot")), self_play("chase", 1)
    bot.index = 1
    controls = as_list(bot.get_output(packet(match, 0)))
    seen = [*(match["ball_position"][0] - match["car_position"][0, 1]) / 1000, match["car_boost"][0, 1]]
    np.testing.assert_allclose(bot.brain.observe(*bot.tracker.state(1, 1)), seen, rtol=1e-5)
    assert controls == controls_from_discrete(load_policy("run", config=load_config("mine.py")).act(seen)).tolist()


def test_an_observation_that_needs_the_simulator_is_refused_with_its_cause():
    state = Simulation(1, device="cpu").get_state()
    with pytest.raises(ValueError, match="cannot run on what the game's packets give: state must be a State"):
        observation_graph(to_game_states, state)


def test_an_observation_that_does_not_fit_an_outside_policy_is_refused(tmp_path, capsys):
    (config := tmp_path / "padded.py").write_text(
        OWN_KERNEL.replace('"observation": observe', '"observation": "rlgym", "zero_padding": 3')
    )
    assert main(["export", str(SAMPLES / "rlgym-ppo"), str(tmp_path / "bot"), "--config", str(config)]) == 2
    assert "shape (92,), and its options give 172" in capsys.readouterr().err


def test_a_folder_of_another_version_is_refused(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "policy.json").write_text(json.dumps(json.loads((copy / "policy.json").read_text()) | {"version": 2}))
    with pytest.raises(ValueError, match="export the whole folder anew"):
        PolicyBot(copy)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["."], "not empty: add --force"),
        (["notes.txt"], "is not a folder"),
        (["new", "--name", "two\nlines"], "printable"),
        (["new", "--observation", "missing.py"], "missing.py"),
    ],
)
def test_a_mistake_writes_nothing(arguments, says, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").write_text("mine")
    assert main(["export", "bot", *arguments]) == 2
    assert says in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_policy_for_duels_makes_no_bot_for_teams(tmp_path, capsys):
    assert main(["export", str(ROOT / "carl_taichi/policy/bot.pt"), str(tmp_path / "new"), "--team-size", "2"]) == 2
    assert ("--team-size must be 1" in capsys.readouterr().err, list(tmp_path.iterdir())) == (True, [])
