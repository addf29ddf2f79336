"""What the networks see of an observation. A change to an entry of `FEATURES` would orphan its checkpoints.

Torch runs each set for play, export and gradients, and a kernel runs it for training.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from carl_taichi.policy import ego, predictive
from carl_taichi.policy.columns import Columns, Row
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Bytes, Floats, Ints, Static, assign, bind, item, traced
from carl_taichi.state.tensors import on_default_stream

ROWS_A_TASK = 64


@dataclass(frozen=True)
class FeatureSet:
    function: Callable[[Any], list[Any]] | None
    pools_cars: bool = False
    has_situation: bool = False  # and so it can be mirrored, and its policy's actions masked

    def of(self, row: Columns | Row, size: int, mirror: bool) -> list[Any]:
        assert self.function is not None
        return self.function(
            predictive.PredictiveView(row, size, mirror) if self.has_situation else ego.View(row, size)
        )


FEATURES = {
    "raw": FeatureSet(None),
    "predictive": FeatureSet(predictive.predictive, has_situation=True),
    "predictive-teams": FeatureSet(predictive.predictive_teams, pools_cars=True, has_situation=True),
    "ego": FeatureSet(ego.ego),
    "teams": FeatureSet(ego.teams, pools_cars=True),
    "ego-1": FeatureSet(ego.ego_1),
}


def features_of(name: str, observation: Tensor, mirror: bool = False) -> Tensor:
    """Of (rows, size), in torch."""
    if FEATURES[name].function is None:
        return observation
    return torch.cat(FEATURES[name].of(Columns(observation), int(observation.shape[1]), mirror)).T


@dataclass(frozen=True, eq=False)
class _Program(Static):
    features: FeatureSet
    size: int
    mirror: bool

    @traced
    def write(self, out: Floats, place: int, observations: Floats, row: int) -> None:
        features = self.features.of(Row(observations, row), self.size, self.mirror)
        numbers = [bind(each) for part in features for each in (part if isinstance(part, list) else [part])]
        for column, number in enumerate(numbers):
            assign(item(out, place, column), number)


_program = functools.cache(_Program)


@kernel
def _write(program: _Program, out: Floats, observations: Floats, rows: Ints, wanted: Bytes) -> None:
    ti.loop_config(block_dim=ROWS_A_TASK)
    for place in range(rows.shape[0]):
        row = rows[place]
        if wanted[row]:
            program.write(out, place, observations, row)


class FeatureWriter:
    """Writes the features of some of an environment's rows, in one launch."""

    def __init__(
        self,
        name: str,
        rows: Tensor,
        num_envs: int,
        mirror: bool = False,
        as_carl: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self._features, self._rows, self._mirror, self._as_carl = FEATURES[name], rows.int(), mirror, as_carl
        self._all = torch.ones(num_envs, dtype=torch.bool, device=rows.device)

    def __call__(self, out: Tensor, observation: Tensor, wanted: Tensor | None = None) -> Tensor:
        """`wanted` is a mask of the environment's rows, and the others may be left unwritten."""
        if wanted is not None and wanted.is_cpu and not wanted.numpy().any():
            return out
        observation = observation.as_subclass(Tensor).flatten(1).float().contiguous()
        if self._features.function is None:
            return torch.index_select(observation, 0, self._rows, out=out)
        observation = observation if self._as_carl is None else self._as_carl(observation)
        mask = (self._all if wanted is None else wanted).contiguous().view(torch.uint8)
        with on_default_stream(out.device):
            _write(_program(self._features, observation.shape[1], self._mirror), out, observation, self._rows, mask)
        return out
