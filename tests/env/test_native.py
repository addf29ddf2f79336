import numpy as np
import pytest
import torch

from carl_taichi import Env
from tests.support import everything


def idle(env):
    return torch.zeros(env.n_sim, env.n_cars, 7, dtype=torch.int32, device=env.device)


def shoot(env, match, side=1):
    env.set_ball([[0, 5200 * side, 300]], [[0, 3000 * side, 0]], [[0, 0, 0]], simulation_indices=[match])


@pytest.mark.parametrize(
    ("actions", "dtype", "controls"),
    [
        ([1, 2, 2, 1, 0, 1, 1], torch.int32, [1, -1, 1, -1, -1, 1, 0, 1]),
        ([0, 0, 1, 0, 1, 0, 0], torch.int32, [-1, 0, 0, 0, 0, 0, 1, 0]),
        ([0.25, -3, 0.5, 0.49, 0.5, 0.75, 1], torch.float32, [0.5, 0.25, -1, 0.25, 0.75, 1, 1, 0]),
    ],
)
def test_actions_become_controls(actions, dtype, controls, device):
    env = Env(1, 1, 0, device=device)
    (env.step if dtype == torch.int32 else env.step_continuous)(torch.tensor([[actions]], dtype=dtype, device=device))
    assert env.simulation.get_state().car_controls.tolist() == [[controls]]


@pytest.mark.parametrize("delay", [0, 3, 8])
def test_action_delay(delay, device):
    env, twin = Env(2, frameskip=8, action_delay=delay, device=device), Env(2, device=device)
    generator, held = torch.Generator(device).manual_seed(0), idle(env).float()
    for _ in range(6):
        actions = torch.rand(2, 2, 7, generator=generator, device=device)
        env.step_continuous(actions)
        for tick in range(8):
            twin.step_continuous(held if tick < delay else actions)
        held = actions
    assert torch.equal(env.get_obs(), twin.get_obs())


def test_a_step_packs_the_transition_and_then_restarts(device):
    env = Env(3, frameskip=8, device=device)
    shoot(env, 0)
    shoot(env, 2, side=-1)
    observation = env.step(idle(env))
    assert (env.get_rewards().tolist(), env.get_dones().tolist()) == ([1, 0, -1], [True, False, True])
    assert (env.get_transition_score_difference().tolist(), env.get_score_difference().tolist()) == (
        [1, 0, -1],
        [0] * 3,
    )
    assert (env.get_transition_episode_ticks().tolist(), env.get_episode_ticks().tolist()) == ([8] * 3, [0, 8, 0])
    assert env.get_transition_obs()[0, 0, 1] == env.get_transition_state()[0, 1] > 5215
    assert observation[0, 0, :3].tolist() == env.get_state()[0, :3].tolist() == pytest.approx([0, 0, 93.15])
    assert env.get_state().shape == (3, 9 + 22 * 2 + 34)
    assert (env.obs_dim, env.act_dim, len(env.action_nvec)) == (144, 14, 14)


def test_dlpack_in_and_out_without_a_copy():
    env = Env(2, frameskip=8)
    if env.device.type != "cpu":
        pytest.skip("NumPy is the other DLPack library here")
    view = np.from_dlpack(env.get_obs())
    before = view.copy()
    env.step(np.ones((2, 2, 7), np.int32))
    assert not np.array_equal(view, before)
    assert np.array_equal(view, env.get_obs().numpy())


def test_a_step_on_the_cpu_launches_no_reset_unless_an_episode_has_ended(monkeypatch):
    env, launched = Env(2, frameskip=8, device="cpu"), []
    launch = env.simulation.bridge.batch.launch
    monkeypatch.setattr(
        env.simulation.bridge.batch,
        "launch",
        lambda kernel, *rest: launched.append(kernel.name) or launch(kernel, *rest),
    )
    env.step(idle(env))
    env.get_obs()
    assert launched == ["step", "end_episodes", "read_state", "observe_batch"]
    env.truncate([True, False])
    env.step(idle(env))
    assert launched[8:] == ["reset_episodes", "observe_batch"]


