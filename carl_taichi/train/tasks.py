"""What can be trained. A task gives an environment, its own defaults, and a way to judge a policy."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from carl_taichi.train.policy import Policy
from carl_taichi.train.settings import Settings
from carl_taichi.util.checks import one_of

# Each module has `make_task(name)`.
TASK_MODULES = {
    "soccar": "soccar",
    **dict.fromkeys(("aerial", "dribble"), "skill_task"),
    **dict.fromkeys(("halfcheetah", "hopper", "walker2d", "ant", "humanoid"), "articulated"),
}


@dataclass(frozen=True)
class EvalOptions:
    """The flags of `carl-taichi eval`. None leaves one to the task."""

    engine: str | None = None
    against: str | None = None
    games: int | None = None
    seconds: int | None = None
    greedy: bool = False


class Task(Protocol):
    """`options` are device, num_threads and seed, and for `make_env` and `record` those of `settings.env`."""

    def defaults(self, device: str, algorithm: str) -> dict[str, Any]:
        """Where the task's settings differ from those of `Settings`."""

    def make_env(self, settings: Settings, **options: Any) -> Any:
        """A vector environment for training: torch, and same-step autoreset."""

    def record(self, policy: Policy, path: Path, **options: Any) -> None:
        """Writes a short recording of the policy at play."""

    def evaluate(
        self, policy: Policy, trial: EvalOptions, progress: Callable[[float], None], **options: Any
    ) -> tuple[dict[str, Any], list[str]]:
        """The result for JSON, and as lines to print."""


def task_named(name: str) -> Task:
    module = TASK_MODULES[one_of("task", name, TASK_MODULES)]
    return importlib.import_module(f"{__package__}.{module}").make_task(name)
