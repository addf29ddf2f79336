"""`Policy`: an actor and a critic over the same normalised features. Its spec says all that it needs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.env.layout import observation_layout
from carl_taichi.policy.as_carl import AsCarl
from carl_taichi.policy.ego import POOLED_CAR_SIZE
from carl_taichi.policy.features import FEATURES, FeatureWriter, features_of
from carl_taichi.policy.heads import Categoricals, Gaussian, MultiCategorical, Normals
from carl_taichi.policy.networks import CarPool, RunningMeanStd, linear, mlp
from carl_taichi.policy.predictive import Situation
from carl_taichi.policy.spec import PolicySpec
from carl_taichi.state.tensors import as_tensor

STATISTICS_ROWS = 8192  # of a rollout, which are plenty for its mean and variance


@dataclass(frozen=True)
class History:
    """How a policy was trained, for a run that starts from it. One from another trainer has no settings."""

    steps: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    from_code: Mapping[str, str | None] = field(default_factory=dict)


class Actor(nn.Module):
    """Whatever plays from observations. A subclass writes `forward`, and has at least one buffer."""

    is_guest = False  # it was not trained by the user, and takes its opponent's standard arena and physics
    history = History()
    load_for_teams: Callable[[], "Actor"] | None = None

    def __init__(self, spec: PolicySpec) -> None:
        super().__init__()
        self.spec, self.action_space = spec, spec.action_space

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device

    @property
    def pools_cars(self) -> bool:
        return FEATURES[self.spec.features].pools_cars

    @property
    def env_options(self) -> dict[str, Any]:
        """Those of the environment that it was trained in, but for its rewards, starts, ends and any equal teams."""
        match = self.spec.match if self.spec.agent else None
        is_uneven = match is not None and match.n_blue != match.n_orange
        return self.spec.options() | (
            {"n_blue": match.n_blue, "n_orange": match.n_orange} if match and is_uneven else {}
        )

    def for_teams(self) -> "Actor":
        """What plays in its place when a team has several cars. For all but the package's `bot`, that is itself."""
        return self if self.load_for_teams is None else self.load_for_teams().to(self.device)

    @torch.no_grad()
    def act(self, observation: Any, generator: torch.Generator | None = None) -> Tensor:
        """Actions for observations of any leading shape: sampled with `generator`, or the likeliest without one."""
        rows, shapes = as_tensor("observation", observation).to(self.device, torch.float32), self._observation_shapes()
        leading, shape = rows.shape[: -len(shapes[0])], tuple(rows.shape[-len(shapes[0]) :])
        if shape not in shapes:
            expected = " or ".join(f"(..., {', '.join(map(str, each))})" for each in shapes)
            raise ValueError(f"observation must have shape {expected}, got {tuple(rows.shape)}")
        actions = self(rows.reshape(-1, math.prod(shape)), generator=generator)
        return actions.reshape((*leading, *actions.shape[1:]))

    def _observation_shapes(self) -> list[tuple[int, ...]]:
        if self.pools_cars:
            assert self.spec.match is not None
            mode = self.spec.match.game_mode
            return [(observation_layout(2 * size, False, mode).size,) for size in range(1, MAX_TEAM_SIZE + 1)]
        return [tuple(self.spec.observation_shape)]


