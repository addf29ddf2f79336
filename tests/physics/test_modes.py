"""The rules of Hoops, Snowday and Dropshot. test_against_rocketsim.py has the first two's physics."""

import functools

import numpy as np
import pytest
import torch

from carl_taichi import Arena, Mutators, Simulation, Snapshot
from carl_taichi.meshes.courts import ball_only_parts
from tests.support import controls, everything, play, result_of

ORANGE = 70  # the first of its tiles
DROPSHOT_RADIUS = 100.2565
MODES = ("hoops", "snowday", "dropshot")


@functools.cache
def _simulation(game_mode, device):
    return Simulation(1, game_mode=game_mode, device=device)


@pytest.fixture
def fresh(device):
    def at_kickoff(game_mode):
        sim = _simulation(game_mode, device)
        sim.reset()
        return sim

    return at_kickoff


@pytest.fixture
def dropshot(fresh):
    sim = fresh("dropshot")
    sim.set_state(car_position=[[(-2000, -60, 18.5), (2000, 60, 18.5)]])
    return sim


def after(sim, ticks, **held):
    sim.step(controls(sim, **held), ticks)
    return sim.get_state()


def land(sim, tile, speed=1000, ticks=1, **values):
    """On a tile's centre, or just inside it in the first row. It gives the tiles that are then not whole."""
    x, y, _ = sim.get_state().tile_positions[tile].tolist()
    sim.set_state(ball_position=[[x, y + 30 * np.sign(y), 101]], ball_velocity=[[0, 0, -speed]], **values)
    return set(after(sim, ticks).tile_damage[0].nonzero().flatten().tolist())


def hit(sim, car, speed):
    """In the air, with the ball straight ahead of the car's origin. It gives the charge."""
    positions, velocities = torch.tensor([[[-2000.0, 0, 900], [2000, 0, 900]]]), torch.zeros(1, 2, 3)
    velocities[0, car, 1] = speed + 1
    sim.set_state(
        car_position=positions,
        car_velocity=velocities,
        car_forward=[[(0, 1, 0)] * 2],
        car_up=[[(0, 0, 1)] * 2],
        ball_position=positions[:, car] + torch.tensor([0, 170, 0]),
        ball_velocity=[[0, 1, 0]],
    )
    assert after(sim, 1).car_ball_touches[0, car]
    sim.set_state(ball_position=[[0, 0, 1500]])
    return after(sim, 2).dropshot_charge.item()


def with_damage(tile, damage):
    return damage * (torch.arange(140) == tile)[None]


def test_where_the_tiles_are(dropshot):
    positions = dropshot.get_state().tile_positions.cpu()
    expected = [(-4598.58, 127.37), (0, 127.37), (0, 1454.87), (2299.29, 4109.87)]
    np.testing.assert_allclose(positions[ORANGE:][[0, 6, 30, 69], :2], expected, atol=0.01)
    assert torch.equal(positions[:ORANGE], -positions[ORANGE:])


@pytest.mark.parametrize("team", [0, ORANGE])
@pytest.mark.parametrize(
    ("tile", "damaged"), [(30, {18, 19, 29, 30, 31, 40, 41}), (0, {0, 1, 13}), (69, {61, 62, 68, 69})]
)
def test_level_2_damages_the_neighbours(dropshot, team, tile, damaged):
    assert land(dropshot, team + tile, dropshot_charge=[2500]) == {team + each for each in damaged}


@pytest.mark.parametrize(("tile", "count"), [(30, 19), (6, 12), (69, 9), (0, 6)])
def test_level_3_damages_two_rings_of_one_team(dropshot, tile, count):
    damaged = land(dropshot, ORANGE + tile, dropshot_charge=[11_000])
    assert (len(damaged), min(damaged) >= ORANGE) == (count, True)


def test_only_a_hard_landing_damages(dropshot):
    assert land(dropshot, 30, speed=249) == set()
    assert land(dropshot, 30, speed=251) == {30}


def test_damages_are_twelve_ticks_apart(dropshot):
    assert land(dropshot, 30, ticks=11) == {30}
    assert land(dropshot, 31) == {30}
    assert land(dropshot, 32) == {30, 32}


def test_hits_charge_and_aim_the_ball(dropshot):
    assert [hit(dropshot, 0, speed) for speed in (499, 1400, 1200)] == pytest.approx([0, 1400, 2600], abs=0.01)
    state = dropshot.get_state()
    assert (state.dropshot_charge_level.item(), state.dropshot_target_side.item()) == (2, 1)
    assert land(dropshot, 30) == set()
    assert hit(dropshot, 1, 100) == pytest.approx(2600, abs=0.01)
    assert land(dropshot, 30) == {18, 19, 29, 30, 31, 40, 41}
    state = dropshot.get_state()
    assert (state.dropshot_charge.item(), state.dropshot_target_side.item()) == (0, 0)


def test_a_damaged_tile_opens_and_the_ball_still_bounces(dropshot):
    land(dropshot, 30, tile_damage=with_damage(30, 1))
    state = dropshot.get_state()
    assert torch.equal(state.tile_damage.cpu(), with_damage(30, 2))
    assert state.ball_velocity[0, 2].item() == pytest.approx(600, abs=1)


