"""A bad action or reward is an error: at once on a CPU, and a step later, without a wait, on a GPU."""

import pytest
import torch

import carl_taichi
from carl_taichi import Env, Simulation
from carl_taichi.autograd import DifferentiableEnv, Outcome, rollout
from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.state.guard import Guard
from carl_taichi.train.tasks.skills import Aerial
from tests.support import everything, idle


def vector(wrong, **options):
    env = SoccarVectorEnv(2, **options)
    right = torch.zeros_like(torch.as_tensor(env.action_space.sample()), device=env.device)
    return env.simulation, env.step, right, wrong


def native(method, right, wrong, **options):
    env = Env(2, **options)
    return env.simulation, getattr(env, method), right.to(env.device), wrong


def physics(**options):
    sim = Simulation(2, **options)
    return sim, sim.step, torch.zeros(2, 2, 8, device=sim.device), torch.inf


def differentiable(**options):
    env = DifferentiableEnv(Simulation(2, 1, 0, **options), Aerial())
    return env.simulation, env.step, torch.zeros(2, 4, device=env.device), torch.nan


def trajectory(**options):
    sim = Simulation(2, **options)
    return sim, lambda controls: rollout(sim, controls), torch.zeros(1, 2, 2, 8, device=sim.device), -torch.inf


WAYS_IN = {
    "continuous": lambda **options: vector(torch.nan, **options),
    "controls": lambda **options: vector(torch.inf, actions="controls", **options),
    "discrete": lambda **options: vector(2, discrete_actions=True, **options),  # the last slot is a button
    "rlgym": lambda **options: vector(90, actions="rlgym", **options),
    "rlgym, negative": lambda **options: vector(-1, actions="rlgym", **options),
    "native": lambda **options: native("step", torch.zeros(2, 2, 7, dtype=torch.int32), -1, **options),
    "native, continuous": lambda **options: native("step_continuous", torch.zeros(2, 2, 7), torch.nan, **options),
    "simulation": physics,
    "differentiable": differentiable,
    "rollout": trajectory,
}


def spoilt(right, wrong):
    actions = right.clone()
    actions.view(-1)[-1] = wrong
    return actions


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_cpu_names_the_entry_and_changes_nothing(way):
    sim, step, right, wrong = WAYS_IN[way](device="cpu")
    before = everything(sim)
    with pytest.raises(ValueError, match=rf"must be (finite|between .*), got {wrong} at \["):
        step(spoilt(right, wrong))
    assert torch.equal(everything(sim), before)


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_flag_that_does_not_wait_sticks_until_it_is_raised(way, device):
    sim, step, right, wrong = WAYS_IN[way](device=device)
    sim.guard.at_once = False  # as on a GPU
    step(right)
    sim.check()

    def go_on():
        step(spoilt(right, wrong))
        step(right)
        sim.check()

    with pytest.raises(ValueError, match="in an earlier step"):
        go_on()
    sim.check()


def test_a_raised_flag_names_every_mistake_and_leaves_none_behind(device):
    guard, wrong = Guard(at_once=False), torch.tensor([torch.nan], device=device)
    guard.finite("these", wrong.nan_to_num())

    def go_on():
        guard.finite("those", wrong)
        guard.finite("these", wrong)
        guard.check()

    # The host sees a CPU's first flag at once, and a GPU's may come late.
    with pytest.raises(ValueError, match=r"^(these must be finite; )?those must be finite, and"):
        go_on()
    guard.check()


@carl_taichi.kernel_reward
def root_of_depth(step):
    return (-step.ball.position.z) ** 0.5


@pytest.mark.parametrize("reward", [root_of_depth, lambda context: context.current.car_boost / 0])
def test_a_reward_that_is_not_finite_is_flagged_too(reward, device):
    env = SoccarVectorEnv(1, reward_funcs=[reward], device=device)
    env.simulation.guard.at_once = False
    env.step(idle(env))
    with pytest.raises(ValueError, match="the reward must be finite"):
        env.check()


def test_a_skills_reward_must_be_finite():
    class Undefined(Aerial):
        def judge(self, previous, state):
            return Outcome(state.ball_position[:, 0] / 0, state.car_demoed[:, 0])

    with pytest.raises(ValueError, match="reward must be finite"):
        DifferentiableEnv(Simulation(2, 1, 0, device="cpu"), Undefined()).step(torch.zeros(2, 4))


def test_a_differentiable_match_that_breaks_is_truncated_where_it_was_sound(device):
    env = DifferentiableEnv(Simulation(2, 1, 0, device=device), Aerial())
    env.simulation.set_state([1], ball_position=[[3950, 4950, 900]], ball_velocity=[[0, 0, 0]])  # past a corner
    before = env.detach()
    _, reward, terminated, truncated, info = env.step(torch.zeros(2, 4, device=device))
    assert (truncated.tolist(), info["faults"].tolist(), terminated[1], reward[1]) == ([False, True], [0, 1], False, 0)
    assert torch.equal(info["final_obs"][1], before[1])
    assert env.state.ball_position[1, :2].abs().sum() < 8000
