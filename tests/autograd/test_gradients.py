import functools
import importlib.util

import numpy as np
import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.autograd import backward, rollout
from carl_taichi.constants.actions import CONTROLS
from carl_taichi.reference.rocketsim import Reference
from tests.support import ROOT, controls, everything, json_from, play

NAMES = (
    "ball_position",
    "ball_velocity",
    "ball_angular_velocity",
    "car_position",
    "car_velocity",
    "car_angular_velocity",
    "car_forward",
    "car_up",
)


@functools.cache
def float64_errors(device):
    return json_from((ROOT / "tests/autograd/float64_check.py").read_text(), device)


def misses(errors, bound):
    return int((np.array(errors) >= bound).sum())


@pytest.mark.slow
@pytest.mark.parametrize(("ticks", "bound", "share"), [("8", 1e-6, 0.99), ("120", 1e-4, 0.95)])
def test_float64_gradients_equal_central_differences(ticks, bound, share, device):
    errors = np.concatenate(list(float64_errors(device)["mechanics"][ticks].values()))
    assert misses(errors, bound) <= (1 - share) * len(errors)


@pytest.mark.slow
@pytest.mark.parametrize("grouping", ["mechanics", "contacts"])
@pytest.mark.parametrize(("ticks", "bound"), [("8", 1e-6), ("120", 1e-4)])
def test_they_do_in_each_family_on_its_own(ticks, bound, grouping, device):
    """A wrong stage fails nearly all the scenes that run it, but they may be few among the whole."""
    families = float64_errors(device)[grouping][ticks]
    assert {name: len(errors) for name, errors in families.items() if len(errors) < 10} == {}
    missed = {name: misses(errors, bound) / len(errors) for name, errors in families.items()}
    assert {name: share for name, share in missed.items() if share > 0.05} == {}


@pytest.mark.slow
def test_they_do_through_a_policy_and_a_restart(device):
    assert misses(float64_errors(device)["policy"], 1e-5) <= 1


def drop(sim, height, gravity, **options):
    """The ball's height after one bounce."""
    sim.reset()
    state = {
        "ball_position": torch.nn.functional.pad(height[:, None], (2, 0)),
        "ball_velocity": [[300, 0, 0]] * sim.n_sim,
    }
    held = torch.zeros(25, sim.n_sim, 0, 8, device=sim.device)
    return rollout(sim, held, state=state, mutators={"gravity_z": gravity}, **options).ball_position[-1, :, 2]


def test_time_of_impact_follows_the_trend_and_changes_no_value(device):
    sim = Simulation(64, 0, 0, device=device)
    height, gravity = (
        torch.linspace(500, 560, 64, device=device).requires_grad_(),
        torch.full((64,), -650.0, device=device, requires_grad=True),
    )
    trends = [
        (drop(sim, height + dh, gravity + dg) - drop(sim, height - dh, gravity - dg)).mean().item() / 60
        for dh, dg in ((30, 0), (0, 30))
    ]
    plain, timed = drop(sim, height, gravity), drop(sim, height, gravity, time_of_impact=True)
    assert torch.equal(plain, timed)
    plain_slopes, timed_slopes = (
        [slope.mean().item() for slope in torch.autograd.grad(end.sum(), (height, gravity))] for end in (plain, timed)
    )
    assert timed_slopes == pytest.approx(trends, rel=0.1)
    assert plain_slopes != pytest.approx(trends, rel=0.5)


def test_values_equal_the_simulations_and_it_is_left_at_the_end(device):
    sim, twin = Simulation(40, 2, 2, device=device), Simulation(40, 2, 2, device=device)
    held = torch.stack(play(twin, 60))
    for given in (held, held.clone().requires_grad_()):
        sim.reset(seed=0)
        trajectory = rollout(sim, given, mutators={"gravity_z": -650})
        assert trajectory.car_up.shape == (60, 40, 4, 3)
        assert trajectory.car_ball_touches.any()
        assert torch.equal(trajectory.ball_position[-1], twin.get_state().ball_position)
        assert torch.equal(everything(sim), everything(twin))


def test_a_rollouts_mutators_do_not_outlast_it(device):
    sim = Simulation(1, 0, 0, device=device)
    assert drop(sim, torch.tensor([900.0], device=device), 0.0).item() == 900
    sim.step(ticks=12)
    assert sim.get_state().ball_velocity[0, 2].item() == pytest.approx(-65, rel=0.01)


def test_a_full_tank_keeps_its_gradient_and_an_overfull_one_has_none(device):
    sim = Simulation(3, 1, 0, device=device)
    boost = torch.tensor([[50.0], [100.0], [101.0]], device=device, requires_grad=True)
    trajectory = rollout(sim, torch.zeros((1, 3, 1, 8), device=device), state={"car_boost": boost})
    trajectory.car_boost.sum().backward()
    assert trajectory.car_boost.flatten().tolist() == [50, 100, 100]
    assert boost.grad.flatten().tolist() == [1, 1, 0]


