"""Built-in rewards and starts, and the user's own end conditions."""

import numpy as np
import pytest
import torch

from carl_taichi import Env
from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.gymnasium import (
    KickoffStart,
    MirroredStart,
    MixedStart,
    RandomStart,
    ReplayStart,
    SoccarVectorEnv,
    Start,
    WeightedReward,
)
from tests.replay.staged import staged, staged_frames
from tests.support import idle


def test_each_stock_reward(device):
    seen = {}

    def spy(context):
        seen.update({name: term(context).float().cpu() for name, term in STOCK_REWARDS.items()})
        return context.events.goal

    env = SoccarVectorEnv(4, frameskip=1, reward_funcs=[spy], device=device)
    env.simulation.set_state(
        ball_position=[[0, 5210, 300], [0, 160, 530], [0, 0, 500], [0, 0, 500]],
        ball_velocity=[[0, 3000, 0], [0, 0, 1], [0, 0, 1], [0, 0, 1]],
        car_position=[
            [[0, 0, 17], [900, 0, 17]],
            [[0, 0, 500], [900, 0, 17]],
            [[0, -1000, 500], [0, 1000, 500]],
            [[2000, 0, 17], [2000, 115, 17]],
        ],
        car_velocity=[[[0, 0, 0]] * 2, [[0, 1000, 0], [0, 0, 0]], [[0, 1150, 0]] * 2, [[0, 2300, 0], [0, 0, 0]]],
        car_forward=[[[0, 1, 0]] * 2] * 4,
        car_boost=[[25, 100]] * 4,
        car_is_supersonic=[[0, 0]] * 3 + [[1, 0]],
    )
    env.step(idle(env))
    expected = {
        "goal": (0, [1, -1]),
        "ball_toward_goal": (0, [0.35, -0.5]),
        "touch": (1, [1, 0]),
        "touch_strength": (1, [env.simulation.get_state().ball_velocity[1].norm().item() / 2300, 0]),
        "speed_toward_ball": (2, [0.5, -0.5]),
        "kickoff_speed": (2, [0.5, -0.5]),
        "facing_ball": (2, [1, -1]),
        "boost": (2, [0.5, 1]),
        "air": (1, [1, 0]),
        "demolition": (3, [1, -1]),
    }
    for name, (match, values) in expected.items():
        assert seen[name][match].tolist() == pytest.approx(values, abs=0.01), name
    assert (seen["speed_toward_ball"][1, 0] > 0.1, seen["kickoff_speed"][1].tolist()) == (True, [0, 0])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [2, 6, 10]),
        ({"team_spirit": 0.5}, [3, 5, 10]),
        ({"zero_sum": True}, [-8, -4, 6]),
        ({"team_spirit": 1, "zero_sum": True}, [-6, -6, 6]),
    ],
)
def test_weights_team_spirit_and_zero_sum(options, expected, device):
    def own(context):
        return torch.tensor([[1, 3, 5]], device=device)

    env = SoccarVectorEnv(1, 2, 1, reward_funcs=[WeightedReward({own: 2, "boost": 0}, **options)], device=device)
    _, reward, _, _, info = env.step(idle(env))
    assert reward.tolist() == expected
    assert (info["reward/own"].tolist(), info["_reward/own"].all()) == ([3] * 3, True)
    assert info["reward/boost"][0].item() == pytest.approx(3**-0.5)


@pytest.mark.parametrize(("value", "says"), [(torch.zeros(3), "shape"), (torch.full((2, 2), torch.nan), "finite")])
def test_a_bad_term_is_named(value, says):
    def dribble(context):
        return value

    env = SoccarVectorEnv(2, reward_funcs=[WeightedReward({"goal": 1, dribble: 1})])
    with pytest.raises(ValueError, match=f"'dribble'.*{says}"):
        env.step(idle(env))


