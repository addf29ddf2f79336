import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode

import carl_taichi
from carl_taichi.gymnasium import (
    CARLMatchReset,
    CARLResetState,
    CARLTorchVectorEnv,
    RewardResult,
    SoccarVectorEnv,
    WeightedReward,
)
from tests.support import everything, idle, shoot


def test_a_program_written_for_carl(device):
    def speed_reward(context):
        return context.current.car_velocity.norm(dim=-1) / carl_taichi.CAR_MAX_SPEED

    env = CARLTorchVectorEnv(n_sim=4, n_blue=1, n_orange=1, reward_funcs=[speed_reward], reward_scale=2, device=device)
    assert env.reset().cars.ego.boost.tolist() == pytest.approx([1 / 3] * 8)
    assert env.step(idle(env))[4] == {"reward": [], "length": []}
    env.set_ball([[0, 5200, 300]], [[0, 3000, 0]], [[0, 0, 0]], simulation_indices=[1])
    observation, reward, terminated, truncated, info = env.step(torch.ones(4, 2, 7, device=env.device))
    assert terminated.tolist() == info["_final_obs"].tolist() == [False, False, True, True, *[False] * 4]
    assert (info["length"], len(info["reward"]), truncated.any()) == ([2, 2], 2, False)
    torch.testing.assert_close(reward, 2 * info["final_obs"].cars.ego.velocity.norm(dim=-1))
    assert observation.ball.position[2, 1] == 0 < info["final_obs"].ball.position[2, 1]


def test_only_carls_environment_plays_overtime_unasked():
    for kind, ends in ((SoccarVectorEnv, True), (CARLTorchVectorEnv, False)):
        env = kind(1, max_ticks=8)
        assert env.step(idle(env))[3].all() == ends


def test_action_mask():
    env = CARLTorchVectorEnv(3, 1, 0, discrete_actions=True)
    env.simulation.set_state(
        car_position=[[[500, -500, z]] for z in (17, 500, 500)],
        car_boost=[[0], [5], [5]],
        car_has_flipped=[[0], [0], [1]],
    )
    barred = ~env.action_mask(env.step(torch.zeros(3, 7, dtype=torch.int64, device=env.device))[0])
    assert [row.nonzero().flatten().tolist() for row in barred] == [[12], [10], [10, 17]]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("own_reward", [False, True])
def test_autoreset_modes(mode, own_reward, device):
    rewards = [lambda context: context.events.goal + 0.25] if own_reward else None
    env = SoccarVectorEnv(2, autoreset_mode=mode, reward_funcs=rewards, normalize=False, device=device)
    extra = 0.25 * own_reward
    assert env.metadata["autoreset_mode"] is mode
    env.reset()
    env.step(idle(env))
    shoot(env, 0)
    observation, reward, terminated, _, info = env.step(idle(env))
    ending = info["final_info"] if mode is AutoresetMode.SAME_STEP else info
    assert (reward - extra).tolist() == [1, -1, 0, 0]
    assert terminated.tolist() == ending["_episode_return"].tolist() == [True, True, False, False]
    assert (ending["episode_return"][0], ending["episode_length"][0]) == (1 + 2 * extra, 2)
    assert (observation.ball.position[0, 1] == 0) == ("final_obs" in info) == (mode is AutoresetMode.SAME_STEP)

    if mode is AutoresetMode.NEXT_STEP:
        observation, reward, terminated, truncated, _ = env.step(idle(env))
        assert (reward.tolist(), (terminated | truncated).any()) == ([0, 0, extra, extra], False)
    elif mode is AutoresetMode.DISABLED:
        observation, _ = env.reset(options={"reset_mask": terminated.cpu().numpy()})
    assert observation.ball.position[0, 1] == 0
    assert env.simulation.get_state().episode_ticks[0] == 0 < env.simulation.get_state().episode_ticks[1]
    env.truncate([True, False])
    _, _, terminated, truncated, info = env.step(idle(env))
    ending = info.get("final_info", info)
    assert (truncated.tolist(), terminated.any()) == ([True, True, False, False], False)
    assert (ending["episode_return"][0], ending["episode_length"][0]) == (extra, 1)


def test_reseeding(device):
    env = SoccarVectorEnv(32, device=device)
    first, other, following, again = (env.reset(seed=seed)[0] for seed in (0, 1, None, 0))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert not torch.equal(other, following)


@pytest.mark.parametrize("copy", [True, False])
def test_outputs_are_the_callers_unless_asked(copy):
    env = SoccarVectorEnv(2, copy_outputs=copy)
    kept = env.step(idle(env))
    saved = [kept[0].clone(), kept[1].clone(), kept[2].clone(), kept[4]["final_obs"].clone()]
    shoot(env, 0)
    env.step(idle(env))
    assert [torch.equal(*pair) for pair in zip(saved, [*kept[:3], kept[4]["final_obs"]], strict=True)] == [copy] * 4


