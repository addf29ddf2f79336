import pickle

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from carl_taichi import Mutators, Simulation
from carl_taichi.runtime.backend import ti
from tests.support import controls, everything, play

NAN = float("nan")


def test_state_has_the_documented_shapes_and_is_a_copy(device):
    sim = Simulation(5, 2, 1, device=device)
    state = sim.get_state()
    assert state.ball_position.device == sim.device
    assert (state.ball_velocity.shape, state.car_up.shape, state.boost_pad_timer.shape) == ((5, 3), (5, 3, 3), (5, 34))
    assert (state.car_demoed.dtype, state.car_ball_touches.shape) == (torch.bool, (5, 3))
    before = everything(sim)
    for name in dir(state):
        if name != "as_dict":
            getattr(state, name).fill_(1)
    assert torch.equal(everything(sim), before)


def test_what_is_read_can_be_set(device):
    source, target = Simulation(40, 2, 2, device=device), Simulation(40, 2, 2, seed=5, device=device)
    play(source, 60, "random")
    target.set_state(**source.get_state().as_dict())
    for name, value in source.get_state().as_dict().items():
        assert torch.equal(getattr(target.get_state(), name), value), name


def test_rotations_in_both_forms(device):
    sim, rotations = Simulation(200, 1, 0, device=device), Rotation.random(200, rng=0)
    forward, right, up = torch.tensor(rotations.as_matrix()[:, None], dtype=torch.float32).unbind(-1)
    for given in (
        {"car_rotation": 3 * rotations.as_quat()[:, None]},
        {"car_forward": 2 * forward, "car_up": up + forward},
    ):
        sim.reset()
        sim.set_state(**given)
        state = sim.get_state()
        torch.testing.assert_close(
            [state.car_forward, state.car_right, state.car_up], [forward, right, up], check_device=False
        )


def test_setting_some_matches_leaves_the_rest_and_finds_the_ground(device):
    sim = Simulation(4, 1, 0, device=device)
    play(sim, 3, "random")
    before = everything(sim, [0, 2])
    on_wall = {
        "car_position": [[[4079, 0, 900]], [[0, 0, 900]]],
        "car_forward": [[[0, 1, 0]]] * 2,
        "car_up": [[[-1, 0, 0]]] * 2,
    }
    sim.set_state(np.array([3, 1]), **on_wall, car_boost=[[150], [-5]])
    state = sim.get_state()
    assert state.car_on_ground[[3, 1], 0].tolist() == [True, False]
    assert state.car_boost[[3, 1], 0].tolist() == [100, 0]
    assert torch.equal(everything(sim, [0, 2]), before)
    sim.set_state([], ball_position=[])


def test_flags_start_their_timers(device):
    sim = Simulation(1, device=device)
    sim.set_state(car_demoed=[[True, False]], boost_pad_active=torch.arange(34)[None] % 33 != 0)
    state = sim.get_state()
    assert state.car_respawn_timer.tolist() == [[3, 0]]
    assert state.boost_pad_timer[0, [0, 1, 33]].tolist() == pytest.approx([1201 / 120, 0, 4])


def test_controls_may_be_strided_or_any_dlpack_producer():
    sims = [Simulation(3) for _ in range(3)]
    values = torch.rand(8, 2, 3, generator=torch.Generator().manual_seed(0)).permute(2, 1, 0).to(sims[0].device)
    for sim, form in zip(
        sims, (values.contiguous(), values.requires_grad_(), values.detach().__dlpack__()), strict=True
    ):
        sim.step(form, 8)
    assert torch.equal(everything(sims[0]), everything(sims[1]))
    assert torch.equal(everything(sims[0]), everything(sims[2]))


