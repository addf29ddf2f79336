"""`eval` and `demo --skill` for the policies that play no match: those of the skills and of the robots."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from carl_taichi.cli.common import progress, refuse, report
from carl_taichi.cli.insight import SERIES_OPTIONS
from carl_taichi.cli.players import health_lines, load_all, match_flags, match_line, start_runtime

if TYPE_CHECKING:
    from carl_taichi.policy.policy import Policy
    from carl_taichi.state.match_spec import MatchSpec

SKILL_EPISODES, ROBOT_EPISODES = 1024, 32


def evaluate_task(policy: "Policy", options: argparse.Namespace, runtime: dict[str, Any]) -> None:
    reason = f"is for soccar, and this policy is for {policy.spec.task}"
    refuse(options, f"against seconds team_size game_mode match_of {SERIES_OPTIONS}", reason)
    trial = {"engine": options.engine, "greedy": options.greedy, **runtime}
    policy = policy.to(runtime["device"])
    if policy.spec.match is None:
        refuse(options, "arena physics", reason)
        report(options, *_robot_score(policy, options.games or ROBOT_EPISODES, trial))
    else:
        report(options, *_skill_score(policy, _skill_match(policy, options), options.games or SKILL_EPISODES, trial))


def demo_skill(options: argparse.Namespace, path: Path | None, shown_matches: int) -> None:
    """Scores the policy in all the matches, and records it in a few."""
    from carl_taichi.policy.checkpoint import shipped_policy
    from carl_taichi.policy.policy import Policy
    from carl_taichi.train.tasks.skill_env import record
    from carl_taichi.train.tasks.skills import SKILLS

    refuse(options, "blue orange team_size game_mode match_of", "is for matches, and --skill has one car")
    runtime, is_shipped = start_runtime(options), options.skill in SKILLS and not Path(options.skill).exists()
    policy = shipped_policy(options.skill) if is_shipped else load_all([options.skill], options.config)[0]
    if not isinstance(policy, Policy) or policy.spec.task not in SKILLS:
        raise ValueError(f"--skill must be a policy for {' or '.join(SKILLS)}, got {options.skill}")
    policy, match = policy.to(runtime["device"]), _skill_match(policy, options)
    result, lines = _skill_score(policy, match, options.matches, {"engine": "taichi", "greedy": False, **runtime})
    if path is not None:
        record(policy, match, min(shown_matches, options.matches), options.seconds, **runtime).save(path)
    recorded = [] if options.out is None else [f"recorded in {options.out}"]
    report(options, result | {"recording": options.out}, [*lines, *recorded])


def _skill_match(policy: "Policy", options: argparse.Namespace) -> "MatchSpec":
    from carl_taichi.play.matchmaking import changed

    assert policy.spec.match is not None
    return changed(policy.spec.match, **match_flags(options))


def _skill_score(
    policy: "Policy", match: "MatchSpec", episodes: int, trial: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    from carl_taichi.train.tasks.skill_env import evaluate

    score = evaluate(policy, match, episodes, progress("playing"), **trial)
    result = _result(policy, episodes, trial, score) | {"match": match.summary()}
    return result, [
        f"{episodes:,} episodes of {policy.spec.task}, in {trial['engine']}",
        match_line(match),
        f"success rate {score.success_rate:.1%}, with a standard error of {score.success_rate_error:.1%}",
        f"an idle car's is {score.idle_success_rate:.1%}, and a random one's {score.random_success_rate:.1%}",
        f"mean return {score.mean_return:.2f}, mean length {score.seconds:.1f} s",
        *health_lines(result),
    ]


def _robot_score(policy: "Policy", episodes: int, trial: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    from carl_taichi.train.tasks.locomotion import evaluate

    score, rules = evaluate(policy, episodes, progress("playing"), **trial), dict(policy.spec.task_options)
    robot = "the run's own model" if rules.pop("model_path", None) else "Gymnasium's model"
    result = _result(policy, episodes, trial, score) | {"model": robot, "options": rules}
    error = "" if score.return_error is None else f", with a standard error of {score.return_error:,.0f}"
    return result, [
        f"{episodes:,} episodes of {policy.spec.task}, in {trial['engine']}",
        ", ".join([robot, *(f"{name}={value}" for name, value in rules.items())]),
        f"mean return {score.mean_return:,.0f}{error}",
        f"mean length {score.length:,.0f} steps",
        *health_lines(result),
    ]


def _result(policy: "Policy", episodes: int, trial: dict[str, Any], score: Any) -> dict[str, Any]:
    values = {name.removeprefix("mean_"): value for name, value in vars(score).items()}
    return {"engine": trial["engine"], "task": policy.spec.task, "episodes": episodes, **values}
