import pytest
import torch

from carl_taichi import Mutators, Simulation, Snapshot
from carl_taichi.play.scripted import DRIVERS
from tests.support import controls, everything

BODIES = ("octane", "merc", "plank", "dominus", "breakout", "hybrid")
SIZES = [(2, 1), (3, 3), (1, 1), (0, 2), (1, 3), (0, 0)]
CAR_NUMBERS = ("last_toucher", "car_bump_victim")


def assert_same(mixed, alone, matches, cars):
    renumbered = torch.tensor([*cars, -1], dtype=torch.int32, device=mixed.device)
    among_others = mixed.get_state().as_dict()
    for name, expected in alone.get_state().as_dict().items():
        got = among_others[name][:, cars] if name.startswith("car_") else among_others[name]
        expected = renumbered[expected.long()] if name in CAR_NUMBERS else expected
        assert torch.equal(got[matches], expected[matches]), name


@pytest.mark.parametrize(
    ("size", "options"),
    [((2, 1), {}), ((1, 3), {"game_mode": "heatseeker"}), ((0, 2), {}), ((2, 1), {"contacts": "persistent"})],
)
def test_a_small_match_unfolds_as_it_does_alone(size, options, device):
    """Demolitions on contact bring respawns, which draw random numbers, as kickoffs do."""
    rules = Mutators(demo_mode="on_contact", enable_team_demos=True, respawn_delay=0.5)
    options = {"mutators": rules, "seed": 3, "device": device, **options}
    cars, matches = [*range(size[0]), *range(3, 3 + size[1])], slice(SIZES.index(size), None, len(SIZES))
    mixed = Simulation(48, 3, 3, team_sizes=SIZES * 8, car_body=BODIES, **options)
    alone = Simulation(48, *size, car_body=[BODIES[car] for car in cars], **options)
    generator, touched, demolished = torch.Generator(device).manual_seed(0), False, False
    for step in range(150):
        held = DRIVERS["chase"](mixed.get_state(), generator)
        for sim, its_controls in ((mixed, held), (alone, held[:, cars])):
            sim.step(its_controls, 8)
            if step == 100:
                sim.reset()
        if step % 10 == 0:
            assert_same(mixed, alone, matches, cars)
        touched |= bool(alone.get_state().car_ball_touches[matches].any())
        demolished |= bool(alone.get_state().car_demoed[matches].any())
    assert_same(mixed, alone, matches, cars)
    assert demolished
    assert touched or "game_mode" in options


def test_the_state_says_who_plays(device):
    sim = Simulation(3, 2, 3, team_sizes=[[1, 1], [2, 0], [0, 3]], device=device)
    state = sim.get_state()
    assert state.car_present.int().tolist() == [[1, 0, 1, 0, 0], [1, 1, 0, 0, 0], [0, 0, 1, 1, 1]]
    assert state.team_sizes.tolist() == [[1, 1], [2, 0], [0, 3]]
    assert Simulation(3, 2, 3, device=device).get_state().car_present.all()


def test_an_absent_car_never_plays(device):
    sim = Simulation(1, 2, 0, team_sizes=[[1, 0]], device=device)
    inside_the_ball = [[[2000, 0, 17], [0, 20, 80]]]
    sim.set_state(car_position=inside_the_ball, car_demoed=[[False, False]])
    sim.step(controls(sim, boost=1), 600)
    state = sim.get_state()
    assert state.car_demoed.tolist() == [[False, True]]
    assert state.car_position[0, 1].tolist() == inside_the_ball[0][1]
    assert not state.ball_velocity.any()


def test_a_snapshot_carries_the_sizes(tmp_path, device):
    source, target = Simulation(6, 3, 3, team_sizes=SIZES, device=device), Simulation(6, 3, 3, device=device)
    source.snapshot().save(tmp_path / "mixed.npz")
    target.restore(Snapshot.load(tmp_path / "mixed.npz"))
    assert target.get_state().team_sizes.tolist() == [list(size) for size in SIZES]
    assert torch.equal(everything(source), everything(target))


@pytest.mark.parametrize(
    ("sizes", "error", "says"),
    [
        ([[1, 1]], ValueError, r"shape \(2, 2\)"),
        ([[1, 1], [1, 3]], ValueError, r"n_orange=2, got \[1, 3\] for match 1"),
        ([[-1, 1], [1, 1]], ValueError, "match 0"),
        ([[1.5, 1], [1, 1]], TypeError, "integers"),
        ("1v1", TypeError, "list of numbers"),
    ],
)
def test_bad_sizes(sizes, error, says):
    with pytest.raises(error, match=f"team_sizes.*{says}"):
        Simulation(2, 3, 2, team_sizes=sizes)
