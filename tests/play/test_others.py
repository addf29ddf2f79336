"""`SoccarVectorEnv(others=)`, agents with their own timing, and policies from other trainers."""

import gymnasium
import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.gymnasium import CARLTorchVectorEnv, RecordMatches, SoccarVectorEnv, WeightedReward
from carl_taichi.play.matches import Matches
from carl_taichi.play.other_teams import in_any_teams
from carl_taichi.play.players import player_named
from carl_taichi.replay import load_recording
from carl_taichi.train import wrap_policy
from tests.support import ROOT, play, result_of, shoot


class Swerver:
    """Its steering depends on the tick at which it is asked."""

    def __init__(self, frameskip, action_delay):
        self.frameskip, self.action_delay, self.resets = frameskip, action_delay, []

    def act(self, state):
        controls = torch.ones_like(state.car_controls) * torch.eye(8, device=state.car_boost.device)[0]
        controls[..., 1] = (state.episode_ticks[:, None] / 5).sin()
        return controls

    def reset(self, mask):
        self.resets += mask.nonzero().flatten().tolist()


@pytest.mark.parametrize(("own", "theirs"), [((8, 1), (8, 1)), ((8, 1), (8, 7)), ((8, 8), (6, 0)), ((4, 0), (12, 12))])
def test_each_side_keeps_its_own_timing_to_the_tick(own, theirs, device):
    timing = dict(zip(("frameskip", "action_delay"), own, strict=True))
    env = SoccarVectorEnv(3, 2, 1, others=Swerver(*theirs), actions="controls", device=device, **timing)
    env.reset(seed=0)
    twin, you = Simulation(3, 2, 1, device=device), Swerver(*own)
    twin.restore(env.simulation.snapshot())
    list(Matches(twin, [player_named(you), player_named(Swerver(*theirs))], torch.tensor([0, 0, 1])).play(0.8))
    for _ in range(96 // own[0]):
        env.step(you.act(env.simulation.get_state())[:, :2])
    torch.testing.assert_close(
        env.simulation.get_state().car_position, twin.get_state().car_position, atol=1e-3, rtol=0
    )


def test_the_rows_are_blues_in_every_result(device, tmp_path):
    other, reward = Swerver(8, 7), WeightedReward({"goal": 1})
    inner = SoccarVectorEnv(3, 2, 2, others=other, reward_funcs=[reward], device=device)
    env = RecordMatches(gymnasium.wrappers.vector.TransformReward(inner, lambda reward: 2 * reward), tmp_path / "a.npz")
    observation, _ = env.reset(seed=[1, 1, 2, 2, 1, 1])
    assert isinstance(inner, SoccarVectorEnv)
    assert (env.num_envs, observation.shape, env.action_space.shape) == (6, (6, 198), (6, 7))
    assert torch.equal(observation.cars.ego.position[:2], observation.cars.ego.position[4:])
    other.resets.clear()
    shoot(inner, 1)
    _, rewards, terminated, _, info = env.step(env.action_space.sample())
    assert (rewards.tolist(), terminated.tolist(), other.resets) == (
        [0, 0, 2, 2, 0, 0],
        [False, False, True, True, False, False],
        [1],
    )
    assert (info["final_obs"].shape, info["reward/goal"].tolist()) == ((6, 198), pytest.approx([1 / 3] * 6))
    env.close()
    assert load_recording(tmp_path / "a.npz").matches[1]["reward"][1].tolist() == [2, 2, -1, -1]


def test_make_vec_counts_blues_cars_and_carls_class_takes_no_others():
    env = gymnasium.make_vec("carl_taichi/Soccar-v0", num_envs=3, others="bot")
    env.reset()
    assert (env.unwrapped.n_sim, env.step(env.action_space.sample())[0].shape) == (3, (3, 144))
    with pytest.raises(TypeError, match="others"):
        CARLTorchVectorEnv(1, others="bot")


def test_an_agents_timing_must_be_possible():
    with pytest.raises(ValueError, match="the action_delay of Swerver must be"):
        player_named(Swerver(4, 5))


def test_in_larger_teams_a_1v1_policy_sees_itself_and_the_opponent_nearest_to_the_ball(device):
    large, duel = Simulation(8, 2, 2, device=device), Simulation(8, device=device)
    play(large, 30)
    state, bot = large.get_state(), player_named(ROOT / "carl_taichi/policy/bot.pt", greedy=True)
    nearest = 2 + (state.car_position - state.ball_position[:, None]).norm(dim=-1)[:, 2:].argmin(1)
    rows, cars = torch.arange(8, device=device)[:, None], torch.stack([torch.ones_like(nearest), nearest], 1)
    values = {name: each[rows, cars] if name.startswith("car_") else each for name, each in state.as_dict().items()}
    duel.set_state(**{name: each for name, each in values.items() if name not in ("last_toucher", "car_bump_victim")})
    expected = bot.make_agent(duel, duel.get_state().car_present, None).act(duel.get_state())[:, 0]
    got = in_any_teams(bot).make_agent(large, state.car_present, None).act(state)[:, 1]
    assert (torch.equal(got, expected), len(got.unique(dim=0)) > 1) == (True, True)


def test_a_wrapped_module_plays_as_the_policy_inside_it(tmp_path, capsys):
    lines = "from carl_taichi.train import *", "bot = load_policy('bot')", "mine = wrap_policy(bot, **bot.env_options)"
    (tmp_path / "wrap.py").write_text("\n".join(lines))
    flags = "--against", "chase", "--games", 8, "--seconds", 10
    wrapped, own = (
        result_of(capsys, "eval", *name, *flags) for name in ([f"{tmp_path}/wrap.py:mine"], ["bot", "--greedy"])
    )
    assert wrapped == own
    assert wrapped["touches_per_minute"] > 5


@pytest.mark.parametrize(
    ("module", "says"),
    [(torch.nn.Linear(172, 90), r"must give actions of Discrete\(90\)"), (torch.nn.Linear(9, 1), r"\(rows, 172\)")],
)
def test_a_module_that_does_not_fit_its_options_is_refused_at_once(module, says):
    with pytest.raises(ValueError, match=says):
        wrap_policy(module, observation="rlgym", actions="rlgym")


def test_a_wrapped_modules_action_out_of_range_is_an_error():
    class Constant(torch.nn.Module):
        def forward(self, observations):
            return torch.full((len(observations),), 90)

    policy = wrap_policy(Constant(), actions="rlgym", device="cpu", seed=3)
    with pytest.raises(ValueError, match="the actions of WrappedPolicy must be between 0 and 89"):
        Matches(Simulation(1), [player_named(policy)]).step()
