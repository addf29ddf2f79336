"""A checkpoint knows its own code by what it gives, whatever its name, its memory or its noise."""

import pytest
import torch
from gymnasium import spaces
from torch import nn

import carl_taichi
from carl_taichi.train import TrainConfig, load_policy, train
from tests.support import SAMPLES

TINY = {"matches": 2, "rollout": 2, "minibatches": 1, "device": "cpu", "threads": 1}


class Smoothed:
    """Its first three values have neither memory nor noise."""

    def __init__(self, scale):
        self.scale, self.mean = scale, 0.0

    def __call__(self, state):
        self.mean = 0.9 * self.mean + 0.1 * state.car_velocity
        return torch.cat([self.scale * state.car_position, self.mean, torch.rand_like(state.car_position)], dim=-1)


def kernel_seeing(scale):
    @carl_taichi.kernel_observation
    def see(step):
        return [scale * step.car.boost]

    return see


def table_with_last(throttle):
    table = torch.zeros(300, 8)
    table[-1, 0] = throttle
    return {"actions": lambda actions: table[actions.long()], "single_action_space": spaces.Discrete(300)}


def everything_probed(state):
    flags = [state.car_on_ground, state.car_has_flipped, state.car_is_supersonic, state.car_boost / 100]
    shared = [state.ball_velocity / 1e3, state.boost_pad_timer[:, :4], state.episode_ticks[:, None] / 1e3]
    own = [state.car_position / 1e3, state.car_forward, state.car_angular_velocity, torch.stack(flags, -1)]
    return torch.cat([*own, torch.cat(shared, -1)[:, None].expand(-1, 2, -1)], dim=-1)


def layers(activation):
    return lambda inputs: nn.Sequential(nn.Linear(inputs, 8), nn.Dropout(), activation())


@pytest.mark.parametrize(
    ("name", "config_with", "own", "other"),
    [
        ("observation", lambda scale: {"env": {"observation": Smoothed(scale)}}, 1e-3, 1.1e-3),
        ("observation", lambda scale: {"env": {"observation": kernel_seeing(scale)}}, 0.01, 1.0),
        ("actions", lambda throttle: {"env": table_with_last(throttle)}, 1, -1),
        ("network", lambda activation: {"network": layers(activation)}, nn.ReLU, nn.Tanh),
    ],
    ids=["torch observation", "kernel observation", "actions", "network"],
)
def test_code_of_the_same_name_and_shape_is_told_apart(name, config_with, own, other, tmp_path):
    train(used := TrainConfig(**TINY, **config_with(own)), tmp_path, steps=1)
    for config in (used, TrainConfig(**config_with(own))):
        assert name in load_policy(tmp_path, config=config).spec.fingerprints
    with pytest.raises(ValueError, match=f"trained with the {name} .* gives other values"):
        load_policy(tmp_path, config=TrainConfig(**config_with(other)))
    with pytest.raises(ValueError, match="gives other values"):
        train(TrainConfig(**config_with(other)), tmp_path, steps=1, resume=True)


SAMPLES_CODE = {"env": {"observation": everything_probed, **table_with_last(1)}, "network": layers(nn.ReLU)}


def test_the_probes_of_version_3_have_not_changed():
    policy = load_policy(SAMPLES / "checkpoint-v3-code.pt", config=TrainConfig(**SAMPLES_CODE))
    assert [each.values.isfinite().all() for each in policy.spec.fingerprints.values()] == [True] * 3
