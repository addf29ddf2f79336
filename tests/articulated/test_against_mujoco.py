"""One step from states that MuJoCo visits. `pytest -s` prints the errors that docs/articulated.md gives."""

import numpy as np
import pytest
from scipy.stats import kurtosis

from carl_taichi.articulated.mjcf import model_from
from carl_taichi.articulated.tasks import TASKS
from carl_taichi.articulated.tree import Pose
from carl_taichi.gymnasium.mujoco import mujoco_env
from tests.articulated.models import CHANGED_CHEETAH, CHEETAH, CONTRAPTION, DROP, edited

STATES, EPISODE_STEPS = 2000, 100
CASES = {
    "halfcheetah": ("halfcheetah", None),
    "hopper": ("hopper", None),
    "walker2d": ("walker2d", None),
    "changed cheetah": ("halfcheetah", CHANGED_CHEETAH),
    "contraption": ("halfcheetah", CONTRAPTION),
    "drop": ("halfcheetah", DROP),
}


def visit(reference):
    """Goes on after a fall, with actions that are held for a while and overstep their bounds."""
    data, random, steps = reference.data, np.random.default_rng(0), []
    for step in range(STATES):
        if step % EPISODE_STEPS == 0:
            reference.reset(seed=step)
        if step % (1 + step // 500 * 3) == 0:
            action = random.uniform(-1.2, 1.2, reference.model.nu).astype(np.float32)
        before = {"qpos": data.qpos.copy(), "qvel": data.qvel.copy(), "action": action}
        observation, reward, terminated, _, info = reference.step(action)
        after = {"observation": observation, "reward": reward, "terminated": terminated}
        steps.append(before | after | info | {"contacts": data.ncon, "limits": data.nl})
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}


@pytest.mark.parametrize("case", CASES)
def test_a_step_is_mujocos(case, mujoco, make, saved, device):
    task, text = CASES[case]
    path = saved(text) if text else TASKS[task].model_path
    theirs = visit(mujoco_env(task, xml_file=str(path)).unwrapped)
    env = make(STATES, path, device=device, array_backend="numpy", autoreset_mode="disabled")
    env.set_state(theirs["qpos"], theirs["qvel"])
    observation, reward, terminated, _, info = env.step(theirs["action"])

    errors = np.abs(observation - theirs["observation"]).max(axis=1)
    constrained = (theirs["contacts"] > 0) & ((theirs["limits"] > 0) | (case == "drop"))
    median, high = np.percentile(errors[constrained], (50, 95))
    print(f"\n{case}: {constrained.sum()} states, median {median:.1e}, 95% {high:.1e}; worst of all {errors.max():.1e}")
    assert constrained.sum() > 200
    assert median < 1e-4
    assert max(high, np.percentile(errors, 99)) < 2e-3
    np.testing.assert_array_equal(terminated, theirs["terminated"])
    assert terminated.any() == (task != "halfcheetah")
    for name, ours in {"reward": reward, **info}.items():
        if name in theirs:
            np.testing.assert_allclose(ours, theirs[name], atol=2e-3, err_msg=name)


@pytest.mark.parametrize("task", TASKS)
def test_spaces_timing_and_reset_noise_are_gymnasiums(task, mujoco, make):
    reference, env = mujoco_env(task), make(2000, task=task, array_backend="numpy")
    assert env.single_action_space == reference.action_space
    assert env.single_observation_space.shape == reference.observation_space.shape
    assert env.dt == reference.unwrapped.dt
    assert env.runner.task.options.max_episode_steps == reference.spec.max_episode_steps
    ours, theirs = env.reset(seed=0)[0], np.array([reference.reset(seed=seed)[0] for seed in range(2000)])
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
    + [edited(CHEETAH, ('axisangle="0 1 0 .87"', 'zaxis="0 0 -1"'))],
    ids=range(4),
)
def test_the_reader_gives_mujocos_masses_and_free_forces(text, mujoco):
    theirs, ours = mujoco.MjModel.from_xml_string(text), model_from(text)
    data, random = mujoco.MjData(theirs), np.random.default_rng(1)
    data.qpos, data.qvel = random.normal(size=(2, theirs.nv))
    mujoco.mj_forward(theirs, data)
    pose, accelerations = Pose(ours, data.qpos), data.qacc_smooth
    np.testing.assert_allclose([body.inertia.mass for body in ours.bodies[1:]], theirs.body_mass[1:])
    np.testing.assert_allclose(pose.free_forces(data.qvel), data.qfrc_smooth, atol=1e-6)
    np.testing.assert_allclose(pose.mass_matrix() @ accelerations, data.qfrc_smooth, atol=1e-4)
    np.testing.assert_allclose([pose.origin + pose.geom(geom)[0] for geom in ours.geoms], data.geom_xpos, atol=1e-9)
