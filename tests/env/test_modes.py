"""What an environment shows and pays in Hoops, Snowday and Dropshot."""

import pytest
import torch

from carl_taichi import Simulation, kernel_observation
from carl_taichi.env.observation import CARLObservation
from carl_taichi.env.observer import Observer
from carl_taichi.env.specs import AgentSpec
from carl_taichi.env.terms.starts import Kickoff, RandomStart
from carl_taichi.replay.walls import clearance


def observed(sim, **options):
    return CARLObservation.from_tensor(Observer(AgentSpec(**options), sim)()[0].cpu(), sim.n_cars)


def test_each_team_sees_its_own_tiles_first_and_the_charge_from_its_side(device):
    damage = torch.arange(140)[None] % 3
    with Simulation(1, game_mode="dropshot", device=device) as sim:
        sim.set_state(tile_damage=damage, dropshot_charge=[5500], dropshot_target_side=[1])
        seen, raw = observed(sim), observed(sim, normalize=False, invert_orange=False)
    assert torch.equal(seen.tile_damage, torch.cat([damage, damage.roll(70)]) / 2)
    assert (seen.ball_charge.tolist(), seen.ball_target_side.tolist()) == (pytest.approx([0.5, 0.5]), [1, -1])
    assert torch.equal(raw.tile_damage, damage.float().expand(2, -1))
    assert not seen.boost_pad_active.any()


def test_the_pucks_axis_is_observed(device):
    with Simulation(1, game_mode="snowday", device=device) as sim:
        sim.set_state(ball_rotation=[[0.5, 0, 0, 0.75**0.5]])  # a sixth of a turn about x
        seen = observed(sim, previous_controls=True)
    torch.testing.assert_close(seen.puck_up, torch.tensor([[0, -(0.75**0.5), 0.5], [0, 0.75**0.5, 0.5]]))
    with pytest.raises(AttributeError, match="game_mode='dropshot'"):
        seen.tile_damage  # noqa: B018


def test_the_goals_are_the_hoops(device):
    with Simulation(1, game_mode="hoops", device=device) as sim:
        seen = observed(sim, normalize=False)
    torch.testing.assert_close(seen.opponent_goal_relative, torch.tensor([[0, 2969, 364 - 98.2831]] * 2))
    assert seen.boost_pad_active.sum(dim=1).tolist() == [20, 20]


def test_a_term_knows_the_mode_of_a_bare_state(device):
    @kernel_observation
    def goal_and_damage(step):
        return step.opponent_goal.y, step.blue_tile_damage, step.orange_tile_damage

    with Simulation(1, game_mode="dropshot", device=device) as sim:
        sim.set_state(tile_damage=[[2] * 13 + [0] * 57 + [1] * 70])
        values = goal_and_damage(sim.get_state())[0].cpu()
    torch.testing.assert_close(values, torch.tensor([[2118.618, 26, 70], [-2118.618, 26, 70]]))


@pytest.mark.parametrize("game_mode", ["hoops", "dropshot"])
def test_random_starts_are_clear_of_the_walls(game_mode, device):
    with Simulation(2000, game_mode=game_mode, device=device) as sim:
        values = RandomStart().draw(
            Kickoff(sim.get_state(), torch.arange(2000, device=device)), 1, torch.Generator(sim.device).manual_seed(0)
        )
    places = values["ball_position"].cpu().numpy()
    assert places[:, :2].std() > 1000
    places[:, 2] = 900
    assert clearance(places, game_mode).min() > 300
