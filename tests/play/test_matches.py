import numpy as np
import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.play.agents import Player, scripted
from carl_taichi.play.matches import Matches
from carl_taichi.play.players import player_named
from carl_taichi.play.scripted import chase, idle
from carl_taichi.reference.simulation import ENGINES
from carl_taichi.replay import load_recording
from carl_taichi.train import load_policy
from tests.support import run_python

IDLE = scripted("idle", idle)


class Witness:
    """Steers by a hundredth more each time that it is asked."""

    def __init__(self):
        self.ticks, self.kickoffs = [], []

    def act(self, state):
        self.ticks.append(int(state.episode_ticks[0]))
        controls = torch.zeros(*state.car_boost.shape, 8)
        controls[..., 1] = len(self.ticks) / 100
        return controls

    def reset(self, mask):
        self.kickoffs.append(mask.tolist())

    def player(self, **timing):
        return Player("witness", lambda *seat: self, **timing)


def shoot(sim, match, side):
    sim.set_state([match], ball_position=[[0, 5150 * side, 300]], ball_velocity=[[0, 3000 * side, 0]])


def test_a_policy_plays_as_it_does_in_the_environment(device):
    env, policy = SoccarVectorEnv(4, discrete_actions=True, action_delay=1, device=device), load_policy("bot", device)
    observation, _ = env.reset(seed=2)
    sim = Simulation(4, device=device)
    sim.restore(env.simulation.snapshot())
    for _ in Matches(sim, [player_named("bot", greedy=True)]).play(2):
        observation = env.step(policy.act(observation))[0]
    assert sim.get_state().car_velocity.norm(dim=-1).mean() > 500
    assert torch.equal(sim.get_state().car_position, env.simulation.get_state().car_position)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_goal_is_counted_once_and_its_kickoff_is_announced(engine):
    sim, witness = ENGINES[engine](3, device="cpu"), Witness()
    shoot(sim, 1, 1)
    shoot(sim, 2, -1)
    first, second = Matches(sim, [witness.player(), IDLE], torch.tensor([0, 1])).play(16 / 120)
    assert (first.goals.tolist(), second.goals.tolist()) == ([0, 1, -1], [0, 0, 0])
    assert (first.state.blue_score.tolist(), first.state.ball_position[1, 1] > 5215) == ([0, 1, 0], True)
    assert witness.kickoffs == [[True] * 3, [False, True, True]]
    assert second.state.ball_position[:, 1].tolist() == [0, 0, 0]
    assert second.state.car_controls[..., 1].flatten().tolist() == pytest.approx([0.02, 0] * 3)


@pytest.mark.parametrize("timings", [[(8, 1), (8, 7)], [(4, 0), (6, 1)], [(8, 8), (2, 2)], [(8, 7), (8, 7)]])
def test_each_player_keeps_its_own_frameskip_and_delay(timings):
    witnesses = [Witness(), Witness()]
    players = [
        each.player(frameskip=skip, action_delay=delay) for each, (skip, delay) in zip(witnesses, timings, strict=True)
    ]
    for step in Matches(Simulation(1), players, torch.tensor([0, 1])).play(24 / 120):
        last_tick = int(step.state.episode_ticks) - 1
        expected = [max(0, (last_tick - delay) // skip + 1) / 100 for skip, delay in timings]
        assert step.state.car_controls[0, :, 1].tolist() == pytest.approx(expected)
    assert [each.ticks for each in witnesses] == [list(range(0, 24, skip)) for skip, _ in timings]


def test_a_fault_and_the_time_limit_bring_a_kickoff():
    sim = Simulation(2)
    sim.set_state([1], ball_position=[[9000, 0, 500]])
    steps = list(Matches(sim, [IDLE], max_ticks=16).play(24 / 120))
    assert [step.ended.tolist() for step in steps] == [[False, True], [True, False], [False, True]]
    assert sim.get_state().faults.tolist() == [0, 1]


def test_rocketsim_shows_the_state_as_ours_does():
    sims = [engine(16, physics="rocketsim", device="cpu") for engine in ENGINES.values()]
    for sim in sims:
        sim.reset(seed=1)
    ours, theirs = ([*Matches(sim, [scripted("chase", chase)]).play(1.6)][-1].state for sim in sims)
    assert (ours.boost_pad_timer > 0).any()
    for name in ("boost_pad_timer", "car_handbrake", "car_controls", "car_boost", "car_boosting_time", "episode_ticks"):
        agree = torch.isclose(getattr(ours, name).float(), getattr(theirs, name).float(), atol=0.01)
        assert agree.view(16, -1).all(dim=1).float().mean() > 0.8, name


def test_a_recording_keeps_the_score_across_goals(tmp_path, monkeypatch):
    monkeypatch.setattr("carl_taichi.replay.capture.MOST_PACKED_STATES", 3)
    matches = Matches(sim := Simulation(2, 2, 2, team_sizes=[[2, 2], [1, 2]]), [IDLE])
    capture = matches.record(torch.tensor([1], device=sim.device))
    for side in (1, 1, -1):
        shoot(sim, 1, side)
        matches.step()
        matches.step()
    sim.set_state(blue_score=[7, 7])
    matches.step()
    capture.recording(capture.take()).save(tmp_path / "match.npz")
    frames = load_recording(tmp_path / "match.npz").matches[1]
    assert frames["blue_score"].tolist() == [0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 7, 7]
    assert frames["orange_score"].tolist() == [0] * 9 + [1, 1, 1, 0, 0]
    assert frames["reward"][1].tolist() == [1, 1, -1, -1]
    np.testing.assert_array_equal(frames["car_present"], [[True, False, True, True]] * 14)


def test_a_program_that_closes_nothing_exits_in_silence():
    code = "import carl_taichi.play.players as p, carl_taichi.play.matches as m, carl_taichi as c\n"
    result = run_python(code + "kept = m.Matches(c.Simulation(2), [p.player_named('bot')]); step = kept.step()")
    assert (result.returncode, "Exception" in result.stderr) == (0, False)
