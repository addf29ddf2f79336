"""A run's settings: the user's choices, over those of its checkpoint or its task."""

import dataclasses
from typing import Any

from carl_taichi.train.checkpoint import Checkpoint, require_code
from carl_taichi.train.config import TrainConfig, overlaid
from carl_taichi.train.policy import Policy, with_spaces
from carl_taichi.train.settings import Settings
from carl_taichi.train.tasks import task_named

# They cannot change once there are weights.
SHAPING_THE_POLICY = ("task", "width", "depth", "layers", "features")
INHERITED_WITH_WEIGHTS = (*SHAPING_THE_POLICY, "team_size", "team_sizes", "network", "input_clip", "frozen_input_stats")
CARL_OBSERVATION = {"observation": "carl", "normalize": True, "previous_controls": False}


def settings_of(config: TrainConfig, device: str, earlier: Checkpoint | Policy | None) -> Settings:
    """`earlier` is the checkpoint that is resumed, or the policy that a new run starts from."""
    chosen = config.chosen()
    if isinstance(earlier, Checkpoint):
        try:
            require_code(earlier.from_code, chosen)
        except ValueError as error:
            raise ValueError(f"cannot resume the run: {error}") from None
        return _unchanged(Settings(**overlaid(vars(earlier.policy.settings), chosen)), earlier.policy, "algorithm")

    task = chosen.get("task", earlier.settings.task if earlier else Settings.task)
    defaults = task_named(task).defaults(device, chosen.get("algorithm", Settings.algorithm))
    if earlier is not None or "network" in chosen:  # these were not made for bfloat16
        defaults = defaults | {"mixed_precision": False}
    if earlier is not None:
        inherited = {name: getattr(earlier.settings, name) for name in INHERITED_WITH_WEIGHTS}
        defaults = overlaid(defaults, {"env": earlier.env_options}) | inherited
        return _unchanged(Settings(**overlaid(defaults, chosen)), earlier)
    settings = Settings(**overlaid(defaults, chosen))
    return dataclasses.replace(settings, features=_features_for(settings, "features" in chosen))


def _features_for(settings: Settings, chosen: bool) -> str:
    """Those in a car's own axes need CARL's observation. Equal teams of several cars get a pool."""
    env = settings.env
    if settings.features != "raw" and any(env.get(name, value) != value for name, value in CARL_OBSERVATION.items()):
        if chosen:
            raise ValueError(f"features={settings.features!r} needs the environment's options {CARL_OBSERVATION}")
        return "raw"
    several = settings.team_size > 1 or settings.team_sizes
    if settings.features == "ego" and several and not (chosen or env.keys() & {"n_blue", "n_orange"}):
        return "teams"
    return settings.features


def _unchanged(settings: Settings, policy: Policy, *others: str) -> Settings:
    for name in (*SHAPING_THE_POLICY, *others, *(() if policy.pools_cars else ("team_size",))):
        if (given := getattr(settings, name)) != (saved := getattr(policy.settings, name)):
            raise ValueError(f"{name} must stay {saved!r}, as in the checkpoint, got {given!r}")
    if settings.network is not None and policy.settings.network is None:
        raise ValueError("network must be left out, since the checkpoint's is the built-in one")
    return settings


def fitted(settings: Settings, env: Any, source: Policy | None) -> Settings:
    """With the environment's spaces, which must be those that `source` has learned."""
    settings = with_spaces(settings, env.single_observation_space, env.single_action_space)
    if source is not None:
        if not source.pools_cars and (was := tuple(source.settings.observation_shape)) != settings.observation_shape:
            raise ValueError(f"the observation must keep its shape {was}, got {settings.observation_shape}")
        if source.settings.actions != settings.actions:
            raise ValueError(f"the actions must stay {source.action_space}, got {env.single_action_space}")
    return settings
