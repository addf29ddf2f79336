import numpy as np
import pytest
import torch

import carl_taichi
from carl_taichi import Mutators, Simulation
from carl_taichi.constants import KICKOFF_SPOTS
from carl_taichi.state.rules import countdown_ticks
from tests.support import controls, everything, play


@pytest.mark.parametrize(("n_blue", "n_orange"), [(1, 0), (0, 2), (3, 1), (4, 4)])
def test_kickoff_is_one_shuffle_for_both_teams(n_blue, n_orange, device):
    state = Simulation(200, n_blue, n_orange, device=device).get_state()
    places = state.car_position[..., :2] * state.team_sign[:, None]
    which = torch.cdist(places.cpu(), torch.tensor(KICKOFF_SPOTS)[None, :, :2]).argmin(-1)
    torch.testing.assert_close(places.cpu(), torch.tensor(KICKOFF_SPOTS)[which][..., :2])
    assert set(which[:, 0].tolist()) == set(range(5))
    shared = min(n_blue, n_orange)
    assert torch.equal(which[:, :shared], which[:, n_blue : n_blue + shared])
    assert all(len(set(row[:n_blue])) == n_blue for row in which.tolist())
    assert (state.car_forward[..., 1] * state.team_sign > 0.7).all()


def test_a_goal_counts_once_and_resets_nothing(device):
    sim = Simulation(2, 0, 0, device=device)
    sim.set_state(ball_position=[[0, 5000, 300], [0, -5000, 300]], ball_velocity=[[0, 500, 0], [0, -500, 0]])
    sim.step(ticks=120)
    state = sim.get_state()
    assert (state.blue_score.tolist(), state.orange_score.tolist()) == ([1, 0], [0, 1])
    assert (state.ball_position[:, 1].abs() > 5400).all()


def test_a_resting_ball_sleeps_even_in_the_air(device):
    sim = Simulation(1, 0, 0, device=device)
    sim.set_state(ball_position=[[0, 0, 800]])
    sim.step(ticks=60)
    assert sim.get_state().ball_position.tolist() == [[0, 0, 800]]


@pytest.mark.parametrize(("pad", "boost", "ticks"), [(0, 100, 1201), (20, 12, 480)])
def test_a_pad_pays_and_comes_back(pad, boost, ticks, device):
    sim = Simulation(1, 1, 0, device=device)
    x, y, _ = carl_taichi.BOOST_PAD_POSITIONS[pad]
    sim.set_state(car_position=[[[x, y, 17]]], car_boost=[[0]])
    sim.step(controls(sim))
    assert sim.get_state().car_boost.item() == boost
    assert sim.get_state().boost_pad_timer[0, pad].item() == pytest.approx(ticks / 120)
    sim.set_state(car_position=[[[500, 500, 17]]])
    sim.step(controls(sim), ticks - 1)
    assert (~sim.get_state().boost_pad_active[0]).nonzero().tolist() == [[pad]]
    sim.step(controls(sim))
    assert sim.get_state().boost_pad_active.all()


@pytest.mark.parametrize(
    ("teams", "mutators", "demolished"),
    [((1, 1), {}, True), ((2, 0), {}, False), ((2, 0), {"enable_team_demos": True}, True)],
)
def test_demolition_and_respawn(teams, mutators, demolished, device):
    sim = Simulation(1, *teams, mutators=Mutators(**mutators), device=device)
    sim.set_state(
        car_position=[[[1000, 0, 17], [1300, 0, 17]]],
        car_forward=[[[1, 0, 0], [0, 1, 0]]],
        car_velocity=[[[2300, 0, 0], [0, 0, 0]]],
    )
    for _ in range(12):
        if not sim.get_state().car_demoed.any():
            sim.step(controls(sim))
    assert sim.get_state().car_demoed.tolist() == [[False, demolished]]
    if demolished:
        sim.step(controls(sim), 359)
        assert sim.get_state().car_demoed[0, 1]
        sim.step(controls(sim))
        state = sim.get_state()
        x, y, z = state.car_position[0, 1].tolist()
        assert (abs(x) in (2304, 2688), y * state.team_sign[1].item(), z) == (True, -4608, 36)
        assert not state.car_demoed.any()


