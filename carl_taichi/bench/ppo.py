"""CARL's benchmark: the time that PPO takes for a fixed number of transitions and of gradient updates."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from carl_taichi.bench.plots import figure
from carl_taichi.reference.rocketsim import rocketsim_is_installed
from carl_taichi.reference.vector_env import RocketSimVectorEnv
from carl_taichi.state.tensors import choose_device
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.defaults import SOCCAR
from carl_taichi.train.group import ProcessGroup
from carl_taichi.train.ppo import PPO
from carl_taichi.train.tasks.soccar import SoccarEnv
from carl_taichi.train.transfer import new_policy

UPDATES = 16
PASSES: dict[str, Any] = {"epochs": 2, "minibatches": 16, "past_opponents": 0.0}  # of each update
ROCKETSIM_MATCHES = 256
PARTS = ("environment", "policy", "learning")


class _RocketSimEnv(SoccarEnv):
    vector_env = RocketSimVectorEnv


def measure_ppo(
    matches: Sequence[int], transitions: int, progress: Callable[[float], None], **options: Any
) -> list[dict[str, Any]]:
    """A row for each batch of 1v1 matches, and one for RocketSim. Times are in microseconds a transition."""
    match_steps = transitions // UPDATES // 2
    if uneven := [count for count in matches if count > match_steps or match_steps % count]:
        raise ValueError(f"matches must divide the {match_steps:,} match-steps of an update, got {uneven[0]:,}")
    runs = [("taichi", count) for count in matches]
    if rocketsim_is_installed():
        runs.append(("rocketsim", max((n for n in matches if n <= ROCKETSIM_MATCHES), default=min(matches))))
    rows, device = [], choose_device(options.pop("device"))
    game = {name: options.pop(name) for name in ("arena", "physics")}
    for number, (engine, count) in enumerate(runs):
        config = TrainConfig(matches=count, rollout=match_steps // count, **game, **PASSES).over(SOCCAR)
        kind = _RocketSimEnv if engine == "rocketsim" else SoccarEnv
        with closing(kind(config, device=device, **options)) as env:
            group = ProcessGroup(device=device)
            PPO(env, new_policy(env.spec, 0).to(device), replace(config, rollout=1, minibatches=1), group, 0).iterate()
            ppo = PPO(env, new_policy(env.spec, 0).to(device), config, group, seed=0)  # the first was to compile
            ppo.exact_timing = True
            physics_before = env.env.physics_seconds if engine == "rocketsim" else 0.0
            for update in range(UPDATES):
                ppo.iterate()
                progress((number + (update + 1) / UPDATES) / len(runs))
            scale = 1e6 / (2 * match_steps * UPDATES)
            row: dict[str, Any] = {"engine": engine, "matches": count, "rollout": config.rollout}
            row |= {part: scale * ppo.seconds_in[part] for part in PARTS} | {
                "total": scale * sum(ppo.seconds_in.values())
            }
            if engine == "rocketsim":
                row["rocketsim_physics"] = scale * (env.env.physics_seconds - physics_before)
            rows.append(row)
    return rows


def plot_ppo(rows: Sequence[dict[str, Any]], path: Path) -> None:
    labels = [f"{'RocketSim' if row['engine'] == 'rocketsim' else 'carl_taichi'}, {row['matches']:,}" for row in rows]
    with figure(path) as axes:
        for number, part in enumerate(PARTS):
            before = [sum(row[earlier] for earlier in PARTS[:number]) for row in rows]
            axes.barh(labels, [row[part] for row in rows], left=before, label=part)
        axes.set(xlabel="microseconds a transition", ylabel="engine, matches")
        axes.invert_yaxis()