def test_a_kernel_of_ones_own_reaches_the_fields(device):
    neighbour, sim = Simulation(7, device=device), Simulation(5, device=device)

    @ti.kernel
    def fill(boost: ti.template(), first: int, stride: int):
        for match, car in ti.ndrange(5, 2):
            boost[first + car * stride + match] = 10 * match + car

    fill(sim.fields.car_boost, *sim.fields.rows("car_boost"))
    assert sim.fields.to_torch().car_boost.tolist() == [[10 * match, 10 * match + 1] for match in range(5)]
    assert sim.fields.ball_position[sim.fields.rows("ball_position")[0]].z == pytest.approx(93.15)
    assert neighbour.get_state().car_boost.unique().tolist() == pytest.approx([100 / 3])


def test_similar_batches_share_fields_and_so_kernels(device):
    first, second = Simulation(4096, device=device), Simulation(1000, 2, 2, device=device)
    assert first.fields.car_position is second.fields.car_position
    assert first.fields.rows("car_position")[1] % 32 == 16
    first.close()
    second.close()


@pytest.mark.parametrize(
    ("options", "error", "says"),
    [
        ({"n_sim": 0}, ValueError, "n_sim must be between 1 and"),
        ({"n_sim": 10**12}, ValueError, "n_sim.*got 1000000000000"),
        ({"n_sim": 2.5}, TypeError, "n_sim must be an integer, got float"),
        ({"n_blue": 5}, ValueError, "n_blue must be between 0 and 4, got 5"),
        ({"n_orange": True}, TypeError, "n_orange"),
        ({"device": "tpu"}, ValueError, "device.*'tpu'"),
        ({"device": "cuda:1"}, ValueError, "CUDA_VISIBLE_DEVICES"),
        ({"device": 0}, TypeError, "device"),
        ({"num_threads": 0}, ValueError, "num_threads"),
        ({"seed": -1}, ValueError, "seed"),
        ({"seed": None}, TypeError, "seed"),
        ({"arena": "rink"}, ValueError, "arena must be.*'rink'"),
        ({"arena": "hoops"}, ValueError, "arena='hoops' is for hoops"),
        ({"arena": "hoops", "game_mode": "dropshot"}, ValueError, "arena='hoops' is for hoops"),
        ({"arena": 3}, TypeError, "arena must be.*int"),
        ({"car_body": "batmobile"}, ValueError, "car_body must be one of 'octane'"),
        ({"car_body": ["octane"]}, ValueError, "each of the 2 cars, got 1"),
        ({"contacts": "soft"}, ValueError, "contacts"),
        ({"game_mode": "rumble"}, ValueError, "game_mode"),
        ({"mutators": {"gravity_z": 0}}, TypeError, "mutators must be a Mutators"),
        ({"mutators": Mutators(gravity_z=[1, 2, 3])}, ValueError, "gravity_z.*2 matches, got 3"),
        ({"check_inputs": "yes"}, TypeError, "check_inputs"),
        ({"colour": "red"}, TypeError, "colour"),
    ],
)
def test_bad_options(options, error, says):
    with pytest.raises(error, match=says):
        Simulation(**{"n_sim": 2, **options})


