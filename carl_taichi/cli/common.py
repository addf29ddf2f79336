"""Options and output that the subcommands share."""

import argparse
import ctypes
import json
import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from carl_taichi.constants import PHYSICS
from carl_taichi.util.text import printable

USER_ERROR, INTERRUPTED = 2, 130  # exit statuses
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's names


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


def add_game_options(parser: Any) -> None:
    parser.add_argument("--arena", help="rlgym (the game's, and the default), soccar (built in), or a path")
    parser.add_argument("--physics", choices=PHYSICS, default="game", help="default: %(default)s")


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    add_device_options(parser)
    add_game_options(parser)
    parser.add_argument("--seed", type=count(0, 2**63 - 1), default=0)


def simulation_options(options: argparse.Namespace) -> dict[str, Any]:
    return {"n_sim": options.matches, "n_blue": options.team_size, "n_orange": options.team_size} | engine_options(
        options
    )


def engine_options(options: argparse.Namespace) -> dict[str, Any]:
    game = {"arena": options.arena, "physics": options.physics}
    return {"device": options.device, "num_threads": options.threads, "seed": options.seed, **game}


def refuse(options: argparse.Namespace, names: str, reason: str) -> None:
    for name in names.split():
        if getattr(options, name) is not None:
            raise ValueError(f"--{name.replace('_', '-')} {reason}")


def keep_freed_memory() -> None:
    """glibc would hand each minibatch's tensors back to the system, and then fault their pages in again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)


def progress(label: str) -> Callable[[float], None]:
    """Shows the share done, if stderr is a terminal."""
    from tqdm import tqdm

    bar = tqdm(desc=label, total=1, leave=False, disable=None, delay=1, bar_format="{l_bar}{bar}| {remaining} left")
    return lambda share: bar.close() if share >= 1 else bar.update(share - bar.n)


def report(options: argparse.Namespace, result: Mapping[str, Any], lines: Iterable[str]) -> None:
    """Prints the result, unless a larger command gathers it in `options.reports`."""
    if "reports" in options:
        options.reports.append((result, lines))
    else:
        print(json.dumps(result, indent=2) if options.json else printable("\n".join(lines)))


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