def test_a_reset_clears_the_ends_of_its_own_matches_only(device):
    env = Env(2, frameskip=8, autoreset="disabled", device=device)
    shoot(env, 0), shoot(env, 1)
    env.step(idle(env))
    env.reset_selected([True, False])
    assert (env.get_dones().tolist(), env.get_rewards().tolist()) == ([False, True], [0, 1])


def test_setters(device):
    env = Env(2, 1, 0, device=device)
    internal = torch.zeros(1, 1, 19)
    internal[..., [1, 3]] = torch.tensor([0.25, 1])
    env.set_car([[[0, 0, 500]]], [[[0, 0, 0, 1]]], [[[1, 2, 3]]], [[[0, 0, 0]]], [[False]], [[120]], internal, [1])
    env.set_match_state([2], [1], [600], simulation_indices=[1])
    env.simulation.set_state(boost_pad_active=torch.zeros(2, 34))
    env.reset_boost_pads([1])
    row = env.get_obs()[1, 0]
    assert row[9:15].tolist() == [0, 0, 500, 1, 2, 3]
    assert row[24:26].tolist() == [100, 0]
    assert row[-7:-4].tolist() == pytest.approx([1, 1.0, 1])
    assert env.get_obs()[:, 0, 30:64].sum(1).tolist() == [0, 34]
    assert (env.get_score_difference().tolist(), env.get_episode_ticks().tolist()) == ([0, 1], [0, 600])


def test_limits_and_overtime(device):
    env = Env(3, frameskip=8, max_ticks=16, overtime_timeout_ticks=16, device=device)
    env.set_match_state([1], [0], [0], simulation_indices=[0])
    ends = []
    for _ in range(4):
        env.step(idle(env))
        ends.append((env.get_truncated().tolist()[:2], env.get_transition_overtime()[1].item()))
    assert ends == [([False, False], False), ([True, False], True), ([False, False], True), ([False, True], True)]
    assert not env.get_terminated().any()


def test_a_touch_resets_the_no_touch_clock(device):
    env = Env(2, 1, 0, frameskip=8, no_touch_timeout_ticks=24, device=device)
    env.step(idle(env))
    env.simulation.set_state(
        [0], car_position=[[[0, -160, 17]]], car_forward=[[[0, 1, 0]]], car_velocity=[[[0, 900, 0]]]
    )
    env.step(idle(env))
    assert env.get_transition_state()[:, 9 + 21].tolist() == [1, 0]
    env.step(idle(env))
    assert env.get_truncated().tolist() == [False, True]


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda env: env.step(idle(env).long()), TypeError, "actions must be torch.int32"),
        (lambda env: env.step_continuous(idle(env)), TypeError, "actions must be torch.float32"),
        (lambda env: env.step(idle(env)[:1]), ValueError, "actions must have shape"),
        (lambda env: env.reset_selected([0, 1]), TypeError, "mask must be boolean"),
        (lambda env: env.reset_selected([True]), ValueError, "mask must have shape"),
        (lambda env: env.reset(seed=-3), ValueError, "seed"),
        (lambda env: env.set_ball([[0, 0, 1]], [[0, 0, 0]], [[0, 0, 0]], [5]), ValueError, "simulation_indices"),
        (lambda env: setattr(env, "frameskip", 0), ValueError, "frameskip"),
        (lambda env: setattr(env, "max_ticks", 1.5), TypeError, "max_ticks"),
        (lambda env: Env(1, 0, 0), ValueError, "at least 1"),
        (lambda env: Env(1, frameskip=4, action_delay=5), ValueError, "action_delay must be between 0 and 4"),
    ],
)
def test_bad_input_changes_nothing(call, error, says):
    env = Env(2)
    before = everything(env.simulation)
    with pytest.raises(error, match=says):
        call(env)
    assert torch.equal(everything(env.simulation), before)
