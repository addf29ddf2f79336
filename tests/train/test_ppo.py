from types import SimpleNamespace

import pytest
import torch
from gymnasium import spaces

from carl_taichi.gymnasium import RandomStart, WeightedReward
from carl_taichi.policy.heads import Gaussian, MultiCategorical
from carl_taichi.policy.networks import RunningMeanStd
from carl_taichi.train import TrainConfig
from carl_taichi.train.group import ProcessGroup
from carl_taichi.train.ppo_loss import Coefficients, Samples, loss_metrics, ppo_loss
from carl_taichi.train.resolve import for_a_new_run
from tests.support import REAL_GPU
from tests.train.learners import ppo_of

PLAIN = {"rollout": 8, "minibatches": 4, "epochs": 2, "past_opponents": 0, "random_starts": 0, "mixed_precision": False}
PLAIN |= {"zero_sum": False}


def learner(device, n_sim=1, settings=None, **options):
    own = {} if "reward_funcs" in options else {"rewards": {"goal": 1}}
    own |= {} if "network" in (settings or {}) else {"width": 32}
    return ppo_of(device, matches=n_sim, env={"action_delay": 0} | options, **PLAIN | own | (settings or {}))


def collected(ppo):
    ppo.rollout.collect(ppo.observation, ppo.generator, ppo.timed)
    return ppo.rollout


def test_a_goals_reward_reaches_earlier_steps_and_no_later_episode(device):
    ppo = learner(device)
    ppo.env.env.simulation.set_state(ball_position=[[0, 4500, 300]], ball_velocity=[[0, 3000, 0]])
    ppo.policy.critic[-1].weight.data.zero_()
    rollout = collected(ppo)
    assert rollout.rewards[:, 0].tolist() == [0, 0, 0, 1, 0, 0, 0, 0]
    blue, orange = rollout.advantages(gamma=0.5, gae_lambda=0.5).T.tolist()
    assert blue == [-each for each in orange] == [1 / 64, 1 / 16, 1 / 4, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("shared_trunk", [True, False])
def test_a_truncation_is_worth_its_final_observation_and_a_goal_nothing(shared_trunk, device):
    finals = []
    watching = [lambda context: finals.append(context.current_observation.clone()) or context.events.goal]
    ppo = learner(device, 2, {"rollout": 4, "shared_trunk": shared_trunk}, max_ticks=24, reward_funcs=watching)
    ppo.env.env.simulation.set_state([1], ball_position=[[0, 5200, 300]], ball_velocity=[[0, 3000, 0]])
    rollout, policy = collected(ppo), ppo.policy
    worth = policy.value(policy.inputs(torch.cat(finals).flatten(0, 1))).view(4, 4)
    assert rollout.done[:, ::2].T.tolist() == [[0, 0, 1, 0], [1, 0, 0, 1]]
    assert (worth[2, 0] - rollout.values[3, 0]).abs() > 1e-3, "the reset's value must differ, or this shows nothing"
    worth[0, 2:] = 0
    torch.testing.assert_close(rollout.next_values, worth, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("device", "mixed_precision"),
    [
        ("cpu", False),
        ("cpu", True),
        pytest.param("cuda", False, marks=pytest.mark.cuda),
        pytest.param("cuda", True, marks=REAL_GPU),
    ],
)
def test_it_learns(device, mixed_precision):
    settings = {"rollout": 16, "learning_rate": 1e-2, "mixed_precision": mixed_precision}
    ppo = learner(device, 64, settings, reward_funcs=[WeightedReward({"air": -1})], max_ticks=128)
    in_air = [ppo.iterate().values()["reward/air"] for _ in range(20)]
    assert in_air[-1] < 0.1 < 0.5 < in_air[0]


@pytest.mark.parametrize(("has_instructions", "dtype"), [(False, torch.float32), (True, torch.bfloat16)])
def test_a_cpu_never_emulates_bfloat16(has_instructions, dtype, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_instructions}, raising=False)
    ppo, seen = learner("cpu", 4, {"mixed_precision": True}), set()
    ppo.policy.actor.register_forward_hook(lambda module, inputs, output: seen.add(output.dtype))
    ppo.iterate()
    assert seen == {dtype}


def test_only_the_built_in_network_on_a_cpu_is_in_mixed_precision_by_default(monkeypatch):
    monkeypatch.setattr("carl_taichi.runtime.cuda.first_gpu", lambda: SimpleNamespace(multiprocessors=40))

    def mixed(device="cpu", **chosen):
        return for_a_new_run(TrainConfig(**chosen), device, None).mixed_precision

    assert mixed()
    assert mixed(network=lambda inputs: None, mixed_precision=True)
    assert not any([mixed("cuda"), mixed(network=lambda inputs: None), mixed(task="aerial")])