def test_a_large_output_is_not_recycled_while_any_view_of_it_lives():
    env = SoccarVectorEnv(1024, array_backend="numpy")
    actions = np.ones(env.action_space.shape, np.float32)
    view = env.step(actions)[0][5:7]
    seen = view.copy()
    addresses = {env.step(actions)[0].ctypes.data for _ in range(8)}
    assert (np.array_equal(view, seen), len(addresses) <= 3) == (True, True)


@pytest.mark.parametrize(
    "view", [lambda each: each, lambda each: each[1:], lambda each: each.numpy(force=True)[1:], torch.from_dlpack]
)
def test_no_output_is_overwritten_while_any_view_of_it_lives(view):
    env = SoccarVectorEnv(2, max_episode_steps=3, reward_funcs=[WeightedReward({"speed_toward_ball": 1})])
    actions = torch.ones(env.action_space.shape, device=env.device)

    def outputs():
        *results, info = env.step(actions)
        ending = info["final_info"]
        return [*results, info["final_obs"], info["_final_obs"], ending["episode_length"], ending["episode_return"]]

    for place in range(len(outputs())):
        held = view(outputs()[place])
        seen = held.tolist()
        for _ in range(6):
            outputs()
            assert held.tolist() == seen


def test_make_vec_under_gymnasiums_wrappers():
    wrappers = gymnasium.wrappers.vector
    env = gymnasium.make_vec("carl_taichi/Soccar-v0", num_envs=8, n_blue=2, n_orange=2, no_touch_timeout_seconds=0.2)
    env = wrappers.DictInfoToList(
        wrappers.RecordEpisodeStatistics(wrappers.NormalizeObservation(wrappers.NormalizeReward(env)))
    )
    observation, _ = env.reset(seed=1)
    assert observation in env.observation_space
    lengths = [
        row["episode"]["l"] for _ in range(7) for row in env.step(env.action_space.sample())[4] if "episode" in row
    ]
    assert lengths == [3] * 16
    with pytest.raises(ValueError, match="multiple of the 2"):
        gymnasium.make_vec("carl_taichi/Soccar-v0", num_envs=3)


def test_events(device):
    seen = []
    env = SoccarVectorEnv(
        6,
        actions="controls",
        frameskip=16,
        reward_funcs=[lambda context: seen.append(context) or context.events.goal],
        device=device,
    )
    ahead = {"car_forward": [[[0, 1, 0], [1, 0, 0]]]}
    cases = [
        {"car_position": [[[0, -200, 17], [999, 999, 17]]], "car_velocity": [[[0, 1000, 0], [0, 0, 0]]]},
        {"car_position": [[[500, 300, 17], [500, 480, 17]]], "car_velocity": [[[0, 1000, 0], [0, 0, 0]]]},
        {"car_position": [[[500, 300, 17], [500, 480, 17]]], "car_velocity": [[[0, 2300, 0], [0, 0, 0]]]},
        {"car_position": [[[3584, 0, 17], [999, 999, 17]]]},
        {"car_position": [[[500, 500, 900], [999, 999, 900]]]},
        {
            "car_position": [[[0, 0, 1093], [999, 999, 17]]],
            "ball_position": [[0, 0, 1000]],
            "car_has_flipped": [[1, 0]],
        },
    ]
    for match, values in enumerate(cases):
        env.simulation.set_state([match], **values, **ahead)
    actions = idle(env).view(6, 2, 8)
    actions[3, 1, 5] = actions[4, :, 5] = actions[4, 0, 2] = 1
    env.step(actions)
    names = "touch bump bumped demolition demolished pickup jump dodge double_jump flip_reset".split()
    found = {name: getattr(seen[0].events, name).nonzero().tolist() for name in names}
    assert [0, 0] in found.pop("touch")
    assert found == {
        "bump": [[1, 0]],
        "bumped": [[1, 1]],
        "demolition": [[2, 0]],
        "demolished": [[2, 1]],
        "pickup": [[3, 0]],
        "jump": [[3, 1]],
        "dodge": [[4, 0]],
        "double_jump": [[4, 1]],
        "flip_reset": [[5, 0]],
    }
    assert seen[0].previous.car_velocity[0, 0, 1] == 1000
    assert seen[0].episode_ticks.tolist() == [16] * 6


def test_nothing_a_reward_function_does_reaches_the_physics(device):
    def vandal(context):
        for state in (context.previous, context.current):
            for value in state.as_dict().values():
                value.zero_()
        for tensor in (
            context.actions,
            context.previous_observation,
            context.current_observation,
            context.events.score_delta,
        ):
            tensor.zero_()
        return RewardResult(context.current.car_boost, {"mood": context.episode_ticks})

    envs, actions = (
        [SoccarVectorEnv(1, reward_funcs=funcs, device=device) for funcs in ([vandal], None)],
        torch.ones(2, 7, device=device),
    )
    for _ in range(3):
        spoilt, clean = (env.step(actions) for env in envs)
    assert torch.equal(spoilt[0], clean[0])
    assert torch.equal(*(everything(env.simulation) for env in envs))
    assert (spoilt[4]["mood"].shape, spoilt[4]["_mood"].all(), actions.min()) == ((2,), True, 1)


