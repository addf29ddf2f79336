"""`wrap_policy`: a module from another trainer, as a policy that can be evaluated, rated and exported."""

from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from carl_taichi.env.actions import action_space
from carl_taichi.env.observer import Observer
from carl_taichi.env.specs import parse_options
from carl_taichi.policy.fingerprints import own_copy
from carl_taichi.policy.policy import Actor
from carl_taichi.policy.spec import PolicySpec
from carl_taichi.simulation import Simulation
from carl_taichi.state.match_spec import MatchSpec

TRIAL_ROWS = 2
# Options of an environment that say nothing of how its policy plays
OF_THE_BATCH = ("n_sim", "device", "num_threads", "seed", "check_inputs", "array_backend", "copy_outputs")


class WrappedPolicy(Actor):
    """The module decides for itself whether to sample."""

    def __init__(self, module: nn.Module, spec: PolicySpec) -> None:
        super().__init__(spec)
        self.module = module.eval()
        self.register_buffer("_on_device", torch.zeros(()), persistent=False)

    def forward(self, *input: Tensor, generator: torch.Generator | None = None) -> Tensor:
        (rows,), space = input, self.action_space
        actions = self.module(rows.reshape(-1, *self.spec.observation_shape))
        shape = (rows.shape[0], *space.shape)
        if isinstance(actions, Tensor) and isinstance(space, spaces.Discrete) and actions.shape[1:] == (1,):
            actions = actions[:, 0]
        is_float = isinstance(space, spaces.Box)
        if not isinstance(actions, Tensor) or actions.shape[1:] != shape[1:] or actions.is_floating_point() != is_float:
            found = f"{actions.dtype} {tuple(actions.shape)}" if isinstance(actions, Tensor) else type(actions).__name__
            raise ValueError(f"module must give actions of {space}, in one tensor of shape {shape}, got {found}")
        return actions


def wrap_policy(module: nn.Module, **env_options: Any) -> WrappedPolicy:
    """`module` maps a batch of observations to actions, in the `SoccarVectorEnv` that these options make."""
    if not isinstance(module, nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, got {type(module).__name__}")
    agent, _, rest = parse_options(env_options)
    match = MatchSpec(**{name: each for name, each in rest.items() if name not in OF_THE_BATCH})
    with Simulation(1, **match.options(1)) as simulation:
        shape = tuple(Observer(own_copy(agent), simulation)().shape[2:])
    spec = PolicySpec(
        match=match, agent=agent, observation_shape=shape, action_space=action_space(agent), network=lambda _: module
    )
    policy = WrappedPolicy(module, spec)
    try:
        policy.act(torch.zeros(TRIAL_ROWS, *shape))
    except RuntimeError as error:
        raise ValueError(
            f"module must take observations of shape (rows, {', '.join(map(str, shape))}): {error}"
        ) from error
    return policy
