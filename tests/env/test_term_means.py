"""`info["reward/<name>"]`: each term's mean, under a name of its own."""

import pytest
import torch

from carl_taichi.gymnasium import CARLTorchVectorEnv, RandomStart, SoccarVectorEnv, WeightedReward
from tests.support import idle, nothing, shoot

WEIGHTS = {"speed_toward_ball": 1, "facing_ball": 2}


@pytest.mark.parametrize("copy_outputs", [True, False])
def test_a_mean_is_over_the_rows_that_played_and_stays_the_callers(device, copy_outputs):
    n_sim = 3
    options = {"autoreset_mode": "next_step", "reset_state_provider": RandomStart(), "device": device}
    env = SoccarVectorEnv(n_sim, reward_funcs=[WeightedReward(WEIGHTS)], copy_outputs=copy_outputs, **options)
    env.reset(seed=0)
    seen = []
    for in_torch in (False, True, False):
        env.reward_funcs = [WeightedReward(WEIGHTS), *[nothing] * in_torch]
        shoot(env, 0)
        assert env.step(idle(env))[2].nonzero().flatten().tolist() == [0, 1]
        info = env.step(idle(env))[4]  # in which the first match only resets
        seen += [(info, name, values[2:].mean().item()) for name, values in env.reward_terms.items()]
    assert len({mean for *_, mean in seen}) == 6
    for info, name, mean in seen:
        assert info[f"reward/{name}"].tolist() == pytest.approx([mean] * 2 * n_sim, abs=1e-6)
        assert info[f"_reward/{name}"].tolist() == [True] * 2 * n_sim


def test_carls_environment_gives_each_mean_once(device):
    options = {"reset_state_provider": RandomStart(), "copy_outputs": False, "device": device}
    env = CARLTorchVectorEnv(3, reward_funcs=[WeightedReward(WEIGHTS)], **options)
    env.reset(seed=0)
    info, means = env.step(idle(env))[4], {name: values.mean().item() for name, values in env.reward_terms.items()}
    env.reset(seed=1)
    env.step(idle(env))
    found = {key: value.tolist() for key, value in info.items() if "reward/" in key}
    assert found == pytest.approx({f"reward/{name}": mean for name, mean in means.items()}, abs=1e-6)


def constant(name, value):
    def term(context):
        return torch.full(context.actions.shape[:2], value)

    term.__name__ = name
    return term


def test_no_two_terms_share_a_name():
    first = WeightedReward({constant("a_2", 1.0): 1, constant("a", 2.0): 1, constant("a", 4.0): 1})
    env = SoccarVectorEnv(1, reward_funcs=[first, WeightedReward({constant("a", 8.0): 1})])
    _, reward, _, _, info = env.step(idle(env))
    assert reward[0] == 15
    assert sorted(value[0].item() for key, value in info.items() if key.startswith("reward/")) == [1, 2, 4, 8]
