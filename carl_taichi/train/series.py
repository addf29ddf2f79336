"""A series of soccar games between a policy and an opponent."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import Any

import torch

from carl_taichi.config.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.core.checks import one_of
from carl_taichi.core.files import AnyPath
from carl_taichi.drivers import DRIVERS
from carl_taichi.gymnasium.actions import controls_from_discrete
from carl_taichi.gymnasium.rocketsim import RocketSimVectorEnv
from carl_taichi.gymnasium.vector import SoccarVectorEnv
from carl_taichi.state.view import State
from carl_taichi.train.checkpoint import load_policy
from carl_taichi.train.policy import Policy
from carl_taichi.train.tasks import Trial

TIMING: dict[str, Any] = {"frameskip": 8, "action_delay": 1}  # RLGym's, which rlgym-rlbot reproduces in the game
ENGINES = {"taichi": SoccarVectorEnv, "rocketsim": RocketSimVectorEnv}
GAMES, GAME_SECONDS = 128, 120
Z_95 = 1.959964

Player = Callable[[torch.Tensor, State, torch.Generator], torch.Tensor]  # from an observation and a state to controls


def player_named(name: AnyPath, team_size: int, device: torch.device, greedy: bool = False) -> Player:
    """A scripted driver, or whatever `load_policy` takes."""
    if isinstance(name, str) and name in DRIVERS:
        return lambda observation, state, generator: DRIVERS[name](state, generator)
    policy = load_policy(name, device)
    if (policy.settings.task, size := policy.settings.team_size) != ("soccar", team_size):
        raise ValueError(f"{name} must play {team_size}v{team_size} soccar, got {size}v{size} {policy.settings.task}")
    return _player(policy, greedy)


def _player(policy: Policy, greedy: bool) -> Player:
    def play(observation: torch.Tensor, state: State, generator: torch.Generator) -> torch.Tensor:
        actions = policy.act(observation, None if greedy else generator)
        return controls_from_discrete(actions).unflatten(0, state.car_boost.shape)

    return play


def wilson_interval(successes: float, count: int) -> tuple[float, float]:
    """Of a share, at 95%."""
    centre = (successes + Z_95**2 / 2) / (count + Z_95**2)
    reach = Z_95 * math.sqrt(successes * (count - successes) / count + Z_95**2 / 4) / (count + Z_95**2)
    return max(0.0, centre - reach), min(1.0, centre + reach)


def evaluate(
    policy: Policy, trial: Trial, progress: Callable[[float], None], **options: Any
) -> tuple[dict[str, Any], list[str]]:
    """The policy is blue in every other game. A goal is followed by a kickoff, and a draw counts as half a win."""
    engine, against = one_of("engine", trial.engine or "taichi", ENGINES), trial.against or "idle"
    games, seconds, size = trial.games or GAMES, trial.seconds or GAME_SECONDS, policy.settings.team_size
    opponent = player_named(against, size, policy.feature_moments.mean.device, trial.greedy)
    with closing(ENGINES[engine](games, size, size, actions="controls", max_ticks=None, **TIMING, **options)) as env:
        steps = seconds * PHYS_TICKS_PER_SECOND // TIMING["frameskip"]
        generator = torch.Generator(env.device).manual_seed(options["seed"])
        counts = _play(env, _player(policy, trial.greedy), opponent, steps, generator, progress)

    result: dict[str, Any] = {"engine": engine, "against": against, "games": games, "seconds": seconds}
    for name, count in counts.items():
        rates = count * 60 / seconds
        result[f"{name}_per_minute"] = float(rates.mean())
        result[f"{name}_per_minute_error"] = float(rates.std() / math.sqrt(games)) if games > 1 else None
    lead = counts["goals"] - counts["goals_against"]
    wins, draws, losses = int((lead > 0).sum()), int((lead == 0).sum()), int((lead < 0).sum())
    low, high = wilson_interval(wins + draws / 2, games)
    result |= {"wins": wins, "draws": draws, "losses": losses}
    result |= {"win_rate": (wins + draws / 2) / games, "win_rate_interval": [low, high]}
    return result, [
        f"{games:,} {size}v{size} games of {seconds} s against {against}, in {engine}",
        f"won {wins}, drew {draws}, lost {losses}",
        f"win rate {result['win_rate']:.1%}, with a 95% interval of {low:.1%} to {high:.1%}",
        f"a minute: {result['touches_per_minute']:.2f} touches, {result['goals_per_minute']:.2f} goals, "
        f"{result['goals_against_per_minute']:.2f} goals against",
    ]


def _play(
    env: SoccarVectorEnv,
    player: Player,
    opponent: Player,
    steps: int,
    generator: torch.Generator,
    progress: Callable[[float], None],
) -> dict[str, torch.Tensor]:
    """Counts for each game. A touch is a step in which any of the player's cars touched the ball."""
    observation, _ = env.reset()
    side = 1 - 2 * (torch.arange(env.n_sim, device=env.device) % 2)
    own = side[:, None] == env.simulation.get_state().team_sign
    touches, goals, goals_against = torch.zeros((3, env.n_sim), dtype=torch.float64, device=env.device)
    for step in range(steps):
        state = env.simulation.fields.to_torch()
        ours, theirs = player(observation, state, generator), opponent(observation, state, generator)
        observation, reward, *_ = env.step(torch.where(own[..., None], ours, theirs))
        scored = reward.view(env.n_sim, -1)[:, 0] * side
        touches += (env.get_transition_state().car_ball_touches & own).any(dim=1)
        goals += scored > 0
        goals_against += scored < 0
        progress((step + 1) / steps)
    return {"touches": touches, "goals": goals, "goals_against": goals_against}
