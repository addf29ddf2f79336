import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode

from carl_taichi.articulated import batch
from carl_taichi.articulated.tasks import TASKS
from tests.articulated.models import CHEETAH, edited
from tests.support import json_from


def actions_for(env, steps):
    shape = (steps, *env.action_space.shape)
    return (2 * torch.rand(shape, generator=torch.Generator().manual_seed(0)) - 1).to(env.device)


def play(env, actions):
    return torch.stack([env.step(action[: env.num_envs])[0] for action in actions])


SIZES = {"HalfCheetah": (17, 6), "Hopper": (11, 3), "Walker2d": (17, 6), "Ant": (105, 8), "Humanoid": (348, 17)}


@pytest.mark.parametrize(("name", "sizes"), SIZES.items())
def test_the_registered_environments_suit_gymnasiums_wrappers(name, sizes):
    inner = gymnasium.make_vec(f"carl_taichi/{name}-v0", num_envs=3, max_episode_steps=5)
    env = gymnasium.wrappers.vector.RecordEpisodeStatistics(inner)
    assert (env.observation_space.shape, env.action_space.shape) == ((3, sizes[0]), (3, sizes[1]))
    assert env.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    assert env.reset(seed=1)[0] in env.observation_space
    for _ in range(11):
        observation, _, _, truncated, info = env.step(np.full(env.action_space.shape, 0.1))
    assert observation in env.observation_space
    assert truncated.all()
    assert info["episode"]["l"].tolist() == info["episode_length"].tolist() == [5] * 3
    np.testing.assert_allclose(info["episode"]["r"], info["episode_return"], atol=1e-5)
    env.close()


def test_a_worlds_course_depends_on_its_seed_and_not_on_the_batch_or_the_threads(make, device):
    options = {"task": "hopper", "device": device, "seed": 5}
    large = make(300, **options)
    actions = actions_for(large, 60)
    course = play(large, actions)
    assert torch.equal(play(make(7, num_threads=1, **options), actions), course[:, :7])
    large.reset(seed=5)
    assert torch.equal(play(large, actions), course)
    large.reset(seed=6)
    assert (play(large, actions) != course).any(dim=2).all()


@pytest.mark.slow
@pytest.mark.parametrize("task", ["hopper", "ant"])
def test_the_gpus_layout_gives_the_same_step(task, make, monkeypatch):
    plain = make(70, task=task)
    monkeypatch.setattr(batch, "has_lane_per_world", lambda runtime: True)
    interleaved, actions = make(70, task=task), actions_for(plain, 15)
    torch.testing.assert_close(play(interleaved, actions), play(plain, actions), atol=2e-3, rtol=0)


def test_the_state_is_all_that_a_step_depends_on_even_far_down_the_track(make, device):
    env, other = make(16, device=device), make(16, device=device, seed=9)
    actions = actions_for(env, 30)
    play(env, actions[:20])
    qpos, qvel = env.get_state()
    qpos[:, 0] += 5000
    other.set_state(qpos, qvel)
    assert torch.equal(play(other, actions[20:]), play(env, actions[20:]))


@pytest.mark.parametrize("mode", ["same_step", "next_step", "disabled"])
def test_how_each_mode_restarts(mode, make, device):
    env = make(2, task="hopper", autoreset_mode=mode, device=device)
    idle, (qpos, qvel) = torch.zeros(2, 3, device=device), env.get_state()
    first = env.step(idle)[1]
    qpos[0, 2] = 0.5  # leaning too far
    env.set_state(qpos, qvel)
    observation, reward, terminated, truncated, info = env.step(idle)
    assert (terminated.tolist(), truncated.tolist()) == ([True, False], [False, False])
    ending = info["final_info"] if mode == "same_step" else info
    assert (ending["episode_length"][0], ending["episode_return"][0]) == (2, first[0] + reward[0])
    assert info["reward_survive"].tolist() == [0, 1]
    if mode == "same_step":
        assert info["final_obs"][0, 1] > 0.4
        assert info["_final_obs"].tolist() == [True, False]
    else:
        assert observation[0, 1] > 0.4
        observation, reward, terminated, _, info = env.step(idle)
        assert terminated[0] == info["_x_velocity"][0] == (mode == "disabled")
        assert mode == "disabled" or reward[0] == 0
    if mode == "disabled":
        before, observation = observation, env.reset(options={"reset_mask": terminated})[0]
        assert torch.equal(observation[1], before[1])
    assert observation[0, 1].abs() <= 5e-3


