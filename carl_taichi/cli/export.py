"""`carl-taichi export`."""

import argparse
from typing import Any

from carl_taichi.cli.common import add_command, count, report
from carl_taichi.cli.players import add_config_option, load_all, match_line


def add_to(commands: Any) -> None:
    parser = add_command(commands, "export", "write a policy as a bot folder for RLBot v5", run)
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="a file, a run's folder, 'bot', or FILE.py:NAME")
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("--name", help="in the game (default: the folder's)")
    parser.add_argument("--team-size", type=count(1, 4), help="cars a side that it sees (default: as in training)")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--greedy", action="store_true", help="take the likeliest actions, as eval --greedy does")
    choice.add_argument(
        "--sample", action="store_false", dest="greedy", default=False, help="sample them (the default)"
    )
    parser.add_argument("--custom-match", action="store_true", help="the game will have the run's goals and mutators")
    parser.add_argument("--observation", metavar="FILE.py", help="with observe(state, car), for one that needs Taichi")
    parser.add_argument("--force", action="store_true", help="replace a bot's files in a folder that is not empty")
    add_config_option(parser)


def run(options: argparse.Namespace) -> None:
    from carl_taichi.util.files import as_path

    folder = as_path("FOLDER", options.folder)
    if folder.is_dir() and any(folder.iterdir()) and not options.force:
        raise ValueError(f"{folder} is not empty: add --force to replace a bot's files in it, or choose another")

    from carl_taichi.export.folder import BotOptions, export
    from carl_taichi.policy.policy import Actor
    from carl_taichi.runtime import runtime
    from carl_taichi.state.tensors import any_device

    runtime.start(any_device())
    if not isinstance(policy := load_all([options.checkpoint], options.config)[0], Actor):
        raise ValueError(f"only a policy makes a bot, and {options.checkpoint} is none")
    policy = policy.for_teams() if (options.team_size or 1) > 1 else policy
    name = folder.resolve().name if options.name is None else options.name
    own = None if options.observation is None else as_path("--observation", options.observation)
    given = {flag: getattr(options, flag) for flag in ("team_size", "greedy", "custom_match")}
    result = export(policy, folder, BotOptions(name=name, observation=own, **given))
    frame_rate = "run the game at 240 fps or more" if result["action_delay"] == 0 else "cap the game at 120 fps"
    lines = (
        f"wrote {folder}: {', '.join(result['files'])}",
        f"it was trained in this {match_line(policy.spec.match)}",  # type: ignore[arg-type]
        "in that folder, on the machine with the game, with Python 3.11 to 3.14:",
        "  py -3.13 -m venv venv    (on Linux, python3 -m venv venv)",
        r"  venv\Scripts\pip install -r requirements.txt    (on Linux, venv/bin/pip)",
        f"then add the folder in RLBot, and {frame_rate}, with VSync off",
    )
    report(options, {"folder": str(folder), **result}, lines)
