"""`info["reward/<name>"]`, from the step's kernel and from torch."""

import pytest

from carl_taichi.gymnasium import CARLTorchVectorEnv, RandomStart, SoccarVectorEnv, WeightedReward
from tests.support import idle, nothing, shoot

WEIGHTS = {"speed_toward_ball": 1, "facing_ball": 2}


@pytest.mark.parametrize("copy_outputs", [True, False])
@pytest.mark.parametrize("n_sim", [3, 21])  # less than a cache line of rows, and two and a bit
def test_a_mean_is_over_the_rows_that_played_and_stays_the_callers(device, n_sim, copy_outputs):
    options = {"autoreset_mode": "next_step", "reset_state_provider": RandomStart(), "device": device}
    env = SoccarVectorEnv(n_sim, reward_funcs=[WeightedReward(WEIGHTS)], copy_outputs=copy_outputs, **options)
    env.reset(seed=0)
    seen = []
    for in_torch in (False, True, False):
        env.reward_funcs = [WeightedReward(WEIGHTS), *[nothing] * in_torch]
        shoot(env, 0)
        assert env.step(idle(env))[2].nonzero().flatten().tolist() == [0, 1]
        info = env.step(idle(env))[4]  # in which the first match only restarts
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
