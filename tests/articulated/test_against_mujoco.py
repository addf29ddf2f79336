"""One step from states that MuJoCo visits. `pytest -s` prints the errors that docs/articulated.md gives."""

import numpy as np
import pytest
from scipy.stats import kurtosis

from carl_taichi.articulated.forces import actuator_forces, passive_forces
from carl_taichi.articulated.mjcf import model_from
from carl_taichi.articulated.tasks import TASKS
from carl_taichi.articulated.tree import Pose
from carl_taichi.reference.mujoco import mujoco_env
from tests.articulated.models import CHANGED_CHEETAH, CHEETAH, CONTRAPTION, DROP, FOLDING, TUMBLER, edited

STATES, EPISODE_STEPS = 2000, 100
CASES = {
    "halfcheetah": ("halfcheetah", None),
    "hopper": ("hopper", None),
    "walker2d": ("walker2d", None),
    "changed cheetah": ("halfcheetah", CHANGED_CHEETAH),
    "contraption": ("halfcheetah", CONTRAPTION),
    "drop": ("halfcheetah", DROP),
    "ant": ("ant", None),
    "humanoid": ("humanoid", None),
    "tumbler": ("halfcheetah", TUMBLER),
    "flags": ("halfcheetah", FOLDING),
}


def visit(reference):
    """Goes on after a fall, with actions that are held for a while and overstep their bounds."""
    data, random, steps = reference.data, np.random.default_rng(0), []
    for step in range(STATES):
        if step % EPISODE_STEPS == 0:
            reference.reset(seed=step)
        if step % (1 + step // 500 * 3) == 0:
            action = random.uniform(-1.2, 1.2, reference.model.nu).astype(np.float32)
        reference.set_state(data.qpos.copy(), data.qvel.copy())  # as we do, which refreshes the bodies' positions
        before = {"qpos": data.qpos.copy(), "qvel": data.qvel.copy(), "action": action}
        observation, reward, terminated, _, info = reference.step(action)
        after = {"observation": observation, "reward": reward, "terminated": terminated}
        after["state"] = reference.state_vector()
        steps.append(before | after | info | {"contacts": data.ncon, "limits": data.nl})
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}


def rounding_decides(reference, theirs, row, ours, tolerance):
    """Whether MuJoCo too ends at `ours` if its start moves by a float32's rounding, as where a contact just begins."""
    for nudge in np.random.default_rng(0).normal(0, 3e-7, (20, reference.model.nq)):
        reference.set_state(theirs["qpos"][row] + nudge, theirs["qvel"][row])
        reference.step(theirs["action"][row])
        if np.abs(reference.state_vector() - ours).max() < tolerance:
            return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_step_is_mujocos(case, mujoco, make, saved, device):
    task, text = CASES[case]
    path = saved(text) if text else TASKS[task].model_path
    theirs = visit(reference := mujoco_env(task, xml_file=str(path)).unwrapped)
    env = make(STATES, path, task=task, device=device, array_backend="numpy", autoreset_mode="disabled")
    env.set_state(theirs["qpos"], theirs["qvel"])
    observation, reward, terminated, _, info = env.step(theirs["action"])

    states = np.hstack(env.get_state())
    errors = np.abs(states - theirs["state"]).max(axis=1)
    constrained = (theirs["contacts"] > 0) & ((theirs["limits"] > 0) | (case in ("drop", "flags")))
    median, high = np.percentile(errors[constrained], (50, 95))
    print(f"\n{case}: {constrained.sum()} states, median {median:.1e}, 95% {high:.1e}; worst of all {errors.max():.1e}")
    slack = 10 if case == "humanoid" else 1  # its file stops MuJoCo's solver short of the answer
    assert constrained.sum() > 200
    assert median < 1e-4
    assert max(high, np.percentile(errors, 99)) < 2e-3 * slack
    for column, (ours, expected) in enumerate(zip(observation.T, theirs["observation"].T, strict=True)):
        assert np.percentile(np.abs(ours - expected), 99) <= 2e-3 * slack * max(1, expected.std()), column
    np.testing.assert_array_equal(terminated, theirs["terminated"])
    assert terminated.any() == (task != "halfcheetah")
    reported = theirs.keys() - {"qpos", "qvel", "action", "observation", "terminated", "state", "contacts", "limits"}
    decided = errors < 2e-3 * slack
    for row in np.flatnonzero(~decided):
        decided[row] = not rounding_decides(reference, theirs, row, states[row], 2e-3 * slack)
    for name in reported:
        ours = {"reward": reward, **info}[name]
        np.testing.assert_allclose(ours[decided], theirs[name][decided], atol=2e-3 * slack, err_msg=name)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("hopper", {}),
        ("ant", {}),
        ("ant", {"main_body": "aux_2", "contact_force_range": (-30, 5), "contact_cost_weight": 1e-3}),
        ("ant", {"include_cfrc_ext_in_observation": False, "exclude_current_positions_from_observation": False}),
        ("humanoid", {}),
        ("humanoid", {"include_cinert_in_observation": False, "contact_cost_range": (0.01, 0.02)}),
    ],
    ids=str,
)
def test_an_episode_is_gymnasiums_from_its_reset_on(task, options, mujoco, make):
    """Within an episode, a speed is measured from where the last step's sensors left the body."""
    options = options | {"reset_noise_scale": 0, "terminate_when_unhealthy": False}
    reference, env = mujoco_env(task, **options), make(1, task=task, array_backend="numpy", **options)

    def compare(ours, theirs, tolerance):
        np.testing.assert_allclose(ours[0][0], theirs[0], rtol=tolerance, atol=tolerance)
        for name, value in theirs[-1].items():
            assert ours[-1][f"_{name}"][0]
            np.testing.assert_allclose(ours[-1][name][0], value, atol=tolerance / 10, err_msg=name)

    for _ in range(2):  # the second reset follows contacts and controls
        compare(env.reset(), reference.reset(), 1e-5)
        reference.action_space.seed(1)
        for _ in range(15):
            action = reference.action_space.sample()
            compare(env.step(action[None]), reference.step(action), 1e-2)
        assert reference.unwrapped.data.cfrc_ext.any() or task != "humanoid"


