import gc

import pytest
import torch

from carl_taichi import Mutators, Simulation
from carl_taichi.autograd import DifferentiableEnv, Outcome, rollout


class Sprint:
    """Drive along y from a random place. An episode ends past y = 0."""

    controls = ("throttle", "boost")
    max_steps = 6

    def start(self, count, generator):
        position = torch.tensor([1000.0, -3000, 17], device=generator.device).repeat(count, 1, 1)
        position[:, 0, 0] += 500 * torch.rand(count, generator=generator, device=generator.device)
        return {"car_position": position, "car_forward": [[[0, 1, 0]]] * count, "car_velocity": [[[0, 500, 0]]] * count}

    def observe(self, state):
        return state.car_position[:, 0]

    def judge(self, previous, state):
        past = state.car_position[:, 0, 1] > 0
        return Outcome((state.car_position - previous.car_position)[:, 0, 1], past, past)


def sprint(device="auto", count=3, **options):
    return DifferentiableEnv(Simulation(count, 1, 0, device=device), Sprint(), **options)


def throttles(env, steps):
    return torch.tensor([0.5, -1.0], device=env.device).repeat(steps, env.num_envs, 1).requires_grad_()


@pytest.mark.slow
def test_values_and_gradients_are_a_rollouts(device):
    env = sprint(device)
    start, actions = env.simulation.snapshot(), throttles(env, 4)
    total = sum(env.step(each)[1] for each in actions)
    env.simulation.restore(start)
    held = torch.zeros(4, 3, 1, 8, device=device)
    held[..., 0] = 0.5
    end = rollout(env.simulation, held.requires_grad_(), straight_through=True).car_position[-1, :, 0, 1]
    torch.testing.assert_close(total, end + 3000)
    of_actions, of_controls = torch.autograd.grad(total.sum(), actions)[0], torch.autograd.grad(end.sum(), held)[0]
    assert (of_actions > 0).all()
    torch.testing.assert_close(of_actions, of_controls[:, :, 0, [0, 6]] * held.new_tensor([1, 0.5]))


def test_a_restart_cuts_the_gradient_of_that_match_alone(device):
    env = sprint(device)
    env.simulation.set_state([1], car_position=[[[1000, -50, 17]]])
    actions = throttles(env, 4)
    steps = [env.step(each) for each in actions]
    assert [step[2].tolist() for step in steps] == [[False] * 3, [False, True, False], [False] * 3, [False] * 3]
    observation, *_, info = steps[1]
    assert observation[1, 1] == -3000 < 0 < info["final_obs"][1, 1]
    assert info["final_info"]["episode_success"][1]
    assert info["final_info"]["episode_length"][1] == 2
    of_final = torch.autograd.grad(info["final_obs"][:, 1].sum(), actions, retain_graph=True)[0]
    of_last = torch.autograd.grad(steps[-1][0][:, 1].sum(), actions)[0]
    assert (of_final[:2, :, 0] > 0).all()
    assert (of_last[..., 0] > 0).T.tolist() == [[True] * 4, [False, False, True, True], [True] * 4]


def test_detach_ends_a_window_and_frees_it(device):
    def tensors():
        gc.collect()
        return sum(type(each) is torch.Tensor for each in gc.get_objects())

    env, counts = sprint(device), []
    actions = throttles(env, 2)
    for window in range(10):
        assert not env.detach().requires_grad
        actions.grad = None
        sum(env.step(each)[1].sum() for each in actions).backward()  # which would raise on reaching the last window
        assert (actions.grad[0, :, 0] > 0).all()
        counts += [tensors()] if window in (3, 9) else []
    assert counts[1] <= counts[0]


def test_gradients_change_no_value_and_a_seed_repeats(device):
    env, runs = sprint(device), []
    for wanted in (True, False):
        env.reset(seed=4)
        with torch.set_grad_enabled(wanted):
            steps = [env.step(each) for each in throttles(env, 19)]
        runs.append(torch.stack([step[0] for step in steps]))
    assert torch.equal(*runs)
    assert [number for number, step in enumerate(steps) if step[3].all()] == [5, 11, 17]
    assert len(runs[0][[0, 5, 11, 17], :, 0].round(decimals=1).unique()) == 12, "a start came twice"
    assert torch.equal(env.simulation.get_state().car_position[:, 0], runs[0][-1])


def test_a_restart_keeps_mutators_that_were_set_meanwhile(device):
    env = sprint(device)
    boosting = torch.ones(3, 2, device=device)
    for _ in range(7):
        env.step(boosting)
    env.simulation.set_mutators(Mutators(boost_used_per_second=0), [0])
    for _ in range(7):
        env.step(boosting)
    boost = env.state.car_boost[:, 0]
    assert boost[0].item() == pytest.approx(100 / 3, abs=0.1)
    assert (boost[1:] < 30).all()


@pytest.mark.parametrize(
    ("change", "error", "says"),
    [
        ({"controls": ("throttle", "nitro")}, ValueError, "nitro"),
        ({"controls": ()}, ValueError, "controls"),
        ({"max_steps": 0}, ValueError, "max_steps"),
        ({"observe": lambda state: state.car_position}, ValueError, "observe"),
        ({"start": lambda count, generator: {"ball_speed": 1}}, TypeError, "ball_speed"),
        ({"judge": lambda previous, state: Outcome(state.car_boost, state.car_demoed)}, ValueError, "reward"),
    ],
)
def test_a_mistake_in_a_skill_is_named(change, error, says):
    skill = Sprint()
    vars(skill).update(change)
    with pytest.raises(error, match=says):
        DifferentiableEnv(sim := Simulation(2, 1, 0), skill).step(torch.zeros(2, 2, device=sim.device))


def test_bad_actions_and_a_closed_environment_are_refused():
    env = sprint()
    with pytest.raises(ValueError, match="actions"):
        env.step(torch.zeros(3, 8))
    env.close()
    with pytest.raises(RuntimeError, match="closed"):
        env.step(torch.zeros(3, 2))
