"""`rate`, and users' agents in the commands."""

import gymnasium
import numpy as np
import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.cli import main
from carl_taichi.play.agents import scripted
from carl_taichi.play.matches import Matches
from carl_taichi.play.players import player_named
from carl_taichi.replay import load_recording
from tests.support import result_of, run_python

AGENTS = """
import numpy as np
from my_controls import FORWARD

class Driver:
    def act(self, state):
        state.car_position.zero_()  # which nobody else may see
        return np.tile(FORWARD, (*state.car_boost.shape, 1))

class Narrow:
    def act(self, state):
        return np.zeros(8)

class Silent:
    def act(self, state):
        pass

class Broken:
    def act(self, state):
        return state.boost

class Undefined:
    def act(self, state):
        return np.full((*state.car_boost.shape, 8), np.nan)

driver, number = Driver(), 3
"""
SHORT = ("--games", "2", "--seconds", "1")


@pytest.fixture
def agents(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my bots").mkdir()
    (tmp_path / "my bots/my_controls.py").write_text("FORWARD = [1, 0, 0, 0, 0, 0, 0, 0]")
    (tmp_path / "my bots/a.py").write_text(AGENTS, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "typo.py").write_text("x = 1\ndef act(:\n")
    return "my bots/a.py"


@pytest.mark.slow
def test_rate_orders_players_and_credits_each_with_its_own_games(capsys):
    result = result_of(capsys, "rate", "idle", "bot", "random", "--games", 8, "--seconds", 30, "--anchor", "idle")
    ratings = {row["name"]: row for row in result["ratings"]}
    assert (result["ratings"][0]["name"], ratings["idle"]["rating"], ratings["idle"]["error"]) == ("bot", 0, 0)
    assert abs(ratings["random"]["rating"]) < 2 * ratings["random"]["error"] < ratings["bot"]["rating"]
    assert [(row["player"], row["against"], round(2 * row["win_rate"])) for row in result["pairings"]] == [
        ("idle", "bot", 0),
        ("idle", "random", 1),
        ("bot", "random", 2),
    ]


@pytest.mark.parametrize("name", ["driver", "Driver"])
def test_a_file_names_an_agent_in_every_command(name, agents, capsys):
    agent = f"{agents}:{name}"
    result_of(
        capsys, "demo", "--no-view", "-n", 1, "--seconds", 1, "--blue", agent, "--orange", "idle", "--out", "a.npz"
    )
    assert load_recording("a.npz").matches[0]["car_controls"][-1, :, 0].tolist() == [1, 0]
    assert result_of(capsys, "eval", agent, "--against", agent, "--team-size", 2, *SHORT)["draws"] == 2
    assert main(["rate", agent, "chase", *SHORT]) == 0
    assert agent in capsys.readouterr().out
    env = gymnasium.make("carl_taichi/Soccar-v0", others=agent)
    env.reset()
    env.step(np.zeros(7, np.float32))
    assert env.unwrapped.simulation.get_state().car_controls[0, :, 0].tolist() == [0, 1]


def test_in_a_faster_environment_the_others_still_decide_every_8_ticks():
    env, seen = gymnasium.make("carl_taichi/Soccar-v0", others="random", frameskip=2), []
    env.reset(seed=0)
    for _ in range(8):
        env.step(np.zeros(7, np.float32))
        seen.append(env.unwrapped.simulation.get_state().car_controls[0, 1].tolist())
    assert seen == [seen[0]] * 4 + [seen[4]] * 4 != [seen[0]] * 8


@pytest.mark.parametrize(
    ("player", "says"),
    [
        ("my bots/a.py", "a.py:NAME"),
        ("my bots/a.py:drivr", "its agents are Driver, Narrow"),
        ("my bots/a.py:number", "act(state), got int"),
        ("my bots/a.py:Narrow", "a.py:Narrow must have shape (2, 2, 8)"),
        ("my bots/a.py:Silent", "a.py:Silent"),
        ("my bots/a.py:Broken", "a.py, line 20: AttributeError: the state has no 'boost'"),
        ("my bots/a.py:Undefined", "a.py:Undefined must be finite"),
        ("typo.py:act", "typo.py, line 2: SyntaxError"),
        ("missing.py:act", "missing.py: there is no such file"),
        ("chaser", "A player is idle, random, chase"),
    ],
)
def test_a_bad_agent_gives_one_line(player, says, agents, capsys):
    assert main(["rate", "idle", player, *SHORT]) == 2
    assert says in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(("frameskip", "action_delay"), [(8, 0), (4, 3), (12, 12)])
def test_the_others_keep_their_action_delay_and_no_event_is_lost(frameskip, action_delay):
    timing, jumps = {"frameskip": frameskip, "action_delay": action_delay}, []
    reward = [lambda context: jumps.append(context.events.jump[0, 0].item()) or context.events.goal]
    env = gymnasium.make("carl_taichi/Soccar-v0", others="chase", actions="controls", reward_funcs=reward, **timing)
    env.reset(seed=0)
    twin, jump = Simulation(1), torch.eye(8)[5]
    twin.restore(env.unwrapped.simulation.snapshot())
    you = scripted("you", lambda state, generator: jump.expand(1, 2, 8), **timing)
    *_, expected = Matches(twin, [you, player_named("chase")], torch.arange(2), seed=0).play(24 / 120)
    for _ in range(24 // frameskip):
        env.step(jump.numpy())
    state = env.unwrapped.simulation.get_state()
    env.unwrapped.simulation.set_state(ball_position=[[0, 5214, 300]], ball_velocity=[[0, 900, 0]])  # in at once
    assert (sum(jumps), env.step(jump.numpy())[1]) == (1, 1)
    assert state.car_velocity[0, 1].norm() > 100
    torch.testing.assert_close(state.car_position, expected.state.car_position, atol=1e-3, rtol=0)


def test_gymnasium_make_does_not_import_the_trainer():
    code = "import sys, carl_taichi.adapters.single; print([name for name in sys.modules if '.train' in name[:17]])"
    assert run_python(code).stdout.strip() == "[]"
