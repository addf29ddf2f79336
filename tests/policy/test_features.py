"""What the networks see, and what the head makes of a car's situation."""

import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.constants import BOOST_PAD_POSITIONS
from carl_taichi.env.actions import controls_from_discrete
from carl_taichi.gymnasium import RandomStart, SoccarVectorEnv
from carl_taichi.policy.ball_path import BallPath
from carl_taichi.policy.columns import Columns
from carl_taichi.policy.features import FEATURES, FeatureWriter, features_of
from tests.train.learners import ppo_of


def scattered(n_sim, size, **options):
    """With a third of the pads empty."""
    env = SoccarVectorEnv(n_sim, size, size, reset_state_provider=RandomStart(), **options)
    env.reset(seed=0)
    timers = torch.randint(-4, 3, (n_sim, len(BOOST_PAD_POSITIONS)), generator=torch.Generator().manual_seed(0))
    env.simulation.set_state(boost_pad_timer=timers.clamp(min=0).float().to(env.device))
    return env


def observed(env):
    return env.runner.observe().as_subclass(torch.Tensor).clone()


def opinionated(**settings):
    policy = ppo_of("cpu", matches=2, minibatches=1, **settings).policy
    policy.head.output.weight.data *= 100
    return policy


def chances(policy, env):
    """(choices, slots, rows)."""
    return policy.distribution(policy.inputs(observed(env))).log_probs.exp().detach()


@pytest.mark.parametrize("name", ["ego", "predictive"])
@pytest.mark.parametrize("team_size", [1, 3])
def test_features_put_the_ball_in_the_cars_axes(name, team_size):
    env = scattered(16, team_size)
    features, state = features_of(name, observed(env)), env.simulation.get_state()
    way = torch.nn.functional.normalize(state.ball_position[:, None] - state.car_position, dim=-1)
    local = torch.stack([(way * axis).sum(-1) for axis in (state.car_forward, state.car_right, state.car_up)], dim=-1)
    torch.testing.assert_close(features[:, :3], local.flatten(0, 1), atol=0.01, rtol=0)


@pytest.mark.parametrize("name", FEATURES)
def test_the_kernel_writes_the_features_that_torch_does(device, name):
    env, mirror = scattered(8, 2, device=device), FEATURES[name].has_situation
    observation, rows = observed(env), torch.tensor([30, 2, 7, 8, 13, 21], device=device)
    expected = features_of(name, observation, mirror)[rows]
    written = FeatureWriter(name, rows, env.num_envs, mirror)(expected.new_zeros(expected.shape), observation)
    torch.testing.assert_close(written, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("position", "velocity", "seconds", "tolerance"),
    [
        ([0, 0, 300], [500, -700, 900], 2.0, 80),  # in flight
        ([0, 0, 900], [900, 0, 0], 2.0, 150),  # after a bounce
        ([3000, 0, 600], [2000, 0, 500], 1.0, 100),  # off a wall
        ([0, 4000, 300], [0, 1500, 200], 0.9, 40),  # into a net
        ([0, 4000, 1000], [0, 1500, 200], 0.9, 60),  # and over it
    ],
)
def test_the_balls_path_is_near_the_simulated_one(position, velocity, seconds, tolerance):
    sim = Simulation(1, 0, 0, device="cpu")
    sim.set_state(ball_position=[position], ball_velocity=[velocity])
    row = Columns(torch.tensor([position + velocity], dtype=torch.float32))
    predicted = BallPath(row, row.vector(0), row.vector(3)).at(seconds)[:, 0]
    assert (predicted - sim.predict_ball(1, round(120 * seconds)).ball_position[0, 0]).norm() < tolerance


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("mirror", [True, False])
def test_a_mirrored_policy_plays_the_mirror_image_of_a_match_with_left_and_right_swapped(size, mirror):
    env, policy = scattered(32, size, device="cpu"), opinionated(team_size=size, mirror=mirror)
    before, state, flip = chances(policy, env), env.simulation.get_state(), torch.tensor([-1.0, 1, 1])
    across = [BOOST_PAD_POSITIONS.index((-x, y, z)) for x, y, z in BOOST_PAD_POSITIONS]
    vectors = "ball_position ball_velocity car_position car_velocity car_forward car_up".split()
    env.simulation.set_state(
        **{name: getattr(state, name) * flip for name in vectors},
        **{name: getattr(state, name) * -flip for name in ("ball_angular_velocity", "car_angular_velocity")},
        boost_pad_timer=state.boost_pad_timer[:, across],
    )
    before[1:, [0, 5]] = before[1:, [0, 5]].flip(0)  # steer and roll
    assert torch.allclose(chances(policy, env), before, atol=1e-3) == mirror