class Policy(Actor):
    """What a checkpoint holds. `act` is the way to play it."""

    has_trained_critic = True  # an outside bot may come without its own

    def __init__(self, spec: PolicySpec) -> None:
        super().__init__(spec)
        self.mixed_precision = False  # a trainer turns it on
        is_translated = spec.features == "ego" and spec.agent is not None and spec.agent.observation != "carl"
        self.as_carl = AsCarl(spec.agent.observation, spec.match) if is_translated else nn.Identity()  # type: ignore[union-attr,arg-type]
        self.feature_size = self.features(torch.zeros(1, math.prod(spec.observation_shape))).shape[1]
        self._situation_size = len(Situation._fields) * FEATURES[spec.features].has_situation
        self.input_size = own = self.feature_size - self._situation_size  # of the networks
        if self.pools_cars:
            assert spec.match is not None
            own -= POOLED_CAR_SIZE * (spec.match.n_cars - 1)
        self.feature_stats, self.return_stats = RunningMeanStd(own), RunningMeanStd()
        self.actor, width = self._hidden_layers(own, spec.hidden_sizes)
        critic, critic_width = nn.Sequential(), width
        if not spec.shared_trunk:
            critic, critic_width = self._hidden_layers(own, spec.critic_sizes or spec.hidden_sizes)
        self.critic = critic.append(linear(critic_width, 1, gain=1.0))
        self.head: MultiCategorical | Gaussian
        if isinstance(space := self.action_space, spaces.Box):
            self.head = Gaussian(width, space)
        else:
            self.head = MultiCategorical(width, space, masks=spec.action_masks, mirror=spec.mirror)

    def forward(self, *input: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """`act` for one batch of float32 rows. It can be traced, and differentiated."""
        return self.head.clip_actions(self.distribution(self.inputs(*input)).sample(generator))

    def features(self, observation: Tensor) -> Tensor:
        plain = observation if type(observation) is Tensor else observation.as_subclass(Tensor)
        return features_of(self.spec.features, self.as_carl(plain.flatten(1)), self.spec.mirror)

    def feature_writer(self, rows: Tensor, num_envs: int) -> FeatureWriter:
        return FeatureWriter(self.spec.features, rows, num_envs, self.spec.mirror, self.as_carl)

    def normalizer(self, size: int) -> Callable[[Tensor], Tensor]:
        """From features of that size to inputs, with the present statistics.

        Pooled cars stay as they are, since statistics for each place would tell the places apart.
        """
        stats, limit, rest = self.feature_stats, self.spec.input_clip, (0, size - len(self.feature_stats.mean))
        mean, scale = nn.functional.pad(stats.mean, rest), nn.functional.pad(stats.inverse_std, rest, value=1.0)
        return lambda features: (features - mean).mul_(scale).clamp_(-limit, limit)

    def normalized(self, features: Tensor) -> Tensor:
        return self.normalizer(features.shape[1])(features)

    def inputs(self, observation: Tensor) -> Tensor:
        return self.normalized(self.features(observation))

    def situation(self, inputs: Tensor) -> Tensor | None:
        return inputs[:, -self._situation_size :] if self._situation_size else None

    def hidden(self, inputs: Tensor) -> Tensor:
        """Of the actor. Give it to the next three, to work it out only once."""
        return self._run(self.actor, inputs)

    def distribution(self, inputs: Tensor, hidden: Tensor | None = None) -> Categoricals | Normals:
        return self.head(self.hidden(inputs) if hidden is None else hidden, self.situation(inputs))

    def normalized_value(self, inputs: Tensor, hidden: Tensor | None = None) -> Tensor:
        """The critic works in standard deviations from the mean return, so that no reward needs scaling."""
        if self.spec.shared_trunk:
            return self.critic(self.hidden(inputs) if hidden is None else hidden).squeeze(-1)
        return self._run(self.critic, inputs).squeeze(-1)

    def value(self, inputs: Tensor, hidden: Tensor | None = None) -> Tensor:
        return self.return_stats.mean + self.return_stats.std * self.normalized_value(inputs, hidden)

    def update_feature_stats(self, features: Tensor, average: Any) -> None:
        if not self.spec.frozen_input_stats:
            stride = len(features) // STATISTICS_ROWS | 1  # odd, so as to take both teams
            self.feature_stats.update(features[::stride, : len(self.feature_stats.mean)], average, stride)

    def train_dropout_of_critic(self) -> None:
        for layer in self.critic.modules():
            layer.training = isinstance(layer, nn.modules.dropout._DropoutNd)

    @torch.no_grad()
    def update_batch_norms(self, features: Tensor, average: Any) -> None:
        """Such layers always use their running statistics, which follow the rollouts as those of the inputs do."""
        if layers := [each for each in self.modules() if isinstance(each, nn.modules.batchnorm._BatchNorm)]:
            self.eval()
            for layer in layers:
                if layer.running_mean is None:
                    raise ValueError("a batch norm in network needs track_running_stats=True, to play a single car")
                layer.train()
            inputs = self.normalized(features[:: len(features) // STATISTICS_ROWS | 1])
            self.normalized_value(inputs, self.hidden(inputs))
            for layer in layers:
                average(layer.eval().running_mean)
                average(layer.running_var)

    def _run(self, layers: nn.Module, inputs: Tensor) -> Tensor:
        inputs = inputs[:, : -self._situation_size] if self._situation_size else inputs
        if not self.mixed_precision:
            return layers(inputs)
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return layers(inputs).float()

    def _hidden_layers(self, inputs: int, sizes: tuple[int, ...]) -> tuple[nn.Sequential, int]:
        """With the number of their outputs."""
        pool = [CarPool(inputs, POOLED_CAR_SIZE)] if self.pools_cars else []
        inputs = pool[0].outputs if pool else inputs
        if self.spec.network is None:
            return nn.Sequential(*pool, *mlp([inputs, *sizes])), sizes[-1]
        if not isinstance(layers := self.spec.network(inputs), nn.Module):
            raise TypeError(f"network must give a torch.nn.Module, got {type(layers).__name__}")
        try:
            with torch.no_grad():
                outputs = layers.eval()(torch.zeros(2, inputs))
        except RuntimeError as error:
            raise ValueError(f"network must take rows of {inputs} inputs: {error}") from error
        if not isinstance(outputs, Tensor) or outputs.ndim != 2 or len(outputs) != 2:
            raise ValueError("network must give one tensor, of shape (rows, width)")
        return nn.Sequential(*pool, layers), outputs.shape[1]
