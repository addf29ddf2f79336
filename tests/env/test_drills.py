"""The starts that set up aerials, saves and balls on the wall."""

import pytest
import torch

from carl_taichi.gymnasium import AerialStart, SaveStart, SoccarVectorEnv, WallStart
from tests.support import idle


def played(start, size, steps, **options):
    """The first state, the states after each step, and blue's goals in each."""
    env = SoccarVectorEnv(256, size, size, reset_state_provider=start, **options)
    env.reset(seed=0)
    first, states, goals = env.simulation.get_state(), [], []
    for _ in range(steps):
        _, reward, _, _, info = env.step(idle(env))
        states.append(env.simulation.get_state())
        goals.append(reward.view(256, -1)[:, 0].clone())
    assert info["faults"].sum() == 0
    return first, states, torch.stack(goals)


def test_an_aerials_ball_stays_high_and_half_of_the_cars_are_on_their_way(device):
    first, states, _ = played(AerialStart(), 2, 15, device=device)
    assert torch.stack([each.ball_position[:, 2] for each in states]).amax(0).quantile(0.05) > 350
    is_flying = first.car_position[:, 0, 2] > 20
    assert is_flying.float().mean().item() == pytest.approx(0.5, abs=0.1)
    assert (first.car_velocity[is_flying, 0, 2] > 0).float().mean() > 0.95
    assert (first.car_position[:, 1:, 1].sign() == first.team_sign[1:] * -1).all()


def test_most_of_a_saves_shots_go_in_if_nobody_moves(device):
    _, _, goals = played(SaveStart(), 1, 75, device=device)
    assert (goals < 0).any(0).float().mean() > 0.7


def test_a_wall_starts_ball_reaches_either_side_wall_and_its_car_holds_on(device):
    first, states, _ = played(WallStart(), 1, 30, device=device)
    assert (torch.stack([each.ball_position[:, 0].abs() for each in states]).amax(0) > 3800).float().mean() > 0.95
    assert (first.ball_position[:, 0] > 0).float().mean().item() == pytest.approx(0.5, abs=0.1)
    is_on_wall = first.car_up[:, 0, 0].abs() > 0.9
    assert is_on_wall.float().mean().item() == pytest.approx(0.5, abs=0.1)
    assert states[1].car_on_ground[is_on_wall, 0].all()


@pytest.mark.parametrize(
    ("options", "says"), [({"game_mode": "hoops"}, "standard arenas"), ({"n_blue": 0}, "blue car")]
)
def test_a_match_that_a_drill_is_not_for_is_refused(options, says):
    with pytest.raises(ValueError, match=says):
        SoccarVectorEnv(1, reset_state_provider=SaveStart(), **options)