def test_masks_rule_out_only_what_has_no_effect():
    env, policy = SoccarVectorEnv(4, device="cpu"), ppo_of("cpu", matches=2, minibatches=1).policy
    places, up = torch.tensor([[900.0, 0, 17], [900, 0, 900], [900, 0, 900], [900, 0, 40]]), [[0, 0, 1]] * 3
    env.simulation.set_state(
        car_position=torch.stack([places, places * torch.tensor([-1, 1, 1])], 1),
        car_up=torch.tensor([*up, [0, 0, -1.0]])[:, None].expand(4, 2, 3),
        car_on_ground=[[1, 1], [0, 0], [0, 0], [0, 0]],
        car_has_flipped=[[0, 0], [0, 0], [1, 1], [1, 1]],
        car_boost=[[0, 0], [50, 50], [50, 50], [50, 50]],
    )
    actions = policy.act(observed(env)[::2].expand(500, -1, -1), torch.Generator().manual_seed(0))
    throttle, _, _, _, roll, jump, boost, _ = (controls_from_discrete(actions).std(0) > 0).T.tolist()
    assert (throttle, roll) == ([True, False, False, False], [False, True, True, True])
    assert (jump, boost) == ([True, True, False, True], [False, True, True, True])


def test_the_features_for_teams_begin_with_the_nearest_opponent_as_in_a_duel():
    large, duel = scattered(16, 3, device="cpu", team_sizes=[(2, 2), (3, 3)] * 8), scattered(16, 1, device="cpu")
    state = large.simulation.get_state()
    distances = (state.car_position - state.ball_position[:, None]).norm(dim=-1) + 1e6 * ~state.car_present
    nearest = 3 + distances[:, 3:].argmin(1)
    rows, cars = torch.arange(16)[:, None], torch.stack([0 * nearest, nearest], 1)
    values = {name: each[rows, cars] if name.startswith("car_") else each for name, each in state.as_dict().items()}
    left_out = "last_toucher", "car_bump_victim", "team_sizes"
    duel.simulation.set_state(**{name: each for name, each in values.items() if name not in left_out})
    expected = features_of("predictive", observed(duel)[::2], True)[:, :-5]
    got = features_of("predictive-teams", observed(large)[::6], True)
    torch.testing.assert_close(got[:, : expected.shape[1]], expected, atol=1e-4, rtol=0)


def own_reward(context):
    return context.current.car_position[..., 0]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("predictive", True, True)),
        ({"team_size": 2}, ("predictive-teams", True, True)),
        ({"rewards": {own_reward: 1}}, ("predictive", False, True)),
        ({"env": {"actions": "rlgym"}}, ("predictive", False, False)),
        ({"game_mode": "hoops"}, ("ego", False, False)),
        ({"env": {"observation": "rlgym"}}, ("raw", False, False)),
    ],
)
def test_by_default_a_mirror_and_masks_are_on_only_where_they_are_sound(settings, expected):
    spec = ppo_of("cpu", matches=2, minibatches=1, **settings).policy.spec
    assert (spec.features, spec.mirror, spec.action_masks) == expected


def test_a_mirror_that_cannot_be_had_is_refused():
    with pytest.raises(ValueError, match="mirror needs predictive features"):
        ppo_of("cpu", matches=2, minibatches=1, mirror=True, features="ego")
