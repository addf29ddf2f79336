"""An arena's goals, open space and identity, and all that follows them."""

import numpy as np
import pytest
import torch
import trimesh

from carl_taichi import Arena, Simulation, Snapshot, kernel_observation
from carl_taichi.gymnasium import RandomStart, SoccarVectorEnv
from carl_taichi.meshes.arena import soccar
from carl_taichi.play.scripted import chase
from tests.support import ROOT, SAMPLES, controls, idle

COURT = ROOT / "meshes" / "court.obj"


def room(half_width, half_length, height, **options):
    walls = trimesh.creation.box(bounds=[(-half_width, -half_length, 0), (half_width, half_length, height)])
    return Arena(walls, planes=[], **options)


@pytest.mark.parametrize(
    ("arena", "expected"),
    [
        (lambda: Arena(soccar().parts), (3300, 4200, 1600)),
        (lambda: room(2000, 3500, 900, goal_line=3000), (1900, 2900, 800)),
        (lambda: room(8000, 9000, 3000, goal_line=8500), (7900, 8400, 1600)),
        (lambda: room(2000, 3500, 900, open_space=(5, 6, 7)), (5, 6, 7)),
        (lambda: Arena(soccar().parts, planes=[((1000, 0, 0), (-1, 0, 0))]), (900, 4900, 1600)),
    ],
    ids=["standard", "small", "large", "given", "cut by a plane"],
)
def test_open_space_follows_from_the_surfaces(arena, expected):
    np.testing.assert_allclose(arena().open_space, expected, atol=100)


def test_an_arena_without_room_refuses_random_starts_and_cars():
    with pytest.raises(ValueError, match="open_space"):
        SoccarVectorEnv(1, 1, 0, arena=room(5000, 6000, 200), reset_state_provider=RandomStart())
    with pytest.raises(ValueError, match=r"outside the arena, at \(-?\d+, -?\d+\).*kickoff_spots"):
        Simulation(1, arena=room(2000, 3500, 900))


def test_random_starts_and_observed_goals_are_the_arenas(device):
    env = SoccarVectorEnv(512, arena=COURT, reset_state_provider=RandomStart(), normalize=False, device=device)
    observation = env.reset()[0]
    goals = torch.stack([observation.own_goal_relative, observation.opponent_goal_relative]) + observation.ball.position
    torch.testing.assert_close(goals[..., 1].mean(1).cpu(), torch.tensor([-3595.75, 3595.75]))
    assert env.simulation.get_state().ball_position[:, 1].std() > 1500
    assert not any(env.step(idle(env))[4]["faults"].any() for _ in range(3))


def test_terms_chase_and_heatseeker_aim_at_the_arenas_goal(device):
    @kernel_observation
    def goals(step):
        return step.opponent_goal.x, step.opponent_goal.y, step.own_goal.y

    arena = Arena(COURT, goal_centre=(1500, 3000, 200))
    sim = Simulation(1, 1, 0, arena=arena, game_mode="heatseeker", device=device)
    assert goals(sim.get_state()).tolist() == [[[1500, 3404.25, -3404.25]]]
    assert sim.get_state().car_position[0, 0, 1] in (-2000, -2900)
    sim.set_state(ball_position=[[0, 0, 93]], ball_velocity=[[0, 0, 0]])
    sim.set_state(car_position=[[[-1000, -2000, 17]]], car_forward=[[[1, 2, 0]]])  # in line with the ball and the goal
    assert chase(sim.get_state(), torch.Generator(device).manual_seed(0))[0, 0, 1].abs() <= 0.11
    sim.set_state(ball_position=[[0, 0, 200]], ball_velocity=[[1300, 2600, 0]], heatseeker_target_side=[1])
    sim.step(controls(sim), 60)
    x, y, _ = sim.get_state().ball_position[0].tolist()
    assert x / y == pytest.approx(0.5, abs=0.002)


def test_a_snapshot_is_refused_in_another_arena_or_physics(tmp_path):
    Simulation(1, arena=COURT).snapshot().save(tmp_path / "court.npz")
    saved = Snapshot.load(tmp_path / "court.npz")
    Simulation(1, arena=Arena(COURT.with_suffix(".toml"))).restore(saved)
    for options in ({"arena": "soccar"}, {"arena": Arena(COURT, goal_line=3000)}, {"physics": "rocketsim"}):
        with pytest.raises(ValueError, match=f"must .* {next(iter(options))}"):
            Simulation(1, **{"arena": COURT} | options).restore(saved)
    with pytest.raises(ValueError, match=r"earlier release.*physics='rocketsim', and arena='soccar'"):
        Simulation(2, contacts="persistent").restore(Snapshot.load(SAMPLES / "snapshot-v2.npz"))
