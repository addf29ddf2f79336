import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.dlpack import from_dlpack

from carl_taichi import Env

pytestmark = pytest.mark.slow


def test_jax_arrays_go_in_and_out_without_a_copy(monkeypatch):
    env, twin = (Env(300, frameskip=8, device="cpu", array_backend=name) for name in ("jax", "torch"))
    actions, bridge, read = jnp.ones((300, 2, 7), jnp.int32), env.simulation.bridge, []
    monkeypatch.setattr(
        bridge,
        "step",
        lambda words, *rest, **named: read.append(words.data_ptr()) or type(bridge).step(bridge, words, *rest, **named),
    )
    env.set_ball(jnp.array([[0.0, 5200, 300]]), jnp.array([[0.0, 3000, 0]]), jnp.zeros((1, 3)), jnp.array([5]))
    twin.set_ball([[0, 5200, 300]], [[0, 3000, 0]], [[0, 0, 0]], [5])
    observation, result = env.step(actions), env.runner.latest
    assert read[-1] == actions.unsafe_buffer_pointer()
    given = [observation, env.get_transition_obs(), env.get_rewards(), env.get_dones(), env.get_truncated()]
    ours = [result.observation, result.final_observation]
    assert [each.unsafe_buffer_pointer() for each in given[:2]] == [each.data_ptr() for each in ours]
    assert (given[2][5], given[3].sum(), given[4].sum()) == (1, 1, 0)

    expected = twin.step(torch.ones((300, 2, 7), dtype=torch.int32))
    assert from_dlpack(expected).unsafe_buffer_pointer() == expected.data_ptr()
    for _ in range(6):
        env.step(actions)
    assert np.array_equal(observation, expected), "a JAX array must never change"
