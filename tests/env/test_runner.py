"""Episodes stay right whatever a program does between steps, in every kind of environment."""

import gymnasium
import numpy as np
import pytest
import torch

import carl_taichi
from carl_taichi import Env
from carl_taichi.env.terms.starts import START_NAMES
from carl_taichi.gymnasium import (
    ArticulatedVectorEnv,
    CARLTorchVectorEnv,
    FrameStart,
    KickoffStart,
    MirroredStart,
    MixedStart,
    RandomStart,
    SoccarVectorEnv,
    Start,
    WeightedReward,
)
from tests.support import everything, idle, shoot


def two_a_step(context):
    return torch.full(context.actions.shape[:2], 2.0)


def next_ending(env):
    while not (result := env.step(idle(env)))[3][0]:
        pass
    return tuple(result[4]["final_info"][f"episode_{name}"][0].item() for name in ("return", "length"))


@pytest.mark.parametrize("culprit", ["reward", "end", "observation", "start"])
def test_an_error_in_the_last_step_leaves_nothing_in_the_next_episode(culprit):
    armed = []

    def failing(name, result):
        def function(argument):
            if armed and name == culprit:
                raise armed.pop()
            return result(argument)

        return function

    env = SoccarVectorEnv(
        1,
        max_ticks=24,
        reward_funcs=[failing("reward", two_a_step)],
        termination_funcs=[failing("end", lambda state: state.car_demoed)],
        observation=failing("observation", lambda state: state.car_position),
        reset_state_provider=failing("start", lambda mask: None),
    )
    env.step(idle(env)), env.step(idle(env))
    armed.append(KeyError("once"))
    with pytest.raises(KeyError, match="once"):
        env.step(idle(env))
    assert next_ending(env) == (6, 3)


def test_the_return_goes_with_a_snapshot_through_a_file(tmp_path):
    env, other = (SoccarVectorEnv(1, max_ticks=32, reward_funcs=[two_a_step]) for _ in range(2))
    env.step(idle(env))
    env.simulation.snapshot().save(tmp_path / "one step.npz")
    other.simulation.restore(carl_taichi.Snapshot.load(tmp_path / "one step.npz"))
    assert next_ending(other) == (8, 4)
    env.simulation.reset()
    assert next_ending(env) == (8, 4)


def test_an_observation_function_runs_once_a_step_and_again_after_a_restart():
    calls = []

    def heights(state):
        calls.append(state)
        return state.ball_position[:, None].expand(-1, 2, -1)

    env = SoccarVectorEnv(2, observation=heights, reward_funcs=[two_a_step])
    env.reset()
    calls.clear()
    for _ in range(3):
        env.step(idle(env))
    assert len(calls) == 3
    env.truncate([True, False])
    env.step(idle(env))
    assert len(calls) == 5


def test_a_torch_term_hears_of_restarts():
    class Counter:
        def __init__(self):
            self.steps = torch.zeros(2, 2)

        def reset(self, mask=None):
            self.steps[mask.cpu()] = 0

        def __call__(self, context):
            return self.steps.add_(1)

    class Unrelated:
        def reset(self):
            raise AssertionError("this is no hook")

        __call__ = staticmethod(two_a_step)

    env = SoccarVectorEnv(2, reward_funcs=[WeightedReward({Counter(): 1, Unrelated(): 0})])
    env.step(idle(env))
    shoot(env, 1)
    assert [env.step(idle(env))[1].tolist() for _ in range(2)] == [[2, 2, 2, 2], [3, 3, 1, 1]]
    env.reset()
    assert env.step(idle(env))[1].tolist() == [1] * 4


def test_a_weighted_reward_still_works_as_a_torch_function():
    class Halved(WeightedReward):
        def __call__(self, context):
            return super().__call__(context).reward / 2

    stock = WeightedReward({"boost": 3})
    env = SoccarVectorEnv(1, reward_funcs=[Halved({"boost": 2}), lambda context: stock(context).reward])
    assert env.step(idle(env))[1].tolist() == pytest.approx([4 / 3**0.5] * 2)