def test_each_of_two_mutators_that_a_branch_chooses_between_has_its_gradient(device):
    sim = Simulation(2, 1, 0, device=device)
    sim.set_state(car_position=[[[0, -2000, 17]], [[0, -2000, 900]]], car_forward=[[[1, 0, 0]]] * 2)
    sim.step(controls(sim), ticks=30)
    ground, air = (torch.full((2,), 1000.0, device=device, requires_grad=True) for _ in range(2))
    mutators = {"boost_accel_ground": ground, "boost_accel_air": air}
    rollout(sim, controls(sim, boost=1)[None], ticks=1, mutators=mutators).car_velocity[..., 0].sum().backward()
    assert ground.grad.tolist() == pytest.approx([1 / 120, 0], rel=0.01)
    assert air.grad.tolist() == pytest.approx([0, 1 / 120], rel=0.01)


def test_a_restitution_that_equals_the_arenas_keeps_its_gradient(device):
    sim = Simulation(3, 0, 0, device=device)
    restitution = torch.tensor([0.2, 0.3, 0.5], dtype=torch.float64, device=device, requires_grad=True)
    falling = {"ball_position": [[0, 0, 120]] * 3, "ball_velocity": [[0, 0, -1000]] * 3}
    no_cars = torch.zeros((1, 3, 0, 8), device=device)
    trajectory = rollout(sim, no_cars, state=falling, mutators={"ball_world_restitution": restitution})
    trajectory.ball_velocity[..., 2].sum().backward()
    assert restitution.grad.tolist() == pytest.approx([0, 1000, 1000], rel=0.05)


@pytest.mark.parametrize("time_of_impact", [False, True])
@pytest.mark.parametrize("stick", [0, 1, -1])
def test_finite_at_rest_and_saturated(stick, time_of_impact, device):
    sim = Simulation(4, device=device)
    sim.set_state(
        [1], car_position=[[[0, 0, 900], [500, 0, 900]]], car_forward=[[[0, 0, 1]] * 2], car_up=[[[1, 0, 0]] * 2]
    )
    sim.set_state([2], car_position=[[[0, 0, 93.15], [0, 0, 93.15]]])
    sim.set_state([3], car_position=[[[900, 0, 40], [0, 900, 40]]], car_up=[[[0, 0, -1]] * 2])
    state = {name: getattr(sim.get_state(), name).requires_grad_() for name in NAMES}
    held = torch.full((6, 4, 2, 8), float(stick), device=device)
    held[::2, ..., 5] = held[:, 0, :, 6] = 0  # boost overrides the throttle
    trajectory = rollout(sim, held.requires_grad_(), state=state, time_of_impact=time_of_impact)
    sum(getattr(trajectory, name).sum() for name in NAMES).backward()
    assert all(value.grad.isfinite().all() for value in (held, *state.values()))
    assert held.grad[:, 0, :, 0].any() or stick == 0, "a saturated throttle lost its gradient"
    assert not held.grad[..., 5:].any()


def gradient_of_play(device, ticks=8, repeats=1, **options):
    """Of 23 matches in full swing, taken after their simulation has closed."""
    with Simulation(23, device=device, **options) as sim:
        held = torch.stack(play(sim, 40)[-3:]).requires_grad_()
        end = rollout(sim, held.repeat_interleave(repeats, dim=0), ticks)
    return torch.autograd.grad(end.car_position[-1].sum() + end.ball_position[-1].sum(), held)[0]


def assert_alike(gradient, other):
    """A tape of several ticks strays from the fast kernel by rounding, and a contact can make much of that."""
    errors = ((gradient - other).square().sum((0, 2, 3)) / other.square().sum((0, 2, 3))).sqrt()
    assert errors.median() < 1e-4
    assert (errors > 1e-2).sum() <= 2


def test_parts_and_threads_do_not_change_the_gradient(monkeypatch, device):
    whole = gradient_of_play(device)
    monkeypatch.setitem(backward.TAPE_BYTES, device, 1 << 20)
    assert whole.any()
    torch.testing.assert_close(gradient_of_play(device, num_threads=1), whole)


def test_a_step_longer_than_the_tape_has_the_gradient_of_its_ticks(device):
    assert_alike(gradient_of_play(device, ticks=19), gradient_of_play(device, ticks=1, repeats=19))


