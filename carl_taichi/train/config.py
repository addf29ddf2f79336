"""`TrainConfig`: the one declaration of a run's settings. The flags, the checks and the checkpoint derive from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.util.checks import function_name, list_of_functions, one_of, switch, whole_number
from carl_taichi.util.files import AnyPath
from carl_taichi.util.schedules import Schedule, checked_schedule, number_between, value_at
from carl_taichi.util.userfiles import run_file

MAX_WEIGHT = 1e9
OPTIMIZERS = ("adam", "soap")
# Options of an environment that are the trainer's to give, each with the way to set it
NOT_IN_ENV = {
    **dict.fromkeys(("n_sim", "num_envs"), "set the config's matches"),
    **{name: f"set the config's {name.removeprefix('num_')}" for name in ("seed", "device", "num_threads", "task")},
    **dict.fromkeys(
        ("array_backend", "autoreset_mode", "autoreset"), "the trainer needs torch and same-step autoreset"
    ),
}


def _flag(
    about: str, low: float = 0, high: float = 1, *, unless: Sequence[str] = (), carries_over: bool = False
) -> Any:
    """It has no effect beside any of `unless`, which are settings or options in `env`."""
    return field(
        default=None, metadata={"help": about, "range": (low, high), "unless": unless, "carries_over": carries_over}
    )


def _of_the_lineage(about: str, low: float = 0, high: float = 1, *, unless: Sequence[str] = ()) -> Any:
    """A run that starts from a policy takes it over from that one's training."""
    return _flag(about, low, high, unless=unless, carries_over=True)


def _of_one_start() -> Any:
    return field(default=None, metadata={"stored": False})


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """A setting that is left out is None, and then the resumed run's or the task's. docs/training.md has the rest."""

    task: str = _flag("what to learn")
    algorithm: str = _flag("how to learn it")
    team_size: int = _flag("cars a team", 1, MAX_TEAM_SIZE)
    team_sizes: Sequence[int] = _flag("several at once, such as 1,2,3, in equal shares", 1, MAX_TEAM_SIZE)
    matches: int = _flag("in each process", 1, 1 << 18)
    rollout: int = _flag("steps of each match between updates", 1, 1 << 16)
    epochs: int = _flag("passes over each rollout", 1, 1000)
    minibatches: int = _flag("gradient steps in an epoch", 1, 1 << 16)
    sample_share: float = _flag("of a rollout that an epoch learns from, drawn by the size of the advantages", 0.001)
    width: int = _flag("of the hidden layers", 1, 4096, unless=("network", "layers"))
    depth: int = _flag("hidden layers of the actor, and of the critic", 1, 8, unless=("network", "layers"))
    layers: Sequence[int] = _flag("each one's width, such as 512,256, in place of those", 1, 4096, unless=("network",))
    shared_trunk: bool = _flag("the critic takes the actor's hidden layers", unless=("critic_layers",))
    critic_layers: Sequence[int] = _flag("the widths of a critic of its own", 1, 4096, unless=("network",))
    mirror: bool = _flag("show a car on one side of the pitch the mirror image of the match")
    action_masks: bool = _flag("rule out the choices that have no effect, such as boost on an empty tank")
    optimizer: str = _of_the_lineage("adam or soap")
    learning_rate: Schedule = _of_the_lineage("the learning rate")
    critic_learning_rate: Schedule = _of_the_lineage("that of the critic's own weights (default: the same)")
    gamma: Schedule = _of_the_lineage("the discount factor of a step")
    gae_lambda: Schedule = _of_the_lineage("lambda of generalised advantage estimation")
    clip: Schedule = _of_the_lineage("PPO's clip range", 0, 10)
    entropy: Schedule = _of_the_lineage("the entropy coefficient", 0, 10)
    log_barrier: Schedule = _of_the_lineage("the weight of a penalty that keeps every choice in use", 0, 10)
    rewards: Mapping[Any, Schedule] = _of_the_lineage(
        "built-in rewards and their weights", -MAX_WEIGHT, MAX_WEIGHT, unless=("reward_funcs",)
    )
    team_spirit: Schedule = _of_the_lineage(
        "how far a car's reward moves toward its team's mean", unless=("reward_funcs",)
    )
    zero_sum: bool = _of_the_lineage("take the other team's mean reward from each car's", unless=("reward_funcs",))
    random_starts: Schedule = _flag(
        "the share of episodes that do not begin at kickoff", unless=("reset_state_provider",)
    )
    past_opponents: float = _flag("the share of matches in which one team is an earlier version")
    league_steps: int = _flag("steps between the versions that join the league", 1, 2**62)
    opponents: Mapping[Any, Schedule] = _flag("players, and the share of matches in which each is one team")
    benchmarks: Sequence[Any] = _flag("players to measure the policy against, in the log")
    teacher: Any = _flag("a player whose actions the policy is pulled toward")
    teacher_weight: Schedule = _flag("of that pull (default: from 1 to 0 over 20 million steps)", 0, 1000)
    distill_iterations: int = _flag("in which a new run only imitates its teacher", 0, 1 << 30)
    warmup_iterations: int = _flag("in which a new run trains only its critic", 0, 1 << 30)
    mixed_precision: bool = _flag("run the hidden layers in bfloat16, on a GPU or a CPU with AVX512-BF16")
    compile: bool = _flag("pass the loss through torch.compile")
    seed: int = _flag("of the networks, the matches and the actions", 0, 2**63 - 1)
    save_seconds: float = _flag("between checkpoints", 0, 1e9)
    keep_checkpoints: int = _flag("keep only this many, the newest; 0 keeps ever fewer of the old", 0, 1 << 20)

    network: Any = None  # a function from the number of inputs to the hidden layers
    features: Any = None  # what the networks see of an observation
    env: Mapping[str, Any] = field(default_factory=dict)  # the environment's options
    arena: Any = None
    game_mode: Any = None
    physics: Any = None

    device: Any = _of_one_start()  # by default "auto"
    threads: int = _of_one_start()
    start_from: Any = _of_one_start()  # a player
    callbacks: Sequence[Callable[[dict[str, float]], object]] = _of_one_start()
    source: Path = _of_one_start()  # the file that `load_config` ran

    def __post_init__(self) -> None:
        if not isinstance(self.env, Mapping):
            raise TypeError(f"env must be a dict of the environment's options, got {type(self.env).__name__}")
        for option in self.env.keys() & NOT_IN_ENV:
            raise ValueError(f"env must not hold {option!r}: {NOT_IN_ENV[option]}")
        if self.network is not None and (hasattr(self.network, "state_dict") or not callable(self.network)):
            raise TypeError("network must be a function that makes the layers, such as lambda inputs: Sequential(...)")
        list_of_functions("callbacks", self.callbacks)
        for flag in FLAGS:
            if (value := getattr(self, flag.name)) is not None:
                vars(self)[flag.name] = value = _checked(flag.name, value, flag.type, *flag.metadata["range"])
                if value and (other := self._voiding(flag.name)):
                    raise ValueError(f"give {flag.name} or {other}, but not both: {flag.name} would have no effect")
        one_of("optimizer", self.optimizer or "adam", OPTIMIZERS)
        if self.team_size and self.team_sizes:
            raise ValueError("give team_size or team_sizes, but not both")

    def over(self, base: "TrainConfig") -> Self:
        """These settings, and those of `base` that they leave out. The result says each thing in only one way."""
        own = self._in_one_spelling()
        kept = {name: each for name, each in base._in_one_spelling().items() if not self._voiding(name)}
        if self.rewards is not None:
            kept["env"].pop("reward_funcs", None)
        if self.shared_trunk or self.network:
            kept.pop("critic_layers", None)
        if (self.width or self.depth) and (layers := kept.pop("layers", None)):
            kept |= {"width": layers[0], "depth": len(layers)}
        return type(self)(**kept | own | {"env": kept["env"] | own["env"]})

    @property
    def hidden_sizes(self) -> tuple[int, ...]:
        return () if self.network else tuple(self.layers or [self.width] * self.depth)

    def at(self, name: str, steps: int) -> float:
        """The value of a setting that may be a schedule."""
        return value_at(name, getattr(self, name), steps, *self.__dataclass_fields__[name].metadata["range"])

    def each_at(self, name: str, steps: int) -> dict[Any, float]:
        """The values of a setting that has a schedule for each of its keys."""
        limits = self.__dataclass_fields__[name].metadata["range"]
        return {key: value_at(_entry(name, key), each, steps, *limits) for key, each in getattr(self, name).items()}

    def _voiding(self, name: str) -> str | None:
        """What is given here that leaves the setting without effect."""
        others = self.__dataclass_fields__[name].metadata.get("unless", ())
        return next((other for other in others if getattr(self, other, None) or self.env.get(other)), None)

    def _in_one_spelling(self) -> dict[str, Any]:
        """The settings that are given. Those that belong to the match go into `env`."""
        from carl_taichi.env.specs import in_one_spelling  # it imports torch

        given = {name: each for name, each in vars(self).items() if each is not None}
        env = in_one_spelling(self.env)
        env |= {name: given.pop(name) for name in ("arena", "game_mode", "physics") if name in given}
        size, sizes = given.pop("team_size", None), given.pop("team_sizes", None)
        if sizes := [size] if size else sizes:
            mixed = [(each, each) for each in sizes] if len(set(sizes)) > 1 else None
            env = {"n_blue": max(sizes), "n_orange": max(sizes), "team_sizes": mixed} | env
        return given | {"env": env}


