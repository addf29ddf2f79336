"""What the environments ask of an engine's runner, which alone owns the episodes."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium import spaces

from carl_taichi.episodes.result import StepResult
from carl_taichi.runtime.rng import match_keys
from carl_taichi.state.guard import Guard

Seeds = int | Sequence[int | None] | None


class EpisodeRunner(Protocol):
    device: torch.device
    count: int  # episodes side by side
    rows_each: int
    copies_results: bool
    guard: Guard
    latest: StepResult  # of the last step
    steps_per_second: float

    @property
    def observation_shape(self) -> tuple[int, ...]: ...

    @property
    def action_space(self) -> spaces.Space[Any]: ...

    def step(self, actions: Any) -> StepResult: ...

    def reset(self, mask: torch.Tensor, seed: Seeds = None) -> StepResult:
        """Resets the marked episodes. Only the observations are of every row."""

    def close(self) -> None: ...


def random_keys(seed: Any, runner: EpisodeRunner) -> tuple[torch.Tensor, torch.Tensor]:
    """A key for each episode, and which of them the seed gives.

    A list has a seed or None for each episode, or for each row, of which an episode's first counts. Equal ones give
    equal keys.
    """
    count, given = runner.count, np.ones(runner.count, bool)
    if isinstance(seed, list | tuple) or np.ndim(seed) == 1:
        seeds = list(seed)
        if len(seeds) not in (count, count * runner.rows_each):
            raise ValueError(f"seed must be a number, or a list of {count * runner.rows_each}, got {len(seeds)} seeds")
        keys = np.concatenate([match_keys(0 if each is None else each, 1) for each in seeds])[:: len(seeds) // count]
        given = np.array([each is not None for each in seeds[:: len(seeds) // count]])
    else:
        keys = match_keys(seed, count)
    return torch.tensor(keys).to(runner.device), torch.tensor(given).to(runner.device)
