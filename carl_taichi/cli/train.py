"""`carl-taichi train`."""

import argparse
import os
from collections.abc import Mapping, Sequence
from typing import Any

from carl_taichi.cli.common import INTERRUPTED, add_command, add_device_options, count, keep_freed_memory, report
from carl_taichi.constants import PHYSICS
from carl_taichi.train.config import FLAGS, TrainConfig, load_config
from carl_taichi.train.defaults import SOCCAR
from carl_taichi.train.recipes import RECIPES, load_recipe
from carl_taichi.util.files import as_path
from carl_taichi.util.schedules import Schedule, schedule_text
from carl_taichi.util.text import shell_word

METAVARS = {str: "NAME", Schedule: "RATE", Sequence[int]: "N,N", Any: "PLAYER"}
BY_NAME = [flag.name for flag in FLAGS if flag.type == Mapping[Any, Schedule]]


def add_to(commands: Any) -> None:
    train = add_command(commands, "train", "train a policy, by default with PPO self-play", run_train)
    train.add_argument("--out", metavar="DIR", required=True, help="for checkpoints, recordings and logs")
    train.add_argument("--minutes", type=_positive, help="stop after this long (default: at Ctrl-C)")
    train.add_argument("--steps", type=count(1, 2**62), help="or after this many more steps")
    train.add_argument("--resume", action="store_true", help="go on from the folder's latest checkpoint")
    source = train.add_mutually_exclusive_group()
    source.add_argument(
        "--config", metavar="FILE.py", help="a file that sets config = TrainConfig(...); flags go over it"
    )
    source.add_argument("--recipe", choices=RECIPES, help="such a file that comes with the package")
    train.add_argument(
        "--start-from", metavar="PLAYER", help="begin a new run as this one plays: copied, widened or distilled"
    )
    add_device_options(train)
    train.add_argument("--arena", help="rlgym (the game's, and the default), soccar (built in), or a path")
    train.add_argument("--physics", choices=PHYSICS, help="default: game")
    train.add_argument("--game-mode", metavar="NAME", help="such as heatseeker (default: soccar)")
    train.set_defaults(device=None)
    about = "The defaults shown are soccar's on a CPU. --resume keeps a run's. A RATE is a number, or STEPS:NUMBER "
    about += "points to join with straight lines, such as 0:1e-3,5e7:1e-4."
    settings = train.add_argument_group("settings", about)
    for setting in FLAGS:
        default = getattr(SOCCAR, setting.name)
        meaning = setting.metadata["help"] + (
            "" if default in (None, (), {}) else f" (default: {' '.join(_words(default))})"
        )
        if setting.type is bool:
            settings.add_argument(_flag(setting.name), action=argparse.BooleanOptionalAction, help=meaning)
        elif setting.name in BY_NAME:
            least = "+" if setting.name == "rewards" else "*"
            settings.add_argument(_flag(setting.name), type=named_rate, nargs=least, metavar="NAME=RATE", help=meaning)
        elif setting.type == Sequence[Any]:
            settings.add_argument(_flag(setting.name), nargs="*", metavar="PLAYER", help=meaning)
        else:
            parse = {Schedule: rate, Sequence[int]: list_of_integers, Any: str}.get(setting.type, setting.type)
            settings.add_argument(
                _flag(setting.name), type=parse, metavar=METAVARS.get(setting.type, "N"), help=meaning
            )


def _positive(text: str) -> float:
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number above 0, got {text!r}")


def rate(text: str) -> Schedule:
    if ":" not in text:
        return float(text)
    return {float(steps): float(value) for steps, value in (point.split(":") for point in text.split(","))}


def named_rate(text: str) -> tuple[str, Schedule]:
    name, weight = text.rsplit("=", 1)
    return name, rate(weight)


def list_of_integers(text: str) -> list[int]:
    return [int(each) for each in text.split(",")]


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _words(value: Any) -> list[str]:
    """As its flag takes it."""
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return [f"{name}={schedule_text(weight)}" for name, weight in value.items()]
    if isinstance(value, list):
        return value if all(isinstance(each, str) for each in value) else [",".join(map(str, value))]
    return [schedule_text(value) if isinstance(value, float | Mapping) else str(value)]


def _flags_again(given: Mapping[str, Any]) -> str:
    """They go over the config file, so without them it would undo them."""
    words = []
    for name, value in given.items():
        words += [_flag(name if value else f"no_{name}")] if isinstance(value, bool) else [_flag(name), *_words(value)]
    return "".join(f" {shell_word(word, os.name)}" for word in words)


def _argument(path: object) -> str:
    """For a command to copy. After ./ a path cannot be taken for a flag, for `bot` or for the home folder."""
    return shell_word(os.path.join(os.curdir, str(path)), os.name)


def run_train(options: argparse.Namespace) -> int:
    from carl_taichi.train import train
    from carl_taichi.train.group import claim_gpu

    claim_gpu()  # before the config file, which may start CUDA
    given = {name: each for name in TrainConfig.__annotations__ if (each := getattr(options, name, None)) is not None}
    given |= {name: dict(given[name]) for name in BY_NAME if name in given}
    config = TrainConfig(**given)
    if options.config or options.recipe:
        config = config.over(load_recipe(options.recipe) if options.recipe else load_config(options.config))
    folder, limits = as_path("--out", options.out), {"steps": options.steps, "minutes": options.minutes}
    keep_freed_memory()
    try:
        result = train(config, folder, resume=options.resume, **limits)
    except (MemoryError, RuntimeError) as error:  # on a CPU, torch has no class for it
        if not (isinstance(error, MemoryError) or "CPUAllocator" in str(error) or "out of memory" in str(error)):
            raise
        raise ValueError("out of memory: try fewer --matches, a shorter --rollout or a smaller --width") from error
    except TypeError as error:
        if not options.config:
            raise
        raise ValueError(f"with {options.config}: {error}") from error
    if "checkpoint" not in result:
        return 0
    own_code = f" --config {_argument(as_path('--config', options.config))}" if options.config else ""
    machine = _flags_again({name: each for name, each in given.items() if name in ("device", "threads")})
    repeated = {"recipe": options.recipe} | given | limits
    again = _flags_again({name: each for name, each in repeated.items() if each is not None and name != "start_from"})
    lines = (
        f"saved {result['checkpoint']}, after {result['steps']:,} steps in {result['seconds'] / 60:.1f} minutes",
        f"watch it:  carl-taichi view {_argument(result['recording'])}",
        f"test it:   carl-taichi eval{machine} {_argument(folder)}{own_code}",
        f"go on:     carl-taichi train --resume{again} --out {_argument(folder)}{own_code}",
    )
    report(options, result, lines)
    return INTERRUPTED if result["interrupted"] else 0