@pytest.mark.parametrize(
    ("values", "error"),
    [
        ({"ball_mass": 0}, ValueError),
        ({"gravity_z": NAN}, ValueError),
        ({"ball_drag": "none"}, TypeError),
        ({"gravity_z": None}, TypeError),
        ({"ball_radius": [[90]]}, ValueError),
        ({"demo_mode": "off"}, ValueError),
        ({"unlimited_flips": 1}, TypeError),
    ],
)
def test_bad_mutators(values, error):
    with pytest.raises(error, match=next(iter(values))):
        Mutators(**values)


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (
            lambda sim: sim.step(controls(sim)[..., :7]),
            ValueError,
            r"controls must have shape \(2, 2, 8\), got \(2, 2, 7\)",
        ),
        (lambda sim: sim.step(controls(sim).double()), TypeError, "controls must be torch.float32, got torch.float64"),
        (lambda sim: sim.step(controls(sim).to("meta")), TypeError, "controls.*meta"),
        (lambda sim: sim.step(controls(sim).to_sparse()), TypeError, "controls must be a dense"),
        (lambda sim: sim.step("left"), TypeError, "controls.*got str"),
        (lambda sim: sim.step(None), TypeError, "controls.*got NoneType"),
        (
            lambda sim: sim.step(controls(sim, steer=NAN)),
            ValueError,
            r"controls must be finite, got nan at \[0, 0, 1\]",
        ),
        (lambda sim: sim.step(controls(sim), 0), ValueError, "ticks"),
        (lambda sim: sim.step(controls(sim), 1.0), TypeError, "ticks"),
        (lambda sim: sim.reset([2]), ValueError, "simulation_indices must be between 0 and 1, got 2"),
        (lambda sim: sim.reset([-1]), ValueError, "got -1"),
        (lambda sim: sim.reset([1, 1]), ValueError, "each match once"),
        (lambda sim: sim.reset([0.5]), TypeError, "integers"),
        (lambda sim: sim.reset([True, False]), TypeError, "for a mask"),
        (lambda sim: sim.reset([[0]]), ValueError, "one-dimensional"),
        (lambda sim: sim.reset(seed="a"), TypeError, "seed"),
        (
            lambda sim: sim.set_state(car_boost=[[1, 1]] * 2, ball_position=[[0, 0, NAN]] * 2),
            ValueError,
            "ball_position must be finite",
        ),
        (lambda sim: sim.set_state(ball_position=[0, 0, 100]), ValueError, r"shape \(2, 3\), got \(3,\)"),
        (lambda sim: sim.set_state(ball_position=[[0, 0, 1], [0]]), TypeError, "ball_position"),
        (lambda sim: sim.set_state(ball_velocity=[[1e39, 0, 0]] * 2), ValueError, "ball_velocity must be between"),
        (lambda sim: sim.set_state(ball_postion=0), TypeError, "did you mean 'ball_position'"),
        (lambda sim: sim.set_state(car_right=0), TypeError, "cannot be set"),
        (lambda sim: sim.set_state(car_rotation=torch.zeros(2, 2, 4)), ValueError, "zero length"),
        (
            lambda sim: sim.set_state(car_forward=torch.ones(2, 2, 3), car_up=torch.ones(2, 2, 3)),
            ValueError,
            "neither zero nor parallel",
        ),
        (
            lambda sim: sim.set_state(car_rotation=torch.ones(2, 2, 4), car_up=torch.ones(2, 2, 3)),
            ValueError,
            "not both",
        ),
        (lambda sim: sim.set_state(blue_score=[0.5, 1]), ValueError, "whole numbers"),
        (lambda sim: sim.set_state(car_flip_time=[[-1, 0]] * 2), ValueError, "car_flip_time must be between 0"),
        (lambda sim: sim.set_mutators(Mutators(ball_mass=[1, 2]), [0]), ValueError, "ball_mass"),
        (lambda sim: sim.restore({}), TypeError, "snapshot must be a Snapshot"),
        (lambda sim: sim.restore(Simulation(2, 2, 0).snapshot()), ValueError, "n_blue=1, got 2"),
        (lambda sim: sim.restore(sim.snapshot(), [0]), ValueError, "got 2"),
        (lambda sim: sim.predict_ball(10**9), ValueError, "steps"),
        (pickle.dumps, TypeError, "snapshot"),
    ],
)
def test_bad_calls_change_nothing(call, error, says, device):
    sim = Simulation(2, check_inputs=True, device=device)
    play(sim, 3)
    before = everything(sim)
    with pytest.raises(error, match=says):
        call(sim)
    assert torch.equal(everything(sim), before)


def test_a_closed_simulation_raises():
    with Simulation(2) as sim:
        held, saved = controls(sim), sim.snapshot()
    sim.close()
    for call in (
        sim.get_state,
        sim.reset,
        sim.synchronize,
        sim.snapshot,
        sim.set_state,
        sim.fields.to_torch,
        lambda: sim.step(held),
        lambda: sim.restore(saved),
        lambda: sim.fields.car_boost,
    ):
        with pytest.raises(RuntimeError, match="closed"):
            call()
