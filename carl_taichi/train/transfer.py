"""A run's first policy, from the one that it resumes or starts from: copied, widened, or new and to be distilled."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from carl_taichi.env.layout import MODE_BLOCKS
from carl_taichi.policy.features import FEATURES
from carl_taichi.policy.policy import Policy
from carl_taichi.policy.spec import PolicySpec, agent_as_plain
from carl_taichi.train.stored import SWITCHES_OF_THE_SPEC


def new_policy(spec: PolicySpec, seed: int, source: Policy | None = None) -> Policy:
    """It computes the same as `source`, against which there must be no `obstacle`."""
    if source is not None:
        kept = ("input_clip", "frozen_input_stats")
        spec = replace(spec, **{name: getattr(source.spec, name) for name in kept})
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        policy = Policy(spec)
    if source is not None and _shapes(policy) == _shapes(source):
        policy.load_state_dict(source.state_dict())
    elif source is not None:
        _widen(policy, source)
    return policy


def _shapes(policy: Policy) -> dict[str, torch.Size]:
    return {name: each.shape for name, each in policy.state_dict().items()}


def obstacle(spec: PolicySpec, old: PolicySpec, *, may_grow: bool) -> str | None:
    """Why a policy of `spec` cannot take the weights of one of `old`."""
    pairs: dict[str, tuple[Any, Any]] = {"network": (spec.network, old.network)}
    if not (may_grow and _holds(spec.hidden_sizes, old.hidden_sizes)):
        pairs["the hidden layers' widths"] = list(spec.hidden_sizes), list(old.hidden_sizes)
    critics = [each.critic_sizes or each.hidden_sizes for each in (spec, old)]
    if (spec.critic_sizes or old.critic_sizes) and not (may_grow and _holds(*critics)):
        pairs["critic_layers"] = list(critics[0]), list(critics[1])
    if not (gains_teams := may_grow and _gains_teams(spec, old)):
        pairs["features"] = spec.features, old.features
    pairs["the actions"] = spec.action_space, old.action_space
    if spec.agent and old.agent:
        now, before = agent_as_plain(spec.agent), agent_as_plain(old.agent)
        for name in sorted(now.keys() - {"frameskip", "action_delay"}):
            values = getattr(spec.agent, name), getattr(old.agent, name)
            if not _same_scales(*values):
                shown = values if all(map(callable, values)) else (now[name], before[name])
                pairs[name if name == "actions" else f"the observation ({name})"] = shown
    pairs |= {name: (getattr(spec, name), getattr(old, name)) for name in SWITCHES_OF_THE_SPEC}
    if not (gains_teams or FEATURES[old.features].pools_cars):
        pairs["the observation's shape"] = spec.observation_shape, old.observation_shape
    for name, (new, kept) in pairs.items():
        if new != kept:
            words = ("your own function" if each is None or callable(each) else repr(each) for each in (kept, new))
            return (
                "network must be the checkpoint's"
                if name == "network"
                else "{} must stay {}, as in the checkpoint, got {}".format(name, *words)
            )
    return None


def _gains_teams(spec: PolicySpec, old: PolicySpec) -> bool:
    """The pool's outputs come after a 1v1 policy's inputs, so they join as new units do."""
    if (old.features, spec.features, old.network) != ("predictive", "predictive-teams", None):
        return False
    assert old.match is not None
    assert spec.match is not None
    return old.match.teams == [(1, 1)] and MODE_BLOCKS.get(old.match.game_mode) == MODE_BLOCKS.get(spec.match.game_mode)


def _same_scales(new: Any, old: Any) -> bool:
    """Two of RLGym's observations that differ only in their padding are told apart by their shapes."""
    return type(new) is type(old) and hasattr(new, "scales") and new.scales() == old.scales()


def _holds(sizes: tuple[int, ...], old: tuple[int, ...]) -> bool:
    """Each layer is at least as wide, and each further one as wide as the old last."""
    return len(sizes) >= len(old) > 0 and all(size >= old[min(at, len(old) - 1)] for at, size in enumerate(sizes))


@torch.no_grad()
def _widen(policy: Policy, source: Policy) -> None:
    """Net2Net's function-preserving growth. The old units come first in each layer, and take nothing from the new.

    A further layer passes them on through an identity, which a ReLU leaves as it is. The new units keep their random
    weights, so gradients reach them as soon as the output's weights for them have left zero.
    """
    grown, old = ("actor", "critic", "head.output"), source.state_dict()
    kept = {name: each for name, each in old.items() if not name.startswith(grown) or ".encoder." in name}
    policy.load_state_dict(kept, strict=False)
    for layers, old_layers in zip(_linear_layers(policy), _linear_layers(source), strict=True):
        width = old_layers[-1].in_features
        identity = torch.eye(width), torch.zeros(width)
        blocks = [(each.weight, each.bias) for each in old_layers]
        blocks[-1:-1] = [identity] * (len(layers) - len(old_layers))  # type: ignore[list-item]
        for layer, (weight, bias) in zip(layers, blocks, strict=True):
            layer.weight[: len(bias)] = nn.functional.pad(weight, (0, layer.in_features - weight.shape[1]))
            layer.bias[: len(bias)] = bias


def _linear_layers(policy: Policy) -> list[list[nn.Linear]]:
    """The actor's with its head, and the critic's."""
    networks = [*policy.actor, policy.head.output], policy.critic
    return [[layer for layer in each if isinstance(layer, nn.Linear)] for each in networks]
