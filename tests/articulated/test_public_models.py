"""Gymnasium's and dm_control's models. `pytest -s` prints the table in docs/articulated.md."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from carl_taichi.articulated.mjcf import load_model
from carl_taichi.articulated.tasks import TASKS

STATES, EPISODE_STEPS, TIMESTEPS = 500, 100, 5
FOLLOWED = {
    "gymnasium": "inverted_double_pendulum inverted_pendulum point reacher",  # test_against_mujoco.py has the tasks
    "dm_control": "acrobot ball_in_cup cartpole cheetah hopper humanoid pendulum point_mass reacher walker",
}
# The point's ball grazes the floor at a distance of exactly 0, so rounding decides whether it touches.
MEDIAN_ERRORS = {"gymnasium/point": 1e-2}


def path_of(name):
    package, stem = name.split("/")
    if package == "gymnasium":
        return TASKS["ant"].model_path.with_name(f"{stem}.xml")
    if (spec := find_spec(package)) is None:
        pytest.skip("pip install --no-deps dm_control")
    return Path(spec.origin).parent / "suite" / f"{stem}.xml"


@pytest.mark.slow
@pytest.mark.parametrize("name", [f"{package}/{stem}" for package in FOLLOWED for stem in FOLLOWED[package].split()])
def test_it_follows_mujoco(name, mujoco, make):
    model = mujoco.MjModel.from_xml_path(str(path_of(name)))
    data, random, before, after = mujoco.MjData(model), np.random.default_rng(0), [], []
    for step in range(STATES):
        if step % EPISODE_STEPS == 0:
            mujoco.mj_resetData(model, data)
            data.qvel = 0.1 * random.normal(size=model.nv)
        data.ctrl = random.uniform(*model.actuator_ctrlrange.T).astype(np.float32)
        before.append((data.qpos.copy(), data.qvel.copy(), data.ctrl.copy()))
        mujoco.mj_step(model, data, TIMESTEPS)
        after.append(np.r_[data.qpos, data.qvel])

    qpos, qvel, actions = map(np.array, zip(*before, strict=True))
    options = {"task": "halfcheetah", "frame_skip": TIMESTEPS, "array_backend": "numpy", "autoreset_mode": "disabled"}
    env = make(STATES, path_of(name), **options)
    env.set_state(qpos, qvel)
    env.step(actions)
    median, high = np.percentile(np.abs(np.hstack(env.get_state()) - after).max(axis=1), (50, 95))
    print(f"\n| {name} | {model.nv} | {median:.0e} | {high:.0e} |")
    assert median < MEDIAN_ERRORS.get(name, 1e-4)
    assert high < 50 * MEDIAN_ERRORS.get(name, 1e-4)


@pytest.mark.parametrize(("stem", "named"), [("swimmer", "density.*viscosity"), ("pusher_v5", "cylinder")])
def test_the_others_are_refused_for_what_they_need(stem, named):
    with pytest.raises(ValueError, match=rf"(?s)line \d+, .*{named}"):
        load_model(path_of(f"gymnasium/{stem}"))
