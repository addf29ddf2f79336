"""A run's whole config, from the user's and from what it resumes or starts from."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.play.agents import Player
from carl_taichi.policy.checkpoint import Checkpoint
from carl_taichi.policy.features import FEATURES
from carl_taichi.policy.policy import Actor, History, Policy
from carl_taichi.policy.spec import PolicySpec
from carl_taichi.state.match_spec import TEAM_OPTIONS
from carl_taichi.train.config import FLAGS, TrainConfig
from carl_taichi.train.stored import StoredConfig, require_code
from carl_taichi.train.tasks import TASKS
from carl_taichi.util.checks import one_of
from carl_taichi.util.schedules import remainder

OUTSIDE_LEARNING_RATE = 1e-4  # for a bot from elsewhere: about where its trainers end
# What a run takes over from the training of the policy that it starts from
CARRIED_OVER = [flag.name for flag in FLAGS if flag.metadata["carries_over"]]
# A task's defaults have the second of each pair if the first has a meaning for it
STAND_INS = {"layers": "width", "team_sizes": "team_size", "warmup_iterations": "clip"}
STAND_INS |= {"critic_layers": "shared_trunk", "critic_learning_rate": "learning_rate"}
STAND_INS |= dict.fromkeys(("teacher", "teacher_weight", "distill_iterations", "mirror", "action_masks"), "opponents")
OF_THE_OBSERVATION = ("zero_padding", "normalize", "invert_orange", "previous_controls")
OF_THE_ACTIONS = ("discrete_actions", "single_action_space")
OF_THE_PLAY = ("normalize", "previous_controls", "actions", "discrete_actions")  # which masks and a mirror depend on


def for_a_new_run(config: TrainConfig, device: str, source: Player | Actor | None) -> TrainConfig:
    """The user's settings, over those that the `source` policy had reached, over the task's."""
    old, history = (source.spec, source.history) if isinstance(source, Policy) else (None, History())
    defaults, reached = _defaults(config, device, old, {}), {}
    if history.settings.get("algorithm") == defaults.algorithm:
        code = [name for name in history.from_code if name.split(".")[0] in CARRIED_OVER or name == "env.reward_funcs"]
        require_code(code, config, "cannot go on as the policy was trained")
        reached = _reached(history.settings, history.steps)
    elif source is not None and not history.settings:  # it is no beginner, so it gets the defaults as they end
        reached = _reached(vars(defaults), math.inf) | {"learning_rate": OUTSIDE_LEARNING_RATE}
    base = TrainConfig(**{name: each for name, each in reached.items() if getattr(defaults, name) is not None})
    return config.over(base.over(defaults if old is None else _config_of(old, config).over(defaults)))


def for_a_resume(config: TrainConfig, device: str, earlier: Checkpoint) -> TrainConfig:
    """The user's settings, over the run's."""
    require_code(earlier.from_code, config, "cannot resume the run")
    return config.over(_stored(config, device, earlier))


def resolved_earlier(earlier: Checkpoint, device: str) -> StoredConfig:
    """What a run had, in the form that it would now be stored in."""
    config = _stored(TrainConfig(), device, earlier)
    code = {name.removeprefix("env.") for name in earlier.from_code}
    voided: Any = {flag.name: None for flag in FLAGS if code.intersection(flag.metadata["unless"])}
    return replace(StoredConfig.of(replace(config, **voided), earlier.policy.spec), from_code=earlier.from_code)


def _stored(config: TrainConfig, device: str, earlier: Checkpoint) -> TrainConfig:
    defaults = _defaults(config, device, earlier.policy.spec, earlier.settings)
    stored = {name: each for name, each in earlier.settings.items() if _has_meaning(name, defaults)}
    own, fitting = (_config_of(earlier.policy.spec, changes) for changes in (TrainConfig(), config))
    own = replace(own, mirror=fitting.mirror, action_masks=fitting.action_masks)  # so that an error names the change
    return TrainConfig(**stored).over(own.over(defaults))


def _defaults(config: TrainConfig, device: str, old: PolicySpec | None, stored: Mapping[str, Any]) -> TrainConfig:
    task = one_of("task", config.task or (old.task if old else "soccar"), TASKS)
    algorithm = config.algorithm or stored.get("algorithm", "ppo")
    for name, new, kept in (("task", task, old and old.task), ("algorithm", algorithm, stored.get("algorithm"))):
        if kept not in (None, new):
            raise ValueError(f"{name} must stay {kept!r}, as in the checkpoint, got {new!r}")
    defaults = replace(TASKS[task].defaults(config, algorithm, device), task=task)
    for flag in FLAGS:
        if getattr(config, flag.name) and not _has_meaning(flag.name, defaults):
            raise ValueError(
                f"{flag.name} has no effect on the task {task} with the algorithm {algorithm}: leave it out"
            )
    is_foreign = old is not None or config.network is not None  # these networks were not made for bfloat16
    return replace(defaults, mixed_precision=False) if is_foreign else defaults


def _has_meaning(name: str, defaults: TrainConfig) -> bool:
    return all(flag.name != name for flag in FLAGS) or getattr(defaults, STAND_INS.get(name, name)) is not None


def _reached(settings: Mapping[str, Any], steps: float) -> dict[str, Any]:
    """Each schedule goes on from where it was."""
    reached = {name: settings[name] for name in CARRIED_OVER if settings.get(name) is not None}
    rewards = {term: remainder(weight, steps) for term, weight in reached.pop("rewards", {}).items()}
    return {name: remainder(each, steps) for name, each in reached.items()} | ({"rewards": rewards} if rewards else {})


def _meaning(option: Any) -> Any:
    """The same for all the ways to write one of RLGym's observations."""
    option = DefaultObs() if isinstance(option, str) and option == "rlgym" else option
    return (type(option), option.scales()) if hasattr(option, "scales") else option


def _config_of(spec: PolicySpec, changes: TrainConfig) -> TrainConfig:
    """The policy's own settings, but for those that go with something that `changes` replaces."""
    env = ({name: getattr(spec.match, name) for name in TEAM_OPTIONS} if spec.agent else {}) | spec.options()
    wanted, features = changes.over(TrainConfig()).env, spec.features

    def differs(*names: str) -> bool:
        pairs = ((wanted[name], env.get(name, getattr(spec.agent, name, None))) for name in names if name in wanted)
        return any(_meaning(new) != _meaning(old) for new, old in pairs)

    if spec.agent is not None:
        is_resized = differs("n_blue", "n_orange") and not FEATURES[features].pools_cars
        if is_resized or differs("observation", *OF_THE_OBSERVATION[1:]):
            features = None  # type: ignore[assignment]
        stale = OF_THE_OBSERVATION * differs("observation") + OF_THE_ACTIONS * differs("actions")
        stale += ("arena",) * (wanted.get("game_mode", spec.match.game_mode) != spec.match.game_mode)  # type: ignore[union-attr]
        env = {name: each for name, each in env.items() if name not in stale}
    network = None if changes.width or changes.depth or changes.layers else spec.network
    own: dict[str, Any] = {"layers": spec.hidden_sizes or None, "network": network, "features": features, "env": env}
    own |= {"critic_layers": spec.critic_sizes} if spec.critic_sizes else {"shared_trunk": spec.shared_trunk}
    is_recast = features is None and not FEATURES[spec.features].has_situation
    if not (is_recast or changes.features not in (None, spec.features) or differs("observation", *OF_THE_PLAY)):
        own |= {"mirror": spec.mirror, "action_masks": spec.action_masks}
    return TrainConfig(**own)
