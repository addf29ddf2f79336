"""Which code, and which values of its globals, a user's term runs."""

import pytest
import torch

from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.util.userfiles import run_file
from tests.support import idle

TERMS = """import carl_taichi
from carl_taichi.runtime.backend import ti


@carl_taichi.kernel_reward
def bonus(step):
    return SIZE


@carl_taichi.kernel_reward
def penalty(step):
    return -5.0


@carl_taichi.kernel_observation
def seen(step):
    return [SIZE for _ in ti.static(range(SIZE))]


SIZE = 1
"""


@pytest.fixture
def terms(tmp_path):
    (tmp_path / "terms.py").write_text(TERMS)
    return run_file(tmp_path / "terms.py")


def first_step(env):
    env.reset()
    observation, reward, *_ = env.step(idle(env))
    return observation[0].tolist(), reward[0].item()


def test_a_comment_that_moves_a_term_does_not_give_it_anothers_body(terms, tmp_path, device):
    (tmp_path / "terms.py").write_text("# a note\n" * 5 + TERMS)
    assert first_step(SoccarVectorEnv(1, reward_funcs=[terms["penalty"]], device=device))[1] == -5


def test_each_environment_has_the_globals_of_when_it_was_made(terms, device):
    envs = []
    for terms["SIZE"] in (1, 2):
        envs.append(SoccarVectorEnv(1, reward_funcs=[terms["bonus"]], observation=terms["seen"], device=device))
    terms["SIZE"] = 3
    assert list(map(first_step, envs)) == [([1], 1), ([2, 2], 2)]


def test_a_term_that_torch_code_calls_reads_them_again_in_a_new_environment(terms, device):
    def doubled(context):
        return torch.mul(terms["bonus"](context), 2)

    for terms["SIZE"] in (1, 2):
        assert first_step(SoccarVectorEnv(1, reward_funcs=[doubled], device=device))[1] == 2 * terms["SIZE"]
