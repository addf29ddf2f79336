"""The soccar task: its environment, with the rewards and starts that the settings name."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from carl_taichi.gymnasium import KickoffStart, MixedStart, RandomStart, SoccarVectorEnv, WeightedReward
from carl_taichi.train.policy import Policy
from carl_taichi.train.series import evaluate, record
from carl_taichi.train.settings import SOCCAR, Settings
from carl_taichi.train.statistics import gameplay_figures
from carl_taichi.train.stored import ARENA_NAMES
from carl_taichi.train.tasks import EvalOptions, Task
from carl_taichi.util.checks import list_of_functions

BY_MATCH = ("mutators", "car_body", "team_sizes", "reward_funcs", "reset_state_provider")  # or they may be
MAY_KEEP_STATE = {"reward_funcs", "termination_funcs", "truncation_funcs", "observation", "actions"}
GPU_DEFAULTS = {"width": 512, "depth": 3, "learning_rate": 3e-4, "mixed_precision": False}
MATCHES_A_PROCESSOR = 256  # of a GPU, which holds about 380 of the step's threads on each


class Soccar:
    def defaults(self, device: str, algorithm: str) -> dict[str, Any]:
        if algorithm != "ppo":
            raise ValueError(f"soccar is learned with --algorithm ppo, got {algorithm!r}")
        return _for_a_gpu() if device == "cuda" else SOCCAR

    def make_env(
        self, settings: Settings, kind: type[SoccarVectorEnv] = SoccarVectorEnv, **options: Any
    ) -> SoccarVectorEnv:
        if len(set(sizes := settings.team_sizes)) > 1:
            options = {"team_sizes": [[sizes[match % len(sizes)]] * 2 for match in range(settings.matches)]} | options
        options = _env_options(settings, options, steps=0)
        functions = list_of_functions("reward_funcs", options.pop("reward_funcs"))
        return kind(settings.matches, reward_funcs=[*functions, gameplay_figures()], **options)

    def record(self, policy: Policy, path: Path, **options: Any) -> None:
        """The seed is the run's steps. Options with a value for each match do not fit one match, and are left out."""
        options = {name: each for name, each in options.items() if not name.startswith("no_touch")}
        options |= {name: copy.deepcopy(options[name]) for name in options.keys() & MAY_KEEP_STATE}
        try:
            record(policy, path, **_env_options(policy.settings, options, steps=options["seed"]))
        except (ValueError, IndexError, RuntimeError):
            record(policy, path, **{name: each for name, each in options.items() if name not in BY_MATCH})

    def evaluate(
        self, policy: Policy, trial: EvalOptions, progress: Callable[[float], None], **options: Any
    ) -> tuple[dict[str, Any], list[str]]:
        return evaluate(policy, trial, progress, **options)


def _env_options(settings: Settings, options: dict[str, Any], steps: int) -> dict[str, Any]:
    own: dict[str, Any] = {"n_blue": settings.team_size, "n_orange": settings.team_size, "copy_outputs": False}
    if options.get("arena") in (None, *ARENA_NAMES) and options.get("game_mode") != "heatseeker":
        share = settings.random_starts
        own["reset_state_provider"] = MixedStart({KickoffStart(): 1 - share, RandomStart(ball_in_air=0.3): share})
    stock = [WeightedReward(settings.weights_at(steps), team_spirit=settings.team_spirit, zero_sum=settings.zero_sum)]
    return own | options | {"reward_funcs": options.get("reward_funcs") or stock}


def _for_a_gpu() -> dict[str, Any]:
    """The batch is larger, so each schedule is stretched to last as many updates."""
    try:
        matches = MATCHES_A_PROCESSOR * torch.cuda.get_device_properties(0).multi_processor_count
    except (AssertionError, RuntimeError):  # torch cannot say
        matches = 16384

    def stretched(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        scale = matches / Settings.matches
        return {key if isinstance(key, str) else key * scale: stretched(each) for key, each in value.items()}

    league_steps = Settings.league_steps * matches // Settings.matches
    return stretched(SOCCAR) | GPU_DEFAULTS | {"matches": matches, "league_steps": league_steps}


def make_task(name: str) -> Task:
    return Soccar()