def test_mutators_by_match_and_later(device):
    sim = Simulation(3, 0, 0, mutators=Mutators(gravity_z=[-100, -200, -300], ball_drag=0), device=device)
    sim.set_mutators(Mutators(gravity_z=torch.tensor([50.0]), ball_drag=0), [1])
    sim.reset()
    sim.set_state(ball_position=[[0, 0, 1000]] * 3, ball_velocity=[[1, 0, 0]] * 3)
    sim.step(ticks=120)
    assert sim.get_state().ball_velocity[:, 2].tolist() == pytest.approx([-100, 50, -300], abs=0.01)


def test_a_ball_made_larger_later_still_meets_the_mesh(device):
    sim = Simulation(1, 0, 0, device=device)
    sim.set_mutators(Mutators(ball_radius=400, gravity_z=0))
    sim.set_state(ball_position=[[2000, 4000, 1000]], ball_velocity=[[0, 600, 0]])
    furthest = sim.predict_ball(240).ball_position[..., 1].max().item()
    assert furthest == pytest.approx(5120 - 400, abs=10)


def test_a_heavier_car_drives_the_same_and_hits_harder(device):
    sim = Simulation(2, 1, 0, mutators=Mutators(car_mass=[180, 900]), device=device)
    sim.set_state(car_position=[[[0, -1200, 17]]] * 2, car_forward=[[[0, 1, 0]]] * 2)
    sim.step(controls(sim, throttle=1), 120)
    torch.testing.assert_close(*sim.get_state().car_position, atol=0.01, rtol=0)
    sim.step(controls(sim, throttle=1), 60)
    light, heavy = sim.get_state().ball_velocity.norm(dim=1)
    assert heavy > light * 1.03 > 500


def test_heatseeker_kickoff(device):
    state = Simulation(50, 4, 4, game_mode="heatseeker", device=device).get_state()
    assert set(state.ball_position[:, 1].tolist()) == {-2220, 2220}
    assert (state.ball_velocity[:, 1].sign() == state.ball_position[:, 1].sign()).all()
    assert (state.car_boost == 100).all()
    assert sorted(state.car_position[0, :4, 0].tolist()) == [-2000, -1000, 1000, 2000]


def test_heatseekers_steepest_climb_and_dive_are_whole_steps_of_angle(device):
    """The limit must not lie on the truncation's edge, where each back end's rounding would decide."""
    sim = Simulation(2, 0, 0, game_mode="heatseeker", device=device, mutators=Mutators(gravity_z=0))
    velocity = [[0, 500, 2500], [0, 500, -2500]]
    sim.set_state(ball_position=[[0, 0, 1000]] * 2, ball_velocity=velocity, heatseeker_target_side=[1, 1])
    sim.step()
    _, ahead, up = sim.get_state().ball_velocity.T
    assert (torch.atan2(up, ahead) * 32768 / torch.pi).tolist() == pytest.approx([6996, -7000], abs=0.5)


def test_prediction_is_the_future_without_cars_and_changes_nothing(device):
    sim, alone = Simulation(30, device=device), Simulation(30, 0, 0, device=device)
    play(sim, 50)
    before, state = everything(sim), sim.get_state()
    prediction = sim.predict_ball(5, ticks=40)
    assert torch.equal(everything(sim), before)
    alone.set_state(**{name: getattr(state, name) for name in vars(prediction)})
    alone.step(ticks=200)
    assert state.ball_velocity.any()
    for name, path in vars(prediction).items():
        assert torch.equal(path[-1], getattr(alone.get_state(), name))


def test_countdowns_last_as_long_as_in_float32():
    seconds = np.array([0, 0.004, 0.1, 0.25, 3, 4, 10, *np.random.default_rng(0).uniform(0, 70, 40)])
    left, ticks = seconds.astype(np.float32), np.zeros(len(seconds), int)
    while (left > 0).any():
        ticks, left = ticks + (left > 0), left - np.float32(1 / 120)
    assert countdown_ticks(seconds).tolist() == ticks.tolist()
