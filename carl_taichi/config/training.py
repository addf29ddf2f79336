"""The settings of a training run. Each is a flag of `carl-taichi train`, and is kept in checkpoints."""

from dataclasses import dataclass, field, fields
from typing import Any

from carl_taichi.config.constants import MAX_TEAM_SIZE
from carl_taichi.core.checks import finite_number, whole_number

SHAPING_THE_POLICY = ("task", "team_size", "width", "depth")  # so they cannot change when a run is resumed


def _setting(default: Any, low: float, high: float, meaning: str) -> Any:
    return field(default=default, metadata={"range": (low, high), "help": meaning})


@dataclass(frozen=True)
class Settings:
    """The defaults are soccar's, on a CPU."""

    task: str = "soccar"
    team_size: int = _setting(1, 1, MAX_TEAM_SIZE, "cars a team")
    matches: int = _setting(1024, 1, 1 << 18, "in each process")
    rollout: int = _setting(32, 1, 1 << 16, "steps between updates")
    epochs: int = _setting(2, 1, 1000, "passes over each rollout")
    minibatches: int = _setting(16, 1, 1 << 16, "gradient steps in a pass")
    width: int = _setting(128, 1, 4096, "of the hidden layers")
    depth: int = _setting(2, 1, 8, "hidden layers")
    learning_rate: float = _setting(1e-3, 0, 1, "Adam's")
    gamma: float = _setting(0.99, 0, 1, "the discount of a step")
    gae_lambda: float = _setting(0.95, 0, 1, "of the advantage estimate")
    clip: float = _setting(0.2, 0, 10, "how far an action's probability ratio may pay")
    entropy: float = _setting(0.005, 0, 10, "the weight of the policy's entropy")
    seed: int = _setting(0, 0, 2**63 - 1, "of the networks, the matches and the actions")

    def __post_init__(self) -> None:
        if not isinstance(self.task, str):
            raise TypeError(f"task must be a name, got {type(self.task).__name__}")
        for setting in fields(self)[1:]:
            value, (low, high) = getattr(self, setting.name), setting.metadata["range"]
            if setting.type is int:
                whole_number(setting.name, value, low, high)
            elif not low <= finite_number(setting.name, value) <= high:
                raise ValueError(f"{setting.name} must be between {low} and {high}, got {value}")