@pytest.mark.parametrize("kind", [SoccarVectorEnv, CARLTorchVectorEnv, Env])
def test_an_assigned_option_works_or_raises(kind):
    env = kind(2, overtime_timeout_ticks=0)
    actions = torch.zeros(2, 2, 7, device=env.device)
    step = env.step_continuous if kind is Env else env.step
    env.frameskip, env.no_touch_timeout_seconds = 30, 0.5
    env.reset_state_provider = lambda mask: {"ball_position": [[0, 0, 700]] * 2}
    step(actions)
    assert env.simulation.get_state().episode_ticks.tolist() == [30, 30]
    step(actions)
    assert (env.simulation.get_state().ball_position[:, 2].tolist(), env.no_touch_timeout_ticks) == ([700, 700], 60)
    for name, value in {
        "invert_orange": False,
        "observation": "rlgym",
        "arena": "rlgym",
        "n_sim": 3,
        "seed": 4,
    }.items():
        with pytest.raises(AttributeError, match=name):
            setattr(env, name, value)
    with pytest.raises(ValueError, match="max_ticks"):
        env.max_ticks = -1


def test_options_of_the_other_environments_are_not_ignored_either():
    hopper, single = ArticulatedVectorEnv(1, task="hopper"), gymnasium.make("carl_taichi/Soccar-v0").unwrapped
    for env, name, value in [(hopper, "healthy_reward", 5), (hopper, "frame_skip", 1), (single, "normalize", False)]:
        with pytest.raises(AttributeError, match=name):
            setattr(env, name, value)
    single.max_ticks = 8
    single.reset()
    assert single.step(np.zeros(7, np.float32))[3]


def test_rewards_that_are_added_later_keep_the_return():
    env = SoccarVectorEnv(1, max_ticks=24, reward_funcs=[two_a_step])
    rewards = env.reward_funcs
    env.step(idle(env))
    env.reward_scale = 10
    rewards.append(two_a_step)
    assert next_ending(env) == (2 + 40 + 40, 3)


@pytest.mark.parametrize(
    "make", [lambda: SoccarVectorEnv(2, reward_funcs=[two_a_step]), lambda: ArticulatedVectorEnv(2)]
)
def test_inference_mode_leaves_no_trace(make):
    with torch.inference_mode():
        env = make()
        env.step(idle(env))
    env.reset(seed=1)
    assert env.step(idle(env))[1].isfinite().all()


def test_seeds(device):
    env = SoccarVectorEnv(3, seed=np.int64(1), reset_state_provider=RandomStart(), device=device)
    first = env.reset(seed=[7, 0, 8, 0, 7, 1])[0].view(3, -1)
    assert (torch.equal(first[0], first[2]), torch.equal(first[0], first[1])) == (True, False)
    second = env.reset(seed=[None, 7, None])[0].view(3, -1)
    assert (torch.equal(second[1], first[0]), torch.equal(second[0], first[0])) == (True, False)
    assert torch.equal(env.reset(seed=np.uint8(7))[0].view(3, -1)[0], first[0])
    with pytest.raises(ValueError, match="6, got 2"):
        env.reset(seed=[1, 2])


@pytest.mark.parametrize("make", [gymnasium.make, lambda name: gymnasium.make_vec(name, 2)])
def test_unseeded_registered_environments_differ(make):
    assert (make("carl_taichi/Hopper-v0").reset()[0] != make("carl_taichi/Hopper-v0").reset()[0]).any()


def test_max_episode_steps():
    env = SoccarVectorEnv(1, max_episode_steps=4, reward_funcs=[two_a_step])
    assert [next_ending(env) for _ in range(2)] == [(8, 4)] * 2


