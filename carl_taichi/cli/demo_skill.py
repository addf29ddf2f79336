"""`carl-taichi demo --skill`."""

import argparse
from importlib import resources
from pathlib import Path

from carl_taichi.cli.common import config_of, play_options, progress, report


def play_skill(options: argparse.Namespace, path: Path | None, shown_matches: int) -> None:
    """Scores the policy in all the matches, and records it in a few."""
    from carl_taichi.state.tensors import choose_device
    from carl_taichi.train import load_policy
    from carl_taichi.train.skill_task import SkillTask
    from carl_taichi.train.skills import SKILLS
    from carl_taichi.train.tasks import EvalOptions

    if options.blue is not None or options.orange != "chase":
        raise ValueError("--blue and --orange are for matches, and --skill has one car")
    if options.skill in SKILLS and not Path(options.skill).exists():
        with resources.as_file(resources.files("carl_taichi.train") / f"{options.skill}.pt") as shipped:
            policy = load_policy(shipped)
    else:
        policy = load_policy(options.skill, config=config_of(options))
    if policy.settings.task not in SKILLS:
        raise ValueError(f"--skill must be a policy for {' or '.join(SKILLS)}, got one for {policy.settings.task}")
    policy, task, engine = (
        policy.to(choose_device(options.device)),
        SkillTask(policy.settings.task),
        play_options(options),
    )
    result, lines = task.evaluate(policy, EvalOptions(games=options.matches), progress("playing"), **engine)
    if path is not None:
        matches = min(shown_matches, options.matches)
        task.record(policy, path, matches=matches, seconds=options.seconds, **policy.env_options | engine)
    recorded = [] if options.out is None else [f"recorded in {options.out}"]
    report(options, result | {"recording": options.out}, [*lines, *recorded])
