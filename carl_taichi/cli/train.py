"""`carl-taichi train`."""

import argparse
import dataclasses
import os
import shlex
from collections.abc import Sequence
from typing import Any

from carl_taichi.cli.common import INTERRUPTED, add_command, add_device_options, count, report
from carl_taichi.train.settings import SOCCAR, Schedule, Settings

OTHER_FLAGS = ("device", "threads", "arena", "game_mode", "start_from")  # of TrainConfig, beside its settings
FLAGS = [setting for setting in dataclasses.fields(Settings) if setting.metadata]
METAVARS = {str: "NAME", Schedule: "RATE", Sequence[int]: "N,N"}


def add_to(commands: Any) -> None:
    train = add_command(commands, "train", "train a policy, by default with PPO self-play", run_train)
    train.add_argument("--out", metavar="DIR", required=True, help="for checkpoints, recordings and logs")
    train.add_argument("--minutes", type=_positive, help="stop after this long (default: at Ctrl-C)")
    train.add_argument("--steps", type=count(1, 2**62), help="or after this many more steps")
    train.add_argument("--resume", action="store_true", help="go on from the folder's latest checkpoint")
    train.add_argument(
        "--config", metavar="FILE.py", help="a file that sets config = TrainConfig(...); flags go over it"
    )
    train.add_argument("--start-from", metavar="CHECKPOINT", help="begin a new run with this policy's weights")
    add_device_options(train)
    train.add_argument("--arena", help="the game mode's own (the default), rlgym, or a path")
    train.add_argument("--game-mode", metavar="NAME", help="such as heatseeker (default: soccar)")
    train.set_defaults(device=None)
    about = "The defaults shown are soccar's on a CPU. --resume keeps a run's. A RATE is a number, or STEPS:NUMBER "
    about += "points to join with straight lines, such as 0:1e-3,5e7:1e-4."
    settings = train.add_argument_group("settings", about)
    for setting in FLAGS:
        flag, default = f"--{setting.name.replace('_', '-')}", SOCCAR.get(setting.name, setting.default)
        meaning = setting.metadata["help"] + (f" (default: {_shown(default)})" if default != () else "")
        if setting.type is bool:
            settings.add_argument(flag, action=argparse.BooleanOptionalAction, help=meaning)
        else:
            parse = {Schedule: rate, Sequence[int]: list_of_integers}.get(setting.type, setting.type)
            settings.add_argument(flag, type=parse, metavar=METAVARS.get(setting.type, "N"), help=meaning)
    weights = " ".join(f"{name}={_shown(weight)}" for name, weight in SOCCAR["rewards"].items())
    meaning = f"stock rewards and their weights (default: {weights})"
    settings.add_argument("--rewards", type=reward, nargs="+", metavar="NAME=RATE", help=meaning)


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


def reward(text: str) -> tuple[str, Schedule]:
    name, weight = text.split("=")
    return name, rate(weight)


def list_of_integers(text: str) -> list[int]:
    return [int(each) for each in text.split(",")]


def _shown(value: Any) -> str:
    return ",".join(f"{steps:g}:{each:g}" for steps, each in value.items()) if isinstance(value, dict) else str(value)


def _argument(path: object) -> str:
    """For a command to copy. After ./ a path cannot be taken for a flag, for `bot` or for the home folder."""
    return shlex.quote(os.path.join(os.curdir, str(path)))


def run_train(options: argparse.Namespace) -> int:
    from carl_taichi.train import TrainConfig, train
    from carl_taichi.train.config import load_config
    from carl_taichi.util.files import as_path

    given = {name: getattr(options, name) for name in (*OTHER_FLAGS, *(setting.name for setting in FLAGS))}
    given = {name: each for name, each in given.items() if each is not None}
    config = load_config(options.config) if options.config else TrainConfig()
    if given.keys() & {"team_size", "team_sizes"}:
        given = {"team_size": None, "team_sizes": None} | given
    if options.rewards:
        given |= {"rewards": dict(options.rewards), "env": {**config.env, "reward_funcs": None}}
    folder, limits = as_path("--out", options.out), {"steps": options.steps, "minutes": options.minutes}
    try:
        result = train(dataclasses.replace(config, **given), folder, resume=options.resume, **limits)
    except MemoryError as error:
        raise ValueError(error) from error
    except TypeError as error:
        if not options.config:
            raise
        raise ValueError(f"with {options.config}: {error}") from error
    if "checkpoint" not in result:
        return 0
    own_code = f" --config {_argument(as_path('--config', options.config))}" if options.config else ""
    lines = (
        f"saved {result['checkpoint']}, after {result['steps']:,} steps in {result['seconds'] / 60:.1f} minutes",
        *([f"watch it:  carl-taichi view {_argument(result['recording'])}"] if result["recording"] else []),
        f"test it:   carl-taichi eval {_argument(folder)}{own_code}",
        f"go on:     carl-taichi train --resume --out {_argument(folder)}{own_code}",
    )
    report(options, result, lines)
    return INTERRUPTED if result["interrupted"] else 0
