"""`carl-taichi train`."""

import argparse
import dataclasses
import math
import shlex
from typing import Any

from carl_taichi.cli.common import INTERRUPTED, add_command, add_device_options, count, report
from carl_taichi.config.training import Settings

TASKS = "soccar, halfcheetah, hopper or walker2d"


def add_to(commands: Any) -> None:
    train = add_command(commands, "train", "train a policy by PPO self-play", run_train)
    train.add_argument("--out", metavar="DIR", required=True, help="for checkpoints, recordings and logs")
    train.add_argument("--minutes", type=_positive, default=math.inf, help="stop after this long (default: at Ctrl-C)")
    train.add_argument("--steps", type=count(1, 2**62), default=math.inf, help="or after this many more steps")
    train.add_argument("--resume", action="store_true", help="go on from the folder's latest checkpoint")
    train.add_argument("--save-seconds", type=_positive, default=60.0, help="between checkpoints (default: 60)")
    _add_engine_options(train)
    settings = train.add_argument_group("settings", "The defaults shown are soccar's on a CPU. --resume keeps a run's.")
    settings.add_argument("--task", help=f"{TASKS} (default: soccar)")
    for setting in dataclasses.fields(Settings)[1:]:
        meaning = f"{setting.metadata['help']} (default: {setting.default})"
        settings.add_argument(f"--{setting.name.replace('_', '-')}", type=setting.type, metavar="N", help=meaning)


def _add_engine_options(parser: argparse.ArgumentParser) -> None:
    add_device_options(parser)
    parser.add_argument("--arena", help="soccar (built in, the default), rlgym, or a path")


def _engine_options(options: argparse.Namespace) -> dict[str, Any]:
    arena = {} if options.arena is None else {"arena": options.arena}
    return {"device": options.device, "num_threads": options.threads, **arena}


def _positive(text: str) -> float:
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number above 0, got {text!r}")


def run_train(options: argparse.Namespace) -> int:
    from carl_taichi.core.files import as_path
    from carl_taichi.train.run import Plan, train

    given = {setting.name: getattr(options, setting.name) for setting in dataclasses.fields(Settings)}
    plan = Plan(as_path("--out", options.out), options.resume, options.minutes, options.steps, options.save_seconds)
    result = train(plan, {name: each for name, each in given.items() if each is not None}, **_engine_options(options))
    if result is None:
        return 0
    lines = (
        f"saved {result['checkpoint']}, after {result['steps']:,} steps in {result['seconds'] / 60:.1f} minutes",
        f"watch it:  carl-taichi view {shlex.quote(result['recording'])}",
        f"test it:   carl-taichi eval {shlex.quote(str(plan.folder))}",
        f"go on:     carl-taichi train --resume --out {shlex.quote(str(plan.folder))}",
    )
    report(options, result, lines)
    return INTERRUPTED if result["interrupted"] else 0