@pytest.mark.parametrize("form", ["finished rows", "all rows", "indices", "carl"])
def test_reset_provider(form, device):
    def provider(mask):
        indices = mask.nonzero().flatten()
        heights = 1000.0 + (torch.arange(3, device=device) if form == "all rows" else indices)
        ball = torch.zeros(len(heights), 9, device=device)
        ball[:, 2] = heights
        if form != "carl":
            return {
                "ball_position": ball[:, :3],
                "car_position": ball[:, None, :3] / 2,
                "simulation_indices": indices if form == "indices" else None,
            }
        cars = torch.zeros(len(indices), 1, 21, device=device)
        cars[..., 2], cars[..., 9], cars[..., 14], cars[..., 16] = heights[:, None] / 2 / 2076, 1, 1, 1
        return CARLResetState(indices, ball / 2076, cars, match=CARLMatchReset(*[0 * indices] * 3), normalized=True)

    env = SoccarVectorEnv(3, 1, 0, normalize=False, reset_state_provider=provider, device=device)
    assert env.reset()[0].ball.position[:, 2].tolist() == pytest.approx([1000, 1001, 1002])
    env.truncate([False, True, False])
    observation = env.step(idle(env))[0]
    assert observation.cars.ego.position[1, 2].item() == pytest.approx(500.5)
    assert observation.ego_ball_relative[1, 2].item() == pytest.approx(500.5)
    assert observation.cars.ego.velocity[:, 2].sign().tolist() == [-1, 0, -1]
    assert not observation.cars.ego.on_ground.any()


def test_own_observation_and_actions(device):
    table = torch.tensor([[0.0] * 8, [1.0] + [0] * 7], device=device)
    env = SoccarVectorEnv(
        1,
        observation=lambda state: state.car_velocity,
        actions=lambda chosen: table[chosen],
        single_action_space=gymnasium.spaces.Discrete(2),
        array_backend="numpy",
        device=device,
    )
    observation = env.step(np.array([1, 0]))[0]
    assert observation in env.observation_space
    assert (np.linalg.norm(observation, axis=1) > 20).tolist() == [True, False]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"frameskip": 0}, ValueError),
        ({"normalize": "no"}, TypeError),
        ({"autoreset_mode": "later"}, ValueError),
        ({"array_backend": "jax"}, ValueError),
        ({"observation": "pixels"}, ValueError),
        ({"actions": "keys"}, ValueError),
        ({"actions": len}, TypeError),
        ({"discrete_actions": True, "actions": "controls"}, ValueError),
        ({"reward_funcs": len}, TypeError),
        ({"reward_funcs": [3]}, TypeError),
        ({"reward_scale": float("nan")}, ValueError),
        ({"reset_state_provider": {}}, TypeError),
        ({"max_ticks": 0}, ValueError),
        ({"no_touch_timeout_seconds": 1, "no_touch_timeout_ticks": 5}, ValueError),
        ({"overtime_timeout_seconds": -1}, ValueError),
        ({"render_mode": "ansi"}, ValueError),
    ],
)
def test_bad_options(options, error):
    with pytest.raises(error, match=next(iter(options))):
        SoccarVectorEnv(1, **options)


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda env: env.step(torch.zeros(4, 8)), ValueError, r"\(4, 7\) or \(2, 2, 7\), got \(4, 8\)"),
        (lambda env: env.step(idle(env).long()), TypeError, "discrete_actions=False"),
        (lambda env: env.step(idle(env) / 0), ValueError, "actions must be finite"),
        (lambda env: env.reset(seed=1.5), TypeError, "seed"),
        (lambda env: env.reset(options={"mask": 1}), ValueError, "'mask'"),
        (lambda env: env.reset(seed=3, options={"reset_mask": np.ones(3, bool)}), ValueError, "reset_mask"),
        (lambda env: env.truncate([1, 0]), TypeError, "mask"),
    ],
)
def test_bad_calls_change_nothing(call, error, says):
    env = SoccarVectorEnv(2, check_inputs=True)
    before = everything(env.simulation)
    with pytest.raises(error, match=says):
        call(env)
    assert torch.equal(everything(env.simulation), before)


def test_a_users_bad_function_is_named():
    def too_short(context):
        return torch.zeros(2)

    def undefined(context):
        return context.current.car_boost * float("nan")

    for function, says in (
        (too_short, r"'too_short' must have shape \(2, 2\)"),
        (undefined, "'undefined' must be finite"),
    ):
        env = SoccarVectorEnv(2, reward_funcs=[function], check_inputs=True)
        with pytest.raises(ValueError, match=says):
            env.step(idle(env))
    with pytest.raises(ValueError, match="reset_state_provider: ball_position"):
        SoccarVectorEnv(2, reset_state_provider=lambda mask: {"ball_position": [1, 2, 3]}).reset()


def test_a_closed_environment_raises():
    env = SoccarVectorEnv(1)
    env.close()
    for call in (env.reset, lambda: env.step(idle(env)), lambda: env.truncate([True])):
        with pytest.raises(RuntimeError, match="closed"):
            call()
