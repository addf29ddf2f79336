"""The whole environment step, against its own physics and against RLGym."""

import contextlib
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from carl_taichi.bench import rlgym_loop
from carl_taichi.bench.plots import figure
from carl_taichi.bench.workload import EPISODE_TICKS, Workload
from carl_taichi.constants import ACTION_NVECS
from carl_taichi.constants.actions import CARL_SLOTS
from carl_taichi.gymnasium.vector import SoccarVectorEnv

MOST_PROCESSES = 64
RLGYM_STEPS_A_ROUND = 450
CURVES = {
    "ours": "carl_taichi",
    "ours_one_thread": "carl_taichi, one thread",
    "rlgym": "RLGym, one core",
    "rlgym_async": "RLGym, AsyncVectorEnv",
}
_CONTROL_BY_SLOT = [CARL_SLOTS.index(slot) for slot in range(len(ACTION_NVECS))]


def measure_env(
    matches: Sequence[int], rounds: int, progress: Callable[[float], None], **options: Any
) -> list[dict[str, Any]]:
    """1v1 match-steps a second. The engines take turns, and each figure is a median over the rounds."""
    workload, rows = Workload(**options), []
    on_one_thread: dict[str, Any] = {**options, "num_threads": 1}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as elsewhere:
        for number, count in enumerate(matches):
            samples = []
            with (
                contextlib.closing(SoccarVectorEnv(count, max_ticks=EPISODE_TICKS, **options)) as env,
                contextlib.closing(SoccarVectorEnv(count, max_ticks=EPISODE_TICKS, **on_one_thread)) as one,
            ):
                for done in range(rounds):
                    samples.append(_round(workload, env, one if env.device.type == "cpu" else None, elsewhere))
                    progress((number + (done + 1) / rounds) / len(matches))
            rows.append({"matches": count} | {name: median(each[name] for each in samples) for name in samples[0]})
            if "rlgym" in samples[0] and count <= MOST_PROCESSES:
                rate = elsewhere.submit(rlgym_loop.steps_a_second_async, count, rounds * RLGYM_STEPS_A_ROUND)
                rows[-1]["rlgym_async"] = rate.result()
    return rows


def _round(
    workload: Workload, env: SoccarVectorEnv, one_thread: SoccarVectorEnv | None, elsewhere: ProcessPoolExecutor
) -> dict[str, float]:
    controls = workload.controls(env.simulation)
    actions = controls[..., _CONTROL_BY_SLOT].contiguous()
    rates = {"ours": workload.steps_a_second(env.simulation, env.step, actions)}
    rates["cost_over_physics"] = workload.physics_steps_a_second(env.simulation, controls) / rates["ours"]
    if one_thread is not None:
        rates["ours_one_thread"] = workload.steps_a_second(one_thread.simulation, one_thread.step, actions)
    if rlgym_loop.rlgym_is_installed():
        rates["rlgym"] = elsewhere.submit(rlgym_loop.steps_a_second_alone, RLGYM_STEPS_A_ROUND).result()
        rates["over_rlgym_core"] = rates.get("ours_one_thread", rates["ours"]) / rates["rlgym"]
    return rates


def plot_env(rows: Sequence[dict[str, Any]], path: Path) -> None:
    with figure(path) as axes:
        for name, label in CURVES.items():
            if points := [(row["matches"], row[name]) for row in rows if name in row]:
                axes.loglog(*zip(*points, strict=True), "o-", label=label)
        axes.set(xlabel="matches", ylabel="match-steps a second")