@pytest.mark.parametrize("task", TASKS)
def test_spaces_timing_and_reset_noise_are_gymnasiums(task, mujoco, make):
    reference, env = mujoco_env(task), make(2000, task=task, array_backend="numpy")
    assert env.single_action_space == reference.action_space
    assert env.single_observation_space.shape == reference.observation_space.shape
    assert env.dt == reference.unwrapped.dt
    assert env.runner.task.options.max_episode_steps == reference.spec.max_episode_steps
    ours, theirs = env.reset(seed=0)[0], np.array([reference.reset(seed=seed)[0] for seed in range(2000)])
    ours, theirs = (each[:, : env.runner.model.nq + env.runner.model.nv - 2] for each in (ours, theirs))
    ours, theirs = ((each - theirs.mean(axis=0)) / theirs.std(axis=0) for each in (ours, theirs))
    quantiles = (0.02, 0.25, 0.5, 0.75, 0.98)
    np.testing.assert_allclose(np.quantile(ours, quantiles, axis=0), np.quantile(theirs, quantiles, axis=0), atol=0.25)
    np.testing.assert_allclose(kurtosis(ours), kurtosis(theirs), atol=0.7)  # a uniform's is 1.2 below a normal's
    np.testing.assert_allclose(np.corrcoef(ours.T), np.eye(ours.shape[1]), atol=0.1)


@pytest.mark.parametrize(
    "text",
    [
        edited(CONTRAPTION, ('eulerseq="zYx"', compiler))
        for compiler in ('angle="radian"', 'inertiafromgeom="true" eulerseq="XYZ"', 'settotalmass="3"')
    ]
    + [edited(CHEETAH, ('axisangle="0 1 0 .87"', 'zaxis="0 0 -1"')), TUMBLER]
    + [edited(TUMBLER, ("<default>", '<compiler inertiagrouprange="0 6"/><default>'))]
    + [
        edited(TUMBLER, ("<default>", f'<option><flag {flag}="disable"/></option><default>'))
        for flag in ("gravity", "spring", "damper", "actuation", "clampctrl")
    ],
    ids=range(11),
)
def test_the_reader_gives_mujocos_masses_and_unconstrained_forces(text, mujoco):
    theirs, ours = mujoco.MjModel.from_xml_string(text), model_from(text)
    data, random = mujoco.MjData(theirs), np.random.default_rng(1)
    data.qpos, data.qvel, data.ctrl = (2 * random.normal(size=size) for size in (theirs.nq, theirs.nv, theirs.nu))
    mujoco.mj_forward(theirs, data)
    pose = Pose(ours, data.qpos)
    np.testing.assert_allclose(ours.reference_pose, theirs.qpos0, atol=1e-12)
    np.testing.assert_allclose([body.inertia.mass for body in ours.bodies[1:]], theirs.body_mass[1:])
    np.testing.assert_allclose(pose.bias_forces(data.qvel), data.qfrc_bias, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(passive_forces(pose, data.qvel), data.qfrc_passive, atol=1e-6)
    np.testing.assert_allclose(actuator_forces(pose, data.qvel, data.ctrl), data.qfrc_actuator, atol=1e-6)
    np.testing.assert_allclose(pose.mass_matrix() @ data.qacc_smooth, data.qfrc_smooth, atol=1e-4)
    centres = [pose.origin + pose.point(ours.link_of(geom), geom.centre) for geom in ours.geoms]
    np.testing.assert_allclose(centres, data.geom_xpos, atol=1e-9)