def test_the_ball_drops_through_an_open_tile_and_a_kickoff_mends_it(dropshot):
    land(dropshot, ORANGE + 30, speed=300, tile_damage=with_damage(ORANGE + 30, 2))
    while (state := after(dropshot, 1)).ball_position[0, 2] > -175.45:
        assert state.blue_score.item() == 0 > state.ball_velocity[0, 2]
    assert (state.blue_score.item(), state.orange_score.item()) == (1, 0)
    dropshot.reset()
    assert not dropshot.get_state().tile_damage.any()


@pytest.mark.parametrize(("game_mode", "wall"), [("hoops", 3581), ("dropshot", 4555)])
def test_a_snapshot_that_names_no_arena_keeps_the_one_of_its_release(game_mode, wall, device):
    sim = Simulation(1, 0, 0, game_mode=game_mode, device=device)
    sim.set_state(ball_position=[[1300, 3000, 900]], ball_velocity=[[0, 3000, 0]])
    (saved := sim.snapshot())._description["arena_digest"] = None
    sim.restore(saved)
    assert sim.match.arena == sim.arena != Arena(game_mode)
    assert wall - sim.predict_ball(90).ball_position[..., 1].max().item() == pytest.approx(90, abs=13)


def test_a_car_drives_over_holes(dropshot):
    dropshot.set_state(tile_damage=torch.full((1, 140), 2), car_position=[[(900, -2000, 18.5), (-900, 2000, 18.5)]])
    state = after(dropshot, 120, throttle=1)
    assert state.car_on_ground.all()
    assert state.car_position[0, :, 2].tolist() == pytest.approx([18.5] * 2, abs=0.2)


def test_whole_tiles_and_the_arena_leave_no_gap(device):
    with Simulation(4000, 0, 0, game_mode="dropshot", device=device) as sim:
        angles, shares = torch.rand(2, 4000, generator=torch.Generator().manual_seed(0))
        angles = 2 * torch.pi * angles
        way = torch.stack([angles.cos(), angles.sin(), 0 * angles], dim=1)
        up = torch.tensor([0, 0, 1.0])
        sim.set_state(ball_position=4150 * shares[:, None] ** 0.2 * way + 110 * up, ball_velocity=500 * way - 100 * up)
        lowest = torch.stack([after(sim, 8).ball_position[:, 2] for _ in range(20)]).min()
    assert lowest > DROPSHOT_RADIUS - 15


def test_boost_refills_after_a_quarter_of_a_second(dropshot):
    assert dropshot.get_state().car_boost.tolist() == [[100, 100]]
    dropshot.set_state(car_boost=[[0, 99]])
    assert after(dropshot, 630).car_boost[0].tolist() == pytest.approx([50, 100], abs=10 / 120)
    used = after(dropshot, 60, boost=1).car_boost
    assert torch.equal(after(dropshot, 29).car_boost, used)


@pytest.mark.parametrize(
    ("game_mode", "physics", "peak"),
    [("hoops", "game", 839.6), ("dropshot", "game", 843.4), ("dropshot", "rocketsim", 819)],
)
def test_how_high_the_toss_goes(game_mode, physics, peak, device):
    with Simulation(1, game_mode=game_mode, physics=physics, device=device) as sim:
        assert sim.predict_ball(300).ball_position[..., 2].max().item() == pytest.approx(peak, abs=0.6)


