"""An articulated task's speed, beside Gymnasium's `AsyncVectorEnv` over MuJoCo and beside EnvPool.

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
from numpy.typing import NDArray

from carl_taichi.articulated.mjcf import load_model
from carl_taichi.articulated.tasks import TASKS
from carl_taichi.gymnasium.articulated import ArticulatedVectorEnv
from carl_taichi.reference.mujoco import mujoco_is_installed, quiet_mujoco
from carl_taichi.runtime.runtime import available_cores

INSTALL_PEERS = "pip install mujoco imageio envpool"
MOST_PROCESSES = 256  # AsyncVectorEnv takes one for each environment
SETTLING_STEPS = 20  # so that the models have landed
ACTION_BATCHES = 64
ROUNDS = 3
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


def steps_per_second(env: Any, actions: NDArray[Any], seconds: float, clock: Callable[[], float]) -> float:
    """The median of a few rounds. It closes the environment."""
    with contextlib.closing(env):
        env.reset()
        for action in actions[:SETTLING_STEPS]:
            env.step(action)
        rates, step = [], SETTLING_STEPS
        for _ in range(ROUNDS):
            began, first = clock(), step
            while (elapsed := clock() - began) < seconds / ROUNDS:
                env.step(actions[step % ACTION_BATCHES])
                step += 1
            rates.append(actions.shape[1] * (step - first) / elapsed)
    return statistics.median(rates)


def _random_actions(task: str, count: int) -> NDArray[Any]:
    low, high = np.array([actuator.control_range for actuator in load_model(TASKS[task].model_path).actuators]).T
    return np.random.default_rng(0).uniform(low, high, (ACTION_BATCHES, count, len(low))).astype(np.float32)


def _ours(device: str, task: str, count: int, threads: int) -> Any:
    return ArticulatedVectorEnv(count, task=task, device=device, num_threads=threads, array_backend="numpy")


def _async(task: str, count: int, threads: int) -> Any:
    """Its processes use every core, whatever `threads` is."""
    with quiet_mujoco():
        return gymnasium.vector.AsyncVectorEnv([functools.partial(gymnasium.make, f"{TASKS[task].name}-v5")] * count)


def _envpool(task: str, count: int, threads: int) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about its own spaces
        import envpool

        return envpool.make_gymnasium(f"{TASKS[task].name}-v5", num_envs=count, num_threads=min(threads, count))


def measure_task(
    task: str, counts: Sequence[int], device: str, seconds: float, clock: str, progress: Callable[[float], None]
) -> dict[str, Any]:
    """Steps a second by batch size on all cores, and by threads at the middling size. None where nothing ran."""
    cores, middling = available_cores(), min(counts, key=lambda count: abs(count - 256))
    thread_counts = sorted({*(1 << power for power in range(cores.bit_length())), cores}) if device == "cpu" else []
    on_all_cores = [(count, cores) for count in counts]
    cases = list(dict.fromkeys([*on_all_cores, *((middling, threads) for threads in thread_counts)]))
    runs_async = mujoco_is_installed() and clock == "wall"  # its work is done in other processes
    # AsyncVectorEnv goes first: a process must not fork once it has threads.
    engines: dict[str, tuple[Callable[[str, int, int], Any], list[tuple[int, int]]]] = {
        "async_vector_env": (_async, [c for c in on_all_cores if c[0] <= MOST_PROCESSES and runs_async]),
        "envpool": (_envpool, cases if find_spec("envpool") else []),
        "carl_taichi": (functools.partial(_ours, device), cases),
    }
    runs = [(name, make, case) for name, (make, chosen) in engines.items() for case in chosen]
    rates = {}
    for done, (name, make, case) in enumerate(runs, 1):
        rates[name, case] = steps_per_second(make(task, *case), _random_actions(task, case[0]), seconds, CLOCKS[clock])
        progress(done / len(runs))

    def row(count: int, threads: int) -> dict[str, Any]:
        return {"envs": count, "threads": threads, **{name: rates.get((name, (count, threads))) for name in engines}}

    return {
        "by_envs": [row(*case) for case in on_all_cores],
        "by_threads": [row(middling, threads) for threads in thread_counts],
    }
