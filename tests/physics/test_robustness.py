import numpy as np
import pytest
import torch

from carl_taichi import Arena, Simulation
from carl_taichi.bench.soak import soak
from carl_taichi.bench.staging import UP, Stage
from carl_taichi.fields.contacts import KeptPoint
from carl_taichi.fields.schema import column_of
from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.meshes.mesh import unit
from tests.support import controls, play

COUNT = 200
EXTENT = np.array([4096, 5120, 2048])


def cars_inside_each_other(stage):
    place = stage.between((-3000, -3000, 0), (3000, 3000, 300))
    for car in range(2):
        stage.tumble(car, place + stage.ball_of(10) * (stage.between(0, 1) > 0.3), stage.ball_of(2300))


def bodies_inside_walls(stage):
    def on_a_wall():
        direction = stage.ball_of(1)
        return (
            direction / np.abs(direction).max(axis=1, keepdims=True) * EXTENT * (1, 1, 0.5)
            + 1024 * UP
            + stage.ball_of(60)
        )

    stage.ball(on_a_wall(), stage.ball_of(6000))
    stage.tumble(0, on_a_wall(), stage.ball_of(2300))


def ball_inside_a_car(stage):
    place = stage.between((-3000, -3000, 20), (3000, 3000, 200))
    stage.tumble(0, place, stage.ball_of(500))
    stage.ball(place + stage.ball_of(30) * (stage.between(0, 1) > 0.3), stage.ball_of(100))


def top_speed_into_corners(stage):
    corner = np.sign(stage.ball_of(1)) * (3500, 4500, 1024) + 1024 * UP
    inward = unit(1000 * UP - corner + stage.ball_of(2500))
    stage.ball(corner + 1300 * inward, -6000 * inward, stage.ball_of(6))
    stage.tumble(0, corner + 900 * inward, -2300 * inward)


def absurd_values(stage):
    stage.ball(stage.ball_of(1e7), stage.ball_of(1e7), stage.ball_of(1e7))
    stage.tumble(0, stage.ball_of(1e4), stage.ball_of(1e7))
    stage.start["car_angular_velocity"][:, 1] = stage.ball_of(1e7)


@pytest.mark.filterwarnings("ignore:.*contacts were dropped")
@pytest.mark.parametrize("contacts", ["rocketsim", "persistent"])
@pytest.mark.parametrize(
    ("arrange", "always_recovers"),
    [
        (cars_inside_each_other, True),
        (ball_inside_a_car, True),
        (top_speed_into_corners, True),
        (bodies_inside_walls, False),
        (absurd_values, False),
    ],
)
def test_hostile_states_recover_or_are_restarted_and_counted(arrange, always_recovers, contacts, device):
    env, stage = SoccarVectorEnv(COUNT, contacts=contacts, device=device, normalize=False), Stage(COUNT, 1, seed=0)
    arrange(stage)
    env.simulation.set_state(**stage.start)
    env.action_space.seed(0)
    resets = 0
    for _ in range(45):
        observation, reward, _, truncated, info = env.step(env.action_space.sample())
        assert observation.isfinite().all()
        assert info["final_obs"].isfinite().all()
        assert reward.isfinite().all()
        resets += truncated.int()
    assert torch.equal(resets, info["faults"])
    assert resets.any() != always_recovers
    state = env.simulation.get_state()
    bodies = torch.cat([state.ball_position[:, None], state.car_position], dim=1).abs().cpu()
    assert (bodies < torch.tensor([4110, 6010, 2060])).all()


def test_a_match_that_turns_nan_is_truncated_and_touches_no_neighbour(device):
    envs = [
        SoccarVectorEnv(3, device=device, reward_funcs=[lambda context: context.current.car_velocity.sum(-1)])
        for _ in range(2)
    ]
    velocity, (first, _) = envs[0].simulation.fields.car_velocity, envs[0].simulation.fields.rows("car_velocity")
    velocity[first + 1] = [float("nan")] * 3
    actions = torch.ones(6, 7, device=device)
    (observation, reward, terminated, truncated, info), (clean, *_) = (env.step(actions) for env in envs)
    assert truncated.tolist() == info["_faults"].tolist() == [False, False, True, True, False, False]
    assert not terminated.any()
    assert torch.cat([observation, info["final_obs"], reward[:, None].expand(6, 144)]).isfinite().all()
    assert torch.equal(observation[~truncated], clean[~truncated])