def test_a_hard_landing_on_the_middle_strip_or_a_ramps_foot_stays_in_the_arena(device):
    count, generator = 1024, torch.Generator().manual_seed(1)
    places = torch.rand(count, 1, 3, generator=generator) * torch.tensor([1000, 200, 200]) + torch.tensor(
        [0, -100, 150]
    )
    places[count // 2 :, :, 1] += 4250
    with Simulation(count, 1, 0, game_mode="dropshot", car_body="plank", device=device) as sim:
        sim.set_state(
            car_position=places,
            car_rotation=torch.randn(count, 1, 4, generator=generator),
            car_velocity=torch.tensor([0, 0, -2300.0]).expand(count, 1, 3),
        )
        assert after(sim, 60).car_position[..., 2].min() > 14


@pytest.mark.parametrize("game_mode", ["hoops", "dropshot"])
def test_the_ball_is_tossed_32_ticks_after_it_was_placed(fresh, game_mode):
    sim = fresh(game_mode)
    after(sim, 20)
    sim.set_state(ball_position=[[0, 0, 93.15]])
    assert not after(sim, 32).ball_velocity.any()
    assert after(sim, 1).ball_velocity[0].tolist() == pytest.approx([0, 0, 1000 - 650 / 120], abs=0.3)
    sim.set_state(ball_position=[[1, 0, 300]], ball_velocity=[[0, 0, 0]])
    assert not after(sim, 60).ball_velocity.any()


def test_a_ball_that_drops_into_a_hoop_scores_once(fresh):
    sim = fresh("hoops")
    sim.set_state(ball_position=[[200, -3000, 700]], ball_velocity=[[0, 0, -500]])
    sim.set_state(**after(sim, 90).as_dict())
    state = after(sim, 10)
    assert (state.blue_score.item(), state.orange_score.item()) == (0, 1)


def test_a_net_stops_the_ball_and_not_a_car(fresh):
    sim = fresh("hoops")
    sim.set_state(
        ball_position=[[0, -1900, 200]],
        ball_velocity=[[0, -2000, 0]],
        car_position=[[(0, 1800, 17), (2000, 0, 17)]],
        car_forward=[[(0, 1, 0)] * 2],
        car_velocity=[[(0, 1400, 0), (0, 0, 0)]],
    )
    state = after(sim, 90, throttle=1)
    assert state.ball_position[0, 1] > -2200
    assert state.car_position[0, 0].tolist() == pytest.approx([0, 2855, 17], abs=10)


def test_the_puck_falls_flat_and_scores_when_it_is_wholly_over_the_line(fresh):
    sim = fresh("snowday")
    assert sim.get_state().ball_position[0].tolist() == pytest.approx([0, 0, 93.15])
    assert after(sim, 180).ball_position[0, 2].item() == pytest.approx(35, abs=2)
    for y, goals in ((5124.25 + 114, 0), (5124.25 + 114.5, 1)):
        sim.set_state(ball_position=[[0, y, 300]], ball_velocity=[[0, 0, 1]])
        assert after(sim, 1).blue_score.item() == goals


def test_a_puck_on_its_rim_stands_as_high_as_its_radius(fresh):
    sim = fresh("snowday")
    sim.set_state(ball_rotation=[[1, 0, 0, 1]], ball_position=[[0, 0, 116]], ball_velocity=[[0, 0, -1]])
    assert after(sim, 10).ball_position[0, 2].item() == pytest.approx(116, abs=1)


def test_the_ball_has_the_modes_values_unless_a_mutator_is_given(device):
    def resting_height(mutators):
        with Simulation(1, 0, 0, game_mode="hoops", mutators=mutators, device=device) as sim:
            sim.set_state(ball_position=[[100, 0, 50]], ball_velocity=[[100, 0, 0]])
            return after(sim, 20).ball_position[0, 2].item()

    assert resting_height(Mutators(ball_drag=0.1)) == pytest.approx(96.3831, abs=0.01)
    assert resting_height(Mutators(ball_radius=91.25)) == pytest.approx(91.25, abs=0.01)


@pytest.mark.parametrize("game_mode", MODES)
def test_a_snapshot_holds_the_modes_state(game_mode, device, tmp_path):
    with (
        Simulation(8, game_mode=game_mode, device=device) as source,
        Simulation(8, game_mode=game_mode, device=device, seed=5) as target,
    ):
        play(source, 100)
        source.snapshot().save(tmp_path / "match.npz")
        target.restore(Snapshot.load(tmp_path / "match.npz"))
        for held in play(source, 30):
            target.step(held, 8)
        assert torch.equal(everything(source), everything(target))


@pytest.mark.parametrize(
    ("values", "says"),
    [
        ({"tile_damage": torch.full((1, 140), 3)}, "tile_damage must be 0"),
        ({"tile_damage": torch.zeros(1, 70)}, "tile_damage must have shape"),
        ({"dropshot_target_side": [2]}, "must be -1, 0 or 1"),
        ({"ball_rotation": [[0, 0, 0, 0]]}, "ball_rotation must be a quaternion"),
    ],
)
def test_bad_states(dropshot, values, says):
    with pytest.raises(ValueError, match=says):
        dropshot.set_state(**values)


@pytest.mark.parametrize("game_mode", ["hoops", "dropshot"])
def test_a_built_in_arena_is_closed_and_survives_export(game_mode, tmp_path, capsys):
    assert result_of(capsys, "arena", "check", game_mode)["closed"]
    result_of(capsys, "arena", "export", tmp_path / "out", "--game-mode", game_mode)
    built_in, read = Arena(game_mode), Arena(tmp_path / "out")
    assert read.layout == built_in.layout == Arena(tmp_path / "out" / game_mode, game_mode=game_mode).layout
    for part, other in zip(built_in.parts, read.parts, strict=True):
        np.testing.assert_allclose(part.corners, other.corners, atol=0.001)
    assert len(ball_only_parts(read.parts, game_mode)) == (2 if game_mode == "hoops" else 1)


@pytest.mark.parametrize("game_mode", ["hoops", "dropshot"])
def test_a_mesh_file_keeps_the_nets_and_the_strip_between_the_tiles(game_mode, tmp_path, capsys):
    result_of(capsys, "arena", "export", tmp_path / "court.glb", "--game-mode", game_mode)
    built_in, read = Arena(game_mode), Arena(tmp_path / "court.glb")
    assert (read.layout, read.triangle_count) == (built_in.layout, built_in.triangle_count)
    assert len(ball_only_parts(read.parts, game_mode)) == (2 if game_mode == "hoops" else 1)
