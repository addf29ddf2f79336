"""The league, several team sizes, and the gameplay figures."""

import dataclasses

import numpy as np
import pytest
import torch

from carl_taichi.gymnasium import RandomStart, SoccarVectorEnv
from carl_taichi.train import TrainConfig, league, load_policy, train
from tests.support import shoot
from tests.train.learners import ppo_of

SMALL = {"matches": 4, "rollout": 4, "minibatches": 2, "width": 8, "learning_rate": 0}


def learner(device, **changes):
    return ppo_of(device, **SMALL | changes)


def test_an_earlier_version_plays_its_cars_and_is_not_learned_from(device):
    ppo = learner(device, past_opponents=0.5, action_masks=False)
    ppo.iterate()
    ppo.policy.head.output.bias.data[2 * 7 + 2] = 100  # full throttle, which the version in the pool does not know
    throttles = []
    for _ in range(4):
        ppo.iterate()
        throttles.append(ppo.env.env.simulation.get_state().car_controls[..., 0].flatten())
    assert (torch.stack(throttles) == 1).all(0).tolist() == [True, True, True, True, True, False, True, False]
    assert ppo.samples == ppo.rollout.rewards.numel() == 4 * 6


def test_goals_against_the_league_move_the_rating_and_others_do_not(device):
    ppo, ratings = learner(device, past_opponents=0.5, team_size=2), []
    for match in (0, 2, 3):
        shoot(ppo.env.env, match)
        ratings.append(ppo.iterate().values()["league/rating"])
    assert ratings[0] == 0 < ratings[1] < ratings[2]
    assert ppo.league.state_dict()["goals"].tolist() == [[0, 0], [2, 0]]


def test_hard_opponents_are_chosen_more_and_the_scale_outlasts_the_pool(monkeypatch):
    monkeypatch.setattr(league, "POOL_SIZE", 3)
    pool, strengths, chosen = learner("cpu", past_opponents=0.5, league_steps=100, rollout=256).league, [], []
    for steps in range(600):
        strength = 100 * (steps // 100)  # the learner's, in Elo
        pool.prepare(steps)
        strengths = [*strengths, max(0, strength - 100)][-3:] if steps % 100 == 0 else strengths
        chosen.append(pool.playing)
        share = 1 / (1 + 10 ** ((strengths[pool.playing] - strength) / 400))
        rating = pool.rating_after(50 * share, 50 * (1 - share))
    oldest, middle, newest = np.bincount(chosen[300:])
    assert oldest < middle < newest
    assert rating == pytest.approx(500, rel=0.25)


def test_a_resumed_run_keeps_its_league_even_through_a_start_without_it(tmp_path):
    config = TrainConfig(**SMALL, past_opponents=0.5, league_steps=48, device="cpu", threads=1)
    for versions, share in ((2, 0.5), (2, 0), (4, 0.5)):
        result = train(dataclasses.replace(config, past_opponents=share), tmp_path, steps=72, resume=True)
        assert len(torch.load(result["checkpoint"])["algorithm"]["league"]["versions"]) == versions


def test_the_gameplay_figures_are_what_the_states_show(device):
    contexts = []
    watching = {lambda context: contexts.append(context) or 0 * context.events.goal: 1}
    ppo = learner(device, matches=64, rollout=32, past_opponents=0, rewards=watching)
    ball = ppo.env.env.simulation.get_state().car_position[5, 0] + torch.tensor([0, 0, 130], device=device)
    ppo.env.env.simulation.set_state([5], ball_position=ball[None], ball_velocity=[[0, 0, -500]])
    shoot(ppo.env.env, 0)
    figures = ppo.iterate().values()

    def mean(value):
        return torch.stack([value(each.current, each.events).float() for each in contexts]).mean().item()

    touches = mean(lambda state, events: events.touch)
    expected = {
        "game/goals_per_minute": 900 * mean(lambda state, events: events.goal > 0),
        "game/touches_per_minute": 900 * touches,
        "game/touch_height": mean(lambda state, events: events.touch * state.ball_position[:, 2:]) / touches,
        "game/speed": mean(lambda state, events: state.car_velocity.norm(dim=-1) * ~state.car_demoed),
        "game/boost": mean(lambda state, events: state.car_boost),
        "game/air_share": mean(lambda state, events: ~state.car_on_ground & ~state.car_demoed),
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert min(expected.values()) > 0


@pytest.fixture(scope="module")
def team_run(tmp_path_factory):
    config = TrainConfig(**SMALL | {"matches": 6}, team_sizes=(1, 2, 3), past_opponents=0.5, device="cpu", threads=1)
    return config, train(config, tmp_path_factory.mktemp("teams"), steps=1)


def test_only_the_cars_that_are_present_are_learned_from(team_run):
    assert team_run[1]["steps"] == 4 * (6 + 12)


def test_the_team_policy_ignores_the_order_of_cars_and_the_room_left_empty(team_run):
    policy = load_policy(team_run[1]["checkpoint"])
    room = SoccarVectorEnv(8, 3, 3, team_sizes=[[2, 2]] * 8, reset_state_provider=RandomStart(), device="cpu")
    room.reset()
    state = room.simulation.get_state()

    def hidden(order):
        names = ("position", "velocity", "angular_velocity", "forward", "up", "boost")
        start = {f"car_{name}": getattr(state, f"car_{name}")[:, order] for name in names}
        start |= {f"ball_{name}": getattr(state, f"ball_{name}") for name in names[:3]}
        start["simulation_indices"] = torch.arange(8)
        sizes = {"team_sizes": [[2, 2]] * 8} if len(order) == 6 else {}
        env = SoccarVectorEnv(8, *[len(order) // 2] * 2, reset_state_provider=lambda mask: start, device="cpu", **sizes)
        return policy.hidden(policy.inputs(env.reset()[0][:: len(order)]))

    plain = hidden([0, 1, 3, 4])
    torch.testing.assert_close(hidden([0, 1, 4, 3]), plain, atol=1e-4, rtol=0)
    torch.testing.assert_close(hidden([0, 1, 2, 3, 4, 5]), plain, atol=1e-4, rtol=0)
    assert (hidden([0, 3, 1, 4]) - plain).abs().max() > 1e-2, "a mate must not look like an opponent"


def test_a_team_run_may_go_on_with_other_sizes(team_run, tmp_path):
    config = dataclasses.replace(team_run[0], team_sizes=None, team_size=1, start_from=team_run[1]["checkpoint"])
    assert load_policy(train(config, tmp_path, steps=1)["checkpoint"]).spec.match.teams == [(1, 1)]
