"""Where `physics="game"` departs from RocketSim. The expected figures are the game's, from docs/accuracy.md."""

import functools

import pytest
import torch

from carl_taichi import BOOST_PAD_POSITIONS, Simulation
from tests.support import controls

FLYING = {"car_position": [0, -2000, 1000], "car_forward": [1, 0, 0], "car_up": [0, 0, 1], "car_boost": 100}


@functools.cache
def _simulations(device):
    return [Simulation(1, arena="soccar", physics=physics, device=device) for physics in ("game", "rocketsim")]


@pytest.fixture
def both(device):
    """Runs (ticks, controls) pairs from blue's values. It gives blue's value of a name, as (game, rocketsim)."""

    def run(name, *steps, orange=(), **blue):
        results = []
        for sim in _simulations(device):
            sim.reset(seed=0)
            values = {key: getattr(sim.get_state(), key) for key in (*blue, *orange)}
            for car, given in enumerate((blue, dict(orange))):
                for key, value in given.items():
                    values[key][0, car] = torch.tensor(value)
            sim.set_state(**values)
            for ticks, held in steps:
                sim.step(controls(sim, **held) * torch.tensor([[1], [0]], device=device), ticks)
            value = getattr(sim.get_state(), name.removeprefix("orange_"))
            results.append(value[0, int(name.startswith("orange_"))].float().cpu())
        return torch.stack(results)

    return run


@pytest.mark.parametrize("throttle", [-1, 0, 1])
def test_the_throttle_adds_nothing_to_boost_in_the_air(both, throttle):
    gains = both("car_velocity", (120, {"boost": 1, "throttle": throttle}), **FLYING)[:, 0]
    assert gains.tolist() == pytest.approx([1058.3, 1058.3 + 66.7 * throttle], abs=0.1)


def test_a_tap_of_boost_holds_the_throttle_for_its_whole_burst(both):
    tapped, held = (
        both("car_velocity", (ticks, {"boost": 1}), (13 - ticks, {})).norm(dim=1).tolist() for ticks in (1, 12)
    )
    assert tapped[0] == held[0] == pytest.approx(held[1], abs=0.1)
    assert tapped[1] < 0.5 * held[1]


@pytest.mark.parametrize(("ticks", "height", "speed"), [(1, 19.5, 296.0), (3, 24.5, 304.0), (9, 40.5, 333.5)])
def test_a_jump_passes_through_the_states_that_replays_show(both, ticks, height, speed):
    steps = (120, {}), (ticks, {"jump": 1})
    game, rocketsim = both("car_velocity", *steps)[:, 2].tolist()
    assert game == pytest.approx(speed, abs=0.4)
    assert rocketsim != pytest.approx(speed, abs=0.4)
    assert both("car_position", *steps)[0, 2] == pytest.approx(height, abs=0.1)


def test_a_flip_spins_from_its_first_tick_under_air_damping(both):
    dodge = {"jump": 1, "pitch": -1}
    spins = [both("car_angular_velocity", (ticks, dodge), **FLYING)[:, 1].tolist() for ticks in (1, 2)]
    assert spins == [pytest.approx([1.867, 0.104], abs=0.002), pytest.approx([3.689, 1.971], abs=0.002)]
    rolls = both("car_angular_velocity", (1, dodge), (1, {"roll": 1}), **FLYING)[:, 0]
    assert rolls.tolist() == pytest.approx([-0.32, 0], abs=0.01)


def test_a_flip_cannot_be_cancelled_in_its_first_five_ticks(both):
    spins = both("car_angular_velocity", (1, {"jump": 1, "pitch": -1}), (5, {"pitch": 1}), **FLYING)[:, 1]
    assert spins.tolist() == pytest.approx([5.5 * (1 - 2.876 / 120), 0.09], abs=0.01)


def test_a_flip_stops_a_climb_from_its_19th_tick(both):
    climbing = FLYING | {"car_velocity": [0, 0, 500]}
    speeds = [both("car_velocity", (ticks, {"jump": 1, "pitch": -1}), **climbing)[:, 2] for ticks in (18, 19)]
    assert [(each > 350).tolist() for each in speeds] == [[True, False], [False, False]]


def test_a_dodge_never_moves_a_car_faster_than_its_top_speed(both):
    moved = both("car_position", (1, {"jump": 1, "pitch": -1}), **FLYING, car_velocity=[2300, 0, 0])[:, 0]
    assert (120 * moved).tolist() == pytest.approx([2300, 2800], abs=0.5)


def test_a_car_on_its_roof_flips_at_full_spin_at_once(both):
    steps = (60, {}), (1, {"jump": 1})
    spins = both("car_angular_velocity", *steps, car_position=[0, -2000, 41], car_up=[0, 0, -1]).norm(dim=1)
    assert spins[0] > 4.5 > 1 > spins[1]


def test_supersonic_lasts_for_a_second_after_slowing_down(both):
    def after(ticks):
        fast = {"car_position": [-3500, 2000, 17], "car_forward": [1, 0, 0], "car_velocity": [2300, 0, 0]}
        return both("car_is_supersonic", (150, {"throttle": 1}), (30, {}), (ticks, {"throttle": 1}), **fast).tolist()

    assert (after(100), after(130)) == ([1, 0], [0, 0])


@pytest.mark.parametrize(("aside", "boost"), [(140, [12, 12]), (174, [12, 0]), (178, [0, 0])])
def test_a_small_pad_reaches_176(both, aside, boost):
    x, y, _ = BOOST_PAD_POSITIONS[20]
    assert both("car_boost", (1, {}), car_position=[x + aside, y, 17], car_boost=0).tolist() == boost


@pytest.mark.parametrize(
    ("forward", "oncoming", "demolished"),
    [(1, 0, [[0, 0], [1, 1]]), (-1, 0, [[0, 0], [1, 0]]), (1, 2300, [[1, 0], [1, 1]])],
    ids=["ahead", "in reverse", "head-on"],
)
def test_who_is_demolished(both, forward, oncoming, demolished):
    blue = {"car_position": [0, 2000, 500], "car_forward": [forward, 0, 0], "car_velocity": [2300, 0, 0]}
    orange = {"car_position": [300, 2000, 500], "car_forward": [-1, 0, 0], "car_velocity": [-oncoming, 0, 0]}
    flags = torch.stack([both(f"{car}car_demoed", (14, {}), orange=orange, **blue) for car in ("", "orange_")])
    assert flags[:, 0].tolist() == [each[0] for each in demolished]
    assert flags[:, 1].sum() == sum(each[1] for each in demolished)


def test_a_bump_lifts_no_car_that_is_in_the_air(both):
    blue = {"car_position": [0, 2000, 500], "car_forward": [1, 0, 0], "car_velocity": [1400, 0, 0]}
    orange = {"car_position": [200, 2000, 500], "car_forward": [1, 0, 0]}
    velocities = both("orange_car_velocity", (12, {}), orange=orange, **blue)
    assert (velocities[:, 0] > 2000).all()
    assert velocities[1, 2] - velocities[0, 2] == pytest.approx(278, abs=10)


@pytest.mark.parametrize(("body", "pitch"), [("octane", -0.00955), ("dominus", -0.01681), ("breakout", -0.01703)])
def test_each_body_rests_at_the_games_pitch(body, pitch, device):
    with Simulation(1, 1, 0, car_body=body, arena="soccar", device=device) as sim:
        sim.step(controls(sim), 240)
        assert sim.get_state().car_forward[0, 0, 2].item() == pytest.approx(pitch, abs=2e-4)  # RocketSim is 1e-3 out