def test_an_ant_earns_as_much_far_from_the_origin(make, device):
    near, far = (make(4, task="ant", device=device, max_episode_steps=None) for _ in range(2))
    qpos, qvel = near.get_state()
    qpos[:, :2] += 100
    far.set_state(qpos, qvel)
    for action in actions_for(near, 10):
        ours, expected = far.step(action), near.step(action)
        torch.testing.assert_close(ours[:2], expected[:2], atol=2e-3, rtol=0)


def test_a_restart_reports_the_new_position_and_leaves_the_other_worlds_readings(make):
    env = make(2, task="ant", autoreset_mode="next_step", max_episode_steps=20, reset_noise_scale=0)
    for action in actions_for(env, 20):
        landed, *_, before = env.step(action / 4)
    observation, info = env.reset(options={"reset_mask": [True, False]})
    assert info["_x_position"].tolist() == [True, False]
    assert (info["distance_from_origin"][0], observation[0, 27:].any()) == (0, False)
    assert landed[1, 27:].any()
    assert torch.equal(observation[1], landed[1])
    info = env.step(action)[4]
    assert (info["_x_velocity"].tolist(), info["_y_position"].tolist()) == ([True, False], [True, True])
    assert info["y_position"][1] == 0 != before["y_position"][1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "ant", "main_body": "tail"}, "main_body must be a body's name"),
        ({"task": "ant", "main_body": 14}, "from 1 to 13"),
        ({"task": "ant", "healthy_angle_range": (0, 1)}, "Ant's options are"),
        ({"task": "hopper", "contact_cost_weight": 1}, "Hopper's options are"),
        ({"task": "humanoid", "model_path": TASKS["hopper"].model_path}, "first joint is a free one"),
    ],
    ids=range(5),
)
def test_a_task_refuses_what_does_not_suit_it(make, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(1, **options)


def test_a_models_name_chooses_only_a_task_that_suits_it(make, saved):
    assert make(1, TASKS["ant"].model_path).single_observation_space.shape == (105,)
    assert make(1, saved(edited(CHEETAH, ('model="cheetah"', 'model="ant"')))).runner.task.name == "HalfCheetah"
    with pytest.raises(ValueError, match="task must say whose rules"):
        make(1, TASKS["ant"].model_path.with_name("reacher.xml"))


def test_a_quaternion_of_no_length_is_refused(make):
    with pytest.raises(ValueError, match=r"qpos\[:, 3:7\] is a quaternion"):
        make(1, task="ant").set_state(torch.zeros(1, 15), torch.zeros(1, 14))


def test_a_state_that_is_set_after_an_ending_begins_the_next_episode(make):
    env = make(1, autoreset_mode="next_step", max_episode_steps=2)
    state, actions = env.get_state(), actions_for(env, 2)
    course = play(env, actions)
    env.set_state(*state)
    assert torch.equal(play(env, actions), course)


def test_a_world_that_blows_up_is_restarted_as_truncated_and_counted(make, device):
    env, calm = make(3, device=device), make(3, device=device)
    (qpos, qvel), action = env.get_state(), actions_for(env, 1)[0]
    qvel[1] = 1e7
    env.set_state(qpos, qvel)
    observation, reward, terminated, truncated, info = env.step(action)
    assert truncated.tolist() == info["_faults"].tolist() == [False, True, False]
    assert (info["faults"].tolist(), terminated.any(), reward[1]) == ([0, 1, 0], False, 0)
    assert observation[1].abs().max() < 1
    assert info["final_obs"].isfinite().all()
    assert torch.equal(observation[::2], calm.step(action)[0][::2])
    assert env.step(action)[4]["faults"].tolist() == [0, 1, 0]


def test_an_action_that_is_not_finite_is_an_error(make, device):
    env = make(1, device=device, check_inputs=device == "cuda")
    with pytest.raises(ValueError, match="actions must be finite"):
        env.step(torch.tensor([[0, 0, -torch.inf, 0.5, 0, 0]], device=device))


def test_options_change_the_rules(make):
    options = {"frame_skip": 1, "ctrl_cost_weight": 2, "forward_reward_weight": 0, "reset_noise_scale": 0}
    plain, env = make(1, reset_noise_scale=0), make(1, exclude_current_positions_from_observation=False, **options)
    action = torch.full((1, 6), 0.5)
    for _ in range(5):
        observation, reward, *_ = env.step(action)
    assert reward.item() == -3
    torch.testing.assert_close(observation[:, 1:], plain.step(action)[0], atol=1e-4, rtol=0)
    assert observation[0, 0] == env.get_state()[0][0, 0]


@pytest.mark.parametrize("backend", ["torch", "numpy"])
@pytest.mark.parametrize("copies", [True, False])
def test_outputs_are_the_callers_to_keep_unless_declined(make, backend, copies):
    env = make(2, array_backend=backend, copy_outputs=copies)
    kept = env.step(np.zeros((2, 6)))[:2]
    values = [each.tolist() for each in kept]
    env.step(np.ones((6, 2)).T)
    assert [each.tolist() == before for each, before in zip(kept, values, strict=True)] == [copies] * 2


@pytest.mark.parametrize(
    "option",
    [
        {"num_envs": 0},
        {"num_envs": 2**31},
        {"model_path": 3},
        {"model_path": "missing.xml"},
        {"task": "swimmer"},
        {"device": "tpu"},
        {"num_threads": 0},
        {"seed": -1},
        {"frame_skip": 0},
        {"frameskip": 5},
        {"reset_noise_scale": -1},
        {"healthy_z_range": (2, 1)},
        {"healthy_z_range": 1},
        {"terminate_when_unhealthy": "no"},
        {"render_camera": "ball"},
    ],
    ids=str,
)
def test_bad_options_are_named(make, option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        make(**{"num_envs": 2} | option)


def test_bad_calls_are_named_and_change_nothing(make):
    env = make(2)
    qpos, qvel = env.get_state()
    for call, message in (
        (lambda: env.step(torch.zeros(2, 5)), r"actions must have shape \(2, 6\)"),
        (lambda: env.step(torch.zeros(2, 6, dtype=torch.int32)), "actions must be floats"),
        (lambda: env.step(None), "actions must be a tensor"),
        (lambda: env.set_state(qpos[0], qvel), "qpos must have shape"),
        (lambda: env.set_state(qpos + 1, qvel / 0), "qvel must be finite"),
        (lambda: env.set_state(qpos.double() + 1e300, qvel), "qpos must be within"),
        (lambda: env.reset(options={"reset_mask": [1, 0]}), "reset_mask must be boolean"),
        (lambda: env.reset(options={"reset_mask": [True]}), "reset_mask must have shape"),
        (lambda: copy.deepcopy(env), "cannot be pickled"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert all(map(torch.equal, env.get_state(), (qpos, qvel)))
    env.close()
    for call in (env.reset, env.get_state, lambda: env.step(torch.zeros(2, 6)), lambda: env.set_state(qpos, qvel)):
        with pytest.raises(RuntimeError, match="closed"):
            call()


@pytest.mark.slow
def test_it_runs_in_float64_and_without_mujoco():
    dtype, height = json_from(
        """
import json, sys
sys.modules["mujoco"] = None
import carl_taichi, torch
carl_taichi.init(precision=64, device="cpu")
env = carl_taichi.gymnasium.ArticulatedVectorEnv(1, task="hopper")
for _ in range(30):
    observation = env.step(torch.zeros(1, 3))[0]
print(json.dumps([str(env.get_state()[0].dtype), observation[0, 0].item()]))
"""
    )
    assert (dtype, height) == ("torch.float64", pytest.approx(1.21, abs=0.01))  # it has landed on its foot
