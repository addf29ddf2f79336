"""`carl-taichi export`."""

import argparse
from typing import Any

from carl_taichi.cli.common import add_command, count, report
from carl_taichi.cli.players import add_config_option, load_all, match_line
from carl_taichi.util.log import log


def add_to(commands: Any) -> None:
    parser = add_command(commands, "export", "write a policy as a bot folder for RLBot v5", run)
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="a file, a run's folder for its latest, or 'bot'")
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("--name", help="in the game (default: the folder's)")
    parser.add_argument("--team-size", type=count(1, 4), help="cars a side that it sees (default: as in training)")
    parser.add_argument("--sample", action="store_true", help="sample its actions as in training, not the likeliest")
    parser.add_argument("--observation", metavar="FILE.py", help="with observe(state, car), for one that needs Taichi")
    parser.add_argument("--force", action="store_true", help="replace a bot's files in a folder that is not empty")
    add_config_option(parser)


def run(options: argparse.Namespace) -> None:
    from carl_taichi.util.files import as_path

    folder = as_path("FOLDER", options.folder)
    if folder.is_dir() and any(folder.iterdir()) and not options.force:
        raise ValueError(f"{folder} is not empty: add --force to replace a bot's files in it, or choose another")

    from carl_taichi.export.folder import export
    from carl_taichi.policy.policy import Policy
    from carl_taichi.runtime import runtime
    from carl_taichi.state.tensors import any_device

    runtime.start(any_device())
    if not isinstance(policy := load_all([options.checkpoint], options.config)[0], Policy):
        raise ValueError(f"only a policy makes a bot, and {options.checkpoint} is none")
    name = folder.resolve().name if options.name is None else options.name
    own = None if options.observation is None else as_path("--observation", options.observation)
    result = export(policy, folder, name, options.team_size, options.sample, own)
    for note in result["notes"]:
        log.warning("carl-taichi: %s", note)
    lines = (
        f"wrote {folder}: {', '.join(result['files'])}",
        f"it was trained in this {match_line(policy.spec.match)}",  # type: ignore[arg-type]
        "in that folder, on the machine with the game:",
        "  python -m venv venv",
        r"  venv\Scripts\pip install -r requirements.txt    (on Linux, venv/bin/pip)",
        "then add the folder in RLBot",
    )
    report(options, {"folder": str(folder), **result}, lines)
