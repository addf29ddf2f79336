"""A policy, and a user's torch observation, as ONNX graphs."""

import contextlib
import io
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from carl_taichi.constants.actions import CARL_SLOTS, RLGYM_ACTIONS
from carl_taichi.env.actions import as_the_physics_takes, controls_from_discrete
from carl_taichi.export.runner.constants import KNOWN_IN_THE_GAME
from carl_taichi.policy.heads import Normals
from carl_taichi.policy.policy import Actor, Policy
from carl_taichi.state.view import State

OPSET = 18


class _Playing(nn.Module):
    """Gives the likeliest actions, and the controls that the bot is to hold."""

    table: Tensor

    def __init__(self, policy: Actor, sample: bool) -> None:
        super().__init__()
        self.policy, self._sample = policy, sample
        self.register_buffer("table", torch.tensor(RLGYM_ACTIONS, dtype=torch.float32))

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.policy, Policy):
            actions, played = self.likeliest_and_played(self.policy, observation)
        else:
            actions = played = self.policy(observation)
        return actions, as_the_physics_takes(self.controls(played))

    def likeliest_and_played(self, policy: Policy, observation: Tensor) -> tuple[Tensor, Tensor]:
        head, distribution = policy.head, policy.distribution(policy.inputs(observation))
        actions = head.clip_actions(distribution.sample(None))
        if not self._sample:
            return actions, actions
        if isinstance(distribution, Normals):
            noise = distribution.log_std.exp() * torch.randn_like(actions)
            return actions, head.clip_actions(distribution.mean + noise)
        log_probs = distribution.log_probs  # the Gumbel-max trick
        return actions, (log_probs - (-torch.rand_like(log_probs).log()).log()).argmax(0).T.reshape_as(actions)

    def controls(self, actions: Tensor) -> Tensor:
        spec: Any = self.policy.spec
        if callable(kind := spec.agent.actions):
            return kind(actions.unsqueeze(1).repeat_interleave(spec.match.n_cars, dim=1))[:, 0]
        if kind == "rlgym":
            return self.table[actions]
        if kind == "controls":
            return actions
        return actions[..., CARL_SLOTS] if actions.is_floating_point() else controls_from_discrete(actions)


def policy_graph(policy: Actor, shape: Sequence[int], sample: bool) -> bytes:
    """For any number of observations of that shape."""
    inputs, rows = {"observation": torch.zeros(3, *shape)}, ({0: torch.export.Dim.DYNAMIC},)
    return _graph(
        "the policy", _Playing(policy, sample), inputs, output_names=["actions", "controls"], dynamic_shapes=rows
    )


class _Observing(nn.Module):
    def __init__(self, function: Callable[[Any], Tensor], names: Sequence[str], n_blue: int) -> None:
        super().__init__()
        self._function, self._names, self._n_blue = function, names, n_blue

    def forward(self, *values: Tensor) -> Tensor:
        state = SimpleNamespace(n_blue=self._n_blue, **dict(zip(self._names, values, strict=True)))
        return self._function(state).float()


def observation_graph(function: Callable[[Any], Tensor], state: State) -> bytes:
    """Its inputs are the state's names. `state` is an example, of one match."""
    inputs = {name: getattr(state, name).cpu().clone() for name in KNOWN_IN_THE_GAME}
    module = _Observing(function, KNOWN_IN_THE_GAME, state.n_blue)
    try:
        module(*inputs.values())
    except Exception as error:  # it is the user's code, and gets a stand-in for the state
        if isinstance(error, AttributeError) and isinstance(error.obj, SimpleNamespace):
            raise ValueError(f"it reads state.{error.name}, which the game's packets do not give") from error
        raise ValueError(f"it cannot run on what the game's packets give: {error}") from error
    return _graph("it", module, inputs, output_names=["observation"])


def _graph(subject: str, module: nn.Module, inputs: Mapping[str, Tensor], **options: Any) -> bytes:
    disabled = logging.root.manager.disable
    logging.disable()  # the exporter has much to say, even when all is well
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()), torch.no_grad():
            options |= {"input_names": list(inputs), "opset_version": OPSET, "verbose": False}
            program = torch.onnx.export(module.eval(), tuple(inputs.values()), dynamo=True, **options)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise ValueError(f"{subject} cannot be traced to ONNX: {reason}") from error
    finally:
        logging.disable(disabled)
    assert program is not None
    model = program.model_proto
    for each in (*model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output, model.graph):
        each.ClearField("metadata_props")  # stack traces, with the user's paths in them
    return model.SerializeToString()