@pytest.mark.slow
def test_a_gpus_way_through_the_tape_gives_the_same_gradient(monkeypatch):
    chained = gradient_of_play("auto")
    monkeypatch.setenv("CARL_TAICHI_NATIVE", "0")
    monkeypatch.setitem(backward.GROUP_SIZE, "cpu", backward.GROUP_SIZE["cuda"])
    assert_alike(gradient_of_play("auto"), chained)


def test_a_broken_match_leaves_nothing_on_the_tape(device):
    sim = Simulation(20, device=device)
    held, scenes = torch.stack(play(sim, 30)[-2:]).requires_grad_(), sim.snapshot()
    gradients = []
    for first_weight in (1.0, torch.nan, 1.0):
        sim.restore(scenes)
        weights = torch.tensor([first_weight] + [1.0] * 19, device=device)
        gradients.append(torch.autograd.grad(rollout(sim, held).car_position.sum((0, 2, 3)) @ weights, held)[0])
    torch.testing.assert_close(gradients[1][:, 1:], gradients[0][:, 1:])
    torch.testing.assert_close(gradients[2], gradients[0])


@pytest.mark.parametrize(
    ("button", "height", "output", "tolerance"),
    [
        ("boost", 900, "car_position", 0.15),
        ("boost", 900, "car_boost", 0.15),
        ("jump", 17, "car_velocity", 0.15),
        ("jump", 900, "car_velocity", 0.15),
    ],
)
def test_a_buttons_straight_through_gradient_is_what_pressing_it_does(button, height, output, tolerance, device):
    sim, slot = Simulation(2, 1, 0, device=device), CONTROLS.index(button)
    sim.set_state(car_position=[[[0, -2000, height]]] * 2, car_forward=[[[0, 1, 0]]] * 2)
    held = torch.zeros(3, 2, 1, 8, device=device)
    held[0, 1, 0, slot] = 1
    end = rollout(sim, held.requires_grad_(), ticks=12, straight_through=True)
    values = getattr(end, output)[-1].flatten(1).sum(1)
    slopes = torch.autograd.grad(values.sum(), held)[0][0, :, 0, slot]
    support = (height == 17) * 650 * 36 / 120  # to first order, the floor goes on holding the car up
    assert slopes[1].item() == pytest.approx((values[1] - values[0]).item() + support, rel=tolerance)
    if height > 17:  # on the floor, the suspension of a car that did not jump takes up any small impulse
        assert slopes[0].item() == pytest.approx(slopes[1].item(), rel=tolerance)


@pytest.mark.parametrize(
    ("options", "error", "says"),
    [
        ({"controls": torch.zeros(2, 2, 8)}, ValueError, "controls must"),
        ({"ticks": 0}, ValueError, "ticks"),
        ({"ticks": 10**6}, ValueError, "ticks"),
        ({"state": {"ball_speed": 1}}, TypeError, "ball_speed"),
        ({"state": [1]}, TypeError, "state must be a dict"),
        ({"mutators": {"gravity": 1}}, TypeError, "gravity_z"),
        ({"mutators": {"ball_drag": torch.tensor(2.0)}}, ValueError, "ball_drag"),
        ({"time_of_impact": "on"}, TypeError, "time_of_impact"),
        ({"straight_through": "on"}, TypeError, "straight_through"),
    ],
)
def test_bad_input_changes_nothing(options, error, says):
    sim = Simulation(2)
    before = everything(sim)
    with pytest.raises(error, match=says):
        rollout(sim, **{"controls": controls(sim)[None], **options})
    assert torch.equal(everything(sim), before)


def test_the_persistent_model_is_refused():
    sim = Simulation(1, contacts="persistent")
    with pytest.raises(ValueError, match="contacts='rocketsim'"):
        rollout(sim, controls(sim)[None])


def example(name):
    spec = importlib.util.spec_from_file_location(name, ROOT / "examples" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.slow
def test_shot_example_scores_here_and_in_rocketsim(tmp_path):
    start, held, scored = example("shot").main(["--starts", "48", "--out", str(tmp_path / "shot.png")])
    reference = Reference.like(Simulation(1, 1, 0), 48)
    reference.start({name: value.cpu() for name, value in start.items()})
    for step in held:
        reference.step(step, 8)
    assert scored.float().mean() >= 0.8
    assert np.mean([match.blue_score for match in reference.arenas]) >= 0.75
    assert (tmp_path / "shot.png").stat().st_size


def test_aerial_example_meets_the_ball(tmp_path):
    before, after = example("aerial").main(["--starts", "16", "--out", str(tmp_path / "aerial.png")])
    assert before < 0.3
    assert after >= 0.9
    assert (tmp_path / "aerial.png").stat().st_size


def test_parameter_example_recovers_each_value(tmp_path):
    module = example("fit_parameters")
    assert module.main(["--out", str(tmp_path / "fit.png")]) == pytest.approx(module.TRUTH, rel=0.01)
