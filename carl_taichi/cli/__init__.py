"""The `carl-taichi` command. Each subcommand has `add_to(commands)`, and imports torch only when it runs."""

import argparse
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

from carl_taichi import __version__
from carl_taichi.cli import accuracy, arena, bench, demo, doctor, evaluate, export, insight, plot, soak, train, view
from carl_taichi.cli.common import INTERRUPTED, USER_ERROR
from carl_taichi.util.text import printable


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(USER_ERROR, f"{self.prog}: {message} (see --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # Windows writes redirected output in a code page that lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(prog="carl-taichi", description="A batched Rocket League simulator for reinforcement learning.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (demo, train, evaluate, insight, plot, export, view, doctor, arena, bench, accuracy, soak):
        module.add_to(commands)
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options) or 0)
    except (ValueError, OSError) as error:
        print(printable(f"carl-taichi: {' '.join(str(error).splitlines())}"), file=sys.stderr)
        return USER_ERROR
    except KeyboardInterrupt:
        return INTERRUPTED