def test_random_starts_are_seeded_apart_and_playable(device):
    env = SoccarVectorEnv(256, 3, 3, reset_state_provider=RandomStart(), device=device)
    first, other, again = (env.reset(seed=seed)[0] for seed in (1, 2, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    state = env.simulation.get_state()
    bodies = torch.cat([state.car_position, state.ball_position[:, None]], dim=1)
    assert (torch.cdist(bodies, bodies) + 1e4 * torch.eye(7, device=device)).min() > 200
    assert state.car_on_ground.float().mean().item() == pytest.approx(0.8, abs=0.04)
    for _ in range(30):
        info = env.step(idle(env))[4]
    assert info["faults"].sum() == 0


@pytest.mark.parametrize("observation", ["carl", "rlgym"])
@pytest.mark.parametrize("mode", ["same_step", "next_step"])
def test_after_a_providers_restart_the_whole_observation_is_of_the_new_state(mode, observation, device):
    options = {"observation": observation, "autoreset_mode": mode, "device": device}
    env = SoccarVectorEnv(32, 2, 2, max_ticks=80, reset_state_provider=RandomStart(car_in_air=0.5), **options)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(10 + (mode == "next_step")):
        was_reset = env.step(env.action_space.sample())[0]
    state, fresh = env.simulation.get_state(), SoccarVectorEnv(32, 2, 2, **options)
    names = "position velocity angular_velocity".split()
    names = [f"ball_{name}" for name in names] + [f"car_{name}" for name in (*names, "rotation", "boost")]
    fresh.simulation.set_state(**{name: getattr(state, name) for name in names})
    unchanged = fresh.reset(options={"reset_mask": np.zeros(32, bool)})[0]
    assert 0.3 < state.car_on_ground.float().mean() < 0.7
    assert torch.equal(was_reset, unchanged)


class Corner(Start):
    def draw(self, kickoff, n_blue, generator):
        def rows(*values):
            return torch.tensor(values, device=generator.device).expand(len(kickoff["car_boost"]), -1)

        return {
            "ball_position": rows(1000.0, 2000.0, 300.0),
            "ball_angular_velocity": rows(1.0, 2.0, 3.0),
            "car_boost": rows(10.0, 90.0),
        }


def test_mixes_and_mirrors(device):
    start = MixedStart({KickoffStart(): 1, MirroredStart(Corner()): 3})
    env = SoccarVectorEnv(1024, reset_state_provider=start, device=device)
    env.reset()
    state = env.simulation.get_state()
    seen = torch.cat([state.ball_position[:, :2], state.ball_angular_velocity, state.car_boost[:, :1]], dim=1)
    kinds, counts = seen.round().unique(dim=0, return_counts=True)
    assert kinds.tolist() == [
        [-1000, -2000, -1, -2, 3, 90],
        [-1000, 2000, 1, -2, -3, 10],
        [0, 0, 0, 0, 0, 33],
        [1000, -2000, -1, 2, -3, 90],
        [1000, 2000, 1, 2, 3, 10],
    ]
    assert (counts / 1024).tolist() == pytest.approx([3 / 16, 3 / 16, 1 / 4, 3 / 16, 3 / 16], abs=0.04)
    assert (state.car_position[..., 1] * state.team_sign < 0).all()


def test_replay_starts_are_frames_in_play(tmp_path, device):
    frames = staged_frames(5, ball_position=[(100 * frame, 0, 93) for frame in range(5)], car_boost=70)
    frames["car_demoed"][1, 0], frames["ball_position"][2, 1], frames["car_velocity"][3] = True, 5300, np.nan
    staged(frames).save(tmp_path / "game.npz")
    start = ReplayStart([tmp_path / "game.npz"])
    env = SoccarVectorEnv(32, reset_state_provider=start, device=device)
    env.reset()
    state = env.simulation.get_state()
    assert state.ball_position[:, 0].unique().tolist() == [0, 400]
    assert (state.car_boost.unique().item(), state.car_forward[0, 1].tolist()) == (70, [1, 0, 0])
    with pytest.raises(ValueError, match=r"2v2.*only 1v1"):
        SoccarVectorEnv(2, 2, 2, reset_state_provider=start, device=device).reset()


@pytest.mark.parametrize(
    ("make", "error", "says"),
    [
        (lambda: WeightedReward({"gaol": 1}), ValueError, "gaol"),
        (lambda: WeightedReward({"goal": 1}, team_spirit=2), ValueError, "team_spirit"),
        (lambda: WeightedReward(["goal"]), TypeError, "weights"),
        (lambda: RandomStart(car_in_air=-1), ValueError, "car_in_air"),
        (lambda: MixedStart({RandomStart: 1}), TypeError, "RandomStart()"),
        (lambda: MixedStart({RandomStart(): 0}), ValueError, "not all zero"),
        (lambda: ReplayStart([]), ValueError, "got none"),
        (lambda: ReplayStart("missing.replay"), ValueError, "missing.replay"),
        (lambda: SoccarVectorEnv(1, termination_funcs=len), TypeError, "termination_funcs"),
        (lambda: SoccarVectorEnv(1, reset_state_provider=RandomStart), TypeError, "RandomStart()"),
    ],
)
def test_bad_arguments(make, error, says):
    with pytest.raises(error, match=says):
        make()


def test_own_end_conditions(device):
    def ball_is_high(state):
        return state.ball_position[:, 2] > 1000

    def car_is_empty(state):
        return state.car_boost == 0

    env = SoccarVectorEnv(4, termination_funcs=[ball_is_high], truncation_funcs=[car_is_empty], device=device)
    env.simulation.set_state([1, 3], ball_position=[[0, 0, 1500]] * 2)
    env.simulation.set_state([2, 3], car_boost=[[9, 0]] * 2)
    observation, _, terminated, truncated, info = env.step(idle(env))
    assert (terminated[::2].tolist(), truncated[::2].tolist()) == ([0, 1, 0, 1], [0, 0, 1, 0])
    assert info["final_obs"].ball.position[2, 2] > 0.5 > observation.ball.position[2, 2]
    assert not torch.logical_or(*env.step(idle(env))[2:4]).any()


def test_a_bad_end_condition_is_named():
    def flat(state):
        return state.ball_position[:, 2]

    with pytest.raises(TypeError, match="'flat' must be boolean"):
        Env(2, termination_funcs=[flat]).step(torch.zeros(2, 2, 7, dtype=torch.int32))
