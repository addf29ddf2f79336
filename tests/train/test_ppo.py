import pytest
import torch

from carl_taichi.config.training import Settings
from carl_taichi.gymnasium import RandomStart, SoccarVectorEnv, WeightedReward
from carl_taichi.play.ratings import wilson_interval
from carl_taichi.train.group import Group
from carl_taichi.train.policy import Choices, Gaussian, Moments, Policy
from carl_taichi.train.ppo import PPO, advantages_of


def learner(device, n_sim=1, rollout=8, **options):
    env = SoccarVectorEnv(n_sim, discrete_actions=True, device=device, **options)
    return PPO(env, Settings(rollout=rollout, minibatches=4, width=32), Group(), seed=0)


def test_a_goals_reward_reaches_earlier_steps_and_no_later_episode(device):
    ppo = learner(device)
    ppo.env.simulation.set_state(ball_position=[[0, 4500, 300]], ball_velocity=[[0, 3000, 0]])
    ppo.policy.critic[-1].weight.data.zero_()
    rollout = ppo.collect()
    assert rollout.rewards[:, 0].tolist() == [0, 0, 0, 1, 0, 0, 0, 0]
    blue, orange = advantages_of(rollout, gamma=0.5, gae_lambda=0.5).T.tolist()
    assert blue == [-each for each in orange] == [1 / 64, 1 / 16, 1 / 4, 1, 0, 0, 0, 0]


def test_a_truncation_is_worth_its_final_observation_and_a_goal_nothing(device):
    ppo, finals = learner(device, n_sim=2, rollout=4, max_ticks=24), []
    ppo.env.simulation.set_state([1], ball_position=[[0, 5200, 300]], ball_velocity=[[0, 3000, 0]])
    ppo.env.register_reward(lambda context: finals.append(context.current_observation) or context.events.goal)
    rollout, policy = ppo.collect(), ppo.policy
    worth = policy.value(policy.scaled(policy.task.features(torch.cat(finals).flatten(0, 1)))).view(4, 4)
    assert rollout.done[:, ::2].T.tolist() == [[0, 0, 1, 0], [1, 0, 0, 1]]
    assert (worth[2, 0] - rollout.values[3, 0]).abs() > 1e-3, "the restart's value must differ, or this shows nothing"
    worth[0, 2:] = 0
    torch.testing.assert_close(rollout.next_values, worth)


def test_it_learns(device):
    reward = WeightedReward({"air": -1})
    ppo = learner(device, n_sim=64, rollout=16, reward_funcs=[reward], max_ticks=128)
    for group in ppo.optimizer.param_groups:
        group["lr"] = 1e-2
    in_air = [ppo.iterate()["reward/air"] for _ in range(20)]
    assert in_air[-1] < 0.1 < 0.5 < in_air[0]


def test_the_first_update_starts_from_the_policy_that_played(device):
    ppo = learner(device, n_sim=8, reset_state_provider=RandomStart())
    ppo.optimizer.param_groups[0]["lr"] = 0
    ppo.policy.head.output.weight.data *= 100
    assert [ppo.iterate()["ppo/kl"] for _ in range(2)] == pytest.approx([0, 0], abs=1e-6)


def test_the_distributions_are_torchs():
    from gymnasium.spaces import Box

    torch.manual_seed(0)
    hidden, generator = torch.randn(1, 4).expand(20_000, 4) * 100, torch.Generator()
    choices, gaussian = Choices(4, [3, 2]), Gaussian(4, Box(-1, 1, (2,)))
    logits = choices.output(hidden).view(-1, 3, 2)
    slots = [torch.distributions.Categorical(logits=each) for each in (logits[..., 0], logits[:, :2, 1])]
    normal = torch.distributions.Normal(gaussian.output(hidden), gaussian.log_deviation.exp())

    actions, log_chances = choices.draw(hidden, generator)
    for slot, chosen in zip(slots, actions.T, strict=True):
        torch.testing.assert_close(chosen.bincount() / len(hidden), slot.probs[0], atol=0.01, rtol=0)
    expected = sum(slot.log_prob(chosen) for slot, chosen in zip(slots, actions.T, strict=True))
    torch.testing.assert_close(log_chances, expected)
    torch.testing.assert_close(choices.judge(hidden, actions), (expected, sum(slot.entropy()[0] for slot in slots)))

    actions, log_chances = gaussian.draw(hidden, generator)
    torch.testing.assert_close(log_chances, normal.log_prob(actions).sum(1))
    torch.testing.assert_close(gaussian.judge(hidden, actions), (log_chances, normal.entropy()[0].sum()))


def test_moments_are_those_of_all_the_rows():
    moments, rows = Moments(2), torch.randn(100, 2, generator=torch.Generator()).cumsum(0)
    for part in rows.split(30):
        moments.observe(part, Group().average)
    torch.testing.assert_close((moments.variance, moments.mean), torch.var_mean(rows, 0, correction=0))


@pytest.mark.parametrize("team_size", [1, 3])
def test_features_put_the_ball_in_the_cars_axes(team_size):
    env = SoccarVectorEnv(16, team_size, team_size, reset_state_provider=RandomStart())
    features, state = Policy(Settings(team_size=team_size)).task.features(env.reset()[0]), env.simulation.get_state()
    way = torch.nn.functional.normalize(state.ball_position[:, None] - state.car_position, dim=-1)
    local = torch.stack([(way * axis).sum(-1) for axis in (state.car_forward, state.car_right, state.car_up)], dim=-1)
    torch.testing.assert_close(features[:, :3], local.flatten(0, 1), atol=0.01, rtol=0)


def test_the_interval_is_wilsons():
    from scipy.stats import binomtest

    for wins in (0, 7, 20):
        assert wilson_interval(wins, 20) == pytest.approx(binomtest(wins, 20).proportion_ci(method="wilson"), abs=1e-6)
