"""Soccar's way to judge a policy, and to show it: a series against an opponent, and a recording of self-play."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from carl_taichi.gymnasium import RecordMatches, SoccarVectorEnv
from carl_taichi.play.agents import TIMING, Player
from carl_taichi.play.series import Progress, round_robin
from carl_taichi.train.players import player_named, policy_player
from carl_taichi.train.policy import Policy
from carl_taichi.train.tasks import EvalOptions
from carl_taichi.util.files import replacing

GAMES, GAME_SECONDS = 128, 120
RECORDED_STEPS = 450
RECORDED_NO_TOUCH_SECONDS = 10


def evaluate(
    player: Policy | Player, trial: EvalOptions, progress: Progress, config: Any = None, **options: Any
) -> tuple[dict[str, Any], list[str]]:
    """The result for JSON, and as lines to print."""
    engine, against = trial.engine or "taichi", trial.against or "idle"
    games, seconds = trial.games or GAMES, trial.seconds or GAME_SECONDS
    first = player if isinstance(player, Player) else policy_player("the checkpoint", player, trial.greedy)
    players = [first, player_named(against, trial.greedy, config)]
    series = round_robin(players, games, seconds, progress, engine=engine, **options)
    result: dict[str, Any] = {"engine": engine, "against": against, "games": games, "seconds": seconds}
    result |= series.rates_of(0) | series.record_of(0)
    (low, high), size = result["win_rate_interval"], series.team_size
    return result, [
        f"{games:,} {size}v{size} games of {seconds} s against {against}, in {engine}",
        f"won {result['wins']}, drew {result['draws']}, lost {result['losses']}",
        f"win rate {result['win_rate']:.1%}, with a 95% interval of {low:.1%} to {high:.1%}",
        f"a minute: {result['touches_per_minute']:.2f} touches, {result['goals_per_minute']:.2f} goals, "
        f"{result['goals_against_per_minute']:.2f} goals against",
    ]


def record(policy: Policy, path: Path, **options: Any) -> None:
    """Half a minute of one match. It is played in an environment with these options, for the sake of its reward."""
    size = policy.settings.team_size
    usual: dict[str, Any] = {"n_blue": size, "n_orange": size, "discrete_actions": True, **TIMING}
    usual["no_touch_timeout_seconds"] = RECORDED_NO_TOUCH_SECONDS
    env = SoccarVectorEnv(1, **usual | options)
    with tempfile.TemporaryDirectory() as folder:  # since `RecordMatches` would fill in any "{step}" of the path
        draft, generator = Path(folder, "match.npz"), torch.Generator(env.device)
        with closing(RecordMatches(env, draft, steps=RECORDED_STEPS)) as recorder:
            observation, _ = recorder.reset()
            for _ in range(RECORDED_STEPS):
                observation = recorder.step(policy.act(observation, generator))[0]
        with replacing(path) as file:
            file.write(draft.read_bytes())
