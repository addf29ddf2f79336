"""RocketSim, stepped beside its twin on the default arena, since it takes one arena in a process."""

import functools

import numpy as np
import pytest
import torch

import carl_taichi
from carl_taichi import Mutators
from carl_taichi.bench.accuracy import MECHANICS, compare, play_ours, play_theirs
from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.constants.mutators import DEMO_MODES
from carl_taichi.reference.rocketsim import Reference
from tests.support import controls, json_from, play, result_of

Simulation = functools.partial(carl_taichi.Simulation, physics="rocketsim")
COUNT = 64
# (median, 90th percentile) in uu: two or three times what is measured. Looser where a crash on the mesh magnifies
# rounding, where wheel rays on a body are noisy, where RocketSim's solver's order is shuffled, or where Heatseeker
# rounds its angles.
USUAL = (0.01, 0.04)
LOOSER = {
    "wall_rides": (0.02, 0.1),
    "crashes_on_walls": (0.02, 0.6),
    "crashes_on_goal_frame": (0.04, 2),
    "pinches": (0.04, 0.25),
    "wheels_on_ball": (1.5, 3.5),
    "wheels_on_car": (2.5, 15),
    "two_cars_on_ball": (2, 15),
    "cars_meet_in_air": (1.5, 30),
    "demolitions": (0.01, 6),
    "heatseeker": (0.1, 3),
    "puck_slides": (0.01, 0.12),
    "puck_up_ramps": (0.05, 6),
    "puck_hits": (0.03, 0.4),
    "wheels_on_puck": (0.4, 1),
}


@functools.cache
def engines(device, game_mode):
    # Rounding decides one bounce in 25 on Hoops' rim, and in a small sample those can reach the 90th percentile.
    count = 4 * COUNT if game_mode == "hoops" else COUNT
    sim = Simulation(count, device=device, game_mode=game_mode)
    return sim, Reference.like(sim, count)


def assert_agrees(name, sim, reference, limits=None):
    stage = MECHANICS[name].staged(sim.n_sim, seed=1)
    ours = play_ours(sim, stage)
    result, (median, p90) = compare(ours, play_theirs(reference, stage)), limits or LOOSER.get(name, USUAL)
    assert np.median(result.errors) <= median, f"{name}: the worst is situation {result.errors.argmax()}"
    assert np.quantile(result.errors, 0.9) <= p90, f"{name}: the worst is situation {result.errors.argmax()}"
    assert result.flag_agreement > 0.97
    return ours


@pytest.mark.parametrize("name", MECHANICS)
def test_mechanic(name, device):
    assert_agrees(name, *engines(device, MECHANICS[name].game_mode))