def test_a_fault_is_worth_the_last_sound_state_and_not_a_kickoff(device):
    ppo = learner(device, 2, {"rollout": 2}, reset_state_provider=RandomStart())
    ppo.env.env.simulation.set_state([1], ball_position=[[3950, 4950, 900]], ball_velocity=[[0, 0, 0]])  # past a corner
    rollout = collected(ppo)
    assert rollout.truncated[0].tolist() == [False, False, True, True]
    assert torch.equal(rollout.next_values[0], torch.cat([rollout.values[1, :2], rollout.values[0, 2:]]))


@pytest.mark.parametrize("layer", [torch.nn.Identity, torch.nn.Dropout, lambda: torch.nn.BatchNorm1d(16)])
def test_the_first_update_starts_from_the_policy_that_played(device, layer):
    settings = {"learning_rate": 0, "network": lambda inputs: torch.nn.Sequential(torch.nn.Linear(inputs, 16), layer())}
    ppo = learner(device, 8, settings, reset_state_provider=RandomStart())
    ppo.policy.head.output.weight.data *= 100
    for _ in range(2):
        statistics = ppo.iterate().values()
        assert (statistics["ppo/kl"], statistics["ppo/clip_fraction"]) == pytest.approx((0, 0), abs=1e-6)
    assert all(each.any() for each in ppo.policy.actor.buffers()), "a batch norm's statistics must still move"


def test_the_loss_has_the_gradient_of_the_clipped_objective():
    ppo, generator = learner("cpu", 16, reset_state_provider=RandomStart()), torch.Generator()
    rollout, policy = collected(ppo), ppo.policy
    features, actions = rollout.features.flatten(0, 1), rollout.actions.flatten(0, 1)
    noise, advantages, targets = torch.randn(3, len(features), generator=generator)
    inputs, weights = policy.normalized(features), torch.rand(len(features), generator=generator)
    old = rollout.log_probs.flatten() + 0.3 * noise
    samples = Samples(actions, actions, old, advantages, targets, weights / len(weights))
    loss, terms = ppo_loss(policy, inputs, samples, Coefficients(*torch.tensor([0.2, 0.01])))
    clip_fraction = loss_metrics([terms], samples.weights, 0.2)["ppo/clip_fraction"].item()

    distribution, values = policy.distribution(inputs), policy.normalized_value(inputs)
    ratio = (distribution.log_prob(actions) - old).exp()
    objective = torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
    expected = (weights * (0.5 * (values - targets).square() - objective - 0.01 * distribution.entropy())).mean()
    torch.testing.assert_close(*(torch.autograd.grad(each, list(policy.parameters())) for each in (loss, expected)))
    assert 0.15 < clip_fraction == pytest.approx((weights * (ratio != ratio.clamp(0.8, 1.2))).mean().item())


def test_the_distributions_are_torchs():
    torch.manual_seed(0)
    hidden, generator = torch.randn(1, 4).expand(20_000, 4) * 100, torch.Generator()
    several, gaussian = MultiCategorical(4, spaces.MultiDiscrete([3, 2])), Gaussian(4, spaces.Box(-1, 1, (2,)))
    logits = several.output(hidden).view(-1, 3, 2)
    slots = [torch.distributions.Categorical(logits=each) for each in (logits[..., 0], logits[:, :2, 1])]
    normal = torch.distributions.Normal(gaussian.output(hidden), gaussian.log_std.exp())

    actions = (distribution := several(hidden, None)).sample(generator)
    for slot, chosen in zip(slots, actions.T, strict=True):
        torch.testing.assert_close(chosen.bincount() / len(hidden), slot.probs[0], atol=0.01, rtol=0)
    expected = sum(slot.log_prob(chosen) for slot, chosen in zip(slots, actions.T, strict=True))
    entropy = sum(slot.entropy() for slot in slots)
    torch.testing.assert_close(
        (distribution.log_prob(actions), distribution.entropy()), (expected, entropy), atol=1e-4, rtol=0
    )

    one = MultiCategorical(4, spaces.Discrete(5))
    log_probs = one(hidden, None).log_prob(actions := one(hidden, None).sample(generator))
    torch.testing.assert_close(log_probs, torch.distributions.Categorical(logits=one.output(hidden)).log_prob(actions))

    actions = (distribution := gaussian(hidden, None)).sample(generator)
    log_probs = normal.log_prob(actions).sum(1)
    torch.testing.assert_close(torch.std_mean(actions, 0), (normal.scale[0], normal.loc[0]), atol=0.02, rtol=0)
    torch.testing.assert_close(
        (distribution.log_prob(actions), distribution.entropy()), (log_probs, normal.entropy().sum(1))
    )


def test_running_statistics_are_those_of_all_the_rows():
    stats, rows = RunningMeanStd(2), torch.randn(100, 2, generator=torch.Generator()).cumsum(0)
    for part in rows.split(30):
        stats.update(part, ProcessGroup().average)
    torch.testing.assert_close((stats.variance, stats.mean), torch.var_mean(rows, 0, correction=0))
