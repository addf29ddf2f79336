"""What can be trained. A task gives an environment, what the networks see of it, and a way to judge a policy."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import torch
from gymnasium import spaces

from carl_taichi.config.training import Settings
from carl_taichi.core.checks import one_of
from carl_taichi.gymnasium.base import BatchedVectorEnv

if TYPE_CHECKING:
    from carl_taichi.train.policy import Policy

# Each module has `make_task(name)`.
TASK_MODULES = {"soccar": "soccar", **dict.fromkeys(("halfcheetah", "hopper", "walker2d"), "articulated")}


@dataclass(frozen=True)
class Trial:
    """The flags of `carl-taichi eval`. None leaves one to the task."""

    engine: str | None = None
    against: str | None = None
    games: int | None = None
    seconds: int | None = None
    greedy: bool = False


class Task(Protocol):
    """`options` are the engine's: device, num_threads, seed and, if the user chose one, arena."""

    def defaults(self, device: str) -> dict[str, Any]:
        """Where the task's settings differ from those of `Settings`."""

    def shape(self, settings: Settings) -> tuple[int, spaces.Space[Any]]:
        """The size of one row's observation, and its action space: `MultiDiscrete` or `Box`."""

    def make_env(self, settings: Settings, **options: Any) -> BatchedVectorEnv:
        """For training: torch, and same-step autoreset. `info["reward/..."]` is logged."""

    def features(self, observation: torch.Tensor) -> torch.Tensor:
        """What the networks see of a batch of observations. A change to it needs a new checkpoint version."""

    def record(self, policy: "Policy", path: Path, **options: Any) -> None:
        """Writes a short recording of the policy at play."""

    def evaluate(
        self, policy: "Policy", trial: Trial, progress: Callable[[float], None], **options: Any
    ) -> tuple[dict[str, Any], list[str]]:
        """The result for JSON, and as lines to print."""


def task_named(name: str) -> Task:
    module = TASK_MODULES[one_of("task", name, TASK_MODULES)]
    return importlib.import_module(f"{__package__}.{module}").make_task(name)
