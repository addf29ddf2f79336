"""Which samples an update learns from, and how the weights then move."""

import copy

import pytest
import torch

from carl_taichi.policy.checkpoint import parse
from carl_taichi.train import TrainConfig, load_policy, train
from carl_taichi.train.optimizer import Optimizer
from carl_taichi.train.ppo_loss import Coefficients, Samples, ppo_loss
from carl_taichi.train.sampling import by_priority
from tests.support import SAMPLES
from tests.train.learners import ppo_of

SMALL = {"matches": 8, "rollout": 4, "minibatches": 8, "width": 16, "threads": 1}


def test_priority_sampling_keeps_every_large_advantage_and_has_no_bias(device):
    generator = torch.Generator(device).manual_seed(0)
    advantages = torch.cat([torch.linspace(-0.3, 0.5, 38), torch.tensor([30.0, -40.0])]).to(device)
    counted, draws = torch.zeros_like(advantages), 4000
    for _ in range(draws):
        chosen, weights = by_priority(advantages, 12, generator)
        counted.index_add_(0, chosen, weights[chosen] / 12)
    assert (len(chosen.unique()), {38, 39} <= {*chosen.tolist()}) == (12, True)
    torch.testing.assert_close(counted * 40 / draws, torch.ones_like(counted), atol=0.2, rtol=0)
    assert (counted.sum() / draws).item() == pytest.approx(1, abs=0.02)


