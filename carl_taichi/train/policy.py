"""`Policy`: an actor and a critic over the same normalised features. Its settings say all that it needs."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.env.layout import observation_layout
from carl_taichi.state.tensors import as_tensor
from carl_taichi.train.features import FEATURES, POOLED_CAR_SIZE, features_of
from carl_taichi.train.networks import CarPool, Gaussian, MultiCategorical, RunningMeanStd, linear, mlp
from carl_taichi.train.settings import MAX_INPUTS, SOCCAR, Settings
from carl_taichi.util.checks import one_of, whole_number

OF_TRAINING_ALONE = ("reward_", "reset_", "termination_", "truncation_", "max_", "no_touch_", "overtime_", "team_sizes")
STATISTICS_ROWS = 8192  # of a rollout, which are plenty for its mean and variance


class Policy(nn.Module):
    """What a checkpoint holds. `act` is the way to play it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        one_of("features", settings.features, FEATURES)
        self.settings, self.action_space = settings, _action_space(settings.actions)
        self.observation_size = math.prod(settings.observation_shape)
        self.mixed_precision = False  # a trainer turns it on
        self.feature_size = own = self.features(torch.zeros(1, self.observation_size)).shape[1]
        if self.pools_cars:
            own -= POOLED_CAR_SIZE * (2 * settings.team_size - 1)
        self.feature_stats, self.return_stats = RunningMeanStd(own), RunningMeanStd()
        (self.actor, width), (critic, critic_width) = self._hidden_layers(own), self._hidden_layers(own)
        self.critic = critic.append(linear(critic_width, 1, gain=1.0))
        self.head: MultiCategorical | Gaussian
        if isinstance(space := self.action_space, spaces.Box):
            self.head = Gaussian(width, space)
        else:
            self.head = MultiCategorical(width, space)

    @property
    def device(self) -> torch.device:
        return self.feature_stats.mean.device

    @property
    def pools_cars(self) -> bool:
        return self.settings.features == "teams"

    @property
    def team_sizes(self) -> tuple[int, ...]:
        """That it was trained on."""
        return tuple(self.settings.team_sizes) or (self.settings.team_size,)

    @property
    def env_options(self) -> dict[str, Any]:
        """Those of the environment that it was trained in, but for its rewards, starts and ends."""
        return {name: value for name, value in self.settings.env.items() if not name.startswith(OF_TRAINING_ALONE)}

    def plays(self, team_size: int) -> bool:
        return self.pools_cars or team_size == self.settings.team_size

    @torch.no_grad()
    def act(self, observation: Any, generator: torch.Generator | None = None) -> Tensor:
        """Actions for observations of any leading shape: sampled with `generator`, or the likeliest without one."""
        rows, shapes = as_tensor("observation", observation).to(self.feature_stats.mean), self._observation_shapes()
        leading, shape = rows.shape[: -len(shapes[0])], tuple(rows.shape[-len(shapes[0]) :])
        if shape not in shapes:
            expected = " or ".join(f"(..., {', '.join(map(str, each))})" for each in shapes)
            raise ValueError(f"observation must have shape {expected}, got {tuple(rows.shape)}")
        actions = self(rows.reshape(-1, math.prod(shape)), generator=generator)
        return actions.reshape((*leading, *actions.shape[1:]))

    def forward(self, *input: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """`act` for one batch of float32 rows. It can be traced, and differentiated."""
        return self.head.clip_actions(self.head.sample(self.hidden(self.inputs(*input)), generator)[0])

    def features(self, observation: Tensor) -> Tensor:
        plain = observation if type(observation) is Tensor else observation.as_subclass(Tensor)
        return features_of(self.settings.features, plain.flatten(1))

    def normalized(self, features: Tensor) -> Tensor:
        """Pooled cars stay as they are: statistics for each place would tell the places apart."""
        stats, limit = self.feature_stats, self.settings.input_clip
        own = features[:, : len(stats.mean)] if self.pools_cars else features
        inputs = (own - stats.mean).mul_(1 / stats.std).clamp_(-limit, limit)
        return torch.cat([inputs, features[:, len(stats.mean) :]], dim=1) if self.pools_cars else inputs

    def inputs(self, observation: Tensor) -> Tensor:
        return self.normalized(self.features(observation))

    def hidden(self, inputs: Tensor) -> Tensor:
        """What the head takes."""
        return self._run(self.actor, inputs)

    def normalized_value(self, inputs: Tensor) -> Tensor:
        """The critic works in standard deviations from the mean return, so that no reward needs scaling."""
        return self._run(self.critic, inputs).squeeze(-1)

    def value(self, inputs: Tensor) -> Tensor:
        return self.return_stats.mean + self.return_stats.std * self.normalized_value(inputs)

    def update_feature_stats(self, features: Tensor, average: Any) -> None:
        if not self.settings.frozen_input_stats:
            stride = len(features) // STATISTICS_ROWS | 1  # odd, so as to take both teams
            self.feature_stats.update(features[::stride, : len(self.feature_stats.mean)], average, stride)

    def _run(self, layers: nn.Module, inputs: Tensor) -> Tensor:
        if not self.mixed_precision:
            return layers(inputs)
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return layers(inputs).float()

    def _observation_shapes(self) -> list[tuple[int, ...]]:
        if self.pools_cars:
            mode = self.settings.env.get("game_mode", "soccar")
            return [(observation_layout(2 * size, False, mode).size,) for size in range(1, MAX_TEAM_SIZE + 1)]
        return [tuple(self.settings.observation_shape)]

    def _hidden_layers(self, inputs: int) -> tuple[nn.Sequential, int]:
        """With the number of their outputs."""
        pool = [CarPool(inputs, POOLED_CAR_SIZE)] if self.pools_cars else []
        inputs, sizes = pool[0].outputs if pool else inputs, self.settings.hidden_sizes
        if self.settings.network is None:
            return nn.Sequential(*pool, *mlp([inputs, *sizes])), sizes[-1]
        if not isinstance(layers := self.settings.network(inputs), nn.Module):
            raise TypeError(f"network must give a torch.nn.Module, got {type(layers).__name__}")
        try:
            with torch.no_grad():
                outputs = layers.eval()(torch.zeros(2, inputs))
        except RuntimeError as error:
            raise ValueError(f"network must take rows of {inputs} inputs: {error}") from error
        if not isinstance(outputs, Tensor) or outputs.ndim != 2 or len(outputs) != 2:
            raise ValueError("network must give one tensor, of shape (rows, width)")
        return nn.Sequential(*pool, layers), outputs.shape[1]


def with_spaces(settings: Settings, observation_space: spaces.Space[Any], space: spaces.Space[Any]) -> Settings:
    actions: dict[str, Any]
    if isinstance(space, spaces.Discrete) and space.start == 0:
        actions = {"n": int(space.n)}
    elif isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1 and not space.start.any():
        actions = {"nvec": space.nvec.tolist()}
    elif isinstance(space, spaces.Box) and len(space.shape) == 1:
        actions = {"low": space.low.tolist(), "high": space.high.tolist()}
    else:
        raise ValueError(f"actions must be a flat Box, or Discrete or MultiDiscrete from 0, got {space}")
    return dataclasses.replace(settings, observation_shape=tuple(observation_space.shape or ()), actions=actions)


def _action_space(actions: Mapping[str, Any]) -> Any:
    if "low" in actions:
        return spaces.Box(np.float32(actions["low"]), np.float32(actions["high"]))
    sizes = actions["nvec"] if "nvec" in actions else [actions["n"]]
    whole_number("the number of logits", max(sizes) * len(sizes), 1, MAX_INPUTS)
    return spaces.MultiDiscrete(sizes) if "nvec" in actions else spaces.Discrete(sizes[0])


def from_layers(
    layers: Sequence[tuple[Tensor, Tensor]],
    team_size: int,
    env: Mapping[str, Any],
    scaling: tuple[Any, Any, float] | None = None,
) -> Policy:
    """Another trainer's policy: weights and biases with a ReLU between, of which the last give a `Discrete`'s logits.

    `scaling` is the mean, standard deviation and clip of its inputs. The critic is new.
    """
    mean, std, clip = scaling or (0.0, 1.0, 1e30)
    settings = Settings(
        team_size=team_size,
        layers=[len(bias) for _, bias in layers[:-1]],
        env=SOCCAR["env"] | dict(env),
        input_clip=clip,
        frozen_input_stats=True,
        observation_shape=(layers[0][0].shape[1],),
        actions={"n": len(layers[-1][1])},
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        policy = Policy(settings)
        for layer, (weight, bias) in zip([*policy.actor[::2], policy.head.output], layers, strict=True):  # type: ignore[misc]
            layer.load_state_dict({"weight": weight, "bias": bias})
        policy.feature_stats.mean.copy_(torch.as_tensor(mean))
        policy.feature_stats.variance.copy_(torch.as_tensor(std) ** 2)
    return policy.eval()