def test_a_full_contact_list_is_counted_and_reported(device):
    sheets = [([(-500, -500, z), (500, -500, z), (0, 500, z)], [(0, 1, 2)]) for z in np.linspace(500, 501, 40)]
    env = SoccarVectorEnv(2, arena=Arena(sheets), device=device, frameskip=1)
    env.simulation.set_state([1], ball_position=[[0, 0, 590]], ball_velocity=[[0, 0, -1]])
    assert env.step(torch.zeros(4, 7, device=device))[4]["_dropped_contacts"].tolist() == [False, False, True, True]
    with pytest.warns(RuntimeWarning, match="contacts were dropped"):
        env.close()


@pytest.mark.slow
@pytest.mark.too_slow_to_emulate
def test_short_soak(device):
    rows = soak(4_000_000, 64, lambda share: None, device=device)
    assert len(rows) == 24
    assert all(row["observations_finite"] and row["faults"] == row["dropped_contacts"] == 0 for row in rows), rows


@pytest.mark.parametrize("height", [0, 400], ids=["plane", "mesh"])
def test_persistent_car_on_its_roof_rests_on_four_points(height, device):
    shelf = ([(-900, -900, 400), (900, -900, 400), (900, 900, 400), (-900, 900, 400)], [(0, 1, 2), (0, 2, 3)])
    sim, stage = Simulation(40, contacts="persistent", arena=Arena([shelf]), device=device), Stage(40, 1, seed=0)
    stage.car(0, (height + 90) * UP + stage.ball_of(20), stage.heading(), 0, stage.ball_of(0.3) - UP)
    sim.set_state(**stage.start)
    sim.step(controls(sim), 360)
    rested = sim.get_state()
    sim.step(controls(sim), 600)
    state = sim.get_state()
    assert (sim.get_state().flat.column(column_of(KeptPoint, "in_use"))[:, :4] == 1).all()
    assert (state.car_up[:, 0, 2] < -0.9999).all()
    assert state.car_velocity[:, 0].abs().max() < 0.05
    assert (state.car_position - rested.car_position)[:, 0].abs().max() < 0.1


@pytest.mark.too_slow_to_emulate
def test_persistent_matches_play_like_the_default(device):
    means = []
    for contacts in ("rocketsim", "persistent"):
        sim, sums = Simulation(512, contacts=contacts, device=device), 0
        for part in range(12):
            play(sim, 10, seed=part)
            state = sim.get_state()
            values = state.car_position[..., 2], state.car_velocity.norm(dim=-1), state.car_on_ground, state.car_boost
            sums += torch.stack([each.float().mean() for each in (*values, state.ball_velocity.norm(dim=-1))])
        means.append(sums.tolist())
    assert means[1] == pytest.approx(means[0], rel=0.03)


def test_a_body_just_behind_a_wall_has_left_and_one_just_before_it_has_not(device):
    places = {
        (2000, 5120, 900): (0, 1, 0),  # a point of the surface: the way out
        (3520, 4544, 900): (0.7, 0.7, 0),
        (4021, 1000, 75): (0.7, 0, -0.7),
        (896, 5500, 300): (1, 0, 0),
        (0, -5250, 640): (0, 0, 1),
    }
    points = [np.add(place, side * np.array(way)) for place, way in places.items() for side in (-15, 15)]
    env = SoccarVectorEnv(len(points), 1, 0, arena="soccar", frameskip=1, device=device)
    env.simulation.set_state(ball_position=points)  # it sleeps there
    assert env.step(torch.zeros(len(points), 7, device=device))[3].tolist() == [False, True] * len(places)