FLAGS = [each for each in fields(TrainConfig) if "help" in each.metadata]


def load_config(path: AnyPath) -> TrainConfig:
    """Runs a Python file, and gives its `config`."""
    config = run_file(path).get("config")
    if not isinstance(config, TrainConfig):
        raise ValueError(f"{path} must set config = TrainConfig(...), got {type(config).__name__}")
    return replace(config, source=Path(path).expanduser())


def term_name(term: Any) -> str:
    return term if isinstance(term, str) else function_name(term)


def _entry(setting: str, key: Any) -> str:
    return f"the {'weight' if setting == 'rewards' else 'share'} of {term_name(getattr(key, 'label', key))!r}"


def _checked(name: str, value: Any, kind: Any, low: Any, high: Any) -> Any:
    """The value in Python's own types."""
    if kind is str:
        if not isinstance(value, str):
            raise TypeError(f"{name} must be a name, got {type(value).__name__}")
        return value
    if kind is bool:
        return switch(name, value)
    if kind is int:
        return whole_number(name, int(value) if isinstance(value, float) and value.is_integer() else value, low, high)
    if kind == Sequence[int]:
        if isinstance(value, str) or not isinstance(value, Sequence):
            raise TypeError(f"{name} must be a list of integers, got {type(value).__name__}")
        return tuple(whole_number(f"each of {name}", each, low, high) for each in value)
    if kind == Mapping[Any, Schedule]:
        if not isinstance(value, Mapping):
            raise TypeError(f"{name} must be a dict, got {type(value).__name__}")
        return {key: checked_schedule(_entry(name, key), each, low, high) for key, each in value.items()}
    if kind == Sequence[Any]:
        if isinstance(value, str) or not isinstance(value, Sequence):
            raise TypeError(f"{name} must be a list, got {type(value).__name__}")
        return tuple(value)
    if kind is Any:
        return value
    return checked_schedule(name, value, low, high) if kind is Schedule else number_between(name, value, low, high)
