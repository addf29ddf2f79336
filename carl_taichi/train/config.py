"""`TrainConfig`: what a user chooses. The rest of a run's settings are its task's, or its checkpoint's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import torch

from carl_taichi.train.settings import Schedule, Settings
from carl_taichi.util.checks import list_of_functions
from carl_taichi.util.files import AnyPath
from carl_taichi.util.userfiles import run_file

_SET_ELSEWHERE = {"n_sim": "matches", "num_envs": "matches", "seed": "seed", "device": "device"}
_SET_ELSEWHERE |= {"num_threads": "threads"}
_NEEDED_AS_IT_IS = ("array_backend", "autoreset_mode")


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """None leaves a setting to the task, or to the run that is resumed. docs/training.md describes them."""

    task: str | None = None
    algorithm: str | None = None
    team_size: int | None = None
    team_sizes: Sequence[int] | None = None
    matches: int | None = None
    rollout: int | None = None
    epochs: int | None = None
    minibatches: int | None = None
    width: int | None = None
    depth: int | None = None
    layers: Sequence[int] | None = None
    learning_rate: Schedule | None = None
    gamma: Schedule | None = None
    gae_lambda: Schedule | None = None
    clip: Schedule | None = None
    entropy: Schedule | None = None
    rewards: Mapping[Any, Schedule] | None = None
    team_spirit: float | None = None
    zero_sum: bool | None = None
    random_starts: float | None = None
    past_opponents: float | None = None
    league_steps: int | None = None
    mixed_precision: bool | None = None
    compile: bool | None = None
    seed: int | None = None
    save_seconds: float | None = None
    keep_checkpoints: int | None = None
    network: Callable[[int], torch.nn.Module] | None = None
    features: str | None = None
    env: Mapping[str, Any] = field(default_factory=dict)
    arena: Any = None
    game_mode: str | None = None

    # Of one start, so no checkpoint holds them
    device: str | torch.device = "auto"
    threads: int | None = None
    start_from: AnyPath | None = None
    callbacks: Sequence[Callable[[dict[str, float]], object]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.env, Mapping):
            raise TypeError(f"env must be a dict of the environment's options, got {type(self.env).__name__}")
        if isinstance(self.network, torch.nn.Module):
            raise TypeError("network must be a function that makes the layers, such as lambda inputs: Sequential(...)")
        Settings(**self.chosen())
        list_of_functions("callbacks", self.callbacks)
        for option in self.env:
            if option in _SET_ELSEWHERE:
                raise ValueError(f"env must not hold {option!r}: set the config's {_SET_ELSEWHERE[option]}")
            if option in _NEEDED_AS_IT_IS:
                raise ValueError(f"env must not hold {option!r}: the trainer needs torch and same-step autoreset")
        if self.rewards is not None and self.env.get("reward_funcs"):
            raise ValueError("give rewards or env['reward_funcs'], but not both")
        if self.team_size is not None and self.team_sizes:
            raise ValueError("give team_size or team_sizes, but not both")

    def chosen(self) -> dict[str, Any]:
        """The settings that are given."""
        given = {setting.name: getattr(self, setting.name, None) for setting in fields(Settings)}
        env = {name: value for name in ("arena", "game_mode") if (value := getattr(self, name)) is not None}
        given["env"] = {**self.env, **env}
        return {name: value for name, value in given.items() if value is not None}


def load_config(path: AnyPath) -> TrainConfig:
    """Runs a Python file, and gives its `config`."""
    config = run_file(path).get("config")
    if not isinstance(config, TrainConfig):
        raise ValueError(f"{path} must set config = TrainConfig(...), got {type(config).__name__}")
    return config


def overlaid(base: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """`chosen` over `base`, less what in `base` is another way to say the same."""
    settings, env, chosen_env = {**base, **chosen}, dict(base.get("env", {})), chosen.get("env", {})
    for option in chosen_env:
        if option.endswith(("_ticks", "_seconds")):
            for unit in ("ticks", "seconds"):
                env.pop(f"{option.rpartition('_')[0]}_{unit}", None)
    if chosen_env.get("actions", "carl") not in ("carl", "rlgym"):
        env["discrete_actions"] = False
    if "team_size" in chosen:
        settings["team_sizes"] = ()
    if settings.get("team_sizes"):
        settings["team_size"] = max(settings["team_sizes"])
    if chosen_env.get("reward_funcs"):
        settings["rewards"] = {}
    return settings | {"env": env | dict(chosen_env)}