class Line(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = torch.nn.Linear(16, 8, bias=False), torch.nn.Linear(1, 1)


@pytest.mark.parametrize("scale", [0.01, 100], ids=["whole", "clipped"])
def test_adam_steps_as_torchs_does_and_leaves_what_the_loss_does_not_reach(scale):
    def loss_of(model, step):
        actors = model.actor(torch.linspace(-1, step, 16)).square().mean()
        return scale * (actors + model.critic(torch.ones(1)).square().sum() if step % 2 else actors)

    torch.manual_seed(0)
    theirs = copy.deepcopy(ours := Line())
    optimizer = Optimizer(ours, "adam")
    optimizer.set_learning_rates(0.01, 0.03)
    groups = [{"params": theirs.actor.parameters(), "lr": 0.01}, {"params": theirs.critic.parameters(), "lr": 0.03}]
    adam = torch.optim.Adam(groups, eps=1e-5)
    for step in range(9):
        adam.zero_grad()
        loss_of(theirs, step).backward()
        norm = torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        adam.step()
        torch.testing.assert_close(optimizer.descend(loss_of(ours, step), lambda gradient: gradient), norm)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_soap_fits_correlated_inputs_far_sooner_than_adam():
    def error_after(name):
        torch.manual_seed(0)
        model, mixing = Line(), torch.linalg.qr(torch.randn(16, 16)).Q * torch.logspace(0, -2, 16)
        truth, optimizer = torch.randn(8, 16), Optimizer(model, name)
        for step in range(2000):
            inputs = torch.randn(256, 16) @ mixing.T
            optimizer.set_learning_rates(0.02 * (1 - step / 2000), 0)
            errors = model.actor(inputs) - inputs @ truth.T - 0.03 * torch.randn(256, 8)
            optimizer.descend(errors.square().mean(), lambda gradient: gradient)
        return (model.actor.weight - truth).square().mean().item()

    assert error_after("soap") < 0.01 * error_after("adam")


@pytest.mark.parametrize(("first", "then"), [("soap", "soap"), ("adam", "soap"), ("adam", "adam"), ("soap", "adam")])
def test_a_resumed_optimizer_has_all_that_still_applies(first, then, tmp_path):
    result = train(TrainConfig(**SMALL, optimizer=first), tmp_path, steps=400)
    earlier = parse(next(tmp_path.glob("*.pt")).read_bytes(), result["checkpoint"])
    optimizer = Optimizer(earlier.policy, then)
    optimizer.load(earlier.adam, earlier.algorithm["eigenbases"])
    matrices = [place for place, each in enumerate(earlier.policy.parameters()) if each.ndim == 2]
    lost = matrices if (first, then) == ("soap", "adam") else []
    expected = {
        place: {name: each * (place not in lost) for name, each in moments.items()}
        for place, moments in earlier.adam.items()
    }
    torch.testing.assert_close(optimizer.moments(), expected)
    if first == then == "soap":
        torch.testing.assert_close(optimizer.eigenbases(), earlier.algorithm["eigenbases"])
        assert not torch.equal(optimizer.eigenbases()["actor.2.weight"][0], torch.eye(16))


@pytest.mark.parametrize("frozen", ["learning_rate", "critic_learning_rate"])
def test_the_critic_has_its_own_size_and_learning_rate(frozen):
    rates = {"learning_rate": 1e-3, "critic_learning_rate": 1e-3, frozen: 0}
    ppo = ppo_of("cpu", matches=8, rollout=4, critic_layers=[5, 3], **rates)
    before = {name: each.clone() for name, each in ppo.policy.named_parameters()}
    ppo.iterate()
    moved = {name.split(".")[0] for name, each in ppo.policy.named_parameters() if not each.equal(before[name])}
    assert moved == ({"critic"} if frozen == "learning_rate" else {"actor", "head"})
    assert [layer.out_features for layer in ppo.policy.critic[::2]] == [5, 3, 1]


def test_a_warm_up_leaves_a_shared_trunk_as_it_is():
    ppo = ppo_of("cpu", matches=8, rollout=4, warmup_iterations=1)
    before = {name: each.clone() for name, each in ppo.policy.named_parameters()}
    ppo.iterate()
    moved = [name for name, each in ppo.policy.named_parameters() if not each.equal(before[name])]
    assert moved == ["critic.0.weight", "critic.0.bias"]


def test_the_log_barrier_revives_a_choice_that_the_entropy_cannot():
    def jump_logit_gradient(entropy, *barrier):
        actions = rollout.actions.flatten(0, 1)
        samples = Samples(actions, actions, rollout.log_probs.flatten(), 0 * ones, 0 * ones, ones / len(ones))
        loss, _ = ppo_loss(ppo.policy, inputs, samples, Coefficients(*torch.tensor([0.2, entropy, *barrier])))
        return torch.autograd.grad(loss, ppo.policy.head.output.bias)[0][7 + 6].item()

    ppo = ppo_of("cpu", matches=4, rollout=2, random_starts=0)
    ppo.policy.head.output.bias.data[7 + 6] = -20
    (rollout := ppo.rollout).collect(ppo.observation, ppo.generator, ppo.timed)
    inputs, ones = ppo.policy.normalized(rollout.features.flatten(0, 1)), torch.ones(ppo.samples)
    assert (jump_logit_gradient(1.0), jump_logit_gradient(0.0, 1.0)) == pytest.approx((0, -1), abs=1e-4)


def test_the_users_rewards_are_not_made_zero_sum(tmp_path):
    seen = []
    train(TrainConfig(**SMALL, rewards={"boost": 1}, past_opponents=0, callbacks=[seen.append]), tmp_path, steps=1)
    assert seen[0]["reward/total"] == pytest.approx(seen[0]["reward/boost"])


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_run_goes_on_learning_as_it_did(version, tmp_path):
    (tmp_path / "step-000000000001.pt").write_bytes((SAMPLES / f"checkpoint-v{version}.pt").read_bytes())
    result = train(TrainConfig(threads=1), tmp_path, steps=1, resume=True)
    policy = load_policy(result["checkpoint"])
    kept = [policy.history.settings[name] for name in ("optimizer", "sample_share", "log_barrier", "zero_sum")]
    assert (kept, "changed" in result) == (["adam", 1, 0, False], False)
    assert not any([policy.spec.shared_trunk, policy.spec.mirror, policy.spec.action_masks])
