"""A run's whole config, from the user's and from what it goes on from; and the policy that fits it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from carl_taichi.policy.checkpoint import Checkpoint
from carl_taichi.policy.policy import Policy
from carl_taichi.policy.spec import PolicySpec, agent_as_plain
from carl_taichi.state.match_spec import TEAM_OPTIONS
from carl_taichi.train.config import FLAGS, TrainConfig
from carl_taichi.train.stored import StoredConfig, require_code
from carl_taichi.train.tasks import TASKS
from carl_taichi.util.checks import one_of


def resolved(config: TrainConfig, device: str, source: Policy | None, earlier: Checkpoint | None) -> TrainConfig:
    """The user's settings, over the resumed run's, over those of the `source` policy, over the task's."""
    if earlier is not None:
        require_code(earlier.from_code, config)
    return config.over(_base(config, device, source, earlier.settings if earlier else {}))


def resolved_earlier(earlier: Checkpoint, device: str) -> StoredConfig:
    """What a run had, in the form that it would now be stored in."""
    config = _base(TrainConfig(), device, earlier.policy, earlier.settings)
    code = {name.removeprefix("env.") for name in earlier.from_code}
    voided: Any = {flag.name: None for flag in FLAGS if code.intersection(flag.metadata["unless"])}
    return replace(StoredConfig.of(replace(config, **voided), earlier.policy.spec), from_code=earlier.from_code)


def _base(config: TrainConfig, device: str, source: Policy | None, stored: Mapping[str, Any]) -> TrainConfig:
    task = one_of("task", config.task or (source.spec.task if source else "soccar"), TASKS)
    algorithm = config.algorithm or stored.get("algorithm", "ppo")
    _check_kept("task", task, source.spec.task if source else task)
    _check_kept("algorithm", algorithm, stored.get("algorithm", algorithm))
    base = replace(TASKS[task].defaults(config, algorithm, device), task=task)
    stand_ins = {"layers": "width", "team_sizes": "team_size"}
    meaningless = [flag.name for flag in FLAGS if getattr(base, stand_ins.get(flag.name, flag.name)) is None]
    for name in meaningless:
        if getattr(config, name):
            raise ValueError(f"{name} has no effect on the task {task} with the algorithm {algorithm}: leave it out")
    if source is not None or config.network is not None:  # these networks were not made for bfloat16
        base = replace(base, mixed_precision=False)
    if source is not None:
        base = _config_of(source.spec).over(base)
    return TrainConfig(**{name: each for name, each in stored.items() if name not in meaningless}).over(base)


def _config_of(spec: PolicySpec) -> TrainConfig:
    teams = {name: getattr(spec.match, name) for name in TEAM_OPTIONS} if spec.agent else {}
    layers: Any = spec.hidden_sizes or None
    return TrainConfig(layers=layers, network=spec.network, features=spec.features, env=teams | spec.options())


def new_policy(spec: PolicySpec, seed: int, source: Policy | None = None) -> Policy:
    """With the weights of `source`, whose inputs and outputs must mean the same."""
    if source is not None:
        spec = replace(spec, input_clip=source.spec.input_clip, frozen_input_stats=source.spec.frozen_input_stats)
        _check_same_policy(spec, source)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        policy = Policy(spec)
    if source is not None:
        policy.load_state_dict(source.state_dict())
    return policy


def _check_same_policy(spec: PolicySpec, source: Policy) -> None:
    """Loading the source has already compared the user's code with its fingerprints."""
    old = source.spec
    if (spec.network is None) != (old.network is None):
        raise ValueError("network must be left out, since the checkpoint's is the built-in one")
    _check_kept("the hidden layers' widths", list(spec.hidden_sizes), list(old.hidden_sizes))
    _check_kept("features", spec.features, old.features)
    _check_kept("the actions", spec.action_space, old.action_space)
    if spec.agent and old.agent:
        now, before = agent_as_plain(spec.agent), agent_as_plain(old.agent)
        for name in sorted(now.keys() - {"frameskip", "action_delay"}):
            if not _same_meaning(getattr(spec.agent, name), getattr(old.agent, name)):
                _check_kept(name if name == "actions" else f"the observation ({name})", now[name], before[name])
    if not source.pools_cars:
        _check_kept("the observation's shape", spec.observation_shape, old.observation_shape)


def _same_meaning(new: Any, old: Any) -> bool:
    """Two of RLGym's observations that differ only in their padding are told apart by their shapes."""
    return hasattr(new, "scales") and hasattr(old, "scales") and new.scales() == old.scales()


def _check_kept(name: str, new: Any, old: Any) -> None:
    if new != old:
        shown = ("your own function" if each is None else repr(each) for each in (old, new))
        raise ValueError("{} must stay {}, as in the checkpoint, got {}".format(name, *shown))
