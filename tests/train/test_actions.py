import pytest
import torch
from gymnasium import spaces

from carl_taichi.policy.policy import Policy
from carl_taichi.policy.spec import PolicySpec
from carl_taichi.train.actions import ActionWriter
from tests.train.learners import ppo_of


def assert_draws_as_torch_does(policy, inputs):
    count, device = len(inputs), inputs.device
    rows = torch.arange(count, device=device) * 2 + 1
    writer, hidden = ActionWriter(rows, policy.action_space), policy.hidden(inputs)
    played = writer.actions.new_full((2 * count, *writer.actions.shape[1:]), -1)
    writer(policy, inputs, hidden, torch.Generator(device).manual_seed(0), played)
    distribution = policy.distribution(inputs, hidden)
    expected = distribution.sample(torch.Generator(device).manual_seed(0))
    torch.testing.assert_close(writer.actions, expected, check_dtype=False)
    torch.testing.assert_close(writer.log_probs, distribution.log_prob(expected))
    torch.testing.assert_close(played[rows], policy.head.clip_actions(expected), check_dtype=False)
    assert (played[::2] == -1).all()
    assert len(expected.unique()) > 1


@torch.no_grad()
def test_masked_and_mirrored_actions_are_those_of_the_policys_distribution(device):
    ppo = ppo_of(device, matches=64)
    ppo.policy.head.output.weight.mul_(200)
    assert_draws_as_torch_does(ppo.policy, ppo.policy.inputs(ppo.observation))


@pytest.mark.parametrize("space", [spaces.Discrete(90), spaces.MultiDiscrete([5, 1, 2]), spaces.Box(-1, 1, (3,))])
@pytest.mark.parametrize("sharpness", [1, 1e4])
@torch.no_grad()
def test_so_are_those_of_any_space(device, space, sharpness):
    ppo_of(device, matches=4)  # it starts Taichi
    torch.manual_seed(0)
    spec = PolicySpec(task="reach", observation_shape=(6,), action_space=space, hidden_sizes=(16,), features="raw")
    policy = Policy(spec).to(device)
    policy.head.output.weight.mul_(sharpness)
    assert_draws_as_torch_does(policy, torch.randn(200, 6).to(device))
