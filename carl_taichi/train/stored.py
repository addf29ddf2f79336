"""A config as the plain values that a checkpoint holds, as a file for people, and as changes from an earlier one."""

import hashlib
import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import tomli_w

from carl_taichi.env.specs import AGENT_OPTIONS
from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.env.terms.term import Term
from carl_taichi.env.terms.weighted import WeightedReward
from carl_taichi.policy.spec import PolicySpec, agent_as_plain
from carl_taichi.state.match_spec import MATCH_OPTIONS
from carl_taichi.train.config import TrainConfig, term_name
from carl_taichi.train.players import RunPlayer
from carl_taichi.util.checks import function_name
from carl_taichi.util.plain import NotPlain, as_plain
from carl_taichi.util.schedules import schedule_text

DESCRIBED_DEPTH = 6
SWITCHES_OF_THE_SPEC = ("shared_trunk", "mirror", "action_masks")
OF_THE_SPEC = ("width", "depth", "layers", "critic_layers", *SWITCHES_OF_THE_SPEC)
HEADING = "# What this run was last started with. It is for reading: a resume takes its settings from the checkpoint.\n"


@dataclass(frozen=True)
class StoredConfig:
    """`settings` leaves out what `spec` holds. `from_code` describes each setting that was code, by its dotted name."""

    spec: PolicySpec
    settings: dict[str, Any]
    from_code: Mapping[str, str | None]

    @classmethod
    def of(cls, config: TrainConfig, spec: PolicySpec) -> Self:
        config, from_code = _with_rewards_by_name(config), {}

        def plain_part(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
            kept = {}
            for name, value in values.items():
                try:
                    kept[name] = as_plain(_by_stored_name(value))
                except NotPlain:
                    from_code[prefix + name] = _description(value)
            return kept

        names = [each.name for each in fields(config) if each.metadata.get("stored", True)]
        values = {name: getattr(config, name) for name in names if getattr(config, name) is not None}
        values = {name: each for name, each in values.items() if name not in OF_THE_SPEC}
        in_spec = {*MATCH_OPTIONS, *AGENT_OPTIONS, *spec.task_options}
        values["env"] = plain_part({name: each for name, each in config.env.items() if name not in in_spec}, "env.")
        if config.rewards is not None:
            values["rewards"] = plain_part({term_name(term): each for term, each in config.rewards.items()}, "rewards.")
            from_code |= {f"rewards.{term_name(t)} (term)": _description(t) for t in config.rewards if callable(t)}
        return cls(spec, plain_part(values), from_code)

    def readable(self) -> dict[str, Any]:
        """Everything about the run, in tables of plain values."""
        spec = self.spec
        tables = {**self.settings, "env": dict(self.settings["env"]), "rewards": dict(self.settings.get("rewards", {}))}
        tables |= {"features": spec.features, "layers": list(spec.hidden_sizes) or None}
        tables |= {"critic_layers": list(spec.critic_sizes) or None}
        tables |= {name: getattr(spec, name) for name in SWITCHES_OF_THE_SPEC}
        tables |= {"match": spec.match and spec.match.summary(), "agent": spec.agent and agent_as_plain(spec.agent)}
        tables["env"] |= spec.as_plain()["task_options"]
        if model := tables["env"].get("model_path"):
            tables["env"]["model_path"] = f"a model of {len(model):,} characters, {_digest(model)}"
        for name, description in self.from_code.items():
            table, _, key = name.partition(".")
            (tables[table] if key else tables)[key or table] = description
        for name in spec.fingerprints.keys() - {"network"}:
            tables["agent"][name] = f"your own {spec.fingerprints[name].name or 'function'}"
        return tables

    def as_toml(self) -> bytes:
        return (HEADING + tomli_w.dumps(_for_toml(self.readable()))).encode(errors="backslashreplace")

    def changes_from(self, earlier: "StoredConfig") -> dict[str, list[Any]]:
        """The old and the new value of each setting that differs. An old checkpoint may not describe its code."""
        old, new = (dict(_flattened(_for_toml(each.readable()))) for each in (earlier, self))
        unknown = [name for name, description in earlier.from_code.items() if description is None]
        names = [name for name in old | new if not name.startswith((*unknown, *_unknown_agent(unknown)))]
        return {name: [old.get(name), new.get(name)] for name in names if old.get(name) != new.get(name)}


def require_code(from_code: Iterable[str], config: TrainConfig, failure: str) -> None:
    """Each of these settings must be given again, or something in its place."""
    given = {name for name, each in vars(config).items() if each is not None} | {f"env.{each}" for each in config.env}
    if config.rewards is not None or config.env.get("reward_funcs"):
        given |= {"rewards", "env.reward_funcs"}
    needed = dict.fromkeys("rewards" if name.startswith("rewards.") else name for name in from_code)
    if missing := ", ".join(name for name in needed if name not in given):
        raise ValueError(
            f"{failure}: it was trained with your own {missing}: "
            "give the config with --config FILE.py or config=, or give that setting anew"
        )


def _with_rewards_by_name(config: TrainConfig) -> TrainConfig:
    """A lone sum of built-in rewards needs no code, even if it came in `reward_funcs`."""
    match config.env.get("reward_funcs"):
        case [WeightedReward() as lone] if type(lone) is WeightedReward and lone.terms.items() <= STOCK_REWARDS.items():
            env = {name: each for name, each in config.env.items() if name != "reward_funcs"}
            return replace(config, env=env, rewards=lone.weights, team_spirit=lone.team_spirit, zero_sum=lone.zero_sum)
    return config


def _by_stored_name(value: Any) -> Any:
    """A player that is code stays itself."""
    if isinstance(value, RunPlayer):
        return value.stored_name or value
    if isinstance(value, Mapping):
        return {_by_stored_name(key): each for key, each in value.items()}
    return tuple(map(_by_stored_name, value)) if isinstance(value, tuple) else value


def _unknown_agent(unknown: list[str]) -> list[str]:
    return [name.replace("env.", "agent.") for name in unknown]


def _description(code: Any) -> str:
    """Its name, and a digest that changes with its source and with the plain values that it holds."""
    names = ", ".join(map(function_name, code if isinstance(code, list) else [code]))
    return f"your own {names}, {_digest(repr(list(_contents(code, DESCRIBED_DEPTH))))}"


def _contents(value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, str | int | float):
        yield value
    elif isinstance(value, RunPlayer):
        yield value.label
    elif isinstance(value, Term):  # without what Taichi keeps on it
        yield from _contents([value.function, value.memory], depth + 1)
    elif depth and isinstance(value, Mapping | list | tuple):
        for each in value.items() if isinstance(value, Mapping) else value:
            yield from _contents(each, depth - 1)
    elif inspect.isfunction(value):
        yield value.__code__.co_code, value.__code__.co_names
        held = [*value.__code__.co_consts, *inspect.getclosurevars(value).nonlocals.values()]
        yield from _contents(held, depth - 1) if depth else ()
    elif depth and not (inspect.ismodule(value) or inspect.isclass(value)):
        yield type(value).__name__
        yield from _contents(list(getattr(value, "__dict__", {}).values()), depth - 1)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _for_toml(value: Any) -> Any:
    """TOML has no null, and no numbers as keys. A schedule is written as its flag takes it."""
    if isinstance(value, list | tuple):
        return [_for_toml(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    if value and not any(isinstance(key, str) for key in value):
        return schedule_text(value)
    return {key: _for_toml(each) for key, each in value.items() if each is not None and each != {}}


def _flattened(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tables.items():
        yield from _flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else [(prefix + name, value)]