@pytest.mark.parametrize("bodies", list(zip(CAR_BODIES, reversed(CAR_BODIES), strict=True)), ids="-".join)
def test_mixed_bodies(bodies, device):
    with Simulation(COUNT, car_body=bodies, device=device) as sim:
        reference = Reference.like(sim, COUNT)
        for name in ("powersliding", "wall_rides", "crashes_on_floor", "kickoff_touches", "bumps"):
            assert_agrees(name, sim, reference, (0.05, 1))  # the longer bodies meet more edges than the Octane


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ball_bounces", {"ball_drag": 0.2}),
        ("ball_bounces", {"ball_world_friction": 0.9, "ball_world_restitution": 0.1}),
        ("ball_off_walls", {"ball_max_speed": 1500, "ball_world_restitution": 0.9}),
        ("ball_off_ceiling", {"ball_radius": 150}),
        ("aerial_hits", {"ball_mass": 90}),
        ("kickoff_touches", {"ball_hit_extra_force_scale": 0.5}),
        ("kickoff_touches", {"enable_car_ball_collision": False}),
        ("crashes_on_floor", {"car_world_friction": 0.8, "car_world_restitution": 0.6}),
        ("jumps", {"jump_immediate_force": 400, "jump_accel": 900}),
        ("air_control", {"gravity_x": 100, "gravity_y": -50, "gravity_z": -300}),
        ("air_control", {"boost_accel_air": 700}),
        ("powersliding", {"boost_accel_ground": 600, "boost_used_per_second": 70}),
        ("boost_pads", {"boost_pad_cooldown_small": 0.2, "boost_pad_cooldown_big": 0.1}),
        ("bumps", {"bump_force_scale": 3}),
        ("bumps", {"demo_mode": "on_contact"}),
        ("demolitions", {"demo_mode": "disabled"}),
        ("bumps", {"enable_car_car_collision": False}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_mutators(name, values, device):
    theirs = {key: value for key, value in values.items() if not key.startswith("gravity")}
    if "gravity_z" in values:
        theirs["gravity"] = [values[f"gravity_{axis}"] for axis in "xyz"]
    if "demo_mode" in values:
        theirs["demo_mode"] = DEMO_MODES.index(values["demo_mode"])
    with Simulation(COUNT, mutators=Mutators(**values), device=device) as sim:
        reference = Reference.like(sim, COUNT)
        reference.mutate(**theirs)
        stage = MECHANICS[name].staged(COUNT, seed=1)
        ours, usual = play_ours(sim, stage), play_ours(engines(device, "soccar")[0], stage)
        result, effect = compare(ours, play_theirs(reference, stage)), compare(ours, usual)
    rays_on_a_body = any(key.startswith("enable") for key in values)
    assert np.median(result.errors) < (3 if rays_on_a_body else 0.02)
    assert result.flag_agreement > 0.97
    assert effect.errors.max() > 10 or effect.flag_agreement < 0.95, "the mutator made no difference"


@pytest.mark.slow
def test_whole_3v3_matches_stay_together_for_a_second_and_a_half(device):
    with Simulation(COUNT, 3, 3, device=device) as sim:
        reference, start = Reference.like(sim, COUNT), sim.get_state()
        names = [name for name in dir(start) if name.startswith(("ball_", "car_"))]
        reference.start({name: getattr(start, name).cpu() for name in names})
        for used in play(sim, 22, "random"):
            reference.step(used, 8)
        error = (sim.get_state().car_position.cpu() - reference.get_state().car_position).norm(dim=-1)
    assert error.quantile(0.9) < 0.1


@pytest.mark.slow
def test_whole_matches_have_the_same_statistics(device, capsys):
    """Over half an hour of play, so that goals are counted in dozens."""
    flags = "-n", 100, "--seconds", 20, "--device", device
    result = result_of(capsys, "accuracy", "--whole-matches", *flags)
    for name, (mean, error) in result["ours"].items():
        theirs, their_error = result["rocketsim"][name]
        assert abs(mean - theirs) <= 3.5 * np.hypot(error, their_error), name
    goals, error = result["ours"]["goals a minute"]
    assert goals > 4 * error


def test_unlimited_double_jumps_and_flips(device):
    for option, stick in (("unlimited_double_jumps", 0), ("unlimited_flips", -1)):
        with Simulation(1, 1, 0, mutators=Mutators(**{option: True}), device=device) as sim:
            reference = Reference.like(sim, 1)
            reference.mutate(**{option: True})
            sim.set_state(car_position=[[[0, -2000, 500]]])
            start = sim.get_state()
            reference.start(
                {name: getattr(start, name).cpu() for name in dir(start) if name.startswith(("ball_", "car_"))}
            )
            for press in (1, 0, 1, 0, 1, 0):
                for engine in (sim, reference):
                    engine.step(controls(sim, jump=press, pitch=stick), 4)
            velocity = sim.get_state().car_velocity.cpu()
        torch.testing.assert_close(velocity, reference.get_state().car_velocity, atol=0.05, rtol=0)
        assert velocity.norm() > 700


@pytest.mark.slow
def test_a_custom_arena_exported_to_cmf(tmp_path):
    """In a process of its own, since RocketSim takes one arena."""
    code = """
import json, sys, pathlib, numpy as np, RocketSim, carl_taichi
from carl_taichi.reference import rocketsim as reference
from carl_taichi.bench import accuracy, staging
from carl_taichi.meshes.export import export_arena

court = carl_taichi.Arena("meshes/court.obj")
export_arena(court, pathlib.Path(sys.argv[1]))
RocketSim.init(sys.argv[1])
reference._loaded["soccar"] = court
stage = staging.Stage(60, 1.5, seed=0)
place = stage.between((-1000, -2500, 300), (1000, 2500, 1000))
stage.ball(place, 3000 * stage.heading() + stage.ball_of(900), stage.ball_of(6))
stage.drive_at(0, np.array([1600, 0, 0]), stage.heading(-1, 1), 1000, stage.between(300, 900))
stage.tumble(1, (-2000, 2500, 600), 1200 * stage.heading(1.5, 3.2))
sim = carl_taichi.Simulation(60, arena=court, physics="rocketsim", device="cpu")
ours = accuracy.play_ours(sim, stage)
theirs = accuracy.play_theirs(reference.Reference.like(sim, 60), stage)
print(json.dumps(accuracy.compare(ours, theirs).errors.tolist()))
"""
    errors = json_from(code, tmp_path / "court")
    assert np.median(errors) < 0.3
    assert np.quantile(errors, 0.8) < 2
