"""HalfCheetah's speed, beside Gymnasium's `AsyncVectorEnv` over MuJoCo and beside EnvPool.

Each engine gets the same random NumPy actions, and the whole of its `step` is timed.
"""

import contextlib
import functools
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import gymnasium
import numpy as np

from carl_taichi.core.runtime import available_cores
from carl_taichi.gymnasium.articulated import ArticulatedVectorEnv
from carl_taichi.gymnasium.mujoco import mujoco_is_installed, quiet_mujoco

INSTALL_PEERS = "pip install mujoco imageio envpool"
MOST_PROCESSES = 256  # AsyncVectorEnv takes one for each environment
SETTLING_STEPS = 20  # so that the cheetahs have landed
ACTION_BATCHES = 64
ROUNDS = 3


def steps_per_second(env: Any, count: int, seconds: float) -> float:
    """The median of a few rounds. It closes the environment."""
    actions = np.random.default_rng(0).uniform(-1, 1, (ACTION_BATCHES, count, 6)).astype(np.float32)
    with contextlib.closing(env):
        env.reset()
        for action in actions[:SETTLING_STEPS]:
            env.step(action)
        rates, step = [], SETTLING_STEPS
        for _ in range(ROUNDS):
            began, first = time.perf_counter(), step
            while (elapsed := time.perf_counter() - began) < seconds / ROUNDS:
                env.step(actions[step % ACTION_BATCHES])
                step += 1
            rates.append(count * (step - first) / elapsed)
    return statistics.median(rates)


def _ours(device: str, count: int, threads: int) -> Any:
    return ArticulatedVectorEnv(count, task="halfcheetah", device=device, num_threads=threads, array_backend="numpy")


def _async(count: int, threads: int) -> Any:
    """Its processes use every core, whatever `threads` is."""
    with quiet_mujoco():
        return gymnasium.vector.AsyncVectorEnv([functools.partial(gymnasium.make, "HalfCheetah-v5")] * count)


def _envpool(count: int, threads: int) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about its own spaces
        import envpool

        return envpool.make_gymnasium("HalfCheetah-v5", num_envs=count, num_threads=min(threads, count))


def measure_cheetah(
    counts: Sequence[int], device: str, seconds: float, progress: Callable[[float], None]
) -> dict[str, Any]:
    """Steps a second by batch size on all cores, and by threads at the middling size. None where nothing ran."""
    cores, middling = available_cores(), min(counts, key=lambda count: abs(count - 256))
    thread_counts = sorted({*(1 << power for power in range(cores.bit_length())), cores}) if device == "cpu" else []
    on_all_cores = [(count, cores) for count in counts]
    cases = list(dict.fromkeys([*on_all_cores, *((middling, threads) for threads in thread_counts)]))
    # AsyncVectorEnv goes first: a process must not fork once it has threads.
    engines: dict[str, tuple[Callable[[int, int], Any], list[tuple[int, int]]]] = {
        "async_vector_env": (_async, [c for c in on_all_cores if c[0] <= MOST_PROCESSES and mujoco_is_installed()]),
        "envpool": (_envpool, cases if find_spec("envpool") else []),
        "carl_taichi": (functools.partial(_ours, device), cases),
    }
    runs = [(name, make, case) for name, (make, chosen) in engines.items() for case in chosen]
    rates = {}
    for done, (name, make, case) in enumerate(runs, 1):
        rates[name, case] = steps_per_second(make(*case), case[0], seconds)
        progress(done / len(runs))

    def row(count: int, threads: int) -> dict[str, Any]:
        return {"envs": count, "threads": threads, **{name: rates.get((name, (count, threads))) for name in engines}}

    return {
        "by_envs": [row(*case) for case in on_all_cores],
        "by_threads": [row(middling, threads) for threads in thread_counts],
    }
