"""Tries each way of running the kernels on a GPU: whether it agrees with the CPU, and how fast it is."""

import contextlib
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from carl_taichi.bench import agreement
from carl_taichi.bench.rlgym_loop import FRAMESKIP
from carl_taichi.bench.workload import Workload
from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.runtime import cuda, runtime
from carl_taichi.runtime.lanes import GPU_BLOCK_SIZE, GPU_BLOCK_SIZES
from carl_taichi.simulation import Simulation

ROUNDS = 3
_DEFAULT = {"CARL_TAICHI_BLOCK_SIZE": str(GPU_BLOCK_SIZE), "CARL_TAICHI_GPU_LOCALS": "0"}
SETTINGS = (  # the environment's variables for each trial
    _DEFAULT,
    *(_DEFAULT | {"CARL_TAICHI_BLOCK_SIZE": str(size)} for size in GPU_BLOCK_SIZES if size != GPU_BLOCK_SIZE),
    _DEFAULT | {"CARL_TAICHI_GPU_LOCALS": "1"},
)


def try_settings(sizes: Sequence[int], progress: Callable[[float], None]) -> list[dict[str, Any]]:
    """A trial for each of the `SETTINGS`, up to the first that ends in an "error": CUDA does not recover from one.

    A setting is compiled into the kernels, so each trial restarts Taichi, which ends the process's other simulations.
    """
    trials: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as folder:
        agreement.record_on_cpu(Path(folder))
        for setting in SETTINGS:
            progress((len(trials) + 1) / (len(SETTINGS) + 1))
            runtime.stop()
            try:
                with _variables(setting):
                    trials.append({"setting": setting, **_try(Path(folder), sizes)})
            except RuntimeError as error:
                message = str(error if isinstance(error, cuda.CudaError) else cuda.explained(error))
                trials.append({"setting": setting, "ok": False, "error": message})
                break
    runtime.stop(device_has_failed="error" in trials[-1])
    progress(1.0)
    return trials


def fastest(trials: Sequence[Mapping[str, Any]]) -> Mapping[str, str] | None:
    """Of the settings that agree with the CPU, the one with the best environment speed, by geometric mean."""
    sound = [trial for trial in trials if trial["ok"]]
    best = max(sound, key=lambda trial: statistics.geometric_mean(row["env"] for row in trial["speed"]), default=None)
    return best["setting"] if best else None


@contextlib.contextmanager
def _variables(setting: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in setting if name in os.environ}
    os.environ.update(setting)
    try:
        yield
    finally:
        for name in setting:
            del os.environ[name]
        os.environ.update(before)


def _try(folder: Path, sizes: Sequence[int]) -> dict[str, Any]:
    Simulation(max(sizes), device="cuda").close()  # all smaller batches then share its fields, and so its kernels
    rows, workload = agreement.compare(folder, "cuda"), Workload(device="cuda")
    return {"ok": all(row["ok"] for row in rows), "agreement": rows, "speed": [_speed(workload, n) for n in sizes]}


def _speed(workload: Workload, matches: int) -> dict[str, float]:
    """Match-ticks a second in 1v1, of the physics alone and of the environment's whole step."""
    env = SoccarVectorEnv(matches, actions="controls", frameskip=FRAMESKIP, device="cuda")
    env.reset(seed=0)
    sim, controls = env.simulation, workload.controls(env.simulation)
    physics = [workload.physics_steps_a_second(sim, controls) for _ in range(ROUNDS)]
    whole = [workload.steps_a_second(sim, env.step, controls.flatten(1, 2)) for _ in range(ROUNDS)]
    env.close()
    return {
        "matches": matches,
        "physics": FRAMESKIP * statistics.median(physics),
        "env": FRAMESKIP * statistics.median(whole),
    }