@pytest.mark.slow
def test_a_compiled_network_takes_an_observation():
    observation, network = SoccarVectorEnv(2).reset()[0].cpu(), torch.nn.Linear(144, 3)
    torch.testing.assert_close(
        torch.compile(network, backend="aot_eager", fullgraph=True)(observation[1:]), network(observation)[1:]
    )


def frames_of(simulation):
    return {name: getattr(simulation.get_state(), name) for name in START_NAMES}


def test_frames_start_as_set_state_would(device):
    source = SoccarVectorEnv(8, reset_state_provider=RandomStart(car_in_air=0.5), device=device)
    expected = source.reset()[0]
    env = SoccarVectorEnv(
        16, reset_state_provider=FrameStart(frames_of(source.simulation), in_order=True), device=device
    )
    env.truncate(torch.arange(16) >= 8)
    torch.testing.assert_close(env.step(idle(env))[0][16:], expected, atol=1e-5, rtol=0)


class InTorch(Start):
    def __init__(self, start):
        self.start = start

    def draw(self, kickoff, n_blue, generator):
        return self.start.draw(kickoff, n_blue, generator)


def test_the_kernel_mirrors_and_mixes_as_torch_does(device):
    source = SoccarVectorEnv(1, 2, 2, reset_state_provider=RandomStart(car_in_air=0.7, ball_in_air=1), device=device)
    source.reset()
    start = MixedStart(
        {MirroredStart(FrameStart(frames_of(source.simulation))): 3, KickoffStart(): 1, RandomStart(): 0}
    )
    found = []
    for each in (start, InTorch(start)):
        observation = SoccarVectorEnv(1024, 2, 2, reset_state_provider=each, device=device).reset()[0].view(1024, -1)
        moved = observation[observation[:, 0] != 0]
        kinds, counts = moved[:, :2].sign().unique(dim=0, return_counts=True)
        assert (counts / 1024).tolist() == pytest.approx([3 / 16] * 4, abs=0.04)
        found.append(torch.stack([moved[(moved[:, :2].sign() == kind).all(1)][0] for kind in kinds]))
    torch.testing.assert_close(*found, atol=1e-5, rtol=0)


def test_random_starts_are_alike_when_torch_asks_for_them(device):
    statistics = []
    for start in (RandomStart(ball_in_air=0.3), InTorch(RandomStart(ball_in_air=0.3))):
        env = SoccarVectorEnv(2048, reset_state_provider=start, device=device)
        env.reset()
        state = env.simulation.get_state()
        values = [state.ball_position[:, 2] > 100, state.car_on_ground, state.car_boost / 100]
        values += [
            state.car_position[..., 0].abs() / 3300,
            state.car_velocity.norm(dim=-1) / 1380,
            state.car_forward.abs().amax(-1) > 0,
        ]
        statistics.append([each.float().mean().item() for each in values])
    assert statistics == [pytest.approx([0.3, 0.8, 0.5, 0.5, 0.5, 1], abs=0.03)] * 2


def test_a_smaller_match_starts_and_is_seen_as_it_would_be_alone(device):
    options = {"reset_state_provider": MirroredStart(RandomStart()), "observation": "rlgym", "device": device}
    mixed, alone = SoccarVectorEnv(2, 3, 3, team_sizes=[[2, 1], [3, 3]], **options), SoccarVectorEnv(1, 2, 1, **options)
    mixed.reset(), alone.reset()
    seen = mixed.step(idle(mixed) + 1)[0]
    assert torch.equal(seen[[0, 1, 3]], alone.step(idle(alone) + 1)[0])
    assert not seen[[2, 4, 5]].any()


def test_a_snapshot_repeats_the_starts_to_come(device):
    env = SoccarVectorEnv(4, max_ticks=8, reset_state_provider=RandomStart(), device=device)
    saved, ends = env.simulation.snapshot(), []
    for _ in range(2):
        env.simulation.restore(saved)
        env.step(idle(env))
        ends.append(everything(env.simulation))
    assert torch.equal(*ends)
