"""Options and output that the subcommands share."""

import argparse
import json
import platform
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from carl_taichi.constants.modes import GAME_MODES

USER_ERROR, INTERRUPTED = 2, 130  # exit statuses
PLAYERS = "bot (trained), chase, random, idle, a checkpoint, a run's folder, or FILE.py:NAME"


def add_command(commands: Any, name: str, summary: str, run: Callable[[argparse.Namespace], int | None]) -> Any:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run)
    return parser


def add_group(commands: Any, name: str, summary: str, member: str) -> Any:
    return commands.add_parser(name, help=summary, description=summary).add_subparsers(required=True, metavar=member)


def count(low: int, high: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"must be a whole number from {low:,} to {high:,}, got {text!r}")
        return int(text)

    return whole_number


def add_simulation_options(parser: argparse.ArgumentParser, matches: int) -> None:
    parser.add_argument("-n", "--matches", type=count(1, 1 << 18), default=matches, help="default: %(default)s")
    parser.add_argument("--team-size", type=count(1, 4), default=1, help="cars a team (default: 1)")
    add_engine_options(parser)


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--threads", type=count(1, 4096), help="CPU threads (default: all cores)")


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    add_device_options(parser)
    parser.add_argument("--arena", default="soccar", help="soccar (built in), rlgym, or a path")
    parser.add_argument("--seed", type=count(0, 2**63 - 1), default=0)


def simulation_options(options: argparse.Namespace) -> dict[str, Any]:
    return {"n_sim": options.matches, "n_blue": options.team_size, "n_orange": options.team_size} | engine_options(
        options
    )


def engine_options(options: argparse.Namespace) -> dict[str, Any]:
    return {"device": options.device, "num_threads": options.threads, "arena": options.arena, "seed": options.seed}


def add_match_options(parser: Any) -> None:
    """For the commands in which players meet. What is left out follows the first policy's training."""
    parser.add_argument("--team-size", type=count(1, 4), help="cars a team (default: the first policy's, or 1)")
    parser.add_argument("--arena", help="soccar (built in), rlgym, or a path (default: the first policy's)")
    parser.add_argument("--game-mode", choices=GAME_MODES, help="default: the first policy's, or soccar")
    add_config_option(parser)


def add_config_option(parser: Any) -> None:
    parser.add_argument("--config", metavar="FILE.py", help="a run's own, for a policy that needs the code in it")


def add_play_options(parser: argparse.ArgumentParser) -> None:
    add_match_options(parser)
    add_device_options(parser)
    parser.add_argument("--seed", type=count(0, 2**63 - 1), default=0)


def match_options(options: argparse.Namespace) -> dict[str, Any]:
    """Those that were given."""
    given = {name: getattr(options, name) for name in ("team_size", "arena", "game_mode")}
    return {name: value for name, value in given.items() if value is not None}


def play_options(options: argparse.Namespace) -> dict[str, Any]:
    """It also holds torch to `--threads`, since the players' networks run there."""
    if options.threads is not None:
        import torch

        from carl_taichi.runtime.runtime import usable_threads

        torch.set_num_threads(usable_threads(options.threads))
    return {"device": options.device, "num_threads": options.threads, "seed": options.seed} | match_options(options)


def config_of(options: argparse.Namespace) -> Any:
    if options.config is None:
        return None
    from carl_taichi.train.config import load_config

    return load_config(options.config)


def progress(label: str) -> Callable[[float], None]:
    """Shows the share done on stderr: in place on a terminal, and a line for each quarter elsewhere."""
    shown = [0]

    def show(share: float) -> None:
        if sys.stderr.isatty():
            print(f"\r{label}: {share:4.0%}", end="\r\x1b[K" if share >= 1 else "", file=sys.stderr, flush=True)
        elif int(4 * share) > shown[0]:
            shown[0] = int(4 * share)
            print(f"{label}: {share:.0%}", file=sys.stderr, flush=True)

    return show


def report(options: argparse.Namespace, result: Mapping[str, Any], lines: Iterable[str]) -> None:
    """Prints the result, unless a larger command gathers it in `options.reports`."""
    if "reports" in options:
        options.reports.append((result, lines))
    else:
        print(json.dumps(result, indent=2) if options.json else "\n".join(lines))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The first column is set left, and the rest right."""
    cells = [header, *rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells]


def hardware(device: str) -> str:
    if device != "cpu":
        import torch

        return str(torch.cuda.get_device_name(0))
    if (listing := Path("/proc/cpuinfo")).exists():
        for line in listing.read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
